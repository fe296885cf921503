//! The work submitted so far, for calls that block where no rule says that they must (H4).

use crate::timed::{Done, SLACK_NS};
use std::collections::VecDeque;
use streamscope_trace::{Call, ContextId, OpId, ProcessId, StreamId, Table, Trace};

/// The driver's queue is undocumented. A slow launch behind this many others has found it full.
const DEEP_QUEUE: usize = 512;
/// How many streams or contexts are searched for a call that does not say which it waits for.
const MAX_CANDIDATES: usize = 256;

#[derive(Clone, Default)]
struct Places {
    contexts: Vec<ContextId>,
    /// Only where a sync may not name its stream.
    streams: Vec<StreamId>,
}

pub(super) struct Pending<'t> {
    trace: &'t Trace,
    places: Table<ProcessId, Places>,
    contexts: Table<ContextId, Done>,
    streams: Table<StreamId, Done>,
    /// The submissions that had not finished when the latest was made.
    queues: Table<StreamId, VecDeque<OpId>>,
}

impl<'t> Pending<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let mut places: Table<_, _> = vec![Places::default(); trace.processes.len()].into();
        for (id, context) in trace.contexts.iter_enumerated() {
            places[context.process].contexts.push(id);
        }
        for id in trace.streams.keys() {
            let process = trace.process_of(id);
            if !trace.capabilities(process).complete_order {
                places[process].streams.push(id);
            }
        }
        Self {
            trace,
            places,
            contexts: vec![Done::default(); trace.contexts.len()].into(),
            streams: vec![Done::default(); trace.streams.len()].into(),
            queues: vec![VecDeque::new(); trace.streams.len()].into(),
        }
    }

    pub fn add(&mut self, op: OpId) {
        let (stream, done) = (self.trace.ops[op].stream, Done::of(self.trace, op));
        let context = self.trace.streams[stream].context;
        self.streams[stream] = self.streams[stream].join(done);
        self.contexts[context] = self.contexts[context].join(done);
    }

    pub fn in_context_of(&self, stream: StreamId) -> Done {
        self.contexts[self.trace.streams[stream].context]
    }

    /// The work of the call's process that it most likely waited for.
    pub fn last_to_end_in(&self, call: &Call) -> Done {
        let places = &self.places[self.trace.threads[call.thread].process];
        let contexts = places.contexts.iter().rev().take(MAX_CANDIDATES);
        let streams = places.streams.iter().take(MAX_CANDIDATES);
        (contexts.map(|&context| self.contexts[context]))
            .chain(streams.map(|&stream| self.streams[stream]))
            .filter(|done| done.ends_in(call))
            .fold(Done::default(), Done::join)
    }

    /// Returns whether `call` found the queue of its stream deep.
    pub fn enqueue(&mut self, op: OpId, call: &Call) -> bool {
        let ops = &self.trace.ops;
        let queue = &mut self.queues[ops[op].stream];
        let has_ended = |op: &mut OpId| ops[*op].end_ns <= call.start_ns;
        while queue.pop_front_if(has_ended).is_some() {}
        queue.push_back(op);
        queue.len() > DEEP_QUEUE
    }

    /// The last operation to leave the queue of `stream` during `call`.
    pub fn made_room(&self, stream: StreamId, call: &Call) -> Option<OpId> {
        let queue = self.queues[stream].iter().copied();
        let end_ns = |op: OpId| self.trace.ops[op].end_ns;
        let ended = queue.take_while(|&op| end_ns(op) <= call.end_ns).last();
        ended.filter(|&op| end_ns(op) >= call.end_ns - SLACK_NS)
    }
}
