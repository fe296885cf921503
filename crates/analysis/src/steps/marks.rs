//! Steps that the program marks itself: with a repeating range, or an optimizer's step.

use super::{Cuts, Rows, Source};
use crate::order::submitted_ns;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use streamscope_trace::{NameId, Slice, SliceKind, Trace};

/// A range that is not named like a step must come this often to count as one.
const FEWEST_REPEATS: usize = 5;

/// The slices of one kind, by thread and name. Numbers in a name do not count: `step 17`.
fn series<'t>(trace: &'t Trace, rows: &Rows, kind: SliceKind) -> Vec<(String, Vec<&'t Slice>)> {
    let mut positions = FxHashMap::default();
    let mut all: IndexMap<_, Vec<&Slice>> = IndexMap::new();
    let slices = rows.slices.iter().map(|&id| &trace.slices[id]);
    for slice in slices.filter(|slice| slice.kind == kind) {
        let position = *positions
            .entry((slice.thread, slice.name))
            .or_insert_with(|| {
                let entry = all.entry((slice.thread, stem(trace, slice.name)));
                let position = entry.index();
                entry.or_default();
                position
            });
        let same = &mut all[position];
        if same.last().is_none_or(|last| last.end_ns <= slice.start_ns) {
            same.push(slice);
        }
    }
    (all.into_iter().map(|((_, stem), slices)| (stem, slices))).collect()
}

fn stem(trace: &Trace, name: NameId) -> String {
    trace.name(name).replace(|c: char| c.is_ascii_digit(), "")
}

/// A step lasts from one range to the next. The last ends with its range, unless the ranges are
/// only a part of their steps.
fn at_starts(slices: &[&Slice]) -> Cuts {
    let (first, last) = (slices[0], slices[slices.len() - 1]);
    let inside_ns: i64 = slices.iter().map(|s| s.end_ns - s.start_ns).sum();
    let are_whole = inside_ns >= (last.end_ns - first.start_ns) / 10 * 9;
    let starts = slices.iter().map(|slice| slice.start_ns);
    Cuts {
        source: Source::Range(first.name),
        thread: first.thread,
        times_ns: starts.chain(are_whole.then_some(last.end_ns)).collect(),
    }
}

/// The series with the fewest slices. The parts of a run must all choose the same thread, though
/// each may begin or end inside a step of one thread and not of another.
fn outermost<'s, 't: 's>(
    trace: &Trace,
    series: impl Iterator<Item = &'s (String, Vec<&'t Slice>)>,
) -> Option<&'s [&'t Slice]> {
    let series = Vec::from_iter(series.map(|(_, slices)| &slices[..]));
    let fewest = series.iter().map(|slices| slices.len()).min()?;
    let slack = trace.excerpt.as_ref().map_or(0, |_| 2 + fewest / 16);
    let alike = series
        .into_iter()
        .filter(|slices| slices.len() <= fewest + slack);
    alike.min_by_key(|slices| ((slack > 0).then_some(slices[0].thread), slices.len()))
}

pub(super) fn named(trace: &Trace, rows: &Rows, name: &str) -> Option<Cuts> {
    let slices = rows.slices.iter().map(|&id| &trace.slices[id]);
    let mut slices: Vec<_> = slices.filter(|s| trace.name(s.name) == name).collect();
    let thread = slices.first()?.thread;
    slices.retain(|slice| slice.thread == thread);
    Some(at_starts(&slices))
}

pub(super) fn find(trace: &Trace, rows: &Rows) -> Option<Cuts> {
    let submitted_before =
        |time_ns| (rows.ops).partition_point(|&op| submitted_ns(trace, op) < time_ns);
    // A range that holds little of the work, such as one for logging, is no step.
    let holds_work = |slices: &[&Slice]| {
        let inside = slices.iter();
        let inside = inside.map(|s| submitted_before(s.end_ns) - submitted_before(s.start_ns));
        let since_first = rows.ops.len() - submitted_before(slices[0].start_ns);
        2 * inside.sum::<usize>() > since_first
    };
    let ranges = series(trace, rows, SliceKind::Range);
    let are_marks = |slices: &[&Slice]| slices.iter().all(|s| s.end_ns == s.start_ns);
    // XLA names a range after each compiled function, which it runs on a thread of its own.
    let called_steps = ranges.iter().filter(|(stem, slices)| {
        let stem = stem.to_lowercase();
        (stem.contains("step") || stem.contains("iter"))
            && !stem.starts_with("xlamodule")
            && (slices.len() > 1 || stem.starts_with("profilerstep"))
            && (holds_work(slices) || are_marks(slices))
    });
    if let Some(slices) = outermost(trace, called_steps) {
        return Some(at_starts(slices));
    }
    let optimizers = series(trace, rows, SliceKind::OptimizerStep).into_iter();
    let optimizer = optimizers.min_by_key(|(_, slices)| Reverse(slices.len()));
    if let Some((_, slices)) = optimizer.filter(|(_, slices)| slices.len() > 2) {
        return Some(Cuts {
            source: Source::Optimizer,
            thread: slices[0].thread,
            times_ns: slices.iter().map(|slice| slice.end_ns).collect(),
        });
    }
    // A library's ranges have its domain.
    let repeating = ranges.iter().filter(|(_, slices)| {
        slices.len() >= FEWEST_REPEATS && slices[0].domain.is_none() && holds_work(slices)
    });
    outermost(trace, repeating).map(at_starts)
}
