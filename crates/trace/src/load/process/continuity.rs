//! How far a process's records reach, and where they have holes.

use crate::load::batch::{Batch, Steps};
use crate::load::clock::Clock;
use crate::load::layout::Source;
use crate::*;
use std::collections::BTreeMap;
use streamscope_format::{self as wire, GapReason};

/// A thread may have read the clock and not yet shown its call when a checkpoint is taken.
const CHECKPOINT_SLACK_NS: i64 = 250_000_000;

/// Each is looked at for every chunk.
const MAX_OPEN_CALLS: usize = 16 << 10;

struct OpenCall {
    call: wire::Call,
    /// It has been reported since the last checkpoint.
    is_fresh: bool,
}

/// Times are those of the file until they leave.
pub struct Continuity {
    process: ProcessId,
    clock: Clock,
    /// All before this has been received, or is covered by a gap.
    checkpoint_ns: i64,
    last_seen_ns: i64,
    /// By thread and depth.
    in_progress: BTreeMap<(u32, u8), OpenCall>,
    /// Records are missing from this time on, and no checkpoint has come since.
    lost_since_ns: Option<i64>,
    last_loss_ns: Option<i64>,
    damage: Vec<(i64, i64)>,
    /// By start.
    declared: BTreeMap<i64, (GapCause, i64)>,
    left_out: Vec<(GapCause, i64, i64)>,
}

impl Continuity {
    pub fn new(process: ProcessId, clock: Clock, source: &Source) -> Self {
        // Without its first chunk, nothing says when the process began.
        let is_described = source.process.is_some();
        Self {
            process,
            clock,
            checkpoint_ns: if is_described {
                source.first_ns
            } else {
                i64::MIN
            },
            last_seen_ns: source.first_ns,
            in_progress: BTreeMap::new(),
            lost_since_ns: None,
            last_loss_ns: None,
            damage: Vec::new(),
            declared: BTreeMap::new(),
            left_out: Vec::new(),
        }
    }

    pub fn complete_until_ns(&self) -> i64 {
        let starts = self.in_progress.values().map(|open| open.call.start_ns);
        starts.fold(self.checkpoint_ns, i64::min)
    }

    pub fn horizon_ns(&self) -> i64 {
        self.clock.at(self.complete_until_ns()) - CHECKPOINT_SLACK_NS
    }

    pub fn see(&mut self, time_ns: i64) {
        self.last_seen_ns = self.last_seen_ns.max(time_ns);
    }

    pub fn last_seen_ns(&self) -> i64 {
        self.clock.at(self.last_seen_ns)
    }

    /// When records were last lost in the midst of the run.
    pub fn last_loss_ns(&self) -> Option<i64> {
        self.last_loss_ns.map(|time_ns| self.clock.at(time_ns))
    }

    /// Moves on by one chunk. If that ends a loss, gives the time from which all is known again.
    pub fn pass(&mut self, batch: &mut Batch, follows_loss: bool) -> Option<i64> {
        if follows_loss || batch.is_malformed {
            self.lost_since_ns.get_or_insert(self.checkpoint_ns);
        }
        if let Some(last) = batch.steps.steps.last() {
            self.see(last.time_ns());
        }
        self.track_open_calls(batch);

        self.checkpoint_ns = self.checkpoint_ns.max(batch.checkpoint_ns?);
        self.see(self.checkpoint_ns);
        self.damage
            .push((self.lost_since_ns.take()?, self.checkpoint_ns));
        self.last_loss_ns = self.last_loss_ns.max(Some(self.checkpoint_ns));
        Some(self.clock.at(self.checkpoint_ns))
    }

    /// The records up to a checkpoint may be spread over several chunks.
    fn track_open_calls(&mut self, batch: &mut Batch) {
        for (thread, call) in batch.in_progress.drain(..) {
            if self.in_progress.len() < MAX_OPEN_CALLS {
                self.in_progress.insert(
                    (thread, call.depth),
                    OpenCall {
                        call,
                        is_fresh: true,
                    },
                );
            }
        }
        let ends_round = batch.checkpoint_ns.is_some();
        self.in_progress.retain(|&(thread, _), open| {
            let is_stale = ends_round && !std::mem::take(&mut open.is_fresh);
            !is_stale && !batch.steps.finishes(thread, &open.call)
        });
    }

    pub fn add_unfinished_calls(&mut self, steps: &mut Steps) {
        if self.in_progress.is_empty() {
            return;
        }
        for ((thread, _), OpenCall { mut call, .. }) in std::mem::take(&mut self.in_progress) {
            call.end_ns = self.last_seen_ns;
            steps.add_unfinished(thread, call);
        }
        steps.sort();
    }

    /// If the recorder lost records and went on, gives the time at which it did.
    pub fn add_gap(&mut self, reason: GapReason, start_ns: i64, end_ns: i64) -> Option<i64> {
        let cause = match reason {
            GapReason::Window => GapCause::Window,
            GapReason::Overflow => GapCause::Overflow,
            GapReason::SizeLimit => GapCause::SizeLimit,
            GapReason::WriteFailed => GapCause::WriteFailed,
            GapReason::Excerpt => {
                let gap = (GapCause::Excerpt, start_ns, end_ns.max(start_ns));
                self.left_out.push(gap);
                return None;
            }
        };
        self.declared
            .insert(start_ns, (cause, end_ns.max(start_ns)));
        (cause == GapCause::Overflow && end_ns != i64::MAX).then(|| {
            self.last_loss_ns = self.last_loss_ns.max(Some(end_ns));
            self.clock.at(end_ns)
        })
    }

    /// With `stays_in_doubt`, later calls rely on something that was lost, such as the kind of a
    /// stream, so the first loss lasts to the end.
    pub fn finish(mut self, trace: &mut Trace, run_ending: Option<Ending>, stays_in_doubt: bool) {
        self.damage
            .extend(self.lost_since_ns.map(|start_ns| (start_ns, i64::MAX)));
        let mut gaps = std::mem::take(&mut self.left_out);
        gaps.extend(
            self.damage
                .iter()
                .map(|&(from, to)| (GapCause::Damage, from, to)),
        );
        gaps.extend(
            self.declared
                .iter()
                .map(|(&from, &(cause, to))| (cause, from, to)),
        );

        let losses = gaps
            .iter_mut()
            .filter(|gap| matches!(gap.0, GapCause::Damage | GapCause::Overflow));
        if stays_in_doubt && let Some((_, _, end_ns)) = losses.min_by_key(|gap| gap.1) {
            *end_ns = i64::MAX;
        }

        let has_stopped = gaps
            .iter()
            .any(|(cause, ..)| matches!(cause, GapCause::SizeLimit | GapCause::WriteFailed));
        let is_cut = trace.processes[self.process].ending.is_none() && !has_stopped;
        if is_cut {
            let cause = match run_ending {
                Some(Ending::Saved(_)) => GapCause::Window,
                _ => GapCause::Cut,
            };
            gaps.push((cause, self.checkpoint_ns, i64::MAX));
        }
        trace.losses.truncated |= has_stopped || (is_cut && run_ending.is_none());
        let gaps = gaps.into_iter().map(|(cause, start_ns, end_ns)| Gap {
            process: self.process,
            cause,
            start_ns: self.clock.at(start_ns),
            end_ns: if end_ns == i64::MAX {
                end_ns
            } else {
                self.clock.at(end_ns)
            },
        });
        trace.losses.gaps.extend(gaps);
    }
}
