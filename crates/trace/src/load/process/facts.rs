//! What happened on a thread outside CUDA's calls.

use super::ProcessLoader;
use crate::*;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use streamscope_format::{self as wire, Record};

/// A graph's host node has one token, and runs once for each launch, in their order.
#[derive(Default)]
pub struct HostFunctions {
    waiting: FxHashMap<u64, VecDeque<OpId>>,
    running: FxHashMap<(u64, ThreadId), OpId>,
}

impl HostFunctions {
    pub fn expect(&mut self, token: u64, op: OpId) {
        self.waiting.entry(token).or_default().push_back(op);
    }

    /// After a loss, nothing says which of them have run.
    pub fn forget_waiting(&mut self) {
        self.waiting.clear();
    }

    fn begin(
        &mut self,
        trace: &mut Builder,
        token: u64,
        thread: ThreadId,
        now_ns: i64,
    ) -> Option<OpId> {
        let waiting = self.waiting.get_mut(&token)?;
        let id = waiting.pop_front()?;
        if waiting.is_empty() {
            self.waiting.remove(&token);
        }
        if let Some(end_lost) = self.running.insert((token, thread), id) {
            unknown_time(trace, end_lost);
        }
        let op = &mut trace.ops[id];
        (op.start_ns, op.end_ns, op.timing) = (now_ns, now_ns, Timing::Running);
        Some(id)
    }

    fn end(
        &mut self,
        trace: &mut Builder,
        token: u64,
        thread: ThreadId,
        now_ns: i64,
    ) -> Option<OpId> {
        let id = self.running.remove(&(token, thread))?;
        let op = &mut trace.ops[id];
        (op.end_ns, op.timing) = (now_ns, Timing::Timed);
        Some(id)
    }

    pub fn finish(&self, trace: &mut Builder, end_ns: i64, last_loss_ns: Option<i64>) {
        for &id in self.running.values() {
            let op = &mut trace.ops[id];
            op.end_ns = end_ns.max(op.start_ns);
            if Some(op.start_ns) < last_loss_ns {
                unknown_time(trace, id);
            }
        }
    }
}

fn unknown_time(trace: &mut Builder, id: OpId) {
    if let Some(call) = trace.ops[id].call.map(|call| trace.calls[call]) {
        let op = &mut trace.ops[id];
        (op.start_ns, op.end_ns, op.timing) = (call.start_ns, call.end_ns, Timing::Untimed);
    }
}

pub fn mode_of(mode: wire::Mode) -> Mode {
    match mode {
        wire::Mode::Read => Mode::Read,
        wire::Mode::Write => Mode::Write,
        wire::Mode::Atomic => Mode::Atomic,
    }
}

/// The time of a record that is replayed among the calls. Others are definitions.
pub fn fact_time_ns(record: &Record) -> Option<i64> {
    match record {
        Record::HostFunctionBegin { time_ns, .. }
        | Record::HostFunctionEnd { time_ns, .. }
        | Record::RangeBegin { time_ns, .. }
        | Record::RangeEnd { time_ns, .. }
        | Record::Mark { time_ns, .. }
        | Record::Counter { time_ns, .. }
        | Record::Sample { time_ns, .. }
        | Record::BlockAlloc { time_ns, .. }
        | Record::BlockFree { time_ns, .. }
        | Record::Variable { time_ns, .. }
        | Record::CpuAccess { time_ns, .. } => Some(*time_ns),
        Record::Contact(contact) => Some(contact.time_ns),
        _ => None,
    }
}

impl ProcessLoader<'_> {
    pub(super) fn add_fact(
        &mut self,
        trace: &mut Builder,
        thread: u32,
        now_ns: i64,
        fact: &Record,
    ) {
        match *fact {
            Record::RangeBegin { .. }
            | Record::RangeEnd { .. }
            | Record::Mark { .. }
            | Record::Counter { .. }
            | Record::Sample { .. } => self.add_to_track(trace, thread, now_ns, fact),
            Record::Contact(ref contact) => self.add_contact(trace, thread, contact),
            Record::Variable {
                name,
                address,
                bytes,
                ..
            } => self.add_variable(trace, name, Region::contiguous(address, bytes), now_ns),
            _ => {
                let thread = self.definitions.thread(trace, thread).id;
                let event = self.host_event_at(trace, thread, now_ns, fact);
                trace.host_events.extend(event);
            }
        }
    }

    fn host_event_at(
        &mut self,
        trace: &mut Builder,
        thread: ThreadId,
        time_ns: i64,
        fact: &Record,
    ) -> Option<HostEvent> {
        let stack = match *fact {
            Record::BlockAlloc { stack, .. }
            | Record::BlockFree { stack, .. }
            | Record::CpuAccess { stack, .. } => self.definitions.stack(stack),
            _ => None,
        };
        let moment = Moment { time_ns, stack };
        let kind = match *fact {
            Record::HostFunctionBegin { token, .. } => HostEventKind::HostFunctionBegin(
                self.host_functions.begin(trace, token, thread, time_ns)?,
            ),
            Record::HostFunctionEnd { token, .. } => HostEventKind::HostFunctionEnd(
                self.host_functions.end(trace, token, thread, time_ns)?,
            ),
            Record::BlockAlloc {
                framework,
                address,
                bytes,
                ..
            } => {
                let segment = self.memory.holder(address);
                let memory = segment.map_or(Memory::Device, |id| trace.allocations[id].memory);
                let (region, allocator) = (
                    Region::contiguous(address, bytes),
                    Allocator::Framework(framework),
                );
                let block = self.add_allocation(trace, region, memory, allocator, moment);
                self.memory.occupy(trace, block);
                self.memory.mark_holders(trace, block);
                HostEventKind::Alloc(block)
            }
            Record::BlockFree { address, .. } => {
                HostEventKind::Free(self.memory.free_block(trace, address, moment)?)
            }
            Record::CpuAccess {
                address,
                mode,
                bytes,
                window_ns,
                ..
            } => HostEventKind::CpuAccess {
                address,
                bytes: bytes.max(1),
                window_ns: window_ns.max(0),
                mode: mode_of(mode),
            },
            _ => return None,
        };
        Some(HostEvent {
            time_ns,
            thread,
            call: None,
            stack,
            kind,
        })
    }

    /// A variable is reported each time that its address is asked for.
    fn add_variable(&mut self, trace: &mut Builder, name: u32, region: Region, time_ns: i64) {
        let symbol = self.definitions.name(trace, name);
        let name = names::KernelName::new(trace.name(symbol)).full;
        let allocator = Allocator::Variable(trace.names.intern(name.into()));
        let holder = self.memory.starting_at(region.address);
        if holder.is_none_or(|id| trace.allocations[id].allocator != allocator) {
            let allocated = Moment {
                time_ns,
                stack: None,
            };
            let id = self.add_allocation(trace, region, Memory::Device, allocator, allocated);
            self.memory.occupy(trace, id);
        }
    }
}
