//! How much is in use and reserved over time.

use super::{Book, books, is_block};
use std::ops::Range;
use streamscope_trace::{Allocation, Allocator, Reading, Trace, pooled_bytes_counter};

/// A counter has at most about three readings for each of so many parts of the run.
const COUNTER_PARTS: i64 = 100_000;
const SHORTEST_PART_NS: i64 = 50_000;

/// A device's memory from one moment to the next change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Level {
    pub time_ns: i64,
    pub in_use_bytes: u64,
    pub reserved_bytes: u64,
}

/// By time.
pub(super) struct Levels(Vec<Level>);

impl Levels {
    pub fn at(&self, time_ns: i64) -> Level {
        let count = self.0.partition_point(|level| level.time_ns <= time_ns);
        Level {
            time_ns,
            ..self.0[..count].last().copied().unwrap_or_default()
        }
    }

    /// The level at its start, and each change in it.
    pub fn within(&self, period: &Range<i64>) -> impl Iterator<Item = Level> + Clone {
        let before = |time_ns| self.0.partition_point(|level| level.time_ns < time_ns);
        let changes = &self.0[before(period.start)..before(period.end.max(period.start))];
        std::iter::once(self.at(period.start.max(0))).chain(changes.iter().copied())
    }
}

/// The sums that a level is made from.
#[derive(Clone, Copy)]
enum Account {
    InUse,
    /// Straight from the driver.
    Direct,
    /// Handed out by stream-ordered pools.
    Ordered,
    /// Held by those pools, where that was recorded.
    Pooled,
}

impl Book<'_> {
    pub(super) fn levels(&self) -> Levels {
        let mut changes = Vec::new();
        let mut enter = |account, allocation: &Allocation| {
            let (from_ns, bytes) = (allocation.allocated.time_ns, allocation.bytes as i64);
            changes.push((from_ns, account, bytes));
            let freed_ns = allocation.freed.map(|freed| freed.time_ns.max(from_ns));
            changes.extend(freed_ns.map(|time_ns| (time_ns, account, bytes.wrapping_neg())));
        };
        self.used().for_each(|used| enter(Account::InUse, used));
        for allocation in self.allocations.iter().filter(|a| !is_block(a)) {
            match allocation.allocator {
                Allocator::StreamOrdered => enter(Account::Ordered, allocation),
                _ => enter(Account::Direct, allocation),
            }
        }
        let mut before = 0;
        for reading in self.pool_readings() {
            let bytes = reading.value as i64;
            let change = bytes.wrapping_sub(std::mem::replace(&mut before, bytes));
            changes.push((reading.time_ns, Account::Pooled, change));
        }
        changes.sort_by_key(|&(time_ns, ..)| time_ns);

        let mut sums = [0i64; 4];
        let levels = changes.chunk_by(|a, b| a.0 == b.0).map(|at_once| {
            for &(_, account, bytes) in at_once {
                sums[account as usize] = sums[account as usize].wrapping_add(bytes);
            }
            let [in_use, direct, ordered, pooled] = sums.map(|sum| sum.max(0) as u64);
            Level {
                time_ns: at_once[0].0,
                in_use_bytes: in_use,
                reserved_bytes: (direct + ordered.max(pooled)).max(in_use),
            }
        });
        Levels(levels.collect())
    }

    fn pool_readings(&self) -> impl Iterator<Item = &Reading> {
        let (trace, device) = (self.trace, &self.trace.devices[self.device]);
        let name = pooled_bytes_counter(device.ordinal);
        let is_ordered = |a: &&Allocation| a.allocator == Allocator::StreamOrdered;
        let readings = match self.allocations.iter().any(is_ordered) {
            true => &trace.counters[..],
            false => &[],
        };
        (readings.iter()).filter(move |r| r.process == device.process && trace.name(r.name) == name)
    }
}

/// Of each part of the run its lowest, highest and last value, unless that is no change.
pub(super) fn thinned(values: &[(i64, u64)], part_ns: i64) -> Vec<(i64, u64)> {
    let mut kept = Vec::new();
    for part in values.chunk_by(|a, b| a.0 / part_ns == b.0 / part_ns) {
        let by_value = |&&(_, value): &&(i64, u64)| value;
        let (least, most) = (
            part.iter().min_by_key(by_value),
            part.iter().max_by_key(by_value),
        );
        let mut three = [least, most, part.last()];
        three.sort();
        kept.extend(three.into_iter().flatten());
    }
    kept.dedup_by_key(|&mut (_, value)| value);
    kept
}

/// Gives each device two counters, for the timeline and the exports.
pub fn add_counters(trace: &mut Trace) {
    let mut counters = Vec::new();
    for book in books(trace, |_| false) {
        let (Levels(levels), device) = (book.levels(), &trace.devices[book.device]);
        let length_ns = levels[levels.len() - 1]
            .time_ns
            .saturating_sub(levels[0].time_ns);
        let part_ns = (length_ns / COUNTER_PARTS).max(SHORTEST_PART_NS);
        let mut add = |what: &str, bytes: fn(&Level) -> u64| {
            let mut values = Vec::from_iter(levels.iter().map(|l| (l.time_ns, bytes(l))));
            values.dedup_by_key(|&mut (_, value)| value);
            let name = format!("GPU {} memory {what} (bytes)", device.ordinal);
            counters.push((device.process, name, thinned(&values, part_ns)));
        };
        add("in use", |level| level.in_use_bytes);
        add("reserved", |level| level.reserved_bytes);
    }
    for (process, name, values) in counters {
        let name = trace.names.intern_ref(&name);
        let readings = values.into_iter().map(|(time_ns, bytes)| Reading {
            time_ns,
            process,
            name,
            value: bytes as f64,
        });
        trace.counters.extend(readings);
    }
    trace.counters.sort_by_key(|reading| reading.time_ns);
}
