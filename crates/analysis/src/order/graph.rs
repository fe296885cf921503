//! The dependency graph of a run: all of its threads, processes and devices.
//!
//! Every edge leads to a later node, and nodes come in the order of their calls. Two kinds of edge
//! are implied, since storing them would double the graph, and those of [`Graph::collectives`] lie apart:
//!
//! - An operation follows the call that submitted it, and a call the one before it on its thread.
//! - What one thread has learnt, every later call on its host may rely on, for not every way of
//!   ordering threads is seen. So a [`Step::Learn`] precedes every later node of that host. What
//!   the program makes sure of goes from a [`Step::Pass`] to a [`Step::Take`].

use super::shared::Shared;
use crate::collectives::Collectives;
use std::sync::Arc;
use streamscope_trace::{CallId, HostId, OpId, ProcessId, Table, ThreadId, Trace};

/// A position in the graph.
pub type Node = u32;

/// A chain of operations, each guaranteed to follow the one before: a stream, a path through an
/// executable graph, or one position of a stream's batches.
pub type Lane = u32;

/// What a node stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Op {
        op: OpId,
        lane: Lane,
        role: Role,
    },
    /// It stands for its predecessors.
    Join {
        process: ProcessId,
    },
    /// From here on the host knows that the predecessors have finished.
    Learn {
        process: ProcessId,
        call: Option<CallId>,
        basis: Basis,
    },
    /// The call would have learnt that, but the trace ends before it returns.
    Stuck {
        process: ProcessId,
        call: CallId,
        basis: Basis,
    },
    /// A host event that touches, allocates or frees memory.
    Memory {
        process: ProcessId,
        event: u32,
    },
    /// A host event that may have waited for anything.
    Blind {
        process: ProcessId,
        event: u32,
    },
    /// A host event at which a thread passes on all that it has done and learnt.
    Pass {
        process: ProcessId,
        event: u32,
    },
    /// A host event from which on its thread follows the predecessors.
    Take {
        process: ProcessId,
        event: u32,
    },
}

const _: () = assert!(size_of::<Step>() == 12);

/// What an operation waits for, beyond its place in a stream or graph.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// A wait whose last predecessor is the record that it binds to.
    BoundWait,
    /// A wait on an event that has no record yet.
    UnboundWait,
    /// It may wait for something that the trace does not show.
    Blind,
}

/// How the host comes to know that work has finished.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// A call whose purpose is to wait.
    Sync,
    /// A call that is documented to return only after the work.
    Return,
    /// A successful query, or a host function seen to begin or end.
    Observation,
    /// Today's drivers block here, and nothing promises it.
    Driver,
}

/// The rule that an edge stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EdgeKind {
    /// Earlier work of a stream (S1).
    Stream,
    /// The record that a wait binds to (E2, E4).
    Event,
    /// The barrier of the legacy stream (S2), or of a peer copy (M9).
    Legacy,
    /// A dependency between nodes, or between launches of one executable (G1, G2).
    Graph,
    /// The write that ends a wait for a value (V1).
    Value,
    /// Work that a call waits for, or finds finished (H1, H2).
    Host,
    /// A hand-off from one thread to another, by a lock or the like.
    Lock,
}

/// One predecessor of a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub from: Node,
    pub kind: EdgeKind,
}

impl EdgeKind {
    pub(super) fn edge_from(self, from: Node) -> Edge {
        Edge { from, kind: self }
    }

    pub(super) fn edge_from_any(self, node: Option<Node>) -> Option<Edge> {
        node.map(|node| self.edge_from(node))
    }
}

impl Step {
    pub fn op(self) -> Option<OpId> {
        match self {
            Self::Op { op, .. } => Some(op),
            _ => None,
        }
    }

    pub fn is_guaranteed_learning(self) -> bool {
        matches!(self, Self::Learn { basis, .. } if basis != Basis::Driver)
    }
}

/// What must finish before what.
#[derive(Debug, Default)]
pub struct Graph {
    steps: Vec<Step>,
    /// Where each node's predecessors end in `sources` and `kinds`.
    edge_ends: Vec<u32>,
    sources: Vec<Node>,
    kinds: Vec<EdgeKind>,
    lanes: Vec<ProcessId>,
    hosts: Table<ProcessId, HostId>,
    /// How many processes call CUDA.
    working: u32,
    pub(super) collectives: Arc<Collectives>,
    pub(super) shared: Arc<Shared>,
}

impl Graph {
    pub(super) fn new(hosts: Table<ProcessId, HostId>, working: u32, nodes: usize) -> Self {
        Self {
            steps: Vec::with_capacity(nodes),
            edge_ends: Vec::with_capacity(nodes),
            sources: Vec::with_capacity(2 * nodes),
            kinds: Vec::with_capacity(2 * nodes),
            lanes: Vec::new(),
            hosts,
            working,
            collectives: Arc::default(),
            shared: Arc::default(),
        }
    }

    /// The same lanes and hosts, for the nodes to be added in another order.
    pub(super) fn without_nodes(&self) -> Self {
        Self {
            lanes: self.lanes.clone(),
            shared: self.shared.clone(),
            ..Self::new(self.hosts.clone(), self.working, self.steps.len())
        }
    }

    pub(super) fn push(&mut self, step: Step, after: &[Edge]) -> Node {
        for edge in after {
            self.sources.push(edge.from);
            self.kinds.push(edge.kind);
        }
        self.edge_ends.push(self.sources.len() as u32);
        self.steps.push(step);
        self.end() - 1
    }

    pub(super) fn new_lane(&mut self, process: ProcessId) -> Lane {
        self.lanes.push(process);
        self.lanes() - 1
    }

    pub(crate) fn lanes(&self) -> Lane {
        self.lanes.len() as Lane
    }

    /// The edges between ranks. They lead from the start of each rank's kernel to the end of the
    /// others', and so against the order of the nodes, which is why they are kept apart.
    pub fn collectives(&self) -> &Arc<Collectives> {
        &self.collectives
    }

    /// One past the last node.
    pub fn end(&self) -> Node {
        self.steps.len() as Node
    }

    pub fn step(&self, node: Node) -> Step {
        self.steps[node as usize]
    }

    /// Each node comes after all of its predecessors.
    pub fn nodes(&self) -> impl Iterator<Item = (Node, Step)> {
        (0..).zip(self.steps.iter().copied())
    }

    pub fn process_of(&self, node: Node) -> ProcessId {
        match self.step(node) {
            Step::Op { lane, .. } => self.lanes[lane as usize],
            Step::Join { process }
            | Step::Learn { process, .. }
            | Step::Stuck { process, .. }
            | Step::Memory { process, .. }
            | Step::Blind { process, .. }
            | Step::Pass { process, .. }
            | Step::Take { process, .. } => process,
        }
    }

    /// The thread that the node comes from, and when that thread began it.
    fn origin(&self, trace: &Trace, node: Node) -> Option<(ThreadId, i64)> {
        let call = match self.step(node) {
            Step::Op { op, .. } => trace.ops[op].call?,
            Step::Learn { call, .. } => call?,
            Step::Stuck { call, .. } => call,
            Step::Join { .. } => return None,
            Step::Memory { event, .. }
            | Step::Blind { event, .. }
            | Step::Pass { event, .. }
            | Step::Take { event, .. } => {
                let event = &trace.host_events[event as usize];
                return Some((event.thread, event.time_ns));
            }
        };
        Some((trace.calls[call].thread, trace.calls[call].start_ns))
    }

    pub(crate) fn thread_of(&self, trace: &Trace, node: Node) -> Option<ThreadId> {
        Some(self.origin(trace, node)?.0)
    }

    pub(crate) fn call_ns(&self, trace: &Trace, node: Node) -> Option<i64> {
        Some(self.origin(trace, node)?.1)
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }

    pub(crate) fn processes(&self) -> usize {
        self.hosts.len()
    }

    pub(crate) fn host_of(&self, process: ProcessId) -> HostId {
        self.hosts[process]
    }

    /// A table with a row for each host.
    pub(super) fn by_host<T: Clone>(&self, row: T) -> Table<HostId, T> {
        let hosts = self.hosts.iter().max().map_or(0, |last| last.index() + 1);
        vec![row; hosts].into()
    }

    /// How far a search must reach to pass about `count` nodes of each process.
    pub(crate) fn reach(&self, count: Node) -> Node {
        count.saturating_mul(self.working)
    }

    fn edge_range(&self, node: Node) -> std::ops::Range<usize> {
        let node = node as usize;
        let start = node.checked_sub(1).map_or(0, |last| self.edge_ends[last]);
        start as usize..self.edge_ends[node] as usize
    }

    pub fn predecessors(&self, node: Node) -> &[Node] {
        &self.sources[self.edge_range(node)]
    }

    pub fn edges(&self, node: Node) -> impl DoubleEndedIterator<Item = Edge> + Clone {
        let range = self.edge_range(node);
        let pairs = self.sources[range.clone()].iter().zip(&self.kinds[range]);
        pairs.map(|(&from, &kind)| Edge { from, kind })
    }

    pub(super) fn successor_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.steps.len()];
        for &node in &self.sources {
            counts[node as usize] += 1;
        }
        counts
    }

    /// What is guaranteed to follow `first`, among the nodes before `end`, if the graph also had
    /// the edge `added`.
    pub(crate) fn descendants(
        &self,
        first: Node,
        end: Node,
        added: Option<[Node; 2]>,
    ) -> Descendants {
        let mut found = Descendants {
            first,
            reached: vec![true],
        };
        let mut host_knows = self.by_host(false);
        for node in first + 1..end {
            let extra = added.and_then(|[from, to]| (to == node).then_some(from));
            let mut after = self.predecessors(node).iter().copied().chain(extra);
            let host_knows = &mut host_knows[self.host_of(self.process_of(node))];
            let reached = *host_knows || after.any(|earlier| found.contains(earlier));
            *host_knows |= reached && self.step(node).is_guaranteed_learning();
            found.reached.push(reached);
        }
        found
    }

    /// For each node up to `last`, whether it is `last` or guaranteed to precede it.
    pub(crate) fn ancestors(&self, last: Node) -> Vec<bool> {
        let mut reached = vec![false; last as usize + 1];
        reached[last as usize] = true;
        let mut has_later_node = self.by_host(false);
        for node in (0..=last).rev() {
            let has_later_node = &mut has_later_node[self.host_of(self.process_of(node))];
            reached[node as usize] |= *has_later_node && self.step(node).is_guaranteed_learning();
            if reached[node as usize] {
                *has_later_node = true;
                for &earlier in self.predecessors(node) {
                    reached[earlier as usize] = true;
                }
            }
        }
        reached
    }
}

/// A node and what follows it.
pub(crate) struct Descendants {
    first: Node,
    reached: Vec<bool>,
}

impl Descendants {
    pub fn contains(&self, node: Node) -> bool {
        let offset = node.checked_sub(self.first);
        offset.is_some_and(|offset| self.reached.get(offset as usize) == Some(&true))
    }
}
