//! Steps in a trace that holds only some windows of its run.

use super::{Cuts, Source, Steps};
use streamscope_trace::{KnownSteps, OpId, ProcessId, StepMark, Trace};

/// Those that were found with more of the run in view.
pub(super) fn known(trace: &Trace, process: ProcessId, ops: &[OpId]) -> Option<Steps> {
    let mut all = trace.excerpt.as_ref()?.steps.iter();
    let known = all.find(|steps| steps.process == process)?;
    let source = match &known.marked_by {
        Some(StepMark::Range(name)) => {
            let mut names = trace.names.iter();
            Source::Range(names.find(|(_, text)| ***text == **name)?.0)
        }
        Some(StepMark::Optimizer) => Source::Optimizer,
        Some(StepMark::Repetition) => Source::Repetition,
        None => Source::Whole,
    };
    let cuts = Cuts {
        source,
        thread: known.thread,
        times_ns: known.host_ns.clone(),
    };
    Some(Steps {
        first_number: known.first_number,
        ..Steps::new(trace, process, ops, cuts)
    })
}

/// Those that end in the time that the trace owns, and of which it has all.
pub(super) fn own(trace: &Trace, steps: Steps) -> Option<Steps> {
    let Some(excerpt) = &trace.excerpt else {
        return Some(steps);
    };
    let own = trace.own_times();
    let window = excerpt
        .windows
        .iter()
        .find(|window| window.end > own.start)?;
    let up_to = |time_ns: i64| steps.host_ns.partition_point(|&ns| ns <= time_ns);
    let first = up_to(own.start)
        .saturating_sub(1)
        .max(up_to(window.start - 1));
    let end = up_to(own.end.min(window.end)).saturating_sub(1);
    steps.keep(first..end)
}

impl Steps {
    /// In the form that outlives this trace.
    pub(crate) fn to_known(&self, trace: &Trace) -> KnownSteps {
        KnownSteps {
            process: self.process,
            thread: self.thread,
            marked_by: match self.source {
                Source::Range(name) => Some(StepMark::Range(trace.name(name).into())),
                Source::Optimizer => Some(StepMark::Optimizer),
                Source::Repetition => Some(StepMark::Repetition),
                Source::Whole => None,
            },
            first_number: self.first_number,
            host_ns: self.host_ns.clone(),
        }
    }
}
