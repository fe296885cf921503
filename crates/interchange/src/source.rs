//! What every export is made from.

use crate::dialect;
use streamscope_analysis::{Analysis, Subject};
use streamscope_trace::{Op, ProcessId, StreamId, ThreadId, Trace};

/// A trace, what was found in it, and the part to export.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub trace: &'a Trace,
    pub analysis: &'a Analysis,
    pub selection: Selection,
    /// Hears the share done, from 0 to 1.
    pub progress: &'a dyn Fn(f64),
}

/// The part of a trace to export. A span that touches the interval is kept whole, so that its
/// duration stays true.
#[derive(Debug, Clone, Copy, Default)]
pub struct Selection {
    pub from_ns: Option<i64>,
    pub to_ns: Option<i64>,
    pub rank: Option<u32>,
}

/// What a span belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Owner {
    Thread(ThreadId),
    Stream(StreamId),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    pub owner: Owner,
    pub start_ns: i64,
    pub end_ns: i64,
}

impl Place {
    pub fn new(owner: Owner, start_ns: i64, end_ns: i64) -> Self {
        Self {
            owner,
            start_ns,
            end_ns,
        }
    }
}

impl Source<'_> {
    pub(crate) fn process_of(&self, owner: Owner) -> ProcessId {
        match owner {
            Owner::Thread(thread) => self.trace.threads[thread].process,
            Owner::Stream(stream) => self.trace.process_of(stream),
        }
    }

    pub(crate) fn has_process(&self, process: ProcessId) -> bool {
        self.trace.is_of_rank(process, self.selection.rank)
    }

    pub(crate) fn touches(&self, start_ns: i64, end_ns: i64) -> bool {
        let Selection { from_ns, to_ns, .. } = self.selection;
        from_ns.is_none_or(|from_ns| end_ns >= from_ns)
            && to_ns.is_none_or(|to_ns| start_ns <= to_ns)
    }

    pub(crate) fn has(&self, place: Place) -> bool {
        self.touches(place.start_ns, place.end_ns) && self.has_process(self.process_of(place.owner))
    }

    pub(crate) fn place_of(&self, subject: Subject) -> Place {
        match subject {
            Subject::Op(id) => {
                let op = &self.trace.ops[id];
                Place::new(Owner::Stream(op.stream), op.start_ns, op.end_ns)
            }
            Subject::Call(id) => {
                let call = &self.trace.calls[id];
                Place::new(Owner::Thread(call.thread), call.start_ns, call.end_ns)
            }
            Subject::HostEvent(index) => {
                let event = &self.trace.host_events[index];
                Place::new(Owner::Thread(event.thread), event.time_ns, event.time_ns)
            }
        }
    }

    /// Names the call that the program made for `op`.
    pub(crate) fn correlation_of(&self, op: &Op) -> Option<i64> {
        op.call
            .map(|call| dialect::correlation(self.trace.outermost(call)))
    }
}

/// When each reading stops standing: at its counter's next one, or where the trace ends.
pub(crate) fn reading_ends(trace: &Trace) -> Vec<i64> {
    let (mut next_ns, end_ns) = (rustc_hash::FxHashMap::default(), trace.end_ns());
    let readings = trace.counters.iter().rev();
    let mut ends = Vec::from_iter(readings.map(|reading| {
        let next_ns = next_ns.insert((reading.process, reading.name), reading.time_ns);
        next_ns.unwrap_or(end_ns)
    }));
    ends.reverse();
    ends
}
