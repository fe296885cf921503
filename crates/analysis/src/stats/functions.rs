//! The host's functions, from samples.

use super::{Groups, Inside, Part, Row, runs_on_device};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use streamscope_trace::names::file_name;
use streamscope_trace::*;

/// An unbroken stretch for which samples have a function at one place in a thread's stack.
#[derive(Debug, Clone, Copy)]
pub struct SampledSpan<'a> {
    pub start_ns: i64,
    pub end_ns: i64,
    /// The time for which it was the innermost function.
    pub self_ns: i64,
    pub thread: ThreadId,
    /// As first seen. None for a sleep or a wait for the GIL, which lies inside the functions.
    pub frame: Option<&'a Frame>,
    /// As first seen.
    pub state: ThreadState,
}

/// A function's name and file.
type Function = (NameId, Option<NameId>);

/// The spans of all threads by start, the outer first, cut to `window`. A sample that `counts` turns
/// down is a pause in its thread's spans.
pub fn sampled_spans(
    trace: &Trace,
    window: Range<i64>,
    counts: impl Fn(&Sample) -> bool,
) -> Vec<SampledSpan<'_>> {
    let mut spans: Vec<SampledSpan> = Vec::new();
    let mut open: Table<ThreadId, Vec<usize>> = vec![Vec::new(); trace.threads.len()].into();
    let mut frames = Vec::new();
    let function = |frame: Option<&Frame>| frame.map(|frame| (frame.function, frame.file));
    for sample in &trace.samples {
        let now_ns = sample.time_ns.min(window.end).max(window.start);
        let open = &mut open[sample.thread];
        if let Some(&innermost) = open.iter().rfind(|&&index| spans[index].frame.is_some()) {
            spans[innermost].self_ns += now_ns - spans[innermost].end_ns;
        }
        open.iter().for_each(|&index| spans[index].end_ns = now_ns);

        frames.clear();
        if sample.state != ThreadState::Ended && counts(sample) {
            frames.extend((sample.state != ThreadState::Running).then_some(None));
            frames.extend(trace.stacks.frames(sample.stack).map(Some));
            frames.reverse();
        }
        let goes_on = |&(&index, &frame): &(&usize, &Option<&Frame>)| {
            let span = &spans[index];
            function(span.frame) == function(frame)
                && (frame.is_some() || span.state == sample.state)
        };
        open.truncate(open.iter().zip(&frames).take_while(goes_on).count());
        for &frame in &frames[open.len()..] {
            open.push(spans.len());
            spans.push(SampledSpan {
                start_ns: now_ns,
                end_ns: now_ns,
                self_ns: 0,
                thread: sample.thread,
                frame,
                state: sample.state,
            });
        }
    }
    spans.retain(|span| span.end_ns > span.start_ns);
    spans
}

/// The nameless functions of a library count as one, under the library's name.
fn function_of(trace: &Trace, frame: &Frame) -> Function {
    let is_nameless = |module: &NameId| {
        let rest = (trace.name(frame.function)).strip_prefix(file_name(trace.name(*module)));
        rest.is_some_and(|rest| rest.starts_with("+0x"))
    };
    match frame.module.filter(is_nameless) {
        Some(module) => (module, Some(module)),
        None => (frame.function, frame.file),
    }
}

/// Most threads sleep for most of a run, and hold nothing up. So sleep counts only in the user's
/// code, on a thread that calls CUDA.
pub(super) fn rows(trace: &Trace, part: &Part) -> Vec<Row> {
    let window = part.window.clone().unwrap_or(i64::MIN..i64::MAX);
    let (Some(first), Some(last)) = (trace.samples.first(), trace.samples.last()) else {
        return Vec::new();
    };
    let period_ns = last.time_ns.min(window.end) - first.time_ns.max(window.start);
    let callers: FxHashSet<_> = trace.calls.iter().map(|call| call.thread).collect();
    let counts = |sample: &Sample| {
        let holds_up =
            callers.contains(&sample.thread) && trace.stacks.site(sample.stack).is_some();
        (sample.state == ThreadState::Running || holds_up) && part.has_thread(trace, sample.thread)
    };
    let mut groups = Groups::default();
    let mut inside = FxHashMap::<Function, Inside>::default();
    let mut counted_until_ns = FxHashMap::default();
    for span in sampled_spans(trace, window.clone(), counts) {
        let Some(function) = span.frame.map(|frame| function_of(trace, frame)) else {
            continue;
        };
        inside.entry(function).or_default().self_ns += span.self_ns;
        // A function that calls itself counts once.
        let until_ns = (counted_until_ns.entry((span.thread, function))).or_insert(i64::MIN);
        if span.start_ns >= *until_ns {
            *until_ns = span.end_ns;
            groups.add(function, span.start_ns..span.end_ns);
        }
    }
    for (stack, device_ns) in device_time_by_stack(trace, part, &window) {
        let frames = trace.stacks.frames(Some(stack));
        for function in FxHashSet::from_iter(frames.map(|frame| function_of(trace, frame))) {
            inside.entry(function).or_default().device_ns += device_ns;
        }
    }
    for (function, inside) in inside {
        groups.0.entry(function).or_default().inside = Some(inside);
    }
    let mut rows = groups.into_rows(|(name, file)| match file {
        Some(file) if file == name => (
            file_name(trace.name(file)).into(),
            Some(trace.name(file).into()),
        ),
        Some(file) => {
            let named = |file| format!("{} ({file})", trace.name(name));
            (
                named(file_name(trace.name(file))),
                Some(named(trace.name(file))),
            )
        }
        None => (trace.name(name).into(), None),
    });
    for row in &mut rows {
        row.share = row.time.total_ns as f64 / period_ns.max(1) as f64;
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.inside.map(|inside| inside.self_ns)));
    rows
}

fn device_time_by_stack(
    trace: &Trace,
    part: &Part,
    window: &Range<i64>,
) -> FxHashMap<StackId, i64> {
    let mut times = FxHashMap::default();
    for op in trace.ops.iter().filter(|op| part.has_op(trace, op)) {
        if let Some(stack) = op.call.and_then(|call| trace.calls[call].stack)
            && runs_on_device(&trace.works[op.work].kind)
            && let inside_ns @ 1.. = op.end_ns.min(window.end) - op.start_ns.max(window.start)
        {
            *times.entry(stack).or_default() += inside_ns;
        }
    }
    times
}

#[cfg(test)]
mod tests {
    use super::*;
    use streamscope_trace::ThreadState::*;
    use streamscope_trace::scenario::Scenario;

    /// `main` launches a kernel of 30 µs. Times are in microseconds.
    fn sampled() -> Trace {
        let mut s = Scenario::default();
        s.work_ns = 30_000;
        s.kernel(s.legacy, "scale", &[]);
        let caller = s.trace.calls.first().unwrap().thread;
        let other = s.new_thread("pool");
        let samples = [
            (caller, 0, Running, "main"),
            (other, 0, Asleep, "idle"),
            (caller, 10, Running, "main walk"),
            (caller, 20, Running, "main walk walk"),
            (caller, 40, Asleep, "main walk"),
            (other, 50, Running, "idle walk"),
            (other, 55, Ended, ""),
            (caller, 80, Running, "main"),
            (caller, 100, Ended, ""),
        ];
        for (thread, time_us, state, functions) in samples {
            let mut stack = None;
            for function in functions.split_whitespace() {
                let frame = Frame {
                    function: s.trace.names.intern_ref(function),
                    file: Some(s.trace.names.intern_ref("scenario.cu")),
                    line: time_us,
                    module: None,
                    is_python: false,
                    is_user: true,
                };
                stack = Some(s.trace.stacks.push(stack, frame));
            }
            s.trace.samples.push(Sample {
                time_ns: i64::from(time_us) * 1000,
                thread,
                stack,
                state,
                holds_gil: false,
            });
        }
        s.finish()
    }

    /// Each with its self, total and device time, and its count.
    fn figures(window: Range<i64>) -> Vec<String> {
        let line = |row: Row| {
            let Inside { self_ns, device_ns } = row.inside.unwrap();
            let times = [self_ns, row.time.total_ns, device_ns].map(|ns| ns / 1000);
            format!("{} {times:?} {} {:.2}", row.name, row.time.count, row.share)
        };
        rows(
            &sampled(),
            &Part {
                window: Some(window),
                rank: None,
            },
        )
        .into_iter()
        .map(line)
        .collect()
    }

    #[test]
    fn recursion_counts_once_and_idle_threads_not_at_all() {
        let expected = [
            "walk (scenario.cu) [75, 75, 0] 2 0.75",
            "main (scenario.cu) [30, 100, 30] 1 1.00",
            "idle (scenario.cu) [0, 5, 0] 1 0.05",
        ];
        assert_eq!(figures(i64::MIN..i64::MAX), expected);
    }

    #[test]
    fn a_window_cuts_the_samples_that_reach_into_it() {
        let expected = [
            "walk (scenario.cu) [10, 10, 0] 1 0.67",
            "main (scenario.cu) [5, 15, 0] 1 1.00",
        ];
        assert_eq!(figures(70_000..85_000), expected);
    }
}
