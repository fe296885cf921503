//! What is said of the parts of a run that were lost, or could not be judged.

use crate::phrases::{self, counted, with_verb};
use std::collections::BTreeSet;
use streamscope_analysis::hazards::{Checked, Coverage, Limit, Loss};
use streamscope_trace::units::bytes;
use streamscope_trace::{GapCause, NameId, Trace};

const LOWERED: &str = "findings that they could affect have a lower severity";

/// One sentence for each blind spot and loss.
pub fn sentences(trace: &Trace, coverage: &Coverage) -> Vec<String> {
    let unchecked = match coverage.checked {
        Checked::NoProcess => Some("This is another tool's trace".into()),
        Checked::AllBut(count) => Some(
            with_verb(count as u64, "process is", "processes are") + " from another tool's trace",
        ),
        Checked::Nothing | Checked::Everything => None,
    };
    let unchecked = unchecked.map(|what: String| {
        let there = if coverage.checked == Checked::NoProcess {
            ""
        } else {
            " there"
        };
        format!(
            "{what}. Hazards need addresses that such files lack, so none were looked for{there}."
        )
    });
    let limits = coverage.limits.iter().map(|it| limit(trace, it));
    let losses = coverage.losses.iter().filter_map(|&it| loss(it));
    unchecked.into_iter().chain(limits).chain(losses).collect()
}

fn limit(trace: &Trace, limit: &Limit) -> String {
    let some =
        |count: &u64, one, many, rest: &str| format!("{} {rest}.", with_verb(*count, one, many));
    match limit {
        Limit::InferredAccesses => "What kernels touch is inferred from their arguments, and the \
             CPU's accesses are not seen; `streamscope check` measures both."
            .into(),
        Limit::UnmeasuredKernels(count) => some(
            count,
            "kernel was",
            "kernels were",
            "not measured; their accesses are inferred from their arguments",
        ),
        Limit::CpuSeenInPinnedMemory => "The CPU's accesses are seen in pinned memory only.".into(),
        Limit::PolledOperations(count) => some(
            count,
            "operation has",
            "operations have",
            "memory that the CPU used meanwhile, in an order that flags or polling may give; that went unjudged",
        ),
        Limit::GrazedOperations(count) => some(
            count,
            "operation has",
            "operations have",
            "a page that the CPU used, though which bytes or just when is not known; that went unjudged",
        ),
        Limit::BoundedKernels(count) => some(
            count,
            "kernel has",
            "kernels have",
            "only a bound on some accesses; overlaps with those are notes",
        ),
        Limit::ReusedFootprints(count) => some(
            count,
            "kernel has",
            "kernels have",
            "the footprint of an earlier launch with the same shapes, and ran unmeasured (`--fast`)",
        ),
        Limit::WholeGraphs(count) => some(
            count,
            "graph launch was",
            "graph launches were",
            "timed as a whole; the nodes have no times of their own, and are still checked for hazards",
        ),
        Limit::PairsNotJudged(count) => some(
            count,
            "unordered pair shares",
            "unordered pairs share",
            "an address with no known writer, and went unjudged",
        ),
        Limit::ArrayCopies(count) => some(
            count,
            "copy involves",
            "copies involve",
            "a CUDA array, whose contents are not followed",
        ),
        Limit::UntimedOperations(count) => some(
            count,
            "operation has",
            "operations have",
            "no device time; that does not change which hazards are found",
        ),
        Limit::UnmodelledCalls(names) => {
            let names = listed(trace, names);
            format!("Some calls are not modelled ({names}); {LOWERED}.")
        }
        Limit::OpaqueOperations(names) => {
            let names = listed(trace, names);
            format!("Some stream operations may order or touch things unseen ({names}); {LOWERED}.")
        }
        Limit::SharedEvents(count) => some(
            count,
            "event is",
            "events are",
            "shared with a process that was not recorded, whose records are not seen",
        ),
        Limit::UnseenImporters(count) => some(
            count,
            "buffer was",
            "buffers were",
            "exported, and opened by no process that was recorded; what another did there is not seen",
        ),
        Limit::UnseenExporters(count) => some(
            count,
            "buffer is",
            "buffers are",
            "imported from a process that was not recorded, whose accesses and frees are not seen",
        ),
        Limit::TalkingKernels(count) => some(
            count,
            "kernel talks",
            "kernels talk",
            "to another process's through flags in shared memory; their overlaps went unjudged",
        ),
        Limit::BlindWaits(count) => some(
            count,
            "wait is",
            "waits are",
            &format!("ended by something unseen; {LOWERED}"),
        ),
        Limit::ProgrammaticDependencies(count) => some(
            count,
            "programmatic dependency counts",
            "programmatic dependencies count",
            "as ordered; whether the kernels wait as they must is not checked",
        ),
        Limit::HostLocks => {
            "Host locks are not seen: what one thread has waited for counts for all, from then on."
                .into()
        }
        Limit::HostAtomics => "Order by atomics is not seen, so where only the clock orders two \
             threads, that is a note. The CPU's accesses are judged by the clock alone."
            .into(),
        Limit::Window => gap(GapCause::Window),
        Limit::Excerpt => crate::excerpt::sentence(trace),
        Limit::PairsAcrossGaps(count) => some(
            count,
            "conflict spans",
            "conflicts span",
            "a gap, where a missing call may have ordered it, and went unjudged",
        ),
    }
}

fn listed(trace: &Trace, names: &BTreeSet<NameId>) -> String {
    const SHOWN: usize = 6;
    let names = BTreeSet::from_iter(names.iter().map(|&name| phrases::name(trace, name)));
    let shown = Vec::from_iter(names.iter().take(SHOWN).map(|name| format!("`{name}`")));
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn gap(cause: GapCause) -> String {
    let text = match cause {
        GapCause::Window => "Only a window of the run was recorded",
        GapCause::Excerpt => "Only a part of the run is here",
        GapCause::Overflow => "Calls came faster than they could be written, and some are missing",
        GapCause::SizeLimit => "Recording stopped at the size limit",
        GapCause::WriteFailed => "Recording stopped when the file could not be written",
        GapCause::Damage => "Calls are missing where the file is damaged",
        GapCause::Cut => "A process's last moments are missing",
    };
    format!("{text}; nothing is judged across the gap.")
}

/// A failure has the recorder's own words.
pub fn loss(loss: Loss) -> Option<String> {
    Some(match loss {
        Loss::Truncated => "The file stops before the run did.".into(),
        Loss::DamagedBytes(count) => format!("{} of the file could not be read.", bytes(count)),
        Loss::DroppedRecords(count) => with_verb(count, "record was", "records were") + " dropped.",
        Loss::Gap(cause) => gap(cause),
        Loss::Failure => return None,
    })
}

/// One fixed phrase for each kind of loss.
pub fn loss_phrases(losses: &[Loss]) -> Vec<&'static str> {
    let mut phrases = Vec::new();
    for loss in losses {
        let phrase = match loss {
            Loss::Truncated => "the file stops before the run did",
            Loss::DamagedBytes(_) | Loss::Gap(GapCause::Damage) => "the file is damaged",
            Loss::DroppedRecords(_) => "records were dropped",
            Loss::Gap(GapCause::Overflow) => "calls came faster than they could be written",
            Loss::Gap(GapCause::SizeLimit) => "recording stopped at --max-size",
            Loss::Gap(GapCause::WriteFailed) => "the file could not be written",
            Loss::Gap(GapCause::Cut) => "a process's last moments are missing",
            Loss::Failure => "the recording failed",
            Loss::Gap(GapCause::Window | GapCause::Excerpt) => continue,
        };
        if !phrases.contains(&phrase) {
            phrases.push(phrase);
        }
    }
    phrases
}

/// What was left unchecked, as a clause.
pub fn unchecked(checked: Checked) -> Option<String> {
    Some(match checked {
        Checked::Nothing => "nothing was recorded".into(),
        Checked::NoProcess => "hazards need addresses, which this file lacks".into(),
        Checked::AllBut(1) => "1 imported process was not checked".into(),
        Checked::AllBut(count) => format!("{count} imported processes were not checked"),
        Checked::Everything => return None,
    })
}

/// `Found 1 hazard, 2 notes and no stalls`, which never claims what was not checked.
pub fn headline(coverage: &Coverage, hazards: usize, notes: usize, stalls: usize) -> String {
    let count = |count, noun| match count {
        0 => format!("no {noun}s"),
        _ => counted(count, noun),
    };
    let is_claimed = hazards > 0 || coverage.checked == Checked::Everything;
    let mut found = Vec::from_iter(is_claimed.then(|| count(hazards, "hazard")));
    found.extend((notes > 0).then(|| counted(notes, "note")));
    let found = match found.is_empty() {
        true => count(stalls, "stall"),
        false => format!("{} and {}", found.join(", "), count(stalls, "stall")),
    };
    match coverage.checked {
        Checked::Everything => format!("Found {found}"),
        Checked::AllBut(_) => format!("Found {found}; only partly checked"),
        Checked::Nothing | Checked::NoProcess => format!("Found {found}; hazards not checked"),
    }
}
