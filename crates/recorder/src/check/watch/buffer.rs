//! One pinned allocation, the work that may be using it, and what the CPU has done to it meanwhile.

use super::budget::{Budget, GUESSING};
use super::pages;
use super::pending::{Awaited, Submitted};
use super::snapshot::Snapshot;
use super::trap::Span;
use super::tripwire::{self, Tripwire};
use super::unseen::Unseen;
use std::ops::Range;
use streamscope_format::{Mode, Region};

const MAX_USES: usize = 1024;
/// Work that is still pending after this many waits has most likely been waited for by way of other work.
const MAX_WAITS: u32 = 256;

/// What device work does to its bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Reads,
    Writes,
    /// It is a kernel, and which bytes it uses is known only once it has run.
    Unknown,
}

/// The CPU used one of these bytes after `since_ns`.
pub struct Sighting {
    pub bytes: Range<u64>,
    /// A read may have been a write too.
    pub mode: Mode,
    pub since_ns: i64,
}

/// Which snapshots a look compares.
#[derive(Clone, Copy)]
pub enum Compare {
    None,
    /// As many as there is time for.
    Affordable,
    /// Those of the work that this wait has ended, and then as above.
    AtWait(Option<Awaited>),
    All,
}

struct Use {
    region: Region,
    role: Role,
    submitted: Submitted,
    waits: u32,
    /// Work that writes is listed even if it is not, since it changes the snapshots of others.
    is_watched: bool,
    snapshot: Option<Snapshot>,
}

impl Use {
    fn hull(&self) -> Range<u64> {
        self.region.address..self.region.end()
    }
}

/// A pinned allocation.
pub struct Buffer {
    bytes: Range<u64>,
    /// Those that hold nothing but the buffer.
    pages: Range<u64>,
    may_get_tripwire: bool,
    tripwire: Option<Tripwire>,
    /// Oldest first.
    uses: Vec<Use>,
}

impl Buffer {
    pub fn new(bytes: Range<u64>, is_padded: bool) -> Self {
        let owns_pages = is_padded && bytes.start.is_multiple_of(pages::page_bytes());
        let padded_end = bytes.start + tripwire::padded((bytes.end - bytes.start) as usize) as u64;
        Self {
            pages: if owns_pages {
                bytes.start..padded_end
            } else {
                pages::within(bytes.clone())
            },
            bytes,
            may_get_tripwire: owns_pages,
            tripwire: None,
            uses: Vec::new(),
        }
    }

    pub fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    pub fn is_in_use(&self) -> bool {
        !self.uses.is_empty()
    }

    pub fn has_pending_kernel(&self) -> bool {
        self.uses.iter().any(|old| old.role == Role::Unknown)
    }

    /// Whether reading the buffer may trip a tripwire.
    pub fn is_wired(&self) -> bool {
        self.tripwire.is_some() && self.uses.iter().any(|old| old.role != Role::Reads)
    }

    /// Starts to watch bytes that the driver has just confirmed to be pinned, if `budget` allows.
    pub fn begin(
        &mut self,
        region: Region,
        role: Role,
        submitted: Submitted,
        budget: Option<&Budget>,
        seen: &mut Vec<Sighting>,
    ) {
        if region.bytes() == 0 || region.end() > self.bytes.end {
            return;
        }
        let mut new = Use {
            region,
            role,
            submitted,
            waits: 0,
            is_watched: false,
            snapshot: None,
        };
        let is_same = |old: &Use| {
            (old.region, old.role, old.submitted.stream) == (region, role, submitted.stream)
        };
        let watch = || {
            self.look_at_pages(seen);
            if let Some(index) = self.uses.iter().position(is_same) {
                self.compare(index, seen);
            }
            self.watch(&mut new);
        };
        if budget.is_some_and(|budget| budget.spend(watch).is_none()) {
            Unseen::OverBudget.note();
        }
        if new.is_watched || role == Role::Writes {
            self.uses.retain(|old| !is_same(old));
            self.uses.push(new);
        }
        if self.uses.len() > MAX_USES {
            Unseen::Outlived.note();
            let oldest_ns = self.uses[MAX_USES / 4].submitted.time_ns;
            self.end(|old| old.submitted.time_ns <= oldest_ns, seen);
        }
    }

    fn watch(&mut self, new: &mut Use) {
        if std::mem::take(&mut self.may_get_tripwire) {
            // SAFETY: the allocation was padded, and its uses end before it does.
            self.tripwire = unsafe { Tripwire::new(self.pages.clone()) };
            self.look_at_pages(&mut Vec::new());
        }
        new.is_watched = true;
        if new.role != Role::Reads {
            match &mut self.tripwire {
                Some(tripwire) => tripwire.set(&new.hull()),
                None => Unseen::NoTripwire.note(),
            }
        }
        if new.role != Role::Writes {
            let start = new.region.address;
            let source = self
                .tripwire
                .as_ref()
                .map_or(start, |tripwire| tripwire.alias_of(start));
            new.snapshot = Snapshot::take(new.hull(), source);
        }
    }

    fn look_at_pages(&mut self, seen: &mut Vec<Sighting>) {
        if let Some((since_ns, cells)) = self.tripwire.as_mut().map(Tripwire::look) {
            let owned = cells.iter().map(|cell| pages::common(cell, &self.bytes));
            seen.extend(
                owned
                    .filter(|bytes| !bytes.is_empty())
                    .map(|bytes| Sighting {
                        bytes,
                        mode: Mode::Read,
                        since_ns,
                    }),
            );
        }
    }

    fn compare(&mut self, index: usize, seen: &mut Vec<Sighting>) {
        let Some(mut snapshot) = self.uses[index].snapshot.take() else {
            return;
        };
        let own = &self.uses[index];
        let is_written = |other: &&Use| {
            other.role == Role::Writes && !pages::common(&other.hull(), &own.hull()).is_empty()
        };
        let written: Vec<_> = self.uses.iter().filter(is_written).map(Use::hull).collect();
        let counts = |address| {
            pages::holds(own.region, address)
                && !written.iter().any(|bytes| bytes.contains(&address))
        };
        if let Some(change) = snapshot.renew(counts) {
            let [first, last] = change.addresses;
            let addresses = [first].into_iter().chain((last != first).then_some(last));
            seen.extend(addresses.map(|address| Sighting {
                bytes: address..address + 1,
                mode: Mode::Write,
                since_ns: change.since_ns,
            }));
        }
        self.uses[index].snapshot = Some(snapshot);
    }

    pub fn look(&mut self, compare: Compare, seen: &mut Vec<Sighting>) {
        self.look_at_pages(seen);
        match compare {
            Compare::None => {}
            Compare::Affordable => self.compare_affordable(seen),
            Compare::All => (0..self.uses.len()).for_each(|index| self.compare(index, seen)),
            Compare::AtWait(awaited) => {
                self.uses.iter_mut().for_each(|old| old.waits += 1);
                self.end(
                    |old| awaited.is_some_and(|awaited| awaited.covers(old.submitted)),
                    seen,
                );
                if self.uses.iter().any(|old| old.waits > MAX_WAITS) {
                    Unseen::Outlived.note();
                    self.end(|old| old.waits > MAX_WAITS, seen);
                }
                self.compare_affordable(seen);
            }
        }
    }

    fn compare_affordable(&mut self, seen: &mut Vec<Sighting>) {
        for index in 0..self.uses.len() {
            if GUESSING.spend(|| self.compare(index, seen)).is_none() {
                return Unseen::OverBudget.note();
            }
        }
    }

    /// Forgets what has happened since the last look.
    pub fn overlook(&mut self) {
        self.look_at_pages(&mut Vec::new());
        for index in 0..self.uses.len() {
            if self.uses[index].snapshot.is_some()
                && GUESSING
                    .spend(|| self.compare(index, &mut Vec::new()))
                    .is_none()
            {
                Unseen::OverBudget.note();
                self.uses[index].snapshot = None;
            }
        }
    }

    fn end(&mut self, is_over: impl Fn(&Use) -> bool, seen: &mut Vec<Sighting>) {
        if !self.uses.iter().any(&is_over) {
            return;
        }
        // What ending work has written must not be taken for the CPU's doing later.
        let writers = self
            .uses
            .iter()
            .filter(|old| old.role == Role::Writes && is_over(old));
        let written: Vec<_> = writers.map(Use::hull).collect();
        for index in 0..self.uses.len() {
            let old = &self.uses[index];
            if is_over(old)
                || written
                    .iter()
                    .any(|bytes| !pages::common(bytes, &old.hull()).is_empty())
            {
                self.compare(index, seen);
            }
        }
        self.uses.retain(|old| !is_over(old));
        if let Some(tripwire) = &mut self.tripwire {
            tripwire.keep_only(
                self.uses
                    .iter()
                    .filter(|old| old.role != Role::Reads)
                    .map(Use::hull),
            );
        }
    }

    /// For memory that may be about to be unmapped. It is watched again if work uses it again.
    pub fn rest(&mut self) {
        self.uses.clear();
        self.may_get_tripwire |= self.tripwire.take().is_some();
    }

    /// What to trap, the latest first.
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.uses
            .iter()
            .rev()
            .filter(|old| old.is_watched)
            .map(|old| Span {
                pages: pages::common(&pages::around(old.hull()), &self.pages),
                region: old.region,
                forbids_reading: old.role != Role::Reads,
                is_exact: old.role != Role::Unknown,
                has_tripwire: self.tripwire.is_some(),
            })
    }
}
