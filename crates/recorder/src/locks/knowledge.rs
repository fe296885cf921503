//! A vector clock of fixed size, so that a hook need not allocate.
//!
//! It has the sources that were heard of last. What does not fit raises a floor, below which
//! everything counts as known. That can hide a race, and never invents one.

use streamscope_format::Primitive;

pub const CAPACITY: usize = 12;

/// Where order comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    /// A thread that uses CUDA, by its id in the trace.
    Thread(u32),
    /// Something that other processes write to.
    Channel(u64),
}

/// How far one source is known to have come, and the first step by which that became known.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Entry {
    pub source: Source,
    /// When the thread's latest call had returned, or when the channel was read.
    pub as_of_ns: i64,
    pub by: Primitive,
    pub released_ns: i64,
    pub release_stack: u32,
}

impl Entry {
    /// Of two ways to the same news, the one that the program meant as a hand-off is kept.
    fn rank(&self) -> (i64, bool) {
        (self.as_of_ns, self.by.is_deliberate())
    }
}

/// What a thread follows, or what a lock passes on.
#[derive(Debug, Clone, Copy)]
pub struct Knowledge {
    entries: [Option<Entry>; CAPACITY],
    pub floor_ns: i64,
}

impl Knowledge {
    pub const NONE: Self = Self {
        entries: [None; CAPACITY],
        floor_ns: 0,
    };

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().map_while(Option::as_ref)
    }

    /// A floor that stands for all of it.
    pub fn latest_ns(&self) -> i64 {
        let times = self.entries().map(|entry| entry.as_of_ns);
        times.fold(self.floor_ns, i64::max)
    }

    pub fn has(&self, entry: &Entry) -> bool {
        let mut own = self.entries();
        own.any(|own| own.source == entry.source && own.rank() >= entry.rank())
    }

    /// Returns the position that the entry took, if it was news.
    pub fn add(&mut self, entry: Entry) -> Option<usize> {
        let is_its_place = |own: &Option<Entry>| own.is_none_or(|own| own.source == entry.source);
        let position = match self.entries.iter().position(is_its_place) {
            Some(position)
                if self.entries[position].is_some_and(|own| own.rank() >= entry.rank()) =>
            {
                return None;
            }
            Some(position) => position,
            None => {
                let times = self.entries().map(|own| own.as_of_ns);
                let (oldest_ns, position) = times.zip(0..).min()?;
                self.raise_floor(oldest_ns.min(entry.as_of_ns));
                (oldest_ns < entry.as_of_ns).then_some(position)?
            }
        };
        self.entries[position] = Some(entry);
        Some(position)
    }

    pub fn raise_floor(&mut self, floor_ns: i64) {
        self.floor_ns = self.floor_ns.max(floor_ns);
    }

    /// Takes in `other`, but for what it says of `except`. Returns the positions that changed, as
    /// bits, with bit [`CAPACITY`] for the floor.
    pub fn join(&mut self, other: &Self, except: Option<Source>) -> u16 {
        let floor_ns = self.floor_ns;
        self.raise_floor(other.floor_ns);
        let entries = other.entries().filter(|entry| Some(entry.source) != except);
        let changed = entries.fold(0, |changed, &entry| {
            changed | self.add(entry).map_or(0, |position| 1 << position)
        });
        changed | u16::from(self.floor_ns != floor_ns) << CAPACITY
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::collections::HashMap;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_forgets_nothing_and_is_exact_while_all_fit(
            threads in prop_oneof![1..=CAPACITY as u32, 20..40u32],
            moves in prop::collection::vec((0..4usize, 0..8usize, any::<u32>()), 0..150),
        ) {
            let mut clocks = [Knowledge::NONE; 4];
            let mut maps = vec![HashMap::<Source, i64>::new(); 4];
            for (as_of_ns, (to, from, thread)) in (1..).zip(moves) {
                if let Some(&other) = clocks.get(from) {
                    for (source, time_ns) in maps[from].clone() {
                        let known_ns = maps[to].entry(source).or_default();
                        *known_ns = time_ns.max(*known_ns);
                    }
                    clocks[to].join(&other, None);
                    prop_assert_eq!(clocks[to].join(&other, None), 0);
                } else {
                    let (source, by) = (Source::Thread(thread % threads), Primitive::Lock);
                    clocks[to].add(Entry { source, as_of_ns, by, released_ns: as_of_ns, release_stack: 0 });
                    maps[to].insert(source, as_of_ns);
                }
            }
            for (clock, map) in clocks.iter().zip(&maps) {
                let kept: HashMap<_, _> = clock.entries().map(|it| (it.source, it.as_of_ns)).collect();
                for (source, &time_ns) in map {
                    prop_assert!(kept.get(source) == Some(&time_ns) || clock.floor_ns >= time_ns);
                }
                if threads as usize <= CAPACITY {
                    prop_assert_eq!((&kept, clock.floor_ns), (map, 0));
                }
            }
        }
    }
}
