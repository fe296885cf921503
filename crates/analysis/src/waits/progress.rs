//! When the work submitted so far finishes, for each stream, event and context.

use super::SLACK_NS;
use super::cause::Cause;
use crate::stats::runs_on_device;
use rustc_hash::FxHashMap;
use streamscope_trace::{
    ContextId, EventId, ExecutableId, GraphLaunch, OpId, StreamId, StreamKind, Table, Timing,
    Trace, WorkKind,
};

/// The end of a set of operations.
#[derive(Debug, Clone, Copy)]
pub(super) struct Done {
    pub end_ns: i64,
    /// The one that finished last, of those that have times.
    pub op: Option<OpId>,
    /// One submitted after `op` that should have times and has none, so the end may be later.
    pub untimed: Option<OpId>,
}

impl Default for Done {
    fn default() -> Self {
        Self {
            end_ns: i64::MIN,
            op: None,
            untimed: None,
        }
    }
}

impl Done {
    pub fn join(self, other: Self) -> Self {
        let last = if other.end_ns > self.end_ns {
            other
        } else {
            self
        };
        let untimed = self.untimed.max(other.untimed);
        Self {
            untimed: untimed.filter(|_| untimed > last.op),
            ..last
        }
    }

    fn include(&mut self, other: Self) {
        *self = self.join(other);
    }
}

/// Work of other streams that keeps a stream's next operation from starting.
#[derive(Debug, Clone, Copy)]
pub(super) struct Hold {
    pub cause: Cause,
    /// The event wait, or the operation on the legacy stream.
    pub charged: OpId,
    /// When the stream's own earlier work finished.
    pub since_ns: i64,
    pub until: Done,
}

#[derive(Clone, Copy, Default)]
struct StreamProgress {
    all: Done,
    /// Its latest operation that has times.
    own: Done,
    hold: Option<Hold>,
    /// What the latest operation followed, which the other members of its batch follow too.
    before_latest: Done,
}

impl StreamProgress {
    fn hold_until(&mut self, until: Done, cause: Cause, charged: OpId) {
        if until.end_ns > self.all.end_ns {
            self.hold = Some(Hold {
                cause,
                charged,
                since_ns: self.own.end_ns,
                until,
            });
        }
        self.all.include(until);
    }
}

#[derive(Clone, Copy, Default)]
struct ContextProgress {
    all: Done,
    blocking_streams: Done,
    legacy_stream: Done,
    latest_legacy_op: Option<OpId>,
    /// Events that the whole context waits for.
    gate: Done,
}

pub(super) struct Progress<'a> {
    trace: &'a Trace,
    streams: Table<StreamId, StreamProgress>,
    contexts: Table<ContextId, ContextProgress>,
    events: Table<EventId, Done>,
    executables: FxHashMap<ExecutableId, Done>,
    /// Starts with the launch that is being submitted, or the next.
    launches: &'a [GraphLaunch],
    /// The nodes of that launch so far.
    nodes: Vec<Done>,
}

impl<'a> Progress<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self {
            trace,
            streams: vec![Default::default(); trace.streams.len()].into(),
            contexts: vec![Default::default(); trace.contexts.len()].into(),
            events: vec![Default::default(); trace.events.len()].into(),
            executables: FxHashMap::default(),
            launches: &trace.graph_launches,
            nodes: Vec::new(),
        }
    }

    pub fn stream(&self, stream: StreamId) -> Done {
        self.streams[stream].all
    }

    pub fn event(&self, event: EventId) -> Done {
        self.events[event]
    }

    pub fn context(&self, context: ContextId) -> Done {
        self.contexts[context].all
    }

    pub fn blocking_streams(&self, context: ContextId) -> Done {
        self.contexts[context].blocking_streams
    }

    pub fn record_context(&mut self, context: ContextId, event: EventId) {
        self.events[event] = self.contexts[context].all;
    }

    pub fn make_context_wait(&mut self, context: ContextId, event: EventId) {
        self.contexts[context].gate.include(self.events[event]);
    }

    /// Takes the next operation. Returns what it had to follow and, if it has times, what held
    /// up its stream.
    pub fn submit(&mut self, id: OpId, kind: &WorkKind) -> (Done, Option<Hold>) {
        let op = &self.trace.ops[id];
        let launch = self.launches.first().filter(|l| l.first_op <= id);
        let mut after = match launch {
            Some(launch) => self.before_node(id, launch),
            None if op.joins_batch => self.streams[op.stream].before_latest,
            None => self.enter_stream(id),
        };
        let stream = &mut self.streams[op.stream];
        match *kind {
            WorkKind::RecordEvent(event) => self.events[event] = after,
            WorkKind::WaitEvent(event) => {
                if launch.is_none() {
                    stream.hold_until(self.events[event], Cause::EventWait, id);
                }
                after.include(self.events[event]);
            }
            _ => {}
        }
        let (mut done, mut hold) = (after, None);
        let takes_time = runs_on_device(kind) || *kind == WorkKind::HostFunction;
        if takes_time && op.timing == Timing::Untimed {
            done.untimed = Some(id);
        } else if takes_time {
            done = Done {
                end_ns: op.end_ns,
                op: Some(id),
                untimed: None,
            };
            hold = stream.hold.take();
            // It did not wait for what our model says it follows, as in an imported trace that
            // does not know the kinds of its streams.
            let is_programmatic = matches!(kind, WorkKind::Kernel(kernel) if kernel.programmatic);
            if after.end_ns > op.start_ns + SLACK_NS && launch.is_none() && !is_programmatic {
                (after, hold) = (stream.own, None);
                stream.all = stream.own;
            }
            stream.own.include(done);
        }
        self.finish(id, done, launch);
        (after, hold)
    }

    fn enter_stream(&mut self, id: OpId) -> Done {
        let (trace, stream_id) = (self.trace, self.trace.ops[id].stream);
        let context = &self.contexts[trace.streams[stream_id].context];
        let stream = &mut self.streams[stream_id];
        stream.all.include(context.gate);
        match (trace.streams[stream_id].kind, context.latest_legacy_op) {
            (StreamKind::Legacy, _) => {
                stream.hold_until(context.blocking_streams, Cause::LegacyStream, id);
            }
            (StreamKind::Blocking | StreamKind::PerThread, Some(latest)) => {
                let barrier = context.legacy_stream;
                let is_legacy = |op: &OpId| trace.ops[*op].stream == trace.ops[latest].stream;
                let charged = barrier.op.filter(is_legacy).unwrap_or(latest);
                stream.hold_until(barrier, Cause::LegacyStream, charged);
            }
            _ => {}
        }
        stream.before_latest = stream.all;
        stream.all
    }

    fn before_node(&mut self, id: OpId, launch: &GraphLaunch) -> Done {
        if id == launch.first_op {
            let earlier = self.executables.get(&launch.executable).copied();
            let entry = self.enter_stream(id).join(earlier.unwrap_or_default());
            self.streams[launch.stream].before_latest = entry;
        }
        let positions = launch.nodes[self.nodes.len()].after.iter();
        let parents = positions.filter_map(|&position| self.nodes.get(position as usize).copied());
        let entry = self.streams[launch.stream].before_latest;
        parents.reduce(Done::join).unwrap_or(entry)
    }

    fn finish(&mut self, id: OpId, done: Done, launch: Option<&GraphLaunch>) {
        let stream_id = self.trace.ops[id].stream;
        let stream = &self.trace.streams[stream_id];
        let all = &mut self.streams[stream_id].all;
        all.include(done);
        if let Some(launch) = launch {
            self.nodes.push(done);
            if self.nodes.len() == launch.nodes.len() {
                self.executables.insert(launch.executable, *all);
                self.nodes.clear();
                self.launches = &self.launches[1..];
            }
        }
        let context = &mut self.contexts[stream.context];
        context.all.include(done);
        match stream.kind {
            StreamKind::Legacy => {
                (context.legacy_stream, context.latest_legacy_op) = (*all, Some(id));
            }
            StreamKind::Blocking | StreamKind::PerThread => context.blocking_streams.include(done),
            StreamKind::NonBlocking => {}
        }
        if let Some(primary) = self.trace.contexts[stream.context].parent {
            self.contexts[primary].all.include(done);
        }
    }
}
