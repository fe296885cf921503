//! Puts whole traces on one timeline.

use crate::model::renumber::{IdChange, Renumber, Renumbering};
use crate::*;
use std::hash::Hash;

/// Unknown if any is unknown, and otherwise the first that is no clean exit.
pub(crate) fn worst_ending(endings: impl Iterator<Item = Option<Ending>>) -> Option<Ending> {
    let endings: Vec<_> = endings.collect::<Option<_>>()?;
    let is_clean = |ending: &&Ending| matches!(ending, Ending::Exit(Some(0)));
    endings
        .iter()
        .find(|e| !is_clean(e))
        .or(endings.first())
        .copied()
}

/// Traces further apart than this are of different runs, or on different kinds of clock. They are
/// shown from a common start, since nothing could be seen of them otherwise.
const SAME_RUN_NS: i64 = 24 * 3600 * 1_000_000_000;

impl Trace {
    /// One trace with the processes of all, in order of rank, lined up by [`Run::unix_ns`].
    pub fn merge(mut parts: Vec<Trace>) -> Trace {
        if parts.len() <= 1 {
            return parts.pop().unwrap_or_default();
        }
        parts.sort_by_key(|part| {
            let rank = part.processes.iter().filter_map(|p| p.rank).min();
            (rank.is_none(), rank)
        });
        let mut merged = Builder::new(merge_runs(&parts));
        for part in parts {
            let shift_ns = match part.run.unix_ns.saturating_sub(merged.run.unix_ns) {
                shift_ns @ ..SAME_RUN_NS => shift_ns,
                _ => 0,
            };
            append(&mut merged, part, shift_ns);
        }
        merged.finish()
    }
}

fn merge_runs(parts: &[Trace]) -> Run {
    let runs = || parts.iter().map(|part| &part.run);
    // An import says nothing of how a run ended, and little of how it began.
    let launched = || (parts.iter().filter(|part| part.any(|c| c.ending))).map(|part| &part.run);
    let mut commands = launched().chain(runs()).map(|run| &run.command);
    Run {
        command: commands
            .find(|c| !c.is_empty())
            .cloned()
            .unwrap_or_default(),
        capabilities: parts[0].run.capabilities,
        ending: worst_ending(launched().map(|run| run.ending)),
        unix_ns: runs().map(|run| run.unix_ns).min().unwrap_or(0),
        notices: runs().flat_map(|run| run.notices.clone()).collect(),
    }
}

fn append(merged: &mut Trace, mut part: Trace, shift_ns: i64) {
    let mut change = offsets(merged, shift_ns);
    // Each of these holds only ids of those before it.
    let names = part.names.iter();
    let names = names.map(|(_, name)| merged.names.intern_ref(name));
    change.names = IdChange::Table(names.collect());
    change.stacks = IdChange::Table(merged.stacks.add_all(&part.stacks, &change));
    change.gpus = intern_all(&mut merged.gpus, &part.gpus, &change);
    change.works = intern_all(&mut merged.works, &part.works, &change);
    change.arguments = intern_all(&mut merged.arguments, &part.arguments, &change);
    let accesses = part.accesses.iter();
    let accesses = accesses.map(|(_, list)| merged.accesses.intern_ref(&**list));
    change.accesses = IdChange::Table(accesses.collect());

    part.renumber(&change);
    merged.take_rows_of(part);
}

/// The part's rows will come after those that `merged` has.
fn offsets(merged: &Trace, shift_ns: i64) -> Renumbering {
    let launches = merged.graph_launches.iter();
    let executables = launches.map(|launch| launch.executable.index() + 1).max();
    Renumbering {
        shift_ns,
        allocations: IdChange::Offset(merged.allocations.len()),
        calls: IdChange::Offset(merged.calls.len()),
        contexts: IdChange::Offset(merged.contexts.len()),
        devices: IdChange::Offset(merged.devices.len()),
        events: IdChange::Offset(merged.events.len()),
        executables: IdChange::Offset(executables.unwrap_or(0)),
        hosts: IdChange::Offset(merged.hosts.len()),
        ops: IdChange::Offset(merged.ops.len()),
        processes: IdChange::Offset(merged.processes.len()),
        slices: IdChange::Offset(merged.slices.len()),
        streams: IdChange::Offset(merged.streams.len()),
        threads: IdChange::Offset(merged.threads.len()),
        ..Renumbering::default()
    }
}

fn intern_all<Id: From<usize>, Row: Renumber + Clone + Hash + Eq>(
    merged: &mut Interned<Id, Row>,
    part: &Interned<Id, Row>,
    change: &Renumbering,
) -> IdChange<Id> {
    let ids = part.iter().map(|(_, row)| {
        let mut row = row.clone();
        row.renumber(change);
        merged.intern(row)
    });
    IdChange::Table(ids.collect())
}
