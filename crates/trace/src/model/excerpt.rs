//! A trace that holds only some windows of a run.

use super::{GapCause, ProcessId, ThreadId, Trace};
use std::ops::Range;
pub use streamscope_format::StepMark;

/// All of any run.
pub const ALWAYS: Range<i64> = i64::MIN..i64::MAX;

/// Which part of the run a trace holds, and what is known of the rest.
#[derive(Debug, Clone)]
pub struct Excerpt {
    /// When no process has calls left out, by time.
    pub windows: Vec<Range<i64>>,
    /// The times that verdicts are about. The rest of the windows is there to explain those.
    pub own: Vec<Range<i64>>,
    /// Steps that were found with more of the run in view.
    pub steps: Vec<KnownSteps>,
    /// Set when the trace stands for a whole run, all of which was analysed.
    pub whole: Option<WholeRun>,
}

impl Default for Excerpt {
    fn default() -> Self {
        Self {
            windows: Vec::new(),
            own: vec![ALWAYS],
            steps: Vec::new(),
            whole: None,
        }
    }
}

/// Consecutive steps of one process.
#[derive(Debug, Clone)]
pub struct KnownSteps {
    pub process: ProcessId,
    pub thread: ThreadId,
    /// Without it they are no steps, but one stretch of a run that has none.
    pub marked_by: Option<StepMark>,
    pub first_number: usize,
    /// When the thread began each, and ended the last. There are at least two, in order.
    pub host_ns: Vec<i64>,
}

/// What a run that was analysed in parts came to.
#[derive(Debug, Clone, Default)]
pub struct WholeRun {
    pub parts: usize,
    /// Operations that were submitted within this time of each other were always compared.
    pub overlap_ns: i64,
    /// Those that the program itself made.
    pub calls: u64,
    pub ops: u64,
    pub untimed_ops: u64,
    pub used_streams: u64,
    /// Findings and stalls of which the trace holds no example.
    pub left_out: usize,
}

impl Trace {
    /// Whether what happened at this time counts. Neighbouring parts of a run overlap, and only one
    /// of them owns each moment.
    #[inline]
    pub fn owns(&self, time_ns: i64) -> bool {
        let holds = |excerpt: &Excerpt| excerpt.own.iter().any(|own| own.contains(&time_ns));
        self.excerpt.as_ref().is_none_or(holds)
    }

    /// From the first time for which [`Self::owns`] holds to the last.
    pub fn own_times(&self) -> Range<i64> {
        let own = self.excerpt.iter().flat_map(|excerpt| excerpt.own.clone());
        let hull = own.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        hull.unwrap_or(ALWAYS)
    }

    /// What the whole run came to, if this trace stands for one.
    pub fn whole_run(&self) -> Option<&WholeRun> {
        self.excerpt.as_ref()?.whole.as_ref()
    }

    /// Makes the trace an excerpt, if its gaps say so.
    pub(crate) fn find_windows(&mut self) {
        let gaps = self.losses.gaps.iter();
        let gaps = gaps.filter(|gap| gap.cause == GapCause::Excerpt);
        let mut gaps = Vec::from_iter(gaps.map(|gap| (gap.start_ns, gap.end_ns)));
        if gaps.is_empty() && self.excerpt.is_none() {
            return;
        }
        gaps.sort_unstable();
        let (mut windows, mut from_ns) = (Vec::new(), 0);
        for (start_ns, end_ns) in gaps.into_iter().chain([(i64::MAX, i64::MAX)]) {
            windows.extend((from_ns < start_ns).then_some(from_ns..start_ns));
            from_ns = from_ns.max(end_ns.saturating_add(1));
        }
        self.excerpt.get_or_insert_default().windows = windows;
    }
}
