//! The happens-before graph of one process.
//!
//! Every edge leads to a later node. One kind of edge is implied and not stored: host locks are
//! invisible, so the threads of a process share what they learn, and a [`Step::Learn`] precedes
//! every later node.

use streamscope_trace::{CallId, OpId};

pub type Node = u32;

/// A chain of operations, each guaranteed to follow the one before: a stream, a path through an
/// executable graph, or one position of a stream's batches.
pub type Lane = u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Op {
        op: OpId,
        lane: Lane,
        role: Role,
    },
    /// It stands for its predecessors.
    Join,
    /// From here on the host knows that the predecessors have finished.
    Learn {
        call: Option<CallId>,
        basis: Basis,
    },
    /// A host event that touches, allocates or frees memory.
    Memory {
        event: u32,
    },
    /// A host event that may have waited for anything.
    Blind {
        event: u32,
    },
}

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

#[derive(Debug, Default)]
pub struct Graph {
    pub steps: Vec<Step>,
    pub lanes: Lane,
    /// Where each node's predecessors end in `edges`.
    edge_ends: Vec<u32>,
    edges: Vec<Node>,
}

impl Graph {
    pub fn reserve(&mut self, nodes: usize) {
        self.steps.reserve(nodes);
        self.edge_ends.reserve(nodes);
        self.edges.reserve(2 * nodes);
    }

    pub fn push(&mut self, step: Step, after: &[Node]) -> Node {
        self.edges.extend_from_slice(after);
        self.edge_ends.push(self.edges.len() as u32);
        self.steps.push(step);
        self.end() - 1
    }

    pub fn new_lane(&mut self) -> Lane {
        self.lanes += 1;
        self.lanes - 1
    }

    /// One past the last node.
    pub fn end(&self) -> Node {
        self.steps.len() as Node
    }

    pub fn step(&self, node: Node) -> Step {
        self.steps[node as usize]
    }

    pub fn predecessors(&self, node: Node) -> &[Node] {
        let node = node as usize;
        let start = node.checked_sub(1).map_or(0, |last| self.edge_ends[last]);
        &self.edges[start as usize..self.edge_ends[node] as usize]
    }

    pub fn successor_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.steps.len()];
        for &node in &self.edges {
            counts[node as usize] += 1;
        }
        counts
    }

    /// What is guaranteed to follow `first`, among the nodes before `end`, if the graph also had
    /// the edge `added`.
    pub fn descendants(&self, first: Node, end: Node, added: Option<[Node; 2]>) -> Descendants {
        let mut found = Descendants {
            first,
            reached: vec![true],
        };
        let mut host_knows = false;
        for node in first + 1..end {
            let extra = added.and_then(|[from, to]| (to == node).then_some(from));
            let mut after = self.predecessors(node).iter().copied().chain(extra);
            let reached = host_knows || after.any(|earlier| found.contains(earlier));
            host_knows |= reached && self.step(node).is_guaranteed_learning();
            found.reached.push(reached);
        }
        found
    }

    /// For each node up to `last`, whether it is `last` or guaranteed to precede it.
    pub fn ancestors(&self, last: Node) -> Vec<bool> {
        let mut reached = vec![false; last as usize + 1];
        for node in (0..=last).rev() {
            if node == last || reached[node as usize] || self.step(node).is_guaranteed_learning() {
                reached[node as usize] = true;
                for &earlier in self.predecessors(node) {
                    reached[earlier as usize] = true;
                }
            }
        }
        reached
    }
}

/// A node and what follows it.
pub struct Descendants {
    first: Node,
    reached: Vec<bool>,
}

impl Descendants {
    pub fn contains(&self, node: Node) -> bool {
        let offset = node.checked_sub(self.first);
        offset.is_some_and(|offset| self.reached.get(offset as usize) == Some(&true))
    }
}
