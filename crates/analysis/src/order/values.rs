//! Order through memory: a write-value precedes the wait-value that it satisfies (V1).
//!
//! The write may be submitted after the wait. It is the only edge that runs against submission
//! order, and the graph is renumbered for it.

use super::graph::{Edge, EdgeKind, Graph, Lane, Node, Role, Step};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use streamscope_trace::{Access, Condition, Mode, ProcessId, Table};

/// A condition, its operand, and the width of the word in bytes.
type Test = (Condition, u64, u8);

fn passes((condition, operand, bytes): Test, word: u64) -> bool {
    // With the word at the top of 64 bits, one comparison serves both widths.
    let shift = if bytes == 4 { 32 } else { 0 };
    let (word, operand) = (word << shift, operand << shift);
    match condition {
        Condition::AtLeast => word.wrapping_sub(operand) as i64 >= 0,
        Condition::Equal => word == operand,
        Condition::And => word & operand != 0,
        Condition::Nor => !(word | operand) >> shift != 0,
    }
}

#[derive(Default)]
struct Flag {
    value: Option<u64>,
    /// The latest write of each value.
    writes: FxHashMap<u64, Node>,
    waiting: Vec<(Node, Lane, Test)>,
}

/// The words of one address space that streams write or wait on.
#[derive(Default)]
pub struct Flags {
    flags: BTreeMap<u64, Flag>,
    /// A lane that waits again for a write it has already waited for means a later one.
    awaited: FxHashSet<(Node, Lane)>,
    /// From each wait to the later write that satisfies it.
    late: FxHashMap<Node, Node>,
}

impl Flags {
    pub fn write(&mut self, node: Node, address: u64, value: u64) {
        let flag = self.flags.entry(address).or_default();
        flag.value = Some(value);
        flag.writes.insert(value, node);
        let satisfied = flag.waiting.extract_if(.., |wait| passes(wait.2, value));
        for (wait, lane, _) in satisfied {
            self.late.insert(wait, node);
            self.awaited.insert((node, lane));
        }
    }

    /// The earlier write that satisfies the wait, if there is one.
    pub fn wait(&mut self, node: Node, lane: Lane, address: u64, test: Test) -> Option<Node> {
        let flag = self.flags.entry(address).or_default();
        let write = flag
            .value
            .filter(|&value| passes(test, value))
            .map(|value| {
                // A counter that has moved on satisfied the wait when it reached the operand.
                let exact = flag.writes.get(&test.1).filter(|_| passes(test, test.1));
                *exact.unwrap_or(&flag.writes[&value])
            });
        let write = write.filter(|&write| self.awaited.insert((write, lane)));
        if write.is_none() {
            flag.waiting.push((node, lane, test));
        }
        write
    }

    /// Forgets the values that a copy or memset replaces.
    pub fn overwrite(&mut self, accesses: &[Access]) {
        for Access { region, .. } in accesses.iter().filter(|a| a.mode == Mode::Write) {
            for (_, flag) in self.flags.range_mut(region.address..region.end()) {
                flag.value = None;
                flag.writes.clear();
            }
        }
    }
}

/// Moves each wait, and all that depends on it, behind its later write.
pub fn add_late_edges(graph: Graph, flags: impl Iterator<Item = Flags>) -> Graph {
    let late: FxHashMap<_, _> = flags.flat_map(|flags| flags.late).collect();
    if late.is_empty() {
        return graph;
    }
    let mut sorter = Sorter {
        sorted: graph.without_nodes(),
        placed: vec![None; graph.end() as usize],
        held: vec![Vec::new(); graph.processes()].into(),
        by_blocker: FxHashMap::default(),
        late,
        graph: &graph,
    };
    for (node, step) in graph.nodes() {
        // The host saw the wait end before the write was submitted: something else ended it.
        if matches!(step, Step::Learn { .. }) && sorter.blocker(node).is_some() {
            sorter.release_held(sorter.circle_of(node));
        }
        sorter.offer(node);
    }
    (0..graph.processes()).for_each(|process| sorter.release_held(process.into()));
    sorter.sorted
}

struct Sorter<'g> {
    graph: &'g Graph,
    late: FxHashMap<Node, Node>,
    sorted: Graph,
    /// Each node's number in `sorted`.
    placed: Vec<Option<Node>>,
    /// The nodes of each circle of processes that could not be placed when their turn came.
    held: Table<ProcessId, Vec<Node>>,
    by_blocker: FxHashMap<Node, Vec<Node>>,
}

impl Sorter<'_> {
    fn circle_of(&self, node: Node) -> ProcessId {
        self.graph.shared().circle(self.graph.process_of(node))
    }

    fn blocker(&self, node: Node) -> Option<Node> {
        let after = self
            .graph
            .predecessors(node)
            .iter()
            .chain(self.late.get(&node));
        after
            .copied()
            .find(|&earlier| self.placed[earlier as usize].is_none())
    }

    fn offer(&mut self, node: Node) {
        if self.blocker(node).is_some() {
            let circle = self.circle_of(node);
            self.held[circle].push(node);
        }
        let mut candidates = BinaryHeap::from([Reverse(node)]);
        while let Some(Reverse(node)) = candidates.pop() {
            if self.placed[node as usize].is_some() {
                continue;
            } else if let Some(blocker) = self.blocker(node) {
                self.by_blocker.entry(blocker).or_default().push(node);
            } else {
                self.place(node);
                let unblocked = self.by_blocker.remove(&node);
                candidates.extend(unblocked.into_iter().flatten().map(Reverse));
            }
        }
    }

    /// Gives up the late edges that are still open. Their waits stay blind.
    fn release_held(&mut self, circle: ProcessId) {
        for node in std::mem::take(&mut self.held[circle]) {
            if self.placed[node as usize].is_none() {
                self.place(node);
            }
        }
    }

    fn place(&mut self, node: Node) {
        let placed = |earlier: &Node| self.placed[*earlier as usize];
        let mut after: Vec<Edge> = (self.graph.edges(node))
            .filter_map(|edge| edge.kind.edge_from_any(placed(&edge.from)))
            .collect();
        let mut step = self.graph.step(node);
        if let Some(write) = self.late.get(&node).and_then(placed)
            && let Step::Op { role, .. } = &mut step
        {
            after.push(EdgeKind::Value.edge_from(write));
            *role = Role::Plain;
        }
        self.placed[node as usize] = Some(self.sorted.push(step, &after));
    }
}
