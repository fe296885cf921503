//! Merges the batches of all processes by time.

use super::batch::Steps;
use super::clock::Clock;
use super::process::Resolved;
use crate::ProcessId;
use std::collections::{BTreeMap, BTreeSet};

/// A batch that is partly replayed.
pub struct Cursor {
    pub steps: Steps,
    pub next: usize,
    /// For each action, what it last came to.
    pub resolved: Vec<Option<Resolved>>,
}

struct Waiting {
    process: ProcessId,
    clock: Clock,
    cursor: Cursor,
}

/// The batches that still have steps to replay.
#[derive(Default)]
pub struct Timeline {
    /// By the time of the next step. At equal times the later batch goes first, since it may have
    /// the call around one of the earlier batch.
    waiting: BTreeMap<(i64, usize), Box<Waiting>>,
    added: usize,
    /// No chunk that is yet to come should have a step before the least of these.
    horizons: BTreeSet<(i64, ProcessId)>,
    horizon_of: Vec<i64>,
    reached_ns: i64,
}

impl Timeline {
    /// Notes that the process's further chunks begin at `horizon_ns` or later.
    pub fn expect(&mut self, process: ProcessId, horizon_ns: i64) {
        let index = process.index();
        self.horizon_of
            .resize(self.horizon_of.len().max(index + 1), 0);
        let before = std::mem::replace(&mut self.horizon_of[index], horizon_ns);
        self.horizons.remove(&(before, process));
        self.horizons.insert((horizon_ns, process));
    }

    /// False if the replay has already passed the first of the steps.
    pub fn add(&mut self, process: ProcessId, clock: Clock, steps: Steps) -> bool {
        let Some(first) = steps.steps.first() else {
            return true;
        };
        let first_ns = clock.at(first.time_ns());
        let cursor = Cursor {
            resolved: vec![None; steps.actions.len()],
            steps,
            next: 0,
        };
        let waiting = Waiting {
            process,
            clock,
            cursor,
        };
        self.added += 1;
        self.waiting
            .insert((first_ns, usize::MAX - self.added), waiting.into());
        first_ns >= self.reached_ns
    }

    /// Replays all steps before the horizon. `replay` takes a batch's next step, and those after
    /// it that come before the time that it is given.
    pub fn advance(&mut self, mut replay: impl FnMut(ProcessId, &mut Cursor, i64)) {
        let horizon_ns = self.horizons.first().map_or(i64::MAX, |first| first.0);
        while let Some(first) = self
            .waiting
            .first_entry()
            .filter(|e| e.key().0 < horizon_ns)
        {
            let ((_, order), mut batch) = first.remove_entry();
            let rival_ns = self.waiting.keys().next().map_or(i64::MAX, |key| key.0);
            replay(batch.process, &mut batch.cursor, rival_ns.min(horizon_ns));
            let (done, rest) = batch.cursor.steps.steps.split_at(batch.cursor.next);
            self.reached_ns = done.last().map_or(0, |step| batch.clock.at(step.time_ns()));
            if let Some(next) = rest.first() {
                let next_ns = batch.clock.at(next.time_ns());
                self.waiting.insert((next_ns, order), batch);
            }
        }
    }
}
