//! Where the time of a range went, as a tree of callers: for a flame graph and a bottom-up table.

use crate::index::{
    Ink, Item, Kind, Model, Role, all_frames, brief_frames, function_name, state_name,
};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;
use streamscope_analysis::stats::runs_on_device;
use streamscope_trace::{
    Frame, Sample, SliceId, SliceKind, StackId, Table, ThreadId, ThreadState, Timing,
};

/// Whose time a profile holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// Samples where there are any, else slices and calls.
    Host { has_all_frames: bool },
    /// Kernels and copies, under what launched them.
    Device,
}

/// A function, slice or kernel under one path of callers.
#[derive(Debug, Clone)]
pub struct Node {
    pub name: String,
    pub ink: Ink,
    pub parent: usize,
    /// The largest first.
    pub children: Vec<usize>,
    pub total_ns: i64,
    pub self_ns: i64,
}

/// A tree whose root is node 0. A node comes after its parent.
#[derive(Debug, Clone)]
pub struct Profile {
    pub nodes: Vec<Node>,
}

/// The nodes of one name in the bottom-up table, or those of its callers' that lead to them.
#[derive(Debug, Clone)]
pub struct Caller {
    pub name: String,
    /// The self time, of the table's top row, that passes through here.
    pub self_ns: i64,
    /// With what it calls. Only a top row has it.
    pub total_ns: Option<i64>,
    nodes: Vec<(usize, i64)>,
}

struct Builder<'a> {
    model: Model<'a>,
    times: Range<i64>,
    nodes: Vec<Node>,
    children: HashMap<(usize, &'a str), usize>,
    /// Each thread's slices that begin before the range ends.
    slices: Table<ThreadId, Vec<SliceId>>,
}

impl Profile {
    pub fn new(model: Model, times: Range<i64>, side: Side) -> Self {
        let mut builder = Builder {
            model,
            nodes: vec![Node::new("all", Kind::Step.into(), 0)],
            children: HashMap::new(),
            slices: vec![Vec::new(); model.trace.threads.len()].into(),
            times,
        };
        let begun = model.trace.slices.iter_enumerated();
        for (id, slice) in begun.take_while(|(_, slice)| slice.start_ns < builder.times.end) {
            builder.slices[slice.thread].push(id);
        }
        match side {
            Side::Device => builder.add_work(),
            Side::Host { has_all_frames } => {
                builder.add_samples(has_all_frames);
                builder.add_slices_and_calls();
            }
        }
        let mut nodes = builder.nodes;
        for index in (0..nodes.len()).rev() {
            // In a file that rounds its times, the parts can outlast the whole.
            nodes[index].self_ns = nodes[index].self_ns.max(0);
            nodes[index].total_ns += nodes[index].self_ns;
            let mut children = std::mem::take(&mut nodes[index].children);
            children.sort_by_key(|&child| Reverse(nodes[child].total_ns));
            let (parent, total_ns) = (nodes[index].parent, nodes[index].total_ns);
            nodes[index].children = children;
            if index > 0 && total_ns > 0 {
                nodes[parent].total_ns += total_ns;
                nodes[parent].children.push(index);
            }
        }
        Self { nodes }
    }

    /// From a node outwards, without the root.
    pub fn path(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&inner| Some(self.nodes[inner].parent))
            .take_while(|&n| n > 0)
    }

    /// Each name with its self time, largest first.
    pub fn bottom_up(&self) -> Vec<Caller> {
        let all = (1..self.nodes.len()).filter(|&node| self.nodes[node].total_ns > 0);
        let mut rows = self.by_name(all.map(|node| (node, self.nodes[node].self_ns)));
        for row in &mut rows {
            // What calls itself counts once.
            let is_outermost = |&node: &usize| {
                self.path(node)
                    .skip(1)
                    .all(|n| self.nodes[n].name != row.name)
            };
            let outermost = row.nodes.iter().map(|&(node, _)| node).filter(is_outermost);
            row.total_ns = Some(outermost.map(|node| self.nodes[node].total_ns).sum());
        }
        rows.sort_by_key(|row| Reverse((row.self_ns, row.total_ns)));
        rows
    }

    pub fn callers(&self, row: &Caller) -> Vec<Caller> {
        let parents = row
            .nodes
            .iter()
            .map(|&(node, ns)| (self.nodes[node].parent, ns));
        self.by_name(parents.filter(|&(parent, ns)| parent > 0 && ns > 0))
    }

    fn by_name(&self, nodes: impl Iterator<Item = (usize, i64)>) -> Vec<Caller> {
        let mut nodes = Vec::from_iter(nodes);
        let name = |&(node, _): &(usize, i64)| &self.nodes[node].name;
        nodes.sort_by_key(name);
        let rows = nodes
            .chunk_by(|a, b| name(a) == name(b))
            .map(|same| Caller {
                name: name(&same[0]).clone(),
                self_ns: same.iter().map(|&(_, ns)| ns).sum(),
                total_ns: None,
                nodes: same.into(),
            });
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|row| Reverse(row.self_ns));
        rows
    }
}

impl Node {
    fn new(name: &str, ink: Ink, parent: usize) -> Self {
        Self {
            name: name.into(),
            ink,
            parent,
            children: Vec::new(),
            total_ns: 0,
            self_ns: 0,
        }
    }
}

impl<'a> Builder<'a> {
    fn child(&mut self, parent: usize, name: &'a str, ink: Ink) -> usize {
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.nodes.push(Node::new(name, ink, parent));
            self.nodes.len() - 1
        })
    }

    fn under(&mut self, parent: usize, item: Item) -> usize {
        self.child(parent, self.model.name(item), self.model.extent(item).ink)
    }

    fn under_frames(&mut self, parent: usize, frames: Vec<(StackId, &'a Frame)>) -> usize {
        let model = self.model;
        frames.into_iter().fold(parent, |parent, (_, frame)| {
            let kind = if frame.is_user {
                Kind::UserFunction
            } else {
                Kind::LibraryFunction
            };
            let ink = model.timeline.inks.named(kind, frame.function);
            self.child(parent, function_name(model.trace, frame), ink)
        })
    }

    /// Threads of one name count together, as the workers of a pool do.
    fn of_thread(&mut self, thread: ThreadId) -> usize {
        let title = &self.model.timeline.lanes[thread.index()].title;
        self.child(0, title, Ink::new(Kind::Step, 1))
    }

    fn inside_ns(&self, start_ns: i64, end_ns: i64) -> i64 {
        (end_ns.min(self.times.end) - start_ns.max(self.times.start)).max(0)
    }

    /// The slices that a thread was in at some time, outermost first.
    fn around(&self, thread: ThreadId, time_ns: i64) -> Vec<SliceId> {
        let (all, own) = (&self.model.trace.slices, &self.slices[thread]);
        let last = own[..own.partition_point(|&id| all[id].start_ns <= time_ns)].last();
        let outwards = std::iter::successors(last.copied(), |&id| all[id].parent);
        let mut around = Vec::from_iter(outwards.filter(|&id| all[id].end_ns > time_ns));
        around.reverse();
        around
    }

    /// Sleep counts only in the user's code, on a thread that calls CUDA: other sleep holds nothing up.
    fn add_samples(&mut self, has_all_frames: bool) {
        let (trace, lanes) = (self.model.trace, &self.model.timeline.lanes);
        let mut last: Table<ThreadId, Option<&Sample>> = vec![None; trace.threads.len()].into();
        let mut known = HashMap::new();
        for next in &trace.samples {
            let Some(sample) = last[next.thread].replace(next) else {
                continue;
            };
            let ns = self.inside_ns(sample.time_ns, next.time_ns);
            let holds_up = sample.state != ThreadState::Ended
                && lanes[sample.thread.index()].track(Role::Calls).is_some()
                && trace.stacks.site(sample.stack).is_some();
            if ns == 0 || sample.state != ThreadState::Running && !holds_up {
                continue;
            }
            let node = *known
                .entry((sample.thread, sample.stack, sample.state))
                .or_insert_with(|| {
                    let frames = if has_all_frames {
                        all_frames
                    } else {
                        brief_frames
                    };
                    let thread = self.of_thread(sample.thread);
                    match (
                        self.under_frames(thread, frames(trace, sample.stack)),
                        sample.state,
                    ) {
                        (node, ThreadState::Running) => node,
                        (node, state) => self.child(node, state_name(state), Ink::of_state(state)),
                    }
                });
            self.nodes[node].self_ns += ns;
        }
    }

    fn add_slices_and_calls(&mut self) {
        let (trace, model) = (self.model.trace, self.model);
        let counts = |thread: ThreadId| {
            let lane = thread.index();
            model.timeline.lanes[lane].track(Role::States).is_none()
                && !model.annotations.is_quiet(lane)
        };
        let counts: Table<ThreadId, bool> = trace.threads.keys().map(counts).collect();
        let mut nodes: HashMap<SliceId, usize> = HashMap::new();
        for (id, slice) in trace
            .slices
            .iter_enumerated()
            .filter(|(_, slice)| counts[slice.thread])
        {
            if let ns @ 1.. = self.inside_ns(slice.start_ns, slice.end_ns) {
                let parent = slice.parent.and_then(|parent| nodes.get(&parent).copied());
                nodes.insert(
                    id,
                    self.add_inside(parent, slice.thread, Item::Range(id), ns),
                );
            }
        }
        for (id, call) in trace
            .calls
            .iter_enumerated()
            .filter(|(_, c)| c.depth == 0 && counts[c.thread])
        {
            if let ns @ 1.. = self.inside_ns(call.start_ns, call.end_ns) {
                let parent = self.around(call.thread, call.start_ns).pop();
                let parent = parent.and_then(|parent| nodes.get(&parent).copied());
                self.add_inside(parent, call.thread, Item::Call(id), ns);
            }
        }
    }

    /// Moves `ns` from the self time of `parent` to that of `item` under it.
    fn add_inside(
        &mut self,
        parent: Option<usize>,
        thread: ThreadId,
        item: Item,
        ns: i64,
    ) -> usize {
        let parent = parent.unwrap_or_else(|| self.of_thread(thread));
        let node = self.under(parent, item);
        self.nodes[node].self_ns += ns;
        self.nodes[parent].self_ns -= ns;
        node
    }

    fn add_work(&mut self) {
        let (trace, launchers) = (self.model.trace, &self.model.analysis.launchers);
        let mut by_stack = HashMap::new();
        for (id, op) in trace
            .ops
            .iter_enumerated()
            .filter(|(_, op)| op.timing != Timing::Untimed)
        {
            let ns = self.inside_ns(op.start_ns, op.end_ns);
            if ns == 0 || !runs_on_device(&trace.work(id).kind) {
                continue;
            }
            let launcher = launchers.of_op(trace, id);
            let modules = std::iter::successors(launcher.module, |&m| launchers.around(m).module);
            let mut slices = Vec::from_iter(launcher.operator.into_iter().chain(modules));
            slices.reverse();
            if let Some(call) = op
                .call
                .map(|call| &trace.calls[call])
                .filter(|_| launcher.module.is_none())
            {
                let is_range = |&id: &SliceId| {
                    matches!(
                        trace.slices[id].kind,
                        SliceKind::Range | SliceKind::OptimizerStep
                    )
                };
                slices.splice(
                    ..0,
                    self.around(call.thread, call.start_ns)
                        .into_iter()
                        .filter(is_range),
                );
            }
            let mut parent = match launcher.forward {
                Some(_) => self.child(0, "backward pass", Ink::new(Kind::Step, 1)),
                None if slices.is_empty() => *by_stack.entry(op.stack).or_insert_with(|| {
                    let mut frames = all_frames(trace, op.stack);
                    frames.retain(|(_, frame)| frame.is_user);
                    self.under_frames(0, frames)
                }),
                None => 0,
            };
            for slice in slices {
                parent = self.under(parent, Item::Range(slice));
            }
            let node = self.under(parent, Item::Op(id));
            self.nodes[node].self_ns += ns;
        }
    }
}
