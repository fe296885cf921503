//! What a call did.

use super::memory::place;
use super::{Caller, Deferred, ProcessLoader, Resolved};
use crate::*;
use streamscope_format::{self as wire, Action};

impl ProcessLoader<'_> {
    #[inline]
    pub(super) fn act(
        &mut self,
        trace: &mut Builder,
        caller: &Caller,
        action: &Action,
        resolved: &mut Option<Resolved>,
    ) {
        // Most calls end here, without a look at the action, which is seldom in the cache.
        if let Some(repeat) = self.still_valid(resolved) {
            let op = repeat.add_op(trace, caller, caller.call.stack);
            return self.joins.expect(trace, caller, op);
        }
        match action {
            Action::Enqueue { stream, work } => {
                let stream = self.definitions.stream(trace, *stream);
                let op = self.submit(trace, caller, stream, caller.call.stack, work, resolved);
                self.joins.expect(trace, caller, op);
            }
            Action::LaunchGraph { executable, stream } => {
                self.launch_graph(trace, caller, *executable, *stream);
            }
            other => self.act_otherwise(trace, caller, other),
        }
    }

    fn act_otherwise(&mut self, trace: &mut Builder, caller: &Caller, action: &Action) {
        let has_returned = caller.call.outcome != Outcome::UNFINISHED;
        match *action {
            Action::EnqueueBatch {
                stream,
                ref works,
                in_order,
            } => self.enqueue_batch(trace, caller, stream, works, in_order),
            Action::CreateEvent { event, shared } if has_returned => {
                self.create_event(trace, caller, event, shared);
            }
            Action::DestroyEvent { event } => drop(self.events.remove(&event)),
            Action::CreateStream { stream } if has_returned => {
                let stream = self.definitions.stream(trace, stream);
                trace.streams[stream].created_by = Some(caller.id);
            }
            Action::DestroyStream { stream } => {
                let stream = self.definitions.stream(trace, stream);
                trace.streams[stream].destroyed_by = Some(caller.id);
            }
            Action::InstantiateGraph {
                executable,
                ref nodes,
                auto_free,
            } if has_returned => self.instantiate_graph(executable, nodes, auto_free),
            Action::UpdateGraph {
                executable,
                ref nodes,
            } => self.update_graph(executable, nodes),
            Action::DestroyGraph { executable } => drop(self.executables.remove(&executable)),
            Action::ElapsedTime { start, end } => {
                for handle in [start, end] {
                    let (event, polled) = (self.event(trace, handle), true);
                    trace.add_host_event(caller.id, HostEventKind::SyncEvent { event, polled });
                }
            }
            Action::Alloc { .. } | Action::Map { .. } if !has_returned => {}
            Action::Unmap { address, bytes } => {
                for mapping in self.memory.free_within(
                    trace,
                    Region::contiguous(address, bytes),
                    caller.moment(),
                ) {
                    trace.add_host_event(caller.id, HostEventKind::Free(mapping));
                }
            }
            _ => {
                if let Some(kind) = self.host_event_of(trace, caller, action) {
                    trace.add_host_event(caller.id, kind);
                }
            }
        }
    }

    fn host_event_of(
        &mut self,
        trace: &mut Builder,
        caller: &Caller,
        action: &Action,
    ) -> Option<HostEventKind> {
        Some(match *action {
            Action::SyncStream { stream, polled } => HostEventKind::SyncStream {
                stream: self.definitions.stream(trace, stream),
                polled,
            },
            Action::SyncEvent { event, polled } => HostEventKind::SyncEvent {
                event: self.event(trace, event),
                polled,
            },
            Action::SyncContext { context } => {
                HostEventKind::SyncContext(self.definitions.context(trace, context))
            }
            Action::ContextRecordEvent { context, event } => HostEventKind::ContextRecordEvent {
                context: self.definitions.context(trace, context),
                event: self.event(trace, event),
            },
            Action::ContextWaitEvent { context, event } => HostEventKind::ContextWaitEvent {
                context: self.definitions.context(trace, context),
                event: self.event(trace, event),
            },
            Action::DestroyContext { context } => {
                let context = self.definitions.known_context(context)?;
                self.memory.destroy_context(trace, context, caller.moment());
                for stream in self.definitions.take_streams_of(context) {
                    trace.streams[stream].destroyed_by.get_or_insert(caller.id);
                }
                HostEventKind::DestroyContext(context)
            }
            Action::Alloc {
                context,
                address,
                bytes,
                memory,
                device_address,
            } => {
                let region = Region::contiguous(address, bytes);
                if device_address != 0 {
                    self.memory.add_alias(device_address, region);
                }
                let id =
                    self.add_allocation(trace, region, memory, Allocator::Driver, caller.moment());
                if let Some(context) = self.definitions.known_context(context) {
                    self.memory.assign(context, id);
                    let name = trace.name(caller.call.name);
                    if !["Ipc", "Import", "External"]
                        .iter()
                        .any(|part| name.contains(part))
                    {
                        let device = trace.contexts[context].device;
                        place(trace, id, Some(device));
                    }
                }
                self.defer(caller.call.end_ns, Deferred::Allocation(id));
                HostEventKind::Alloc(id)
            }
            Action::Map {
                address,
                bytes,
                memory,
                device,
            } => {
                let region = Region::contiguous(address, bytes);
                let id =
                    self.add_allocation(trace, region, memory, Allocator::Mapping, caller.moment());
                let device = self.definitions.known_device(trace, device);
                place(trace, id, device);
                self.defer(caller.call.end_ns, Deferred::Allocation(id));
                HostEventKind::Alloc(id)
            }
            Action::Free { address, .. } => {
                HostEventKind::Free(self.memory.free(trace, address, caller.moment())?)
            }
            Action::LoadModule => HostEventKind::LoadModule,
            Action::Unmodelled => HostEventKind::Unmodelled,
            _ => return None,
        })
    }

    fn enqueue_batch(
        &mut self,
        trace: &mut Builder,
        caller: &Caller,
        stream: u32,
        works: &[wire::Work],
        in_order: bool,
    ) {
        let stream = self.definitions.stream(trace, stream);
        for (position, work) in works.iter().enumerate() {
            let op = self.submit(trace, caller, stream, caller.call.stack, work, &mut None);
            trace.ops[op].joins_batch = position > 0 && !in_order;
            self.joins.expect(trace, caller, op);
        }
    }

    fn create_event(&mut self, trace: &mut Builder, caller: &Caller, handle: u64, shared: bool) {
        if shared && let Some(&exported) = self.events.get(&handle) {
            trace.events[exported].shared = true;
            return;
        }
        let event = trace.add_event(self.id);
        trace.events[event].shared = shared;
        trace.events[event].created_by = Some(caller.id);
        self.defer(caller.call.end_ns, Deferred::Event(handle, event));
    }

    pub(super) fn event(&mut self, trace: &mut Builder, handle: u64) -> EventId {
        *self
            .events
            .entry(handle)
            .or_insert_with(|| trace.add_event(self.id))
    }

    pub(super) fn add_allocation(
        &self,
        trace: &mut Builder,
        region: Region,
        memory: Memory,
        allocator: Allocator,
        allocated: Moment,
    ) -> AllocationId {
        trace.allocations.push_and_get_key(Allocation {
            process: self.id,
            address: region.address,
            bytes: region.end() - region.address,
            memory,
            allocator,
            allocated,
            freed: None,
            device: None,
            holds_blocks: false,
        })
    }
}
