//! What the host learns from its calls, and when.

use super::{Builder, Nodes, Returning, Snapshot};
use crate::order::graph::{Basis, Node, Step};
use crate::order::returns::at_return;
use smallvec::SmallVec;
use std::cmp::Reverse;
use streamscope_trace::{
    AllocationId, Allocator, CallId, ContextId, HostEventKind, OpId, Outcome, StreamId, StreamKind,
};

impl Builder<'_> {
    pub(super) fn block_on(&mut self, op: OpId, node: Node) {
        let (call, state) = (self.trace.ops[op].call, at_return(self.trace, op));
        if state.done {
            return self.learn_at_return(call, Basis::Return, Nodes::from_slice(&[node]));
        }
        if state.earlier_work_done {
            self.learn_at_return(call, Basis::Return, self.graph.predecessors(node).into());
        }
        if state.done_in_practice {
            self.learn_at_return(call, Basis::Driver, Nodes::from_slice(&[node]));
        }
    }

    fn learn_at_return(&mut self, call: Option<CallId>, basis: Basis, after: Nodes) {
        let end_ns = match call.map(|call| &self.trace.calls[call]) {
            Some(call) if call.outcome == Outcome::UNFINISHED => return,
            Some(call) => call.end_ns,
            None => i64::MIN,
        };
        self.returning.push(Reverse(Returning {
            end_ns,
            call,
            basis,
            after,
        }));
    }

    pub(super) fn return_calls(&mut self, now_ns: i64) {
        while self
            .returning
            .peek()
            .is_some_and(|next| next.0.end_ns <= now_ns)
            && let Some(Reverse(returned)) = self.returning.pop()
        {
            let Returning { call, basis, .. } = returned;
            self.graph
                .push(Step::Learn { call, basis }, &returned.after);
        }
    }

    pub(super) fn host_event(&mut self, index: u32) {
        let event = &self.trace.host_events[index as usize];
        let call = event.call;
        self.return_calls(event.time_ns);
        let basis = |polled| {
            if polled {
                Basis::Observation
            } else {
                Basis::Sync
            }
        };
        match event.kind {
            HostEventKind::SyncStream { stream, polled } => {
                let tail = self.streams[stream].tail;
                self.learn_at_return(call, basis(polled), tail.into_iter().collect());
                let implied = self.implied_by_idle(stream);
                if !implied.is_empty() {
                    self.learn_at_return(call, Basis::Driver, implied);
                }
            }
            HostEventKind::SyncEvent { event, polled } => {
                if self.trace.events[event].shared {
                    self.graph.push(Step::Blind { event: index }, &[]);
                }
                if let Some(&Snapshot { node, is_early }) = self.events.get(&event) {
                    let recorded = [node];
                    let after = if is_early {
                        self.graph.predecessors(node)
                    } else {
                        &recorded
                    };
                    self.learn_at_return(call, basis(polled), after.into());
                }
            }
            HostEventKind::SyncContext(context) => {
                let work = self.work_of(self.family(context));
                self.learn_at_return(call, Basis::Sync, work);
            }
            HostEventKind::DestroyContext(context) => {
                let work = self.work_of(self.family(context));
                self.learn_at_return(call, Basis::Return, work);
            }
            HostEventKind::ContextRecordEvent { context, event } => {
                let work = self.work_of(self.family(context));
                let (node, is_early) = (self.join(&work), false);
                self.events.insert(event, Snapshot { node, is_early });
            }
            HostEventKind::ContextWaitEvent { context, event } => {
                if self.trace.events[event].shared {
                    self.graph.push(Step::Blind { event: index }, &[]);
                }
                let recorded = self.events.get(&event).map(|snapshot| snapshot.node);
                for member in self.family(context) {
                    let gate = &mut self.contexts[member].gate;
                    let after: Nodes = gate.iter().copied().chain(recorded).collect();
                    *gate = Some(self.graph.push(Step::Join, &after));
                }
            }
            HostEventKind::Free(allocation) => {
                self.graph.push(Step::Memory { event: index }, &[]);
                if self.free_blocks(allocation, call) {
                    let work = self.work_of(self.trace.contexts.keys().collect());
                    self.learn_at_return(call, Basis::Driver, work);
                }
            }
            HostEventKind::Alloc(_) | HostEventKind::CpuAccess { .. } => {
                self.graph.push(Step::Memory { event: index }, &[]);
            }
            HostEventKind::HostFunctionBegin(op) => {
                if let Some(&node) = self.host_functions.get(&op) {
                    let earlier = self.graph.predecessors(node).into();
                    self.learn_at_return(None, Basis::Observation, earlier);
                }
            }
            HostEventKind::HostFunctionEnd(op) => {
                if let Some(node) = self.host_functions.remove(&op) {
                    self.learn_at_return(None, Basis::Observation, Nodes::from_slice(&[node]));
                }
            }
            HostEventKind::Unmodelled => _ = self.graph.push(Step::Blind { event: index }, &[]),
            HostEventKind::LoadModule => {}
        }
    }

    /// The work that new work of `stream` would wait for through the legacy stream. Drivers make
    /// a sync wait for it too, which no document says.
    fn implied_by_idle(&mut self, stream: StreamId) -> Nodes {
        let info = &self.trace.streams[stream];
        let context = &self.contexts[info.context];
        let mut after = Nodes::new();
        if info.kind != StreamKind::NonBlocking && context.legacy > self.streams[stream].tail {
            after.extend(context.legacy);
        }
        if info.kind == StreamKind::Legacy {
            let mut blocking = Nodes::new();
            self.take_blocking_work(info.context, &mut blocking);
            let joined = (!blocking.is_empty()).then(|| self.join(&blocking));
            self.contexts[info.context].joined_blocking = joined;
            after.extend(joined);
        }
        after
    }

    fn free_blocks(&self, allocation: AllocationId, call: Option<CallId>) -> bool {
        let is_free = |call: CallId| {
            self.trace
                .name(self.trace.calls[call].name)
                .contains("Free")
        };
        self.trace.allocations[allocation].allocator == Allocator::Driver
            && call.is_some_and(is_free)
    }

    /// A context and its green contexts.
    fn family(&self, context: ContextId) -> SmallVec<[ContextId; 4]> {
        let members = self.trace.contexts.iter_enumerated();
        members
            .filter(|(id, member)| *id == context || member.parent == Some(context))
            .map(|(id, _)| id)
            .collect()
    }

    /// Nodes that stand for all work so far in these contexts.
    fn work_of(&mut self, contexts: SmallVec<[ContextId; 4]>) -> Nodes {
        let mut work = Nodes::new();
        for context in contexts {
            let state = &mut self.contexts[context];
            if !state.unjoined.is_empty() {
                let mut tails: Nodes = state.joined.into_iter().collect();
                for stream in state.unjoined.drain(..) {
                    self.streams[stream].is_unjoined = false;
                    tails.extend(self.streams[stream].tail);
                }
                state.joined = Some(self.graph.push(Step::Join, &tails));
            }
            work.extend(state.joined.into_iter().chain(state.gate));
        }
        work
    }
}
