//! The edges that are drawn as arrows. They are kept when the graph, which is far larger, is not.

use super::graph::{EdgeKind, Graph, Step};
use crate::Subject;
use streamscope_trace::{CallId, OpId};

/// A wait, and the record or write that it waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Link {
    pub signal: OpId,
    /// An operation, or the innermost call of a sync or query.
    pub waiter: Subject,
}

/// The event and value edges of a run.
#[derive(Debug, Clone, Default)]
pub struct Links {
    /// Each a waiter and its signal, sorted.
    on_streams: Vec<(OpId, OpId)>,
    on_host: Vec<(CallId, OpId)>,
}

fn signals<W: Ord + Copy>(pairs: &[(W, OpId)], waiter: W) -> impl Iterator<Item = OpId> {
    let rest = &pairs[pairs.partition_point(|pair| pair.0 < waiter)..];
    let own = rest.iter().take_while(move |pair| pair.0 == waiter);
    own.map(|pair| pair.1)
}

impl Links {
    pub fn of(graph: &Graph) -> Self {
        let mut links = Self::default();
        for (node, step) in graph.nodes() {
            let crossing = (graph.edges(node))
                .filter(|edge| matches!(edge.kind, EdgeKind::Event | EdgeKind::Value));
            for signal in crossing.filter_map(|edge| graph.step(edge.from).op()) {
                match step {
                    Step::Op { op, .. } => links.on_streams.push((op, signal)),
                    Step::Learn {
                        call: Some(call), ..
                    }
                    | Step::Stuck { call, .. } => links.on_host.push((call, signal)),
                    _ => {}
                }
            }
        }
        links.on_streams.sort_unstable();
        links.on_host.sort_unstable();
        links
    }

    pub fn awaited_by_op(&self, op: OpId) -> impl Iterator<Item = OpId> {
        signals(&self.on_streams, op)
    }

    pub fn awaited_by_call(&self, call: CallId) -> impl Iterator<Item = OpId> {
        signals(&self.on_host, call)
    }

    /// Those of streams come first.
    pub fn iter(&self) -> impl Iterator<Item = Link> {
        let on_streams = self
            .on_streams
            .iter()
            .map(|&(op, by)| (Subject::Op(op), by));
        let on_host = self.on_host.iter();
        let on_host = on_host.map(|&(call, by)| (Subject::Call(call), by));
        (on_streams.chain(on_host)).map(|(waiter, signal)| Link { signal, waiter })
    }
}
