//! The times at which calls of a process may be missing from the trace.

use streamscope_trace::{GapCause, ProcessId, Trace};

/// The gaps of one process, merged for looking up.
pub struct Gaps {
    /// Disjoint and by time.
    spans: Vec<(i64, i64)>,
    /// The end of the last gap that is not the cut at the end of the trace.
    pub last_inner_end_ns: Option<i64>,
    /// From this time on, an event may have a record that the trace lacks.
    pub first_loss_ns: Option<i64>,
}

/// For a judge whose caller sees to the gaps.
pub static NO_GAPS: Gaps = Gaps {
    spans: Vec::new(),
    last_inner_end_ns: None,
    first_loss_ns: None,
};

impl Gaps {
    pub fn of(trace: &Trace, process: ProcessId) -> Self {
        let own = || {
            trace
                .losses
                .gaps
                .iter()
                .filter(|gap| gap.process == process)
        };
        let mut spans: Vec<(i64, i64)> = Vec::new();
        for gap in own() {
            match spans.last_mut() {
                Some((_, end_ns)) if gap.start_ns <= *end_ns => *end_ns = gap.end_ns.max(*end_ns),
                _ => spans.push((gap.start_ns, gap.end_ns)),
            }
        }
        let inner = own().filter(|gap| gap.cause != GapCause::Cut);
        Self {
            spans,
            last_inner_end_ns: inner.map(|gap| gap.end_ns).max(),
            first_loss_ns: (own().find(|gap| gap.cause != GapCause::Excerpt)).map(|g| g.start_ns),
        }
    }

    /// The first moment from `time_ns` on at which a call may be missing.
    pub fn next_from(&self, time_ns: i64) -> Option<i64> {
        let over = self.spans.partition_point(|&(_, end_ns)| end_ns < time_ns);
        self.spans
            .get(over)
            .map(|&(start_ns, _)| start_ns.max(time_ns))
    }

    pub fn any_between(&self, a_ns: i64, b_ns: i64) -> bool {
        self.next_from(a_ns.min(b_ns))
            .is_some_and(|gap_ns| gap_ns <= a_ns.max(b_ns))
    }
}
