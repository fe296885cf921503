//! What is said of a trace that holds only some windows of its run.

use crate::phrases::{counted, with_verb};
use streamscope_trace::Trace;
use streamscope_trace::units::duration;

pub fn sentence(trace: &Trace) -> String {
    let Some(whole) = trace.whole_run() else {
        let own = trace.own_times();
        let (start_ns, end_ns) = (own.start.max(0), own.end.min(trace.end_ns()));
        return format!(
            "This is an excerpt of a longer run: {} from {} on. Nothing is judged against the rest.",
            duration(end_ns.saturating_sub(start_ns).max(0)),
            duration(start_ns)
        );
    };
    let mut text = format!(
        "The run was analysed in {}, to fit in memory. Calls more than {} apart may not have been \
         compared, and predictions come from a typical stretch.",
        counted(whole.parts, "part"),
        duration(whole.overlap_ns)
    );
    if whole.left_out > 0 {
        let what = ["more finding or stall is", "more findings or stalls are"];
        let what = with_verb(whole.left_out as u64, what[0], what[1]);
        text += &format!(" {what} not shown; raise STREAMSCOPE_MEMORY to see all.");
    }
    text
}
