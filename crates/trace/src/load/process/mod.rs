//! Replays what one process did, in order of time, into the tables of the trace.

mod actions;
mod autograd;
mod contacts;
mod continuity;
mod definitions;
mod excerpt;
mod facts;
mod graphs;
mod id_map;
mod measurements;
mod memory;
mod stacks;
mod stand_ins;
mod tracks;
mod works;

pub use definitions::Definitions;
pub use facts::fact_time_ns;
pub use stand_ins::StandIn;
pub use works::Resolved;

use super::batch::{Batch, Measurements, Step, Steps};
use super::clock::Clock;
use super::layout::{Entry, Layout, Source};
use super::reader::CallStep;
use super::timeline::Cursor;
use crate::*;
use continuity::Continuity;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use streamscope_format::Record;

/// What takes effect at a later time than the step that causes it.
enum Deferred {
    /// A handle or an address is the new owner's once the call that made it returns. Until then,
    /// another thread may still use or free the old one.
    Event(u64, EventId),
    Allocation(AllocationId),
    /// The calls that these belong to have been replayed.
    Measurements(Measurements),
    /// Records have been lost up to now.
    Resume,
}

/// The state of one process, as of the step being replayed.
pub struct ProcessLoader<'a> {
    pub source: &'a Source<'a>,
    pub clock: Clock,
    id: ProcessId,
    file: &'a Layout<'a>,
    chunks_left: usize,
    continuity: Continuity,
    definitions: Definitions<'a>,
    /// By time, then in the order added.
    deferred: BTreeMap<(i64, u64), Deferred>,
    deferred_count: u64,
    next_deferred_ns: i64,
    events: FxHashMap<u64, EventId>,
    memory: memory::AddressSpace,
    kernels: FxHashMap<u32, works::KernelInfo>,
    executables: FxHashMap<u32, graphs::Executable>,
    joins: measurements::Joins,
    host_functions: facts::HostFunctions,
    contacts: contacts::Contacts,
    open_slices: tracks::OpenSlices,
    /// How many times records have been lost so far.
    losses: usize,
    /// A graph was launched after a loss that may have held updates to it.
    has_stale_graph: bool,
    times_whole_graphs: bool,
    excerpt: Option<streamscope_format::Excerpt>,
}

/// The call that is being replayed.
#[derive(Clone, Copy)]
struct Caller {
    id: CallId,
    call: Call,
    outermost: CallId,
    correlation: u32,
}

impl Caller {
    fn moment(&self) -> Moment {
        Moment {
            time_ns: self.call.start_ns,
            stack: self.call.stack,
        }
    }
}

impl<'a> ProcessLoader<'a> {
    pub fn new(trace: &mut Builder, file: &'a Layout, source: &'a Source, clock: Clock) -> Self {
        let described = source.process.as_ref();
        let pid = described.map_or(0, |process| process.pid);
        let id = trace.add_process(clock.host, pid, file.capabilities(described));
        if let Some(described) = described {
            let process = &mut trace.processes[id];
            (process.command, process.rank) = (described.command.clone(), described.rank);
        }
        Self {
            source,
            clock,
            id,
            file,
            chunks_left: source.chunks.len(),
            continuity: Continuity::new(id, clock, source),
            definitions: Definitions::new(id, &file.symbols),
            deferred: BTreeMap::new(),
            deferred_count: 0,
            next_deferred_ns: i64::MAX,
            events: FxHashMap::default(),
            memory: memory::AddressSpace::default(),
            kernels: FxHashMap::default(),
            executables: FxHashMap::default(),
            joins: measurements::Joins::default(),
            host_functions: facts::HostFunctions::default(),
            contacts: contacts::Contacts::default(),
            open_slices: tracks::OpenSlices::default(),
            losses: 0,
            has_stale_graph: false,
            times_whole_graphs: false,
            excerpt: None,
        }
    }

    /// From the first thing that it recorded to the last so far.
    pub fn life(&self) -> std::ops::RangeInclusive<i64> {
        self.clock.at(self.source.first_ns)..=self.continuity.last_seen_ns()
    }

    pub fn watched(&self) -> super::gpu_states::Watched<'a> {
        super::gpu_states::Watched {
            states: &self.file.gpu_states,
            clock: self.clock,
            life: self.life(),
        }
    }

    /// No chunk that is yet to come should have a step before this time.
    pub fn horizon_ns(&self) -> i64 {
        match self.chunks_left {
            0 => i64::MAX,
            _ => self.continuity.horizon_ns(),
        }
    }

    /// Takes in the process's next chunk, and gives back what is to be replayed in its turn.
    pub fn receive(&mut self, trace: &mut Builder, entry: &Entry, mut batch: Batch) -> Steps {
        self.chunks_left -= 1;
        if let Some(chunk) = entry.stored().filter(|_| batch.is_malformed) {
            trace.losses.damaged_bytes += chunk.body.len() as u64;
        }
        if batch.has_unknown_records {
            trace.add_notice(NoticeKind::Limitation, super::NEWER_RECORDS);
        }
        // Picked batches are replayed all at once, so nothing in them comes late.
        if entry.stored().is_some() {
            (batch.steps).postpone_slices_to(self.continuity.complete_until_ns());
        }
        if let Some(resumed_ns) = self.continuity.pass(&mut batch, entry.follows_loss) {
            self.defer(resumed_ns, Deferred::Resume);
        }
        if self.chunks_left == 0 {
            self.continuity.add_unfinished_calls(&mut batch.steps);
        }
        for record in batch.definitions {
            self.take_untimed(trace, record);
        }
        let measured_ns = self.clock.at(batch.measured_until_ns);
        let due_ns = measured_ns.max(self.continuity.last_seen_ns());
        self.defer(due_ns + 1, Deferred::Measurements(batch.measurements));
        batch.steps
    }

    fn take_untimed(&mut self, trace: &mut Builder, record: Record) {
        match record {
            Record::Gap {
                reason,
                start_ns,
                end_ns,
            } => {
                if let Some(resumed_ns) = self.continuity.add_gap(reason, start_ns, end_ns) {
                    self.defer(resumed_ns, Deferred::Resume);
                }
            }
            Record::Dropped {
                device_spans,
                other,
            } => {
                let total = &mut trace.losses.dropped_records;
                *total = total.saturating_add(device_spans).saturating_add(other);
            }
            Record::TimesWholeGraphs => self.times_whole_graphs = true,
            Record::Notice { kind, text } => trace.add_notice(kind, text),
            Record::LocksWatched => trace.processes[self.id].capabilities.host_locks = true,
            Record::ProcessEnd { ending, time_ns } => {
                trace.processes[self.id].ending = Some(ending);
                trace.processes[self.id].ended_ns = Some(self.clock.at(time_ns));
                self.continuity.see(time_ns);
            }
            Record::Excerpt(excerpt) => self.excerpt = Some(excerpt),
            definition => self.definitions.add(trace, definition),
        }
    }

    fn defer(&mut self, time_ns: i64, what: Deferred) {
        self.deferred_count += 1;
        self.deferred.insert((time_ns, self.deferred_count), what);
        self.next_deferred_ns = self.next_deferred_ns.min(time_ns);
    }

    fn catch_up(&mut self, trace: &mut Builder, now_ns: i64) {
        while let Some(due) = self.deferred.first_entry().filter(|e| e.key().0 <= now_ns) {
            match due.remove() {
                Deferred::Event(handle, event) => drop(self.events.insert(handle, event)),
                Deferred::Allocation(id) => self.memory.occupy(trace, id),
                Deferred::Measurements(found) => {
                    self.joins.join(trace, self.clock, &self.memory, found)
                }
                Deferred::Resume => {
                    self.losses += 1;
                    self.memory.forget_freed();
                    self.host_functions.forget_waiting();
                }
            }
        }
        self.next_deferred_ns = self.deferred.keys().next().map_or(i64::MAX, |key| key.0);
    }

    /// Replays the next step, and those after it that come before `until_ns`.
    pub fn replay(&mut self, trace: &mut Builder, cursor: &mut Cursor, until_ns: i64) {
        let Steps {
            steps,
            actions,
            facts,
            ..
        } = &cursor.steps;
        let first = cursor.next;
        while let Some(step) = steps.get(cursor.next) {
            let now_ns = self.clock.at(step.time_ns());
            if now_ns >= until_ns && cursor.next > first {
                break;
            }
            cursor.next += 1;
            if now_ns >= self.next_deferred_ns {
                self.catch_up(trace, now_ns);
            }
            match *step {
                Step::Call(ref call) => {
                    let caller = self.add_call(trace, call, now_ns);
                    let index = call.action as usize;
                    if index != 0 {
                        let resolved = &mut cursor.resolved[index];
                        self.act(trace, &caller, &actions[index], resolved);
                    }
                }
                Step::Fact { thread, index, .. } => {
                    self.add_fact(trace, thread, now_ns, &facts[index as usize]);
                }
            }
        }
    }

    #[inline]
    fn add_call(&mut self, trace: &mut Builder, step: &CallStep, start_ns: i64) -> Caller {
        let (id, end_ns) = (trace.calls.next_key(), self.clock.at(step.end_ns));
        let name = self.definitions.name(trace, step.name);
        let own_stack = self.definitions.stack(step.stack);
        let thread = self.definitions.thread(trace, step.thread);

        // The call around this one may have been lost, so its depth is counted afresh.
        thread.open_until_ns.truncate(step.depth.into());
        while thread
            .open_until_ns
            .pop_if(|open_ns| *open_ns < end_ns)
            .is_some()
        {}
        let depth = thread.open_until_ns.len() as u8;
        thread.open_until_ns.push(end_ns);
        if depth == 0 {
            (thread.outermost, thread.stack) = (id, own_stack);
        }
        let call = Call {
            start_ns,
            end_ns,
            name,
            thread: thread.id,
            stack: thread.stack,
            outcome: step.outcome,
            api: step.api,
            depth,
        };
        trace.calls.push(call);
        Caller {
            id,
            call,
            outermost: thread.outermost,
            correlation: step.correlation,
        }
    }

    pub fn finish(mut self, trace: &mut Builder) {
        self.catch_up(trace, i64::MAX);
        self.add_stand_ins(trace);
        self.add_excerpt(trace);
        self.joins.finish(trace, self.clock, &self.memory);
        let end_ns = self.continuity.last_seen_ns();
        self.open_slices.finish(trace, end_ns);
        self.host_functions
            .finish(trace, end_ns, self.continuity.last_loss_ns());
        let stays_in_doubt = self.definitions.lacks_a_stream || self.has_stale_graph;
        (self.continuity).finish(trace, self.file.ending, stays_in_doubt);
    }
}
