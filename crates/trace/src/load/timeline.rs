//! Merges the batches of all processes by time.

use super::batch::Steps;
use super::clock::Clock;
use super::process::Resolved;
use crate::ProcessId;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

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
    /// In the order added, until they are done.
    batches: Vec<Option<Box<Waiting>>>,
    /// Their positions, by the time of the next step. At equal times the later batch goes first,
    /// since it may have the call around one of the earlier batch.
    queue: BinaryHeap<(Reverse<i64>, usize)>,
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
        self.queue.push((Reverse(first_ns), self.batches.len()));
        self.batches.push(Some(waiting.into()));
        first_ns >= self.reached_ns
    }

    /// No chunk that is yet to come should have a step before this time.
    pub fn horizon_ns(&self) -> i64 {
        self.horizons.first().map_or(i64::MAX, |first| first.0)
    }

    /// Replays all steps before `horizon_ns`. `replay` takes a batch's next step, and those after
    /// it that come before the time that it is given.
    pub fn advance(
        &mut self,
        horizon_ns: i64,
        mut replay: impl FnMut(ProcessId, &mut Cursor, i64),
    ) {
        let mut next = self.queue.pop();
        loop {
            let Some((_, position)) = next.filter(|first| first.0.0 < horizon_ns) else {
                return self.queue.extend(next);
            };
            let until_ns = self
                .queue
                .peek()
                .map_or(horizon_ns, |rival| rival.0.0.min(horizon_ns));
            let slot = &mut self.batches[position];
            let batch = slot.as_mut().expect("it is in the queue");
            replay(batch.process, &mut batch.cursor, until_ns);
            let (done, rest) = batch.cursor.steps.steps.split_at(batch.cursor.next);
            self.reached_ns = done.last().map_or(0, |step| batch.clock.at(step.time_ns()));
            let Some(step) = rest.first() else {
                (*slot, next) = (None, self.queue.pop());
                continue;
            };
            // Taking the rival's place costs one pass down the heap, and no more.
            let own = (Reverse(batch.clock.at(step.time_ns())), position);
            let rival = self.queue.peek_mut().filter(|rival| **rival > own);
            next = Some(rival.map_or(own, |mut rival| std::mem::replace(&mut *rival, own)));
        }
    }
}
