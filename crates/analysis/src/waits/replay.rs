//! Goes through the calls in order, and charges each wait to its cause.

use super::cause::Cause;
use super::critical_path::Links;
use super::ledger::{Charge, Ledger};
use super::progress::{Done, Hold, Progress};
use super::{MIN_WAIT_NS, SLACK_NS};
use crate::Subject;
use crate::stats::runs_on_device;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;
use std::ops::Range;
use streamscope_trace::{
    Allocator, Call, CallId, ContextId, HostEventKind, Memory, NameId, OpId, Origin, Outcome,
    ProcessId, StreamId, StreamKind, Table, ThreadId, Timing, Trace, Transfer, WorkKind,
};

/// The driver's queue is undocumented. A slow launch behind this many others has found it full.
const DEEP_QUEUE: usize = 512;
const SLOW_FIRST_LAUNCH_NS: i64 = 200_000;
/// A sync this long waited for something, even if the trace does not show what.
const SURELY_BLOCKED_NS: i64 = 1_000_000;
/// How far back to look for the operation that took most of a wait. A thread's waits do not
/// overlap, but those of many streams do, so theirs must be short to keep the cost linear.
const CHAIN_FOR_CALLS: usize = 4096;
const CHAIN_FOR_STREAMS: usize = 8;
/// How many streams or contexts are searched for a call that does not say which it waits for.
const MAX_CANDIDATES: usize = 256;

pub(super) struct Replay<'a> {
    pub trace: &'a Trace,
    pub ledger: Ledger<'a>,
    pub links: Links,
    /// Each with the time from which nothing in its stream kept it from starting.
    pub ready_host_functions: Vec<(OpId, i64)>,
    progress: Progress<'a>,
    threads: Table<ThreadId, ThreadState>,
    processes: Table<ProcessId, ProcessState>,
    /// When the latest `DEEP_QUEUE` submissions finish.
    queues: Table<StreamId, VecDeque<i64>>,
    launched: FxHashSet<(ProcessId, NameId)>,
}

#[derive(Clone, Copy, Default)]
struct ThreadState {
    outermost: Option<CallId>,
    /// No time before this is charged again.
    charged_until_ns: i64,
}

#[derive(Clone, Default)]
struct ProcessState {
    first_call: Option<CallId>,
    contexts: Vec<ContextId>,
    streams: Vec<StreamId>,
}

pub(super) fn run(trace: &Trace) -> Replay<'_> {
    let mut replay = Replay::new(trace);
    let mut ops = trace.ops.iter_enumerated().peekable();
    let mut events = (trace.host_events.iter())
        .filter_map(|event| Some((event.call?, event.kind)))
        .peekable();
    for (id, call) in trace.calls.iter_enumerated() {
        replay.enter(id, call);
        let mut has_event = false;
        while let Some((event_call, kind)) = events.next_if(|event| event.0 <= id) {
            replay.host_event(event_call, kind);
            has_event = true;
        }
        while let Some((op, _)) = ops.next_if(|(_, op)| op.call <= Some(id)) {
            replay.operation(op);
        }
        if !has_event && call.depth == 0 && trace.run.origin == Origin::Import {
            replay.call_known_by_name(id);
        }
    }
    for (op, _) in ops {
        replay.operation(op);
    }
    for thread in trace.threads.keys() {
        replay.unfinished_call(thread);
    }
    replay
}

fn is_long(call: &Call) -> bool {
    call.end_ns - call.start_ns >= MIN_WAIT_NS
}

/// Whether `call` can have returned because of `done`.
fn ends_in(done: Done, call: &Call) -> bool {
    done.end_ns > call.start_ns
        && (done.end_ns <= call.end_ns + SLACK_NS || call.outcome == Outcome::UNFINISHED)
}

impl<'a> Replay<'a> {
    fn new(trace: &'a Trace) -> Self {
        let mut processes: Table<_, ProcessState> =
            vec![Default::default(); trace.processes.len()].into();
        for (id, context) in trace.contexts.iter_enumerated() {
            processes[context.process].contexts.push(id);
        }
        for id in trace.streams.keys() {
            processes[trace.process_of(id)].streams.push(id);
        }
        let thread = ThreadState {
            outermost: None,
            charged_until_ns: i64::MIN,
        };
        Self {
            trace,
            ledger: Ledger::new(trace),
            links: Links::new(trace),
            ready_host_functions: Vec::new(),
            progress: Progress::new(trace),
            threads: vec![thread; trace.threads.len()].into(),
            processes,
            queues: vec![VecDeque::new(); trace.streams.len()].into(),
            launched: FxHashSet::default(),
        }
    }

    fn process(&self, call: &Call) -> ProcessId {
        self.trace.threads[call.thread].process
    }

    fn enter(&mut self, id: CallId, call: &Call) {
        if call.depth == 0 {
            self.threads[call.thread].outermost = Some(id);
            let process = self.process(call);
            self.processes[process].first_call.get_or_insert(id);
        }
    }

    fn outermost(&self, id: CallId) -> CallId {
        let current = self.threads[self.trace.calls[id].thread].outermost;
        (current.filter(|&current| current <= id)).unwrap_or_else(|| self.trace.outermost(id))
    }

    fn host_event(&mut self, id: CallId, kind: HostEventKind) {
        let (trace, call) = (self.trace, &self.trace.calls[id]);
        match kind {
            HostEventKind::SyncStream { stream, polled } => {
                let mut done = self.progress.stream(stream);
                let others = (self.progress).blocking_streams(trace.streams[stream].context);
                if trace.streams[stream].kind == StreamKind::Legacy && ends_in(others, call) {
                    done = done.join(others);
                }
                self.sync(id, done, polled);
            }
            HostEventKind::SyncEvent { event, polled } => {
                self.sync(id, self.progress.event(event), polled);
            }
            HostEventKind::SyncContext(context) => {
                self.sync(id, self.progress.context(context), false);
            }
            HostEventKind::ContextRecordEvent { context, event } => {
                self.progress.record_context(context, event);
            }
            HostEventKind::ContextWaitEvent { context, event } => {
                self.progress.make_context_wait(context, event);
            }
            HostEventKind::Free(allocation)
                if trace.allocations[allocation].allocator == Allocator::Driver =>
            {
                self.implicit_sync(id, Cause::MemoryFree);
            }
            HostEventKind::DestroyContext(_) => self.implicit_sync(id, Cause::MemoryFree),
            HostEventKind::LoadModule => {
                self.module_load(id, call.start_ns, self.last_to_end_in(call));
            }
            _ => {}
        }
    }

    /// An imported trace may have only the name of a blocking call.
    fn call_known_by_name(&mut self, id: CallId) {
        let call = &self.trace.calls[id];
        if !is_long(call) {
            return;
        }
        match self.trace.name(call.name) {
            "cudaFree" | "cudaFreeHost" => self.implicit_sync(id, Cause::MemoryFree),
            name if name.contains("Synchronize") => self.sync(id, self.last_to_end_in(call), false),
            _ => {}
        }
    }

    /// The work of the call's process that it most likely waited for.
    fn last_to_end_in(&self, call: &Call) -> Done {
        let process = &self.processes[self.process(call)];
        let contexts = process.contexts.iter().rev().take(MAX_CANDIDATES);
        let is_import = self.trace.run.origin == Origin::Import;
        let streams = process.streams.iter().take_while(|_| is_import);
        (contexts.map(|&context| self.progress.context(context)))
            .chain(
                streams
                    .take(MAX_CANDIDATES)
                    .map(|&s| self.progress.stream(s)),
            )
            .filter(|&done| ends_in(done, call))
            .fold(Done::default(), Done::join)
    }

    fn sync(&mut self, id: CallId, done: Done, polled: bool) {
        let call = &self.trace.calls[id];
        if polled {
            // The first poll to succeed ends a wait that the program spent in its own loop.
            if done.end_ns > call.start_ns - SLACK_NS {
                self.release(id, done.op);
            }
            return;
        }
        let explains_all = done.end_ns > call.start_ns.max(call.end_ns - SLACK_NS);
        let whole_call = call.start_ns..call.end_ns;
        if done.untimed.is_some() && !explains_all {
            self.charge_call(id, Cause::ExplicitSync, whole_call, done.untimed, None);
        } else if done.end_ns > call.start_ns {
            self.wait_for(id, Cause::ExplicitSync, done);
        } else if call.end_ns - call.start_ns >= SURELY_BLOCKED_NS {
            self.charge_call(id, Cause::ExplicitSync, whole_call, None, None);
        }
    }

    fn implicit_sync(&mut self, id: CallId, cause: Cause) {
        let call = &self.trace.calls[id];
        if is_long(call) {
            let done = self.last_to_end_in(call);
            if done.end_ns >= call.start_ns + MIN_WAIT_NS {
                self.wait_for(id, cause, done);
            }
        }
    }

    /// Charges the call up to the end of `done`. The rest is its own work.
    fn wait_for(&mut self, id: CallId, cause: Cause, done: Done) {
        let call = &self.trace.calls[id];
        self.release(id, done.op);
        if is_long(call) {
            let span = call.start_ns..call.end_ns.min(done.end_ns + SLACK_NS);
            let culprit = self.longest_in(done.op, &span, CHAIN_FOR_CALLS);
            self.charge_call(id, cause, span, culprit, None);
        }
    }

    fn module_load(&mut self, id: CallId, start_ns: i64, pending: Done) {
        let span = start_ns..self.trace.calls[id].end_ns;
        let has_ended = pending.end_ns <= span.end + SLACK_NS;
        let culprit = self.earlier_work_in(pending, &span).filter(|_| has_ended);
        self.release(id, culprit.and(pending.op));
        self.charge_call(id, Cause::ModuleLoading, span, culprit, None);
    }

    fn operation(&mut self, id: OpId) {
        let (trace, op) = (self.trace, &self.trace.ops[id]);
        let kind = &trace.works[op.work].kind;
        let pending = self.progress.context(trace.streams[op.stream].context);
        let (after, hold) = self.progress.submit(id, kind);
        self.links.predecessors.push(after.op);
        let Some(call) = op.call else {
            return;
        };
        let outermost = self.outermost(call);
        self.links.mark_active(outermost);
        let submitted_ns = trace.calls[call].end_ns;
        if let Some(hold) = hold {
            self.charge_hold(id, hold, submitted_ns);
        }
        if *kind == WorkKind::HostFunction && after.untimed.is_none() {
            let ready_ns = after.end_ns.max(submitted_ns);
            self.ready_host_functions.push((id, ready_ns));
        }
        // The call of a graph launch or a batch is judged once.
        let previous = id.index().checked_sub(1).map(OpId::from);
        if previous.is_some_and(|previous| trace.ops[previous].call == op.call) {
            return;
        }
        let is_queue_deep = runs_on_device(kind) && self.enqueue(id, trace.calls[call].start_ns);
        let is_first_launch = matches!(kind, WorkKind::Kernel(kernel)
            if self.launched.insert((trace.process_of(op.stream), kernel.full_name)));
        if !is_long(&trace.calls[outermost]) {
            return;
        }
        let is_graph = trace.graph_launch_of(id).is_some();
        if let WorkKind::Copy(copy) = kind
            && let Some(cause) = cause_of_blocking(copy).filter(|_| !is_graph)
        {
            self.blocking_copy(id, call, cause, after);
        } else if is_queue_deep {
            let span = trace.calls[call].start_ns..submitted_ns;
            self.charge_call(call, Cause::LaunchQueue, span, None, Some(id));
        } else if is_first_launch && !is_graph {
            self.first_launch(call, outermost, pending);
        }
    }

    /// Returns whether `DEEP_QUEUE` operations of its stream were pending at `now_ns`.
    fn enqueue(&mut self, id: OpId, now_ns: i64) -> bool {
        let queue = &mut self.queues[self.trace.ops[id].stream];
        while queue.pop_front_if(|end_ns| *end_ns <= now_ns).is_some() {}
        let is_deep = queue.len() == DEEP_QUEUE;
        if is_deep {
            queue.pop_front();
        }
        queue.push_back(self.trace.ops[id].end_ns);
        is_deep
    }

    fn first_launch(&mut self, id: CallId, outermost: CallId, pending: Done) {
        let (call, outer) = (&self.trace.calls[id], &self.trace.calls[outermost]);
        // The runtime loads the kernel before it calls the driver. In a process's first call it
        // also creates the context, which is no stall.
        let is_first_call = self.processes[self.process(call)].first_call == Some(outermost);
        let start_ns = if is_first_call { call } else { outer }.start_ns;
        // An imported trace seldom begins with its process.
        if call.end_ns - start_ns >= SLOW_FIRST_LAUNCH_NS && self.trace.run.origin != Origin::Import
        {
            self.module_load(id, start_ns, pending);
        }
    }

    /// The whole call counts, since an asynchronous copy would have returned at once.
    fn blocking_copy(&mut self, id: OpId, call_id: CallId, cause: Cause, after: Done) {
        let (op, call) = (&self.trace.ops[id], &self.trace.calls[call_id]);
        let span = call.start_ns..call.end_ns;
        let waited = Some(after).filter(|&after| ends_in(after, call));
        let is_complete = op.timing == Timing::Timed
            && op.end_ns <= call.end_ns + SLACK_NS
            && cause != Cause::HostToHostCopy;
        let last = is_complete.then_some(id);
        self.release(call_id, last.or(waited.and_then(|after| after.op)));
        let earlier = waited.and_then(|after| self.earlier_work_in(after, &span));
        let is_surely_blocked = span.end - span.start >= SURELY_BLOCKED_NS;
        let culprit = earlier.or(after.untimed.filter(|_| is_surely_blocked));
        self.charge_call(call_id, cause, span, culprit.or(Some(id)), Some(id));
    }

    fn unfinished_call(&mut self, thread: ThreadId) {
        let state = self.threads[thread];
        if let Some(id) = state.outermost
            && let call = &self.trace.calls[id]
            && call.outcome == Outcome::UNFINISHED
            && state.charged_until_ns <= call.start_ns
        {
            let span = call.start_ns..call.end_ns;
            let culprit = self.earlier_work_in(self.last_to_end_in(call), &span);
            self.charge_call(id, Cause::UnfinishedCall, span, culprit, None);
        }
    }

    /// The culprit among `done`, if waiting for that took a fair part of `span`.
    fn earlier_work_in(&self, done: Done, span: &Range<i64>) -> Option<OpId> {
        let took_a_part = done.end_ns > span.start + (span.end - span.start) / 4;
        self.longest_in(done.op.filter(|_| took_a_part), span, CHAIN_FOR_CALLS)
    }

    /// Of `last` and the chain of operations that it followed, the one that ran longest in `span`.
    fn longest_in(&self, last: Option<OpId>, span: &Range<i64>, limit: usize) -> Option<OpId> {
        let ops = &self.trace.ops;
        std::iter::successors(last, |&op| self.links.predecessors[op])
            .take(limit)
            .take_while(|&op| ops[op].end_ns > span.start)
            .max_by_key(|&op| ops[op].end_ns.min(span.end) - ops[op].start_ns.max(span.start))
    }

    fn release(&mut self, id: CallId, op: Option<OpId>) {
        if let Some(op) = op {
            let outermost = self.outermost(id);
            self.links.release(outermost, op);
        }
    }

    fn charge_call(
        &mut self,
        id: CallId,
        cause: Cause,
        span: Range<i64>,
        culprit: Option<OpId>,
        submitted: Option<OpId>,
    ) {
        let call = self.outermost(id);
        let thread = &mut self.threads[self.trace.calls[id].thread];
        let span = span.start.max(thread.charged_until_ns)..span.end;
        if span.end - span.start >= MIN_WAIT_NS {
            thread.charged_until_ns = span.end;
            self.ledger.add(Charge {
                cause,
                waiter: Subject::Call(call),
                call,
                stack: self.trace.calls[call].stack,
                span,
                culprit,
                submitted,
            });
        }
    }

    fn charge_hold(&mut self, id: OpId, hold: Hold, submitted_ns: i64) {
        let (op, charged) = (&self.trace.ops[id], &self.trace.ops[hold.charged]);
        let span = hold.since_ns.max(submitted_ns)..hold.until.end_ns.min(op.start_ns);
        if span.end >= span.start + MIN_WAIT_NS
            && let Some(call) = charged.call
        {
            let call = self.outermost(call);
            self.ledger.add(Charge {
                cause: hold.cause,
                waiter: Subject::Op(id),
                call,
                stack: self.trace.calls[call].stack,
                culprit: self.longest_in(hold.until.op, &span, CHAIN_FOR_STREAMS),
                span,
                submitted: Some(id),
            });
        }
    }
}

fn cause_of_blocking(copy: &Transfer) -> Option<Cause> {
    let sides = [copy.source, copy.destination];
    if sides.iter().all(|side| side.is_host()) {
        Some(Cause::HostToHostCopy)
    } else if copy.synchronous {
        let is_on_device = sides
            .iter()
            .all(|side| matches!(side, Memory::Device | Memory::Array));
        (copy.sync_memops || !is_on_device).then_some(Cause::SynchronousCopy)
    } else {
        (sides.contains(&Memory::Pageable)).then_some(Cause::PageableCopy)
    }
}
