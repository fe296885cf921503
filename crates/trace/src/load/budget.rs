//! Refuses a trace that would outgrow the limits, before its rows are made.

use super::LoadError;
use super::batch::Steps;
use crate::ProcessId;
use rustc_hash::FxHashMap;
use streamscope_format::Action;

/// Graph launches may expand to this many operations, plus some for each byte of the files.
const GRAPH_OPS_ALLOWANCE: u64 = 1 << 24;
const GRAPH_OPS_PER_BYTE: u64 = 16;
/// Ids have 32 bits.
pub const MAX_ROWS: u64 = 1 << 31;

#[derive(Default)]
struct GraphUse {
    nodes: u64,
    launches: u64,
}

/// The count of rows so far, against the limits.
pub struct Budget {
    /// A launch takes a few bytes of file, whatever the size of its graph.
    max_graph_ops: u64,
    graph_ops: u64,
    other_rows: u64,
    graphs: FxHashMap<(ProcessId, u32), GraphUse>,
}

impl Budget {
    pub fn new(file_bytes: u64) -> Self {
        Self {
            max_graph_ops: GRAPH_OPS_ALLOWANCE + GRAPH_OPS_PER_BYTE * file_bytes,
            graph_ops: 0,
            other_rows: 0,
            graphs: FxHashMap::default(),
        }
    }

    pub fn spend(&mut self, process: ProcessId, steps: &Steps) -> Result<(), LoadError> {
        self.other_rows += steps.steps.len() as u64;
        for action in &steps.actions {
            let (executable, nodes, launches) = match action {
                Action::InstantiateGraph {
                    executable, nodes, ..
                } => (executable, nodes.len() as u64, 0),
                Action::LaunchGraph { executable, .. } => (executable, 0, 1),
                Action::EnqueueBatch { works, .. } => {
                    self.other_rows += works.len() as u64;
                    continue;
                }
                _ => continue,
            };
            // A launch may come before its graph, in another thread's section.
            let graph = self.graphs.entry((process, *executable)).or_default();
            self.graph_ops -= graph.nodes * graph.launches;
            graph.nodes = graph.nodes.max(nodes);
            graph.launches += launches;
            self.graph_ops += graph.nodes * graph.launches;
        }
        if self.graph_ops > self.max_graph_ops {
            return Err(LoadError::TooManyGraphOps {
                limit: self.max_graph_ops,
            });
        }
        if self.graph_ops + self.other_rows > MAX_ROWS {
            return Err(LoadError::TooManyRows);
        }
        Ok(())
    }
}
