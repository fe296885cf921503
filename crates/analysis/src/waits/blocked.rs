//! Goes through the calls in order, and charges those that blocked to their cause.

use super::cause::Cause;
use super::ledger::{Charge, Ledger};
use super::pending::Pending;
use super::{MIN_WAIT_NS, longest_in};
use crate::Subject;
use crate::order::returns::at_return;
use crate::order::{Basis, Node, Step};
use crate::stats::runs_on_device;
use crate::timed::{Done, Finishes, Observed, Release, SLACK_NS, takes_time};
use rustc_hash::FxHashSet;
use std::ops::Range;
use streamscope_trace::{
    Allocator, Call, CallId, CallKind, HostEventKind, NameId, OpId, Outcome, ProcessId, Table,
    ThreadId, Timing, Trace, WorkKind,
};

const SLOW_FIRST_LAUNCH_NS: i64 = 200_000;
/// A sync this long waited for something, even if the trace does not show what.
const SURELY_BLOCKED_NS: i64 = 1_000_000;
/// How far back to look for the operation that took most of a wait. A thread's waits do not
/// overlap, so the cost stays linear.
const CHAIN: usize = 4096;

struct Pass<'a, 't> {
    trace: &'t Trace,
    finishes: &'a Finishes<'t>,
    ledger: &'a mut Ledger<'t>,
    observed: &'a mut Observed,
    /// The nodes at which each call waits, by call.
    awaited: Vec<(CallId, Basis, Node)>,
    pending: Pending<'t>,
    threads: Table<ThreadId, ThreadState>,
    first_calls: Table<ProcessId, Option<CallId>>,
    launched: FxHashSet<(ProcessId, NameId)>,
    /// How many operations `launched` covers.
    noted_ops: usize,
}

#[derive(Clone, Copy)]
struct ThreadState {
    outermost: Option<CallId>,
    /// When that call began, or the queries that failed right before it.
    trying_since_ns: i64,
    /// No time before this is charged again.
    charged_until_ns: i64,
}

pub(super) fn charge<'t>(
    finishes: &Finishes<'t>,
    ledger: &mut Ledger<'t>,
    observed: &mut Observed,
) {
    let trace = finishes.trace;
    let mut pass = Pass::new(finishes, ledger, observed);
    let mut ops = trace.ops.iter_enumerated().peekable();
    let mut events = (trace.host_events.iter())
        .filter_map(|event| Some((event.call?, event.kind)))
        .peekable();
    for (id, call) in trace.calls.iter_enumerated() {
        pass.enter(id, call);
        let mut has_event = false;
        while let Some((event_call, kind)) = events.next_if(|event| event.0 <= id) {
            pass.host_event(event_call, kind);
            has_event = true;
        }
        while let Some((op, _)) = ops.next_if(|(_, op)| op.call <= Some(id)) {
            pass.operation(op);
        }
        if !has_event && call.depth == 0 && is_long(call) && !pass.has_complete_order(call) {
            pass.call_known_by_name(id);
        }
    }
    ops.for_each(|(op, _)| pass.operation(op));
    trace.threads.keys().for_each(|t| pass.unfinished_call(t));
}

fn is_long(call: &Call) -> bool {
    call.end_ns - call.start_ns >= MIN_WAIT_NS
}

impl<'a, 't> Pass<'a, 't> {
    fn new(
        finishes: &'a Finishes<'t>,
        ledger: &'a mut Ledger<'t>,
        observed: &'a mut Observed,
    ) -> Self {
        let trace = finishes.trace;
        let waiting = finishes
            .graph
            .nodes()
            .filter_map(|(node, step)| match step {
                Step::Learn { call, basis, .. } => Some((call?, basis, node)),
                Step::Stuck { call, basis, .. } => Some((call, basis, node)),
                _ => None,
            });
        let mut awaited: Vec<_> = waiting.collect();
        awaited.sort_unstable();
        let thread = ThreadState {
            outermost: None,
            trying_since_ns: i64::MIN,
            charged_until_ns: i64::MIN,
        };
        Self {
            trace,
            finishes,
            ledger,
            observed,
            awaited,
            pending: Pending::new(trace),
            threads: vec![thread; trace.threads.len()].into(),
            first_calls: vec![None; trace.processes.len()].into(),
            launched: FxHashSet::default(),
            noted_ops: 0,
        }
    }

    fn process(&self, call: &Call) -> ProcessId {
        self.trace.threads[call.thread].process
    }

    fn has_complete_order(&self, call: &Call) -> bool {
        self.trace.capabilities(self.process(call)).complete_order
    }

    fn enter(&mut self, id: CallId, call: &Call) {
        if call.depth == 0 {
            let thread = &mut self.threads[call.thread];
            let previous = thread.outermost.replace(id);
            if previous.is_none_or(|id| self.trace.calls[id].outcome != Outcome::NOT_READY) {
                thread.trying_since_ns = call.start_ns;
            }
            let process = self.process(call);
            self.first_calls[process].get_or_insert(id);
        }
    }

    fn outermost(&self, id: CallId) -> CallId {
        let current = self.threads[self.trace.calls[id].thread].outermost;
        (current.filter(|&current| current <= id)).unwrap_or_else(|| self.trace.outermost(id))
    }

    /// What the graph has the call wait for. What only drivers wait for counts if the times agree.
    fn awaited_by(&self, id: CallId) -> Done {
        let rest = &self.awaited[self.awaited.partition_point(|entry| entry.0 < id)..];
        let own = rest.iter().take_while(|entry| entry.0 == id);
        let all = own.flat_map(|&(_, basis, node)| {
            let arrivals = self.finishes.arrivals(node).map(|(_, done)| done);
            arrivals
                .filter(move |done| basis != Basis::Driver || done.ends_in(&self.trace.calls[id]))
        });
        all.fold(Done::default(), Done::join)
    }

    fn host_event(&mut self, id: CallId, kind: HostEventKind) {
        let (trace, call) = (self.trace, &self.trace.calls[id]);
        match kind {
            HostEventKind::SyncStream { polled, .. } | HostEventKind::SyncEvent { polled, .. }
                if polled =>
            {
                self.poll(id);
            }
            HostEventKind::SyncStream { .. }
            | HostEventKind::SyncEvent { .. }
            | HostEventKind::SyncContext(_) => self.sync(id, self.awaited_by(id)),
            HostEventKind::Free(allocation)
                if trace.allocations[allocation].allocator == Allocator::Driver =>
            {
                self.free(id);
            }
            HostEventKind::DestroyContext(_) => self.free(id),
            HostEventKind::LoadModule => {
                self.module_load(id, call.start_ns, self.pending.last_to_end_in(call));
            }
            _ => {}
        }
    }

    /// An imported trace may have only the name of a blocking call.
    fn call_known_by_name(&mut self, id: CallId) {
        let call = &self.trace.calls[id];
        let class = self.trace.class_of(call);
        if class.is_sync() {
            self.sync(id, self.pending.last_to_end_in(call));
        } else if class.kind == CallKind::Free && !class.is_async {
            self.free(id);
        }
    }

    /// The first query to succeed ends a wait that the program spent in its own loop.
    fn poll(&mut self, id: CallId) {
        let (call, done) = (&self.trace.calls[id], self.awaited_by(id));
        if done.end_ns > call.start_ns - SLACK_NS {
            let since_ns = self.threads[call.thread].trying_since_ns;
            self.release_since(id, done.op, since_ns);
        }
    }

    fn sync(&mut self, id: CallId, done: Done) {
        let call = &self.trace.calls[id];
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

    /// A free may wait (A1), and the times say whether it did.
    fn free(&mut self, id: CallId) {
        let call = &self.trace.calls[id];
        if is_long(call) {
            let done = self.pending.last_to_end_in(call);
            if done.end_ns >= call.start_ns + MIN_WAIT_NS {
                self.wait_for(id, Cause::MemoryFree, done);
            }
        }
    }

    /// Charges the call up to the end of `done`. The rest is its own work.
    fn wait_for(&mut self, id: CallId, cause: Cause, done: Done) {
        let call = &self.trace.calls[id];
        self.release(id, done.op);
        if is_long(call) {
            let span = call.start_ns..call.end_ns.min(done.end_ns + SLACK_NS);
            let culprit = longest_in(self.finishes, done.op, &span, CHAIN);
            self.charge_call(id, cause, span, culprit, None);
        }
    }

    fn module_load(&mut self, id: CallId, start_ns: i64, pending: Done) {
        let span = start_ns..self.trace.calls[id].end_ns;
        let has_ended = pending.end_ns <= span.end + SLACK_NS;
        let culprit = self.earlier_work_in(pending, &span).filter(|_| has_ended);
        self.release_since(id, culprit.and(pending.op), start_ns);
        self.charge_call(id, Cause::ModuleLoading, span, culprit, None);
    }

    fn operation(&mut self, id: OpId) {
        let (trace, op) = (self.trace, &self.trace.ops[id]);
        let kind = &trace.works[op.work].kind;
        let earlier = self.pending.in_context_of(op.stream);
        if takes_time(kind) {
            self.pending.add(id);
        }
        let Some(call) = op.call else {
            return;
        };
        let outermost = self.outermost(call);
        self.observed.is_active[outermost] = true;
        // The call of a graph launch or a batch is judged once.
        let previous = id.index().checked_sub(1).map(OpId::from);
        if previous.is_some_and(|previous| trace.ops[previous].call == op.call) {
            return;
        }
        let is_queue_deep = runs_on_device(kind) && self.pending.enqueue(id, &trace.calls[call]);
        if !is_long(&trace.calls[outermost]) {
            return;
        }
        let is_graph = trace.graph_launch_of(id).is_some();
        if let WorkKind::Copy(copy) = kind
            && !is_graph
            && at_return(trace, id).may_block()
        {
            let cause = match copy.source.is_host() && copy.destination.is_host() {
                true => Cause::HostToHostCopy,
                false if copy.synchronous => Cause::SynchronousCopy,
                false => Cause::PageableCopy,
            };
            self.blocking_copy(id, call, cause);
        } else if is_queue_deep {
            let blocked = &trace.calls[call];
            let made_room = self.pending.made_room(op.stream, blocked);
            self.release(call, made_room);
            let span = blocked.start_ns..blocked.end_ns;
            self.charge_call(call, Cause::LaunchQueue, span, None, Some(id));
        } else if matches!(kind, WorkKind::Kernel(_)) && !is_graph {
            self.long_launch(id, call, outermost, earlier);
        }
    }

    /// Few launches are slow, so the kernels before one are noted only when it is asked about.
    fn is_first_launch(&mut self, id: OpId) -> bool {
        let (trace, mut is_first) = (self.trace, false);
        let unnoted = std::mem::replace(&mut self.noted_ops, id.index() + 1)..=id.index();
        for op in &trace.ops.raw[unnoted] {
            is_first = matches!(&trace.works[op.work].kind, WorkKind::Kernel(kernel)
                if self.launched.insert((trace.process_of(op.stream), kernel.full_name)));
        }
        is_first
    }

    /// Loading a kernel may wait for its whole context (L1).
    fn long_launch(&mut self, op: OpId, id: CallId, outermost: CallId, earlier: Done) {
        let (call, outer) = (&self.trace.calls[id], &self.trace.calls[outermost]);
        // The runtime loads the kernel before it calls the driver. In a process's first call it
        // also creates the context, which is no stall.
        let is_first_call = self.first_calls[self.process(call)] == Some(outermost);
        let start_ns = if is_first_call { call } else { outer }.start_ns;
        // An imported trace seldom begins with its process.
        if call.end_ns - start_ns >= SLOW_FIRST_LAUNCH_NS
            && self.has_complete_order(call)
            && self.is_first_launch(op)
        {
            self.module_load(id, start_ns, earlier);
        }
    }

    /// The whole call counts, since an asynchronous copy would have returned at once.
    fn blocking_copy(&mut self, id: OpId, call_id: CallId, cause: Cause) {
        let (op, call) = (&self.trace.ops[id], &self.trace.calls[call_id]);
        let (span, after) = (call.start_ns..call.end_ns, self.finishes.before(id));
        let waited = Some(after).filter(|after| after.ends_in(call));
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
            let culprit = self.earlier_work_in(self.pending.last_to_end_in(call), &span);
            self.charge_call(id, Cause::UnfinishedCall, span, culprit, None);
        }
    }

    /// The culprit among `done`, if waiting for that took a fair part of `span`.
    fn earlier_work_in(&self, done: Done, span: &Range<i64>) -> Option<OpId> {
        let took_a_part = done.end_ns > span.start + (span.end - span.start) / 4;
        longest_in(self.finishes, done.op.filter(|_| took_a_part), span, CHAIN)
    }

    fn release(&mut self, id: CallId, op: Option<OpId>) {
        self.release_since(id, op, self.trace.calls[id].start_ns);
    }

    fn release_since(&mut self, call: CallId, op: Option<OpId>, since_ns: i64) {
        if let Some(op) = op {
            let outermost = self.outermost(call);
            self.observed.release(Release {
                outermost,
                op,
                call,
                since_ns,
            });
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
}
