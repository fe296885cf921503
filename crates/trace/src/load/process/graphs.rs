//! Executable graphs, and the operations that each launch comes to.

use super::measurements::NodePositions;
use super::{Caller, ProcessLoader, Resolved};
use crate::*;
use std::sync::Arc;
use streamscope_format as wire;

struct Node {
    work: wire::Work,
    stack: Option<StackId>,
    resolved: Option<Resolved>,
}

/// An executable graph, as its latest update left it.
pub struct Executable {
    /// The index of its first launch, which no other executable has.
    id: Option<ExecutableId>,
    nodes: Vec<Node>,
    edges: Arc<[NodeEdges]>,
    positions: Arc<NodePositions>,
    auto_free: bool,
    last_allocations: Vec<AllocationId>,
    losses_before: usize,
}

/// The edges of a node that follows all of these.
fn after_all(nodes: &[NodeEdges]) -> NodeEdges {
    let mut is_last = vec![true; nodes.len()];
    for &earlier in nodes.iter().flat_map(|node| &node.after) {
        is_last[earlier as usize] = false;
    }
    let positions = (0..).zip(is_last);
    NodeEdges {
        after: positions.filter_map(|(at, is)| is.then_some(at)).collect(),
        ..NodeEdges::default()
    }
}

impl ProcessLoader<'_> {
    pub(super) fn instantiate_graph(&mut self, id: u32, nodes: &[wire::Node], auto_free: bool) {
        let only_node = [wire::Node {
            work: wire::Work::Empty,
            after: Vec::new(),
            programmatic: false,
            stack: 0,
            span_key: 0,
            conditional: false,
        }];
        let nodes = if nodes.is_empty() { &only_node } else { nodes };
        let edges = nodes.iter().zip(0..).map(|(node, position)| NodeEdges {
            after: node
                .after
                .iter()
                .copied()
                .filter(|&p| p < position)
                .collect(),
            programmatic: node.programmatic,
            conditional: node.conditional,
        });
        let positions = nodes.iter().map(|node| node.span_key).zip(0..);
        let node = |node: &wire::Node| Node {
            work: node.work.clone(),
            stack: self.definitions.stack(node.stack),
            resolved: None,
        };
        let mut edges = Vec::from_iter(edges);
        let mut positions = NodePositions::from_iter(positions.filter(|&(key, _)| key != 0));
        let does_work = |node: &wire::Node| node.span_key != 0;
        if self.times_whole_graphs && nodes.iter().any(does_work) {
            positions.insert(0, nodes.len() as u32);
            edges.push(after_all(&edges));
        }
        let executable = Executable {
            id: None,
            nodes: nodes.iter().map(node).collect(),
            edges: edges.into(),
            positions: Arc::new(positions),
            auto_free,
            last_allocations: Vec::new(),
            losses_before: self.losses,
        };
        self.executables.insert(id, executable);
    }

    pub(super) fn update_graph(&mut self, id: u32, updates: &[wire::NodeUpdate]) {
        let Some(executable) = self.executables.get_mut(&id) else {
            return;
        };
        for update in updates {
            if let Some(node) = executable.nodes.get_mut(update.position as usize) {
                *node = Node {
                    work: update.work.clone(),
                    stack: self.definitions.stack(update.stack).or(node.stack),
                    resolved: None,
                };
            }
        }
    }

    pub(super) fn launch_graph(
        &mut self,
        trace: &mut Builder,
        caller: &Caller,
        id: u32,
        stream: u32,
    ) {
        let stream = self.definitions.stream(trace, stream);
        let Some(mut executable) = self.executables.remove(&id) else {
            self.launch_unknown_graph(trace, caller, stream);
            return;
        };

        self.has_stale_graph |= executable.losses_before != self.losses;
        for allocation in executable.last_allocations.drain(..) {
            self.memory.free_if_live(trace, allocation, caller.moment());
        }
        // A node's address is known beforehand, so later nodes need not wait for the call's end.
        let mut at_once = *caller;
        at_once.call.end_ns = caller.call.start_ns;

        let first_op = trace.ops.next_key();
        for (node, edges) in executable.nodes.iter_mut().zip(&*executable.edges) {
            let stack = node.stack.or(caller.call.stack);
            let op = self.submit(
                trace,
                &at_once,
                stream,
                stack,
                &node.work,
                &mut node.resolved,
            );
            // Only a footprint, which replaces these, shows that it ran.
            if edges.conditional {
                let as_bound = |&access| Access {
                    evidence: Evidence::Bound,
                    ..access
                };
                let bounds = Vec::from_iter(trace.accesses_of(op).iter().map(as_bound));
                trace.ops[op].accesses = trace.add_accesses(&bounds);
            }
            if matches!(node.work, wire::Work::Alloc { .. })
                && let WorkKind::Alloc(allocation) = trace.work(op).kind
            {
                self.catch_up(trace, caller.call.start_ns);
                if executable.auto_free {
                    executable.last_allocations.push(allocation);
                }
            }
        }
        if executable.edges.len() > executable.nodes.len() {
            let name = trace.names.intern_ref(format!("graph {id}").as_str());
            let work = trace.add_work(Some(name), WorkKind::Graph);
            trace.add_op(caller.id, stream, work);
        }
        let first_launch = trace.graph_launches.len().into();
        trace.graph_launches.push(GraphLaunch {
            call: caller.id,
            stream,
            executable: *executable.id.get_or_insert(first_launch),
            first_op,
            nodes: executable.edges.clone(),
        });
        self.joins
            .expect_graph(caller, first_op, executable.positions.clone());
        self.executables.insert(id, executable);
    }

    /// Its instantiation was lost, or came before the recorder.
    fn launch_unknown_graph(&mut self, trace: &mut Builder, caller: &Caller, stream: StreamId) {
        let name = trace.names.intern_ref("unknown graph");
        let work = trace.add_work(Some(name), WorkKind::Opaque);
        let op = trace.add_op(caller.id, stream, work);
        self.joins.expect(trace, caller, op);
    }
}
