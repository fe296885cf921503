//! What the verdict does not cover.

use super::Coverage;
use super::words::counted;
use std::collections::BTreeSet;
use streamscope_trace::{
    Access, Evidence, GapCause, HostEventKind, Memory, Origin, Timing, Trace, WorkKind, units,
};

/// What the search for conflicts had to leave open.
#[derive(Default)]
pub struct Unseen {
    pub pairs_not_judged: u64,
    pub pairs_across_gaps: u64,
    /// Waits on a shared event, or for a value that no write-value sets.
    pub blind_waits: u64,
}

#[derive(Default)]
struct Census<'t> {
    kernels: u64,
    unmeasured: u64,
    bounded: u64,
    programmatic: u64,
    untimed: u64,
    array_copies: u64,
    host_functions: u64,
    opaque: BTreeSet<&'t str>,
}

fn census(trace: &Trace) -> Census<'_> {
    let is_exact = |accesses: &[Access]| accesses.iter().all(|a| a.evidence != Evidence::Bound);
    let exact: Vec<bool> = trace
        .accesses
        .iter()
        .map(|(_, list)| is_exact(list))
        .collect();
    let mut census = Census::default();
    for op in &trace.ops {
        let work = &trace.works[op.work];
        match &work.kind {
            WorkKind::Kernel(kernel) => {
                census.kernels += 1;
                census.unmeasured += u64::from(!op.measured);
                census.bounded +=
                    u64::from(op.measured && op.accesses.is_some_and(|id| !exact[id.index()]));
                census.programmatic +=
                    u64::from(kernel.programmatic || kernel.early_event.is_some());
            }
            WorkKind::Copy(copy) => {
                let sides = [copy.source, copy.destination];
                census.array_copies += u64::from(sides.contains(&Memory::Array));
            }
            WorkKind::Memset { .. } => {}
            WorkKind::HostFunction => census.host_functions += 1,
            WorkKind::Opaque => {
                census.opaque.insert(trace.name(work.name));
                continue;
            }
            _ => continue,
        }
        census.untimed += u64::from(op.timing == Timing::Untimed);
    }
    for launch in &trace.graph_launches {
        census.programmatic += launch.nodes.iter().filter(|node| node.programmatic).count() as u64;
    }
    census
}

fn listed(names: &BTreeSet<&str>) -> String {
    const SHOWN: usize = 6;
    let shown: Vec<String> = names
        .iter()
        .take(SHOWN)
        .map(|name| format!("`{name}`"))
        .collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub fn of(trace: &Trace, unseen: &Unseen) -> Coverage {
    let census = census(trace);
    let mut limits = match trace.run.origin {
        Origin::Import => vec![
            "This is another tool's trace. Hazards need addresses that such files lack, so none were looked for.".into(),
        ],
        _ => [access_limits(trace, &census, unseen), order_limits(trace, &census, unseen)].concat(),
    };
    limits.extend(loss_limits(trace, unseen));
    Coverage {
        kernels: census.kernels,
        kernels_exact: census.kernels - census.unmeasured - census.bounded,
        pairs_not_judged: unseen.pairs_not_judged,
        limits,
    }
}

/// A sentence about `count` things, if there are any.
fn some(count: u64, one: &str, many: &str, rest: &str) -> Option<String> {
    (count > 0).then(|| format!("{} {rest}", counted(count, one, many)))
}

fn access_limits(trace: &Trace, census: &Census, unseen: &Unseen) -> Vec<String> {
    let kernels = match trace.run.origin {
        Origin::Check => some(census.unmeasured, "kernel was", "kernels were", "not measured; their accesses are inferred from their arguments."),
        _ => Some(
            "What kernels touch is inferred from their arguments, and the CPU's accesses are not seen; `streamscope check` measures both.".into(),
        ),
    };
    let pageable = trace.run.origin == Origin::Check;
    [
        kernels,
        pageable.then(|| "The CPU's accesses are seen in pinned memory only.".into()),
        some(
            census.bounded,
            "kernel has",
            "kernels have",
            "only a bound on some accesses; overlaps with those are notes.",
        ),
        some(
            unseen.pairs_not_judged,
            "unordered pair shares",
            "unordered pairs share",
            "an address with no known writer, and went unjudged.",
        ),
        some(
            census.array_copies,
            "copy involves",
            "copies involve",
            "a CUDA array, whose contents are not followed.",
        ),
        some(
            census.untimed,
            "operation has",
            "operations have",
            "no device time; that does not change which hazards are found.",
        ),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn order_limits(trace: &Trace, census: &Census, unseen: &Unseen) -> Vec<String> {
    let unmodelled = trace
        .host_events
        .iter()
        .filter(|event| event.kind == HostEventKind::Unmodelled);
    let calls: BTreeSet<&str> = unmodelled
        .filter_map(|event| Some(trace.name(trace.calls[event.call?].name)))
        .collect();
    let lowered = "findings that they could affect have a lower severity.";
    let named = |what: &str, names: &BTreeSet<&str>| {
        (!names.is_empty()).then(|| format!("{what} ({}); {lowered}", listed(names)))
    };
    let shared_events = trace.events.iter().filter(|event| event.shared).count() as u64;
    let mut submitters = trace
        .ops
        .iter()
        .filter_map(|op| Some(trace.calls[op.call?].thread));
    let mut first_threads = vec![None; trace.processes.len()];
    let is_threaded = submitters.any(|thread| {
        *first_threads[trace.threads[thread].process.index()].get_or_insert(thread) != thread
    });
    [
        named("Some calls are not modelled", &calls),
        named("Some stream operations may order or touch things unseen", &census.opaque),
        some(shared_events, "event is", "events are", "shared with other processes, whose records and accesses are not followed."),
        some(unseen.blind_waits, "wait is", "waits are", &format!("ended by something unseen; {lowered}")),
        some(census.programmatic, "programmatic dependency counts", "programmatic dependencies count", "as ordered; whether the kernels wait as they must is not checked."),
        (is_threaded || census.host_functions > 0).then(|| {
            "Host locks are not seen: what one thread has waited for counts for all, from then on.".into()
        }),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn loss_limits(trace: &Trace, unseen: &Unseen) -> Vec<String> {
    let losses = &trace.losses;
    let causes = [
        (GapCause::Window, "Only a window of the run was recorded"),
        (
            GapCause::Overflow,
            "Calls came faster than they could be written, and some are missing",
        ),
        (GapCause::SizeLimit, "Recording stopped at the size limit"),
        (
            GapCause::WriteFailed,
            "Recording stopped when the file could not be written",
        ),
        (
            GapCause::Damage,
            "Calls are missing where the file is damaged",
        ),
        (GapCause::Cut, "A process's last moments are missing"),
    ];
    let gaps = causes
        .into_iter()
        .filter(|(cause, _)| losses.gaps.iter().any(|gap| gap.cause == *cause))
        .map(|(_, text)| format!("{text}; nothing is judged across the gap."));
    let others = [
        some(
            unseen.pairs_across_gaps,
            "conflict spans",
            "conflicts span",
            "a gap, where a missing call may have ordered it, and went unjudged.",
        ),
        losses
            .truncated
            .then(|| "The file stops before the run did.".into()),
        (losses.damaged_bytes > 0).then(|| {
            format!(
                "{} of the file could not be read.",
                units::bytes(losses.damaged_bytes)
            )
        }),
        some(
            losses.dropped_records,
            "record was",
            "records were",
            "dropped.",
        ),
    ];
    gaps.chain(others.into_iter().flatten()).collect()
}
