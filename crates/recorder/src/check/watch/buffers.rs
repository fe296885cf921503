//! All pinned allocations, and which of them a piece of work uses.

use super::budget::{GUESSING, WATCHING};
use super::buffer::{Buffer, Role, Sighting};
use super::pages;
use super::pending::Submitted;
use super::submission::Submission;
use super::unseen::Unseen;
use crate::cuda::pointers;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use streamscope_format::{Memory, Region};

/// A kernel may find its pointer in memory. So a new buffer is watched for this many launches.
const TRIAL_LAUNCHES: u32 = 32;
const MAX_TRIAL_BYTES: u64 = 4 << 20;
const MAX_ON_TRIAL: usize = 16;

/// Buffers go by their first address.
#[derive(Default)]
pub struct Buffers {
    all: BTreeMap<u64, Buffer>,
    in_use: BTreeSet<u64>,
    /// With the launches that each has left, the newest last.
    on_trial: Vec<(u64, u32)>,
    /// Those that a kernel's arguments have pointed into.
    named: BTreeSet<u64>,
    /// Those that a kernel has used without. Any later kernel may do so too.
    reached: BTreeSet<u64>,
}

impl Buffers {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn add(&mut self, bytes: Range<u64>, is_padded: bool) {
        // These went with their context.
        while let Some((&stale, buffer)) = self.all.range(..bytes.end).next_back()
            && !pages::common(&buffer.bytes(), &bytes).is_empty()
        {
            self.remove(stale);
        }
        if bytes.end - bytes.start <= MAX_TRIAL_BYTES {
            self.on_trial.push((bytes.start, TRIAL_LAUNCHES));
            self.on_trial
                .drain(..self.on_trial.len().saturating_sub(MAX_ON_TRIAL));
        }
        self.all.insert(bytes.start, Buffer::new(bytes, is_padded));
    }

    pub fn remove(&mut self, start: u64) -> Option<Buffer> {
        for set in [&mut self.in_use, &mut self.named, &mut self.reached] {
            set.remove(&start);
        }
        self.on_trial.retain(|&(other, _)| other != start);
        self.all.remove(&start)
    }

    fn holding(&self, address: u64) -> Option<u64> {
        let (&start, buffer) = self.all.range(..=address).next_back()?;
        buffer.bytes().contains(&address).then_some(start)
    }

    pub fn in_use(&self) -> impl Iterator<Item = &Buffer> {
        self.in_use.iter().filter_map(|start| self.all.get(start))
    }

    pub fn for_each_in_use(&mut self, mut visit: impl FnMut(&mut Buffer)) {
        self.in_use.retain(|start| {
            self.all.get_mut(start).is_some_and(|buffer| {
                visit(buffer);
                buffer.is_in_use()
            })
        });
    }

    pub fn rest(&mut self) {
        self.all.values_mut().for_each(Buffer::rest);
        self.in_use.clear();
    }

    fn named_by(&self, submission: &Submission) -> BTreeSet<u64> {
        submission
            .pointers
            .iter()
            .filter_map(|&address| self.holding(address))
            .collect()
    }

    fn guesses(&self, submission: &Submission) -> BTreeSet<u64> {
        let on_trial = self.on_trial.iter().map(|&(start, _)| start);
        on_trial
            .chain(self.reached.iter().copied())
            .take_while(|_| submission.has_kernel)
            .collect()
    }

    /// The driver reads a small upload's source with the CPU if its stream is idle (seen with driver 580).
    pub fn may_be_tripped_by(&self, submission: &Submission) -> bool {
        let sources = submission
            .regions
            .iter()
            .filter(|&&(_, role)| role == Role::Reads);
        sources
            .filter_map(|(region, _)| self.all.get(&self.holding(region.address)?))
            .any(Buffer::is_wired)
    }

    pub fn may_be_written_by(&self, submission: &Submission) -> bool {
        submission
            .regions
            .iter()
            .any(|&(region, role)| role == Role::Writes && self.holding(region.address).is_some())
            || !self.named_by(submission).is_empty()
            || !self.guesses(submission).is_empty()
    }

    /// Starts to follow work that has been submitted. Unless `is_wanted`, it is not watched.
    pub fn begin(
        &mut self,
        submission: &Submission,
        submitted: Submitted,
        is_wanted: bool,
        seen: &mut Vec<Sighting>,
    ) {
        for &(region, role) in &submission.regions {
            if let Some(start) = self.holding(region.address)
                && let Some(buffer) = self.all.get_mut(&start)
            {
                buffer.begin(
                    region,
                    role,
                    submitted,
                    is_wanted.then_some(&WATCHING),
                    seen,
                );
                self.in_use.insert(start);
            }
        }
        if !submission.has_kernel || !is_wanted {
            return;
        }
        let named = self.named_by(submission);
        for &start in named.union(&self.guesses(submission)) {
            if pointers::attributes(start).memory != Memory::Pinned {
                self.remove(start);
            } else if let Some(buffer) = self.all.get_mut(&start) {
                let whole = Region::contiguous(start, buffer.bytes().end - start);
                let budget = if named.contains(&start) {
                    &WATCHING
                } else {
                    &GUESSING
                };
                buffer.begin(whole, Role::Unknown, submitted, Some(budget), seen);
                self.in_use.insert(start);
            }
        }
        self.named.extend(named);
        self.on_trial.retain_mut(|(_, left)| {
            *left -= 1;
            *left > 0
        });
    }

    /// A kernel has finished, and used this address.
    pub fn kernel_used(&mut self, address: u64) {
        if let Some(start) = self.holding(address)
            && self.reached.insert(start)
            && !self.named.contains(&start)
            && self.on_trial.iter().all(|&(other, _)| other != start)
        {
            Unseen::HiddenPointer.note();
        }
    }
}
