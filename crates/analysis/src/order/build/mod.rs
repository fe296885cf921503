//! CUDA's ordering rules, as edges: here those of streams and graphs, in [`host`] those of the host,
//! and in [`hand_offs`] the order that threads give each other.

mod hand_offs;
mod host;

use super::graph::{Basis, Edge, EdgeKind, Graph, Lane, Node, Role, Step};
use super::returns::is_serialising;
use super::shared::{Shared, Views};
use super::submitted_ns;
use super::values::{self, Flags};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;
use std::sync::Arc;
use streamscope_trace::{
    CallId, ContextId, EventId, ExecutableId, GraphLaunch, HostId, NodeEdges, OpId, ProcessId,
    StreamId, StreamKind, Table, Trace, WorkKind,
};

type Edges = SmallVec<[Edge; 4]>;

impl Graph {
    /// Takes time and memory in proportion to the trace's operations and host events.
    pub fn of(trace: &Trace) -> Self {
        let mut builder = Builder::new(trace);
        let mut events = (0..).zip(&trace.host_events).peekable();
        let mut launches = trace.graph_launches.iter().peekable();
        let mut next = 0;
        while next < trace.ops.len() {
            let op = OpId::from(next);
            let submitted = (submitted_ns(trace, op), trace.ops[op].call);
            while let Some((index, _)) =
                events.next_if(|(_, event)| (event.time_ns, event.call) <= submitted)
            {
                builder.host_event(index);
            }
            builder.return_calls(submitted.0);
            builder.process = trace.process_of(trace.ops[op].stream);
            next += if let Some(launch) = launches.next_if(|launch| launch.first_op == op) {
                builder.graph_launch(launch);
                launch.nodes.len()
            } else {
                let later = trace.ops.raw[next + 1..].iter();
                let members = 1 + later.take_while(|op| op.joins_batch).count();
                builder.batch(op, members);
                members
            };
        }
        events.for_each(|(index, _)| builder.host_event(index));
        builder.return_calls(i64::MAX);
        let flags = builder.flags.into_iter().chain([builder.shared_flags]);
        let mut graph = values::add_late_edges(builder.graph, flags);
        graph.collectives = crate::collectives::Collectives::of(trace).into();
        graph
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

/// What an event stands for since it was last recorded (E1).
#[derive(Clone, Copy)]
struct Snapshot {
    node: Node,
    /// The event fires while the kernel at `node` still runs (P2).
    is_early: bool,
}

/// What the host will know once a call that is under way has returned.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Returning {
    end_ns: i64,
    call: Option<CallId>,
    basis: Basis,
    after: Edges,
    process: ProcessId,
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
    /// That of the operation or host event being added.
    process: ProcessId,
    streams: Table<StreamId, StreamState>,
    contexts: Table<ContextId, ContextState>,
    contexts_of: Table<ProcessId, Vec<ContextId>>,
    events: FxHashMap<EventId, Snapshot>,
    executables: FxHashMap<ExecutableId, (Rc<Plan>, Node)>,
    host_functions: FxHashMap<OpId, Node>,
    returning: BinaryHeap<Reverse<Returning>>,
    flags: Table<ProcessId, Flags>,
    /// Those in shared buffers, at the addresses that `views` gives.
    shared_flags: Flags,
    views: Views,
    /// The latest release of each channel.
    channels: FxHashMap<(HostId, u64), Node>,
}

impl<'t> Builder<'t> {
    fn new(trace: &'t Trace) -> Self {
        let mut contexts_of: Table<_, _> = vec![Vec::new(); trace.processes.len()].into();
        for (id, context) in trace.contexts.iter_enumerated() {
            contexts_of[context.process].push(id);
        }
        let mut graph = Graph::new(
            trace.processes.iter().map(|process| process.host).collect(),
            trace.cuda_processes().count().max(1) as u32,
            trace.ops.len() + trace.host_events.len(),
        );
        graph.shared = Arc::new(Shared::of(trace));
        Self {
            trace,
            views: graph.shared.views(trace),
            shared_flags: Flags::default(),
            channels: FxHashMap::default(),
            graph,
            process: 0.into(),
            streams: vec![StreamState::default(); trace.streams.len()].into(),
            contexts: vec![ContextState::default(); trace.contexts.len()].into(),
            contexts_of,
            events: FxHashMap::default(),
            executables: FxHashMap::default(),
            host_functions: FxHashMap::default(),
            returning: BinaryHeap::new(),
            flags: trace.processes.iter().map(|_| Flags::default()).collect(),
        }
    }

    /// What the next work of `stream` follows (S1, S2, S3, E4).
    fn enter(&mut self, stream: StreamId) -> Edges {
        let info = &self.trace.streams[stream];
        let (tail, context) = (self.streams[stream].tail, &self.contexts[info.context]);
        let legacy = context
            .legacy
            .filter(|_| info.kind != StreamKind::NonBlocking);
        let mut after = Edges::new();
        after.extend(EdgeKind::Stream.edge_from_any(tail));
        for (kind, barrier) in [(EdgeKind::Event, context.gate), (EdgeKind::Legacy, legacy)] {
            if barrier > tail {
                after.extend(kind.edge_from_any(barrier));
            }
        }
        if info.kind == StreamKind::Legacy {
            self.take_blocking_work(info.context, &mut after);
        }
        after
    }

    fn take_blocking_work(&mut self, context: ContextId, after: &mut Edges) {
        after.extend(EdgeKind::Legacy.edge_from_any(self.contexts[context].joined_blocking.take()));
        for stream in self.contexts[context].ahead_of_legacy.drain(..) {
            self.streams[stream].is_ahead_of_legacy = false;
            after.extend(EdgeKind::Legacy.edge_from_any(self.streams[stream].tail));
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

    /// The operations of one call that are unordered among themselves (M10): nearly always one.
    fn batch(&mut self, first: OpId, members: usize) {
        let stream = self.trace.ops[first].stream;
        let mut after = self.enter(stream);
        let serialised = self.serialised_contexts(first);
        for &context in serialised.iter().flatten() {
            after.extend(EdgeKind::Legacy.edge_from_any(self.contexts[context].legacy));
            self.take_blocking_work(context, &mut after);
        }
        while self.streams[stream].lanes.len() < members {
            let lane = self.graph.new_lane(self.process);
            self.streams[stream].lanes.push(lane);
        }
        let mut nodes = Edges::new();
        for position in 0..members {
            let op = OpId::from(first.index() + position);
            let lane = self.streams[stream].lanes[position];
            let node = self.op(op, lane, Edges::from_slice(&after));
            self.block_on(op, node);
            nodes.push(EdgeKind::Stream.edge_from(node));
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

    fn join(&mut self, after: &[Edge]) -> Node {
        match after {
            [only] => only.from,
            _ => self.new_join(after),
        }
    }

    fn new_join(&mut self, after: &[Edge]) -> Node {
        let process = self.process;
        self.graph.push(Step::Join { process }, after)
    }

    /// G1 and G2.
    fn graph_launch(&mut self, launch: &GraphLaunch) {
        let mut after = self.enter(launch.stream);
        let previous = self.executables.remove(&launch.executable);
        let previous_exit = previous.as_ref().map(|&(_, exit)| exit);
        if previous_exit != self.streams[launch.stream].tail {
            after.extend(EdgeKind::Graph.edge_from_any(previous_exit));
        }
        let plan = match previous {
            Some((plan, _)) if plan.edges == launch.nodes => plan,
            _ => Rc::new(self.plan(&launch.nodes)),
        };
        let entry = match after[..] {
            [only] => only,
            _ => EdgeKind::Graph.edge_from(self.new_join(&after)),
        };
        let first = self.graph.end();
        let from_node = |at: &u32| EdgeKind::Graph.edge_from(first + at);
        for ((op, edges), &lane) in launch.ops().zip(&*launch.nodes).zip(&plan.lanes) {
            let after = match &edges.after[..] {
                [] => smallvec![entry],
                positions => positions.iter().map(from_node).collect(),
            };
            self.op(op.into(), lane, after);
        }
        let exit = self.join(&plan.sinks.iter().map(from_node).collect::<Edges>());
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
                None => self.graph.new_lane(self.process),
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
    fn op(&mut self, op: OpId, lane: Lane, mut after: Edges) -> Node {
        let node = self.graph.end();
        let (mut role, shared) = (Role::Plain, &*self.graph.shared);
        let mut record = |event, is_early| {
            (self.events).insert(shared.event(event), Snapshot { node, is_early })
        };
        match self.trace.work(op).kind {
            WorkKind::RecordEvent(event) => _ = record(event, false),
            WorkKind::Kernel(ref kernel) => {
                if let Some(event) = kernel.early_event {
                    record(event, true);
                }
            }
            WorkKind::WaitEvent(event) => {
                let snapshot = self.events.get(&shared.event(event));
                after.extend(snapshot.map(|snapshot| EdgeKind::Event.edge_from(snapshot.node)));
                role = match snapshot {
                    _ if shared.is_recorded_unseen(self.trace, event) => Role::Blind,
                    Some(_) => Role::BoundWait,
                    None => Role::UnboundWait,
                };
            }
            WorkKind::WriteValue { address, value, .. } => {
                let (flags, address) = self.flag_at(op, address);
                flags.write(node, address, value);
            }
            WorkKind::WaitValue {
                address,
                value,
                bytes,
                condition,
            } => {
                let test = (condition, value, bytes);
                let (flags, address) = self.flag_at(op, address);
                match flags.wait(node, lane, address, test) {
                    Some(write) => after.push(EdgeKind::Value.edge_from(write)),
                    None => role = Role::Blind,
                }
            }
            WorkKind::HostFunction => _ = self.host_functions.insert(op, node),
            WorkKind::Opaque => role = Role::Blind,
            WorkKind::Copy(_) | WorkKind::Memset { .. } => self.overwrite_flags(op),
            WorkKind::Alloc(_) | WorkKind::Free(_) | WorkKind::Empty | WorkKind::Graph => {}
        }
        self.graph.push(Step::Op { op, lane, role }, &after)
    }

    /// Where the word that `op` means by `address` is kept.
    fn flag_at(&mut self, op: OpId, address: u64) -> (&mut Flags, u64) {
        self.views.advance_to(submitted_ns(self.trace, op));
        match self.views.address(self.process, address) {
            Some(shared) => (&mut self.shared_flags, shared),
            None => (&mut self.flags[self.process], address),
        }
    }

    fn overwrite_flags(&mut self, op: OpId) {
        let accesses = self.trace.accesses_of(op);
        self.flags[self.process].overwrite(accesses);
        if !self.views.is_empty() {
            self.views.advance_to(submitted_ns(self.trace, op));
            let parts = accesses
                .iter()
                .flat_map(|&it| self.views.parts(self.process, it));
            parts.for_each(|(_, part)| self.shared_flags.overwrite(&[part]));
        }
    }
}
