//! What the host learns from its calls, and when.

use super::{Builder, Edges, Returning, Snapshot};
use crate::order::graph::{Basis, EdgeKind, Node, Step};
use crate::order::returns::at_return;
use smallvec::SmallVec;
use std::cmp::Reverse;
use streamscope_trace::{
    AllocationId, Allocator, CallId, CallKind, ContextId, HostEventKind, OpId, Outcome, Sharing,
    StreamId, StreamKind,
};

fn awaited(nodes: impl IntoIterator<Item = Node>) -> Edges {
    (nodes.into_iter().map(|node| EdgeKind::Host.edge_from(node))).collect()
}

impl Builder<'_> {
    pub(super) fn block_on(&mut self, op: OpId, node: Node) {
        let (call, state) = (self.trace.ops[op].call, at_return(self.trace, op));
        if state.done {
            return self.learn_at_return(call, Basis::Return, awaited([node]));
        }
        if state.earlier_work_done {
            self.learn_at_return(call, Basis::Return, self.work_before(node));
        }
        if state.done_in_practice {
            self.learn_at_return(call, Basis::Driver, awaited([node]));
        }
    }

    fn work_before(&self, node: Node) -> Edges {
        awaited(self.graph.predecessors(node).iter().copied())
    }

    fn learn_at_return(&mut self, call: Option<CallId>, basis: Basis, after: Edges) {
        self.returning.push(Reverse(Returning {
            end_ns: call.map_or(i64::MIN, |call| self.trace.calls[call].end_ns),
            call,
            basis,
            after,
            process: self.process,
        }));
    }

    pub(super) fn return_calls(&mut self, now_ns: i64) {
        while self
            .returning
            .peek()
            .is_some_and(|next| next.0.end_ns <= now_ns)
            && let Some(Reverse(returned)) = self.returning.pop()
        {
            let (process, basis) = (returned.process, returned.basis);
            let step = match returned.call {
                Some(call) if self.trace.calls[call].outcome == Outcome::UNFINISHED => {
                    Step::Stuck {
                        process,
                        call,
                        basis,
                    }
                }
                call => Step::Learn {
                    process,
                    call,
                    basis,
                },
            };
            self.graph.push(step, &returned.after);
        }
    }

    pub(super) fn host_event(&mut self, index: u32) {
        let event = &self.trace.host_events[index as usize];
        let (call, process) = (event.call, self.trace.threads[event.thread].process);
        let (blind, memory) = (
            Step::Blind {
                process,
                event: index,
            },
            Step::Memory {
                process,
                event: index,
            },
        );
        self.process = process;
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
                self.learn_at_return(call, basis(polled), awaited(tail));
                let implied = self.implied_by_idle(stream);
                if !implied.is_empty() {
                    self.learn_at_return(call, Basis::Driver, implied);
                }
            }
            HostEventKind::SyncEvent { event, polled } => {
                if self.graph.shared.is_recorded_unseen(self.trace, event) {
                    self.graph.push(blind, &[]);
                }
                if let Some(&Snapshot { node, is_early }) =
                    self.events.get(&self.graph.shared.event(event))
                {
                    let after = match is_early {
                        true => self.work_before(node),
                        false => Edges::from_slice(&[EdgeKind::Event.edge_from(node)]),
                    };
                    self.learn_at_return(call, basis(polled), after);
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
                self.events
                    .insert(self.graph.shared.event(event), Snapshot { node, is_early });
            }
            HostEventKind::ContextWaitEvent { context, event } => {
                if self.graph.shared.is_recorded_unseen(self.trace, event) {
                    self.graph.push(blind, &[]);
                }
                let recorded = self
                    .events
                    .get(&self.graph.shared.event(event))
                    .map(|snapshot| snapshot.node);
                for member in self.family(context) {
                    let after = self.contexts[member].gate.into_iter().chain(recorded);
                    let after: Edges = after.map(|node| EdgeKind::Event.edge_from(node)).collect();
                    self.contexts[member].gate = Some(self.new_join(&after));
                }
            }
            HostEventKind::Free(allocation) => {
                self.graph.push(memory, &[]);
                if self.free_blocks(allocation, call) {
                    let work = self.work_of(self.contexts_of[process][..].into());
                    self.learn_at_return(call, Basis::Driver, work);
                }
            }
            HostEventKind::Alloc(_) | HostEventKind::CpuAccess { .. } => {
                self.graph.push(memory, &[]);
            }
            HostEventKind::HostFunctionBegin(op) => {
                if let Some(&node) = self.host_functions.get(&op) {
                    self.learn_at_return(None, Basis::Observation, self.work_before(node));
                    self.take(index, self.work_before(node));
                }
            }
            HostEventKind::HostFunctionEnd(op) => {
                if let Some(node) = self.host_functions.remove(&op) {
                    self.learn_at_return(None, Basis::Observation, awaited([node]));
                }
            }
            HostEventKind::Release { channel, .. } => self.release(index, channel),
            HostEventKind::Acquire { channel, .. } => self.acquire(index, channel),
            // A handle must have come to its importer somehow.
            HostEventKind::ShareMemory { key, role, .. }
            | HostEventKind::ShareEvent { key, role, .. } => match role {
                Sharing::Export => self.release(index, key),
                Sharing::Import => self.acquire(index, key),
                Sharing::Alias => {}
            },
            HostEventKind::Unmodelled => _ = self.graph.push(blind, &[]),
            // Loading a module, for one, orders nothing.
            _ => {}
        }
    }

    /// The work that new work of `stream` would wait for through the legacy stream. Drivers make
    /// a sync wait for it too, which no document says (H5).
    fn implied_by_idle(&mut self, stream: StreamId) -> Edges {
        let info = &self.trace.streams[stream];
        let context = &self.contexts[info.context];
        let mut after = Edges::new();
        if info.kind != StreamKind::NonBlocking && context.legacy > self.streams[stream].tail {
            after.extend(EdgeKind::Legacy.edge_from_any(context.legacy));
        }
        if info.kind == StreamKind::Legacy {
            let mut blocking = Edges::new();
            self.take_blocking_work(info.context, &mut blocking);
            let joined = (!blocking.is_empty()).then(|| self.join(&blocking));
            self.contexts[info.context].joined_blocking = joined;
            after.extend(EdgeKind::Legacy.edge_from_any(joined));
        }
        after
    }

    fn free_blocks(&self, allocation: AllocationId, call: Option<CallId>) -> bool {
        let is_free = |call: CallId| {
            let call = &self.trace.calls[call];
            self.trace.class_of(call).kind == CallKind::Free
                || self.trace.name(call.name).ends_with("IpcCloseMemHandle")
        };
        self.trace.allocations[allocation].allocator == Allocator::Driver
            && call.is_some_and(is_free)
    }

    /// A context and its green contexts.
    fn family(&self, context: ContextId) -> SmallVec<[ContextId; 4]> {
        let all = self.contexts_of[self.process].iter().copied();
        all.filter(|&id| id == context || self.trace.contexts[id].parent == Some(context))
            .collect()
    }

    /// Edges from nodes that stand for all work so far in these contexts.
    fn work_of(&mut self, contexts: SmallVec<[ContextId; 4]>) -> Edges {
        let mut work = Edges::new();
        for context in contexts {
            let state = &mut self.contexts[context];
            if !state.unjoined.is_empty() {
                let mut tails: Edges = EdgeKind::Stream
                    .edge_from_any(state.joined)
                    .into_iter()
                    .collect();
                for stream in state.unjoined.drain(..) {
                    self.streams[stream].is_unjoined = false;
                    tails.extend(EdgeKind::Stream.edge_from_any(self.streams[stream].tail));
                }
                self.contexts[context].joined = Some(self.new_join(&tails));
            }
            let state = &self.contexts[context];
            work.extend(awaited(state.joined.into_iter().chain(state.gate)));
        }
        work
    }
}
