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
        trace: &mut Trace,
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
        trace: &mut Trace,
        token: u64,
        thread: ThreadId,
        now_ns: i64,
    ) -> Option<OpId> {
        let id = self.running.remove(&(token, thread))?;
        let op = &mut trace.ops[id];
        (op.end_ns, op.timing) = (now_ns, Timing::Timed);
        Some(id)
    }

    pub fn finish(&self, trace: &mut Trace, end_ns: i64, last_loss_ns: Option<i64>) {
        for &id in self.running.values() {
            let op = &mut trace.ops[id];
            op.end_ns = end_ns.max(op.start_ns);
            if Some(op.start_ns) < last_loss_ns {
                unknown_time(trace, id);
            }
        }
    }
}

fn unknown_time(trace: &mut Trace, id: OpId) {
    let op = &mut trace.ops[id];
    if let Some(call) = op.call.map(|call| &trace.calls[call]) {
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

impl ProcessLoader<'_> {
    pub(super) fn add_fact(&mut self, trace: &mut Trace, thread: u32, now_ns: i64, fact: &Record) {
        match *fact {
            Record::RangeBegin {
                key, name, domain, ..
            } => {
                let range = self.add_range(trace, thread, now_ns, name, domain);
                self.open_ranges.entry(key).or_default().push(range);
            }
            Record::RangeEnd { key, .. } => self.end_range(trace, key, now_ns),
            Record::Mark { name, domain, .. } => {
                self.add_range(trace, thread, now_ns, name, domain);
            }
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
        trace: &mut Trace,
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
                HostEventKind::Alloc(block)
            }
            Record::BlockFree { address, .. } => {
                HostEventKind::Free(self.memory.free_block(trace, address, moment)?)
            }
            Record::CpuAccess { address, mode, .. } => HostEventKind::CpuAccess {
                address,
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

    fn add_range(
        &mut self,
        trace: &mut Trace,
        thread: u32,
        now_ns: i64,
        name: u32,
        domain: u32,
    ) -> RangeId {
        let range = Range {
            start_ns: now_ns,
            end_ns: now_ns,
            name: self.definitions.name(trace, name),
            domain: self.definitions.known_name(domain),
            thread: self.definitions.thread(trace, thread).id,
        };
        trace.ranges.push_and_get_key(range)
    }

    fn end_range(&mut self, trace: &mut Trace, key: u64, now_ns: i64) {
        let Some(open) = self.open_ranges.get_mut(&key) else {
            return;
        };
        if let Some(range) = open.pop() {
            trace.ranges[range].end_ns = now_ns;
        }
        if open.is_empty() {
            self.open_ranges.remove(&key);
        }
    }

    /// A variable is reported each time that its address is asked for.
    fn add_variable(&mut self, trace: &mut Trace, name: u32, region: Region, time_ns: i64) {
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
