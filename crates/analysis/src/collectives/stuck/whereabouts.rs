//! What a rank did while others waited for it.

use super::{Caller, HUNG_NS, Scene, Whereabouts};
use crate::Subject;
use rustc_hash::FxHashMap;
use std::ops::Range;
use streamscope_trace::{Ending, ProcessId, Sample, StackId, ThreadId, ThreadState};

/// How a job is told to stop, so these do not say that a rank ended by itself.
const STOP_SIGNALS: [i32; 2] = [2, 15];

impl Scene<'_> {
    pub(super) fn whereabouts(
        &self,
        process: ProcessId,
        since_ns: i64,
        waited_ns: i64,
    ) -> Option<(Caller, Whereabouts)> {
        let (trace, own) = (self.trace, &self.processes[process]);
        let call = own.blocked_in.or(own.last_call)?;
        let rank = Caller {
            process,
            device: None,
            subject: Subject::Call(call),
            stack: trace.calls[call].stack,
        };
        let middle_ns = since_ns + waited_ns / 2;
        let ending = trace.processes[process].ending;
        let has_ended = match ending {
            Some(Ending::Signal(signal)) => !STOP_SIGNALS.contains(&signal),
            Some(ending) => matches!(ending, Ending::Exit(_)),
            None => own.cut_ns.is_some_and(|cut_ns| cut_ns < middle_ns),
        };
        Some(
            match self.seen_at(
                process,
                trace.calls[call].thread,
                since_ns..since_ns + waited_ns,
            ) {
                stack @ Some(_) => (Caller { stack, ..rank }, Whereabouts::Seen),
                None if own.blocked_in.is_some() => (rank, Whereabouts::Seen),
                None if has_ended
                    && (waited_ns < HUNG_NS || trace.calls[call].end_ns < middle_ns) =>
                {
                    (rank, Whereabouts::Ended(ending))
                }
                None => (rank, Whereabouts::Unseen),
            },
        )
    }

    /// The line of the program that has most of the second half of a wait: the first may still be
    /// ordinary work, and the very end is the answer to a signal. A process that Ctrl-C ended long
    /// before the others is looked at while it lived.
    fn seen_at(&self, process: ProcessId, feeder: ThreadId, wait: Range<i64>) -> Option<StackId> {
        let trace = self.trace;
        let samples = trace.samples.iter().rev();
        let samples = samples.filter(|sample| trace.threads[sample.thread].process == process);
        let site = |sample: &Sample| {
            trace
                .stacks
                .site(sample.stack)
                .filter(|_| sample.state != ThreadState::Ended)
        };
        let (mut until_ns, mut stays) = (FxHashMap::default(), Vec::new());
        for sample in samples {
            let end_ns = until_ns
                .insert(sample.thread, sample.time_ns)
                .unwrap_or(wait.end);
            if let Some(site) =
                site(sample).filter(|_| end_ns > wait.start && sample.time_ns < wait.end)
            {
                stays.push((sample, site, end_ns.min(wait.end)));
            }
        }
        let end_ns = stays.iter().map(|stay| stay.2).max()?;
        if end_ns - wait.start < HUNG_NS {
            return None;
        }
        let mut sums = FxHashMap::default();
        for (sample, site, until_ns) in stays {
            let ns = until_ns - sample.time_ns.max(wait.start.midpoint(end_ns));
            let is_main = trace.threads[sample.thread].os_id == trace.processes[process].pid;
            if ns > 0 {
                let thread = (sample.thread == feeder, is_main);
                sums.entry((thread, site)).or_insert((0, sample.stack)).0 += ns;
            }
        }
        let (_, (_, stack)) = sums
            .into_iter()
            .map(|((thread, _), sum)| (thread, sum))
            .max()?;
        stack
    }
}
