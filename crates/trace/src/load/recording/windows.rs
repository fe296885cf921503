//! Picks the batches that some windows of one source's time come to.

use super::index::{Blobs, cover};
use super::lasting;
use super::storage::{Storage, within};
use crate::load::LoadError;
use crate::load::batch::{Batch, Step, Steps};
use crate::load::layout::{Content, Entry};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use streamscope_format::index::{Leaf, Place, Source};
use streamscope_format::{Chunks, GapReason, Record, Section, ThreadState};

/// Chunks that lie closer than this are read at once.
const NEARBY_BYTES: u64 = 256 << 10;
/// A span that ends this long before a call began is not that call's, however the clocks disagree.
const SKEW_NS: i64 = 1_000_000;

/// Disjoint and by time, on the source's clock. Gap `n` comes before window `n`.
pub struct Windows(pub Vec<Range<i64>>);

/// A leaf, split into what lies inside the windows and what lasts of the rest.
#[derive(Default)]
pub struct Clipped {
    /// Each with whether a loss comes before it.
    batches: Vec<(Batch, bool)>,
    /// By gap.
    outside: Vec<(usize, Steps)>,
    pub damaged_bytes: u64,
}

impl Windows {
    /// The gap that holds all of this time, if one does.
    #[inline]
    fn gap_around(&self, first_ns: i64, last_ns: i64) -> Option<usize> {
        let over = self.0.partition_point(|window| window.end <= first_ns);
        (self.0.get(over).is_none_or(|next| next.start > last_ns)).then_some(over)
    }

    pub fn need(&self, leaf: &Leaf) -> bool {
        self.gap_around(leaf.from_ns, leaf.until_ns).is_none()
    }

    /// A call that is under way when a window opens is in it.
    #[inline]
    fn gap_of(&self, facts: &[Record], step: &Step) -> Option<usize> {
        match *step {
            Step::Call(ref call) => self.gap_around(
                call.start_ns,
                call.end_ns.saturating_sub(1).max(call.start_ns),
            ),
            // They measure an operation, which may be of a window.
            Step::Fact { index, .. }
                if matches!(
                    facts[index as usize],
                    Record::HostFunctionBegin { .. } | Record::HostFunctionEnd { .. }
                ) =>
            {
                None
            }
            Step::Fact { time_ns, index, .. } => {
                let since_ns = lasting::told_since_ns(&facts[index as usize]);
                self.gap_around(since_ns.map_or(time_ns, |ns| ns.min(time_ns)), time_ns)
            }
        }
    }

    /// Damage that is newer than the index shows here.
    pub fn clip(&self, file: &Storage, leaf: &Leaf) -> Result<Clipped, LoadError> {
        let mut clipped = Clipped::default();
        let end = |place: &Place| place.offset.saturating_add(place.bytes);
        let is_near = |a: &Place, b: &Place| b.offset.wrapping_sub(end(a)) < NEARBY_BYTES;
        for run in leaf.chunks.chunk_by(|a, b| is_near(&a.0, &b.0)) {
            let offset = run[0].0.offset;
            let bytes = end(&run[run.len() - 1].0) - offset;
            let stored = file.read(Place { offset, bytes })?;
            for &(mut place, follows_loss) in run {
                place.offset -= offset;
                let mut batch = match Chunks::new(within(&stored, place)).next() {
                    Some(Ok(chunk)) => Batch::unsorted(&chunk),
                    _ => {
                        clipped.damaged_bytes += within(&stored, place).len() as u64;
                        Batch {
                            is_malformed: true,
                            ..Batch::default()
                        }
                    }
                };
                self.clip_batch(&mut batch, leaf, &mut clipped.outside);
                clipped.batches.push((batch, follows_loss));
            }
        }
        Ok(clipped)
    }

    fn clip_batch(&self, batch: &mut Batch, leaf: &Leaf, outside: &mut Vec<(usize, Steps)>) {
        batch.definitions = Vec::new();
        let opens_ns = self.0.first().map_or(i64::MAX, |window| window.start);
        let closes_ns = self.0.last().map_or(i64::MIN, |window| window.end);
        batch
            .in_progress
            .retain(|(_, call)| call.start_ns < closes_ns);
        let is_inside = |w: &Range<i64>| w.start <= leaf.from_ns && leaf.until_ns < w.end;
        if !self.0.iter().any(is_inside) {
            let steps = &mut batch.steps;
            let gap_at = |time_ns| self.0.partition_point(|window| window.end <= time_ns);
            for gap in gap_at(leaf.from_ns)..=gap_at(leaf.until_ns) {
                let is_in_gap = |step: &Step| self.gap_of(&steps.facts, step) == Some(gap);
                outside.push((gap, lasting::of(steps, is_in_gap)));
            }
            (steps.steps).retain(|step| self.gap_of(&steps.facts, step).is_none());
            let spans = &mut batch.measurements.spans;
            spans.retain(|span| span.end_ns >= opens_ns.saturating_sub(SKEW_NS));
        }
        batch.steps.sort();
    }

    /// What the loader is to take after the definitions. `clipped` has each leaf that is needed.
    pub fn entries(
        &self,
        source: &Source,
        blobs: &Blobs,
        clipped: &mut dyn Iterator<Item = Clipped>,
    ) -> Vec<Entry<'static>> {
        let mut gaps = Vec::from_iter((0..=self.0.len()).map(|_| Steps::default()));
        let (mut batches, mut first) = (Vec::new(), 0);
        let gap_of = |leaf: &Leaf| self.gap_around(leaf.from_ns, leaf.until_ns);
        for run in source.leaves.chunk_by(|a, b| gap_of(a) == gap_of(b)) {
            if let Some(gap) = gap_of(&run[0]) {
                for (level, position) in cover(source, first..first + run.len()) {
                    blobs.add_lasting_to(&source.levels[level][position], &mut gaps[gap]);
                }
                let passed = Batch {
                    checkpoint_ns: run.iter().rev().find_map(|leaf| leaf.checkpoint_ns),
                    ..Batch::default()
                };
                batches.push((passed, run.iter().any(|leaf| leaf.has_loss)));
            } else {
                for leaf in (&mut *clipped).take(run.len()) {
                    (leaf.outside.iter()).for_each(|(gap, steps)| gaps[*gap].append(steps));
                    batches.extend(leaf.batches);
                }
            }
            first += run.len();
        }
        let mut gaps = Vec::from_iter(gaps.iter().map(|steps| lasting::of(steps, |_| true)));
        let mut before = Batch {
            definitions: self.gap_records(source),
            steps: self.move_samples(&mut gaps, batches.iter().map(|(batch, _)| &batch.steps)),
            ..Batch::default()
        };
        let mut after = Batch::default();
        // What comes after the last window matters only as the end of something in it.
        if let Some(last) = gaps.pop() {
            let ends = last.steps.iter().filter(|step| {
                let is_end = |fact| {
                    matches!(
                        fact,
                        &Record::RangeEnd { .. } | &Record::HostFunctionEnd { .. }
                    )
                };
                matches!(step, Step::Fact { index, .. } if is_end(&last.facts[*index as usize]))
            });
            ends.for_each(|step| after.steps.add_from(&last, step));
        }
        gaps.iter().for_each(|steps| before.steps.append(steps));
        before.steps.sort();
        after.steps.sort();
        let all = [(before, false)]
            .into_iter()
            .chain(batches)
            .chain([(after, false)]);
        (all.map(|(batch, follows_loss)| picked(batch, follows_loss))).collect()
    }

    fn gap_records(&self, source: &Source) -> Vec<Record> {
        let last_ns = source
            .leaves
            .last()
            .map_or(source.first_ns, |leaf| leaf.until_ns);
        let starts_ns = [i64::MIN]
            .into_iter()
            .chain(self.0.iter().map(|window| window.end));
        let ends_ns = self.0.iter().map(|window| window.start).chain([i64::MAX]);
        let gaps = starts_ns.zip(ends_ns);
        let gaps =
            gaps.filter(|&(start_ns, end_ns)| start_ns <= last_ns && end_ns > source.first_ns);
        let record = |(start_ns, end_ns): (i64, i64)| Record::Gap {
            reason: GapReason::Excerpt,
            start_ns,
            end_ns: end_ns - i64::from(end_ns != i64::MAX),
        };
        gaps.map(record).collect()
    }

    /// A sample stands until its thread's next. So the one that stands when a window opens is moved
    /// there, and is ended when it closes.
    fn move_samples<'s>(
        &self,
        gaps: &mut [Steps],
        inside: impl Iterator<Item = &'s Steps>,
    ) -> Steps {
        // The last of each thread in each gap and each window, which take turns.
        let mut last = BTreeMap::<(usize, u32), (i64, Record)>::new();
        let mut note = |steps: &Steps| {
            for step in &steps.steps {
                if let Step::Fact { time_ns, index, .. } = *step
                    && let ref sample @ Record::Sample { thread, .. } = steps.facts[index as usize]
                {
                    let over = self.0.partition_point(|window| window.end <= time_ns);
                    let zone = 2 * over + usize::from(self.gap_around(time_ns, time_ns).is_none());
                    let known = last
                        .entry((zone, thread))
                        .or_insert((time_ns, sample.clone()));
                    if known.0 <= time_ns {
                        *known = (time_ns, sample.clone());
                    }
                }
            }
        };
        inside
            .filter(|steps| !steps.facts.is_empty())
            .for_each(&mut note);
        for steps in gaps {
            note(steps);
            let is_sample = |fact| matches!(fact, &Record::Sample { .. });
            steps.steps.retain(|step| {
                !matches!(step, Step::Fact { index, .. } if is_sample(&steps.facts[*index as usize]))
            });
        }
        let (mut moved, mut standing) = (Steps::default(), BTreeMap::new());
        let edges_ns = self.0.iter().flat_map(|window| [window.start, window.end]);
        for (zone, edge_ns) in edges_ns.enumerate().filter(|&(_, ns)| ns != i64::MAX) {
            let fresh = last.range((zone, 0)..(zone + 1, 0));
            standing.extend(fresh.map(|(&(_, thread), (_, sample))| (thread, sample)));
            for mut sample in standing.values().map(|&sample| sample.clone()) {
                if let Record::Sample {
                    time_ns,
                    state,
                    stack,
                    holds_gil,
                    ..
                } = &mut sample
                    && *state != ThreadState::Ended
                {
                    *time_ns = edge_ns;
                    if zone % 2 == 1 {
                        (*state, *stack, *holds_gil) = (ThreadState::Ended, 0, false);
                    }
                    moved.add_fact(Section::NO_THREAD, edge_ns, sample);
                }
            }
        }
        moved
    }
}

pub fn picked(batch: Batch, follows_loss: bool) -> Entry<'static> {
    Entry {
        content: Content::Picked(Arc::new(Mutex::new(batch))),
        follows_loss,
        place: 1.0,
    }
}
