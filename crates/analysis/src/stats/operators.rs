//! Time by operator and by module, on the host and in the work that each launched.

use super::{Inside, Part, Row, Summary, runs_on_device};
use crate::launchers::{Launcher, Launchers};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use streamscope_trace::{INPUT_SHAPES, NameId, SliceId, SliceKind, Table, Trace, Value};

/// What a table has a row for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum By {
    Operator,
    OperatorAndShapes,
    Module,
}

#[derive(Default)]
struct Group {
    durations_ns: Vec<i64>,
    self_ns: i64,
    device_ns: i64,
}

fn shapes_of(trace: &Trace, slice: SliceId) -> Option<NameId> {
    let mut arguments = trace.arguments_of(slice).iter();
    arguments.find_map(|argument| match argument.value {
        Value::Json(shapes) if trace.name(argument.name) == INPUT_SHAPES => Some(shapes),
        _ => None,
    })
}

pub(super) fn rows(trace: &Trace, launchers: &Launchers, part: &Part, by: By) -> Vec<Row> {
    let (kind, pick): (_, fn(Launcher) -> Option<SliceId>) = match by {
        By::Module => (SliceKind::Module, |launcher| launcher.module),
        _ => (SliceKind::Operator, |launcher| launcher.operator),
    };
    if !trace.slices.iter().any(|slice| slice.kind == kind) {
        return Vec::new();
    }
    let key = |slice: SliceId| {
        let shapes = (by == By::OperatorAndShapes).then(|| shapes_of(trace, slice));
        (trace.slices[slice].name, shapes.flatten())
    };
    let mut groups = FxHashMap::<_, Group>::default();
    let mut launched_ns: Table<SliceId, i64> = vec![0; trace.slices.len()].into();
    for (id, op) in trace.ops.iter_enumerated() {
        if part.has_op(trace, op)
            && runs_on_device(&trace.work(id).kind)
            && let Some(span) = part.clip(op.start_ns, op.end_ns)
            && let Some(slice) = pick(launchers.of_op(trace, id))
        {
            add(&mut launched_ns[slice], span.end - span.start);
        }
    }
    let mut processes = FxHashSet::default();
    // Backwards, so that each has heard of those inside it.
    for (id, slice) in (trace.slices.iter_enumerated().rev()).filter(|(_, s)| s.kind == kind) {
        let (span, device_ns) = (part.clip(slice.start_ns, slice.end_ns), launched_ns[id]);
        if span.is_none() && device_ns == 0 || !part.has_thread(trace, slice.thread) {
            continue;
        }
        processes.insert(trace.threads[slice.thread].process);
        let (own, outer) = (key(id), pick(launchers.around(id)));
        let group = groups.entry(own).or_default();
        if let Some(span) = &span {
            group.durations_ns.push(span.end - span.start);
            add(&mut group.self_ns, span.end - span.start);
        }
        // A module has the work of its parts too, once if it calls itself.
        if by != By::Module || outer.is_none_or(|outer| key(outer) != own) {
            add(&mut group.device_ns, device_ns);
        }
        if let Some(outer) = outer {
            if by == By::Module {
                add(&mut launched_ns[outer], device_ns);
            }
            // A module that a backward pass runs again lies outside its forward call.
            let outer_end_ns = trace.slices[outer].end_ns;
            if let Some(span) = span.filter(|span| span.start < outer_end_ns) {
                let shared_ns = span.end.min(outer_end_ns) - span.start;
                add(
                    &mut groups.entry(key(outer)).or_default().self_ns,
                    -shared_ns,
                );
            }
        }
    }

    let period = (part.window.clone()).unwrap_or(0..trace.end_ns());
    let period_ns = (period.end as f64 - period.start as f64).max(1.0) * processes.len() as f64;
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(key, group)| (Reverse((group.device_ns, group.self_ns)), *key));
    let rows = groups.into_iter().map(|((name, shapes), group)| {
        let (name, self_ns) = (trace.name(name), group.self_ns.max(0));
        Row {
            name: name.into(),
            full_name: shapes.map(|shapes| format!("{name} {}", trace.name(shapes))),
            share: group.device_ns as f64 / period_ns,
            time: Summary::of(group.durations_ns),
            volume: None,
            work_ns: None,
            inside: Some(Inside {
                self_ns,
                device_ns: group.device_ns,
            }),
        }
    });
    rows.collect()
}

fn add(sum_ns: &mut i64, ns: i64) {
    *sum_ns = sum_ns.saturating_add(ns);
}
