//! CUDA's ordering rules, as edges: here those of streams and graphs, in [`host`] those of the host.

mod host;

use super::graph::{Basis, Graph, Lane, Node, Role, Step};
use super::returns::is_serialising;
use super::values::Flags;
use super::{Scope, submitted_ns};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;
use std::sync::Arc;
use streamscope_trace::{
    CallId, ContextId, EventId, ExecutableId, GraphLaunch, NodeEdges, OpId, StreamId, StreamKind,
    Table, Trace, WorkKind,
};

type Nodes = SmallVec<[Node; 4]>;

impl Graph {
    pub(crate) fn of(trace: &Trace, scope: &Scope) -> Self {
        let mut builder = Builder::new(trace);
        builder
            .graph
            .reserve(scope.ops.len() + scope.host_events.len());
        let mut events = scope.host_events.iter().copied().peekable();
        let mut launches = trace.graph_launches.iter().peekable();
        let mut ops = &scope.ops[..];
        while let Some(&op) = ops.first() {
            let submitted = (submitted_ns(trace, op), trace.ops[op].call);
            let is_earlier = |&index: &u32| {
                let event = &trace.host_events[index as usize];
                (event.time_ns, event.call) <= submitted
            };
            while let Some(index) = events.next_if(is_earlier) {
                builder.host_event(index);
            }
            builder.return_calls(submitted.0);
            while launches.next_if(|launch| launch.first_op < op).is_some() {}
            let taken = if let Some(launch) = launches.next_if(|launch| launch.first_op == op) {
                builder.graph_launch(launch);
                launch.nodes.len()
            } else {
                let joining = ops[1..].iter().take_while(|&&op| trace.ops[op].joins_batch);
                let members = &ops[..1 + joining.count()];
                builder.batch(members);
                members.len()
            };
            ops = &ops[taken..];
        }
        events.for_each(|index| builder.host_event(index));
        builder.return_calls(i64::MAX);
        builder.flags.add_late_edges(builder.graph)
    }
}

#[derive(Default, Clone)]
struct StreamState {
    tail: Option<Node>,
    /// The stream's own lane, then one for each further member of a batch.
    lanes: SmallVec<[Lane; 1]>,
    is_unjoined: bool,
    is_ahead_of_legacy: bool,
}

#[derive(Default, Clone)]
struct ContextState {
    /// All work of the context, but for that of `unjoined` streams.
    joined: Option<Node>,
    unjoined: Vec<StreamId>,
    /// The last operation that blocking streams wait for.
    legacy: Option<Node>,
    /// The work of blocking streams since then: what has been joined, and the streams with more.
    joined_blocking: Option<Node>,
    ahead_of_legacy: Vec<StreamId>,
    /// What `cuCtxWaitEvent` made all later work wait for.
    gate: Option<Node>,
}

#[derive(Clone, Copy)]
struct Snapshot {
    node: Node,
    /// The event fires while the kernel at `node` still runs.
    is_early: bool,
}

/// What the host will know once a call that is under way has returned.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Returning {
    end_ns: i64,
    call: Option<CallId>,
    basis: Basis,
    after: Nodes,
}

/// Launches of one executable follow each other, so they can share lanes.
struct Plan {
    edges: Arc<[NodeEdges]>,
    lanes: Vec<Lane>,
    sinks: Vec<u32>,
}

struct Builder<'t> {
    trace: &'t Trace,
    graph: Graph,
    streams: Table<StreamId, StreamState>,
    contexts: Table<ContextId, ContextState>,
    events: FxHashMap<EventId, Snapshot>,
    executables: FxHashMap<ExecutableId, (Rc<Plan>, Node)>,
    host_functions: FxHashMap<OpId, Node>,
    returning: BinaryHeap<Reverse<Returning>>,
    flags: Flags,
}

impl<'t> Builder<'t> {
    fn new(trace: &'t Trace) -> Self {
        Self {
            trace,
            graph: Graph::default(),
            streams: vec![StreamState::default(); trace.streams.len()].into(),
            contexts: vec![ContextState::default(); trace.contexts.len()].into(),
            events: FxHashMap::default(),
            executables: FxHashMap::default(),
            host_functions: FxHashMap::default(),
            returning: BinaryHeap::new(),
            flags: Flags::default(),
        }
    }

    /// What the next work of `stream` follows.
    fn enter(&mut self, stream: StreamId) -> Nodes {
        let info = &self.trace.streams[stream];
        let (tail, context) = (self.streams[stream].tail, &self.contexts[info.context]);
        let legacy = context
            .legacy
            .filter(|_| info.kind != StreamKind::NonBlocking);
        let mut after = Nodes::new();
        after.extend(tail);
        for barrier in [context.gate, legacy] {
            if barrier > tail {
                after.extend(barrier);
            }
        }
        if info.kind == StreamKind::Legacy {
            self.take_blocking_work(info.context, &mut after);
        }
        after
    }

    fn take_blocking_work(&mut self, context: ContextId, after: &mut Nodes) {
        after.extend(self.contexts[context].joined_blocking.take());
        for stream in self.contexts[context].ahead_of_legacy.drain(..) {
            self.streams[stream].is_ahead_of_legacy = false;
            after.extend(self.streams[stream].tail);
        }
    }

    fn leave(&mut self, stream: StreamId, tail: Node) {
        let info = &self.trace.streams[stream];
        let (state, context) = (&mut self.streams[stream], &mut self.contexts[info.context]);
        state.tail = Some(tail);
        if !std::mem::replace(&mut state.is_unjoined, true) {
            context.unjoined.push(stream);
        }
        match info.kind {
            StreamKind::Legacy => context.legacy = Some(tail),
            StreamKind::NonBlocking => {}
            StreamKind::Blocking | StreamKind::PerThread => {
                if !std::mem::replace(&mut state.is_ahead_of_legacy, true) {
                    context.ahead_of_legacy.push(stream);
                }
            }
        }
    }

    /// The operations of one call that are unordered among themselves: nearly always one.
    fn batch(&mut self, members: &[OpId]) {
        let stream = self.trace.ops[members[0]].stream;
        let mut after = self.enter(stream);
        let serialised = self.serialised_contexts(members[0]);
        for &context in serialised.iter().flatten() {
            after.extend(self.contexts[context].legacy);
            self.take_blocking_work(context, &mut after);
        }
        while self.streams[stream].lanes.len() < members.len() {
            self.streams[stream].lanes.push(self.graph.new_lane());
        }
        let mut nodes = Nodes::new();
        for (position, &op) in members.iter().enumerate() {
            let node = self.op(
                op,
                self.streams[stream].lanes[position],
                Nodes::from_slice(&after),
            );
            self.block_on(op, node);
            nodes.push(node);
        }
        let tail = self.join(&nodes);
        self.leave(stream, tail);
        for &context in serialised.iter().flatten() {
            self.contexts[context].legacy = Some(tail);
        }
    }

    fn serialised_contexts(&self, op: OpId) -> Option<[ContextId; 3]> {
        let current = self.trace.streams[self.trace.ops[op].stream].context;
        match &self.trace.work(op).kind {
            kind @ WorkKind::Copy(copy) if is_serialising(kind) => {
                copy.peers.map(|[from, to]| [current, from, to])
            }
            _ => None,
        }
    }

    fn join(&mut self, nodes: &[Node]) -> Node {
        match nodes {
            [only] => *only,
            _ => self.graph.push(Step::Join, nodes),
        }
    }

    fn graph_launch(&mut self, launch: &GraphLaunch) {
        let mut after = self.enter(launch.stream);
        let previous = self.executables.remove(&launch.executable);
        after.extend(previous.as_ref().map(|&(_, exit)| exit));
        let plan = match previous {
            Some((plan, _)) if plan.edges == launch.nodes => plan,
            _ => Rc::new(self.plan(&launch.nodes)),
        };
        let entry = self.join(&after);
        let first = self.graph.end();
        for ((op, edges), &lane) in launch.ops().zip(&*launch.nodes).zip(&plan.lanes) {
            let mut after: Nodes = edges.after.iter().map(|at| first + at).collect();
            if after.is_empty() {
                after.push(entry);
            }
            self.op(op.into(), lane, after);
        }
        let sinks: Nodes = plan.sinks.iter().map(|at| first + at).collect();
        let exit = self.join(&sinks);
        self.leave(launch.stream, exit);
        self.executables.insert(launch.executable, (plan, exit));
    }

    fn plan(&mut self, edges: &Arc<[NodeEdges]>) -> Plan {
        let mut lanes: Vec<Lane> = Vec::with_capacity(edges.len());
        let mut ends_lane = vec![true; edges.len()];
        let mut is_sink = vec![true; edges.len()];
        for node in edges.iter() {
            let earlier = || node.after.iter().map(|&at| at as usize);
            earlier().for_each(|at| is_sink[at] = false);
            lanes.push(match earlier().find(|&at| ends_lane[at]) {
                Some(at) => {
                    ends_lane[at] = false;
                    lanes[at]
                }
                None => self.graph.new_lane(),
            });
        }
        let positions = 0..edges.len() as u32;
        Plan {
            edges: edges.clone(),
            lanes,
            sinks: positions.filter(|&at| is_sink[at as usize]).collect(),
        }
    }

    /// Adds exactly one node.
    fn op(&mut self, op: OpId, lane: Lane, mut after: Nodes) -> Node {
        let node = self.graph.end();
        let mut role = Role::Plain;
        let mut record = |event, is_early| self.events.insert(event, Snapshot { node, is_early });
        match self.trace.work(op).kind {
            WorkKind::RecordEvent(event) => _ = record(event, false),
            WorkKind::Kernel(ref kernel) => {
                if let Some(event) = kernel.early_event {
                    record(event, true);
                }
            }
            WorkKind::WaitEvent(event) => {
                let snapshot = self.events.get(&event);
                after.extend(snapshot.map(|snapshot| snapshot.node));
                role = match snapshot {
                    _ if self.trace.events[event].shared => Role::Blind,
                    Some(_) => Role::BoundWait,
                    None => Role::UnboundWait,
                };
            }
            WorkKind::WriteValue { address, value, .. } => self.flags.write(node, address, value),
            WorkKind::WaitValue {
                address,
                value,
                bytes,
                condition,
            } => {
                let test = (condition, value, bytes);
                match self.flags.wait(node, lane, address, test) {
                    Some(write) => after.push(write),
                    None => role = Role::Blind,
                }
            }
            WorkKind::HostFunction => _ = self.host_functions.insert(op, node),
            WorkKind::Opaque => role = Role::Blind,
            WorkKind::Copy(_) | WorkKind::Memset { .. } => {
                self.flags.overwrite(self.trace.accesses_of(op));
            }
            WorkKind::Alloc(_) | WorkKind::Free(_) | WorkKind::Empty => {}
        }
        self.graph.push(Step::Op { op, lane, role }, &after)
    }
}
