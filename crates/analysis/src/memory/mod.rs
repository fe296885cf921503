//! Device memory: its peak and who held it, what grows from step to step, and what was refused.
//!
//! Memory is *in use* while the program holds it, and *reserved* while the process does. The two
//! differ by what caching allocators and stream-ordered pools keep for later.

mod growth;
mod levels;
mod shortages;
mod sites;
#[cfg(test)]
mod tests;

pub use growth::Growth;
pub use levels::{Level, add_counters};
pub use shortages::{Cause, Shortage};
pub use sites::Origin;

use crate::steps::{Focus, Steps};
use rustc_hash::FxHashMap;
use sites::{Helpers, Site};
use std::cell::OnceCell;
use std::cmp::Reverse;
use streamscope_trace::{Allocation, Allocator, DeviceId, StackId, Table, Trace};

/// What lives for at most this share of the time in which there were allocations is a temporary.
const TEMPORARY_DIVISOR: i64 = 10;

/// What one process did with one GPU's memory.
#[derive(Debug, Clone)]
pub struct Usage {
    pub device: DeviceId,
    /// When the most was in use.
    pub peak: Snapshot,
    pub peak_reserved_bytes: u64,
    /// The fastest first.
    pub growth: Vec<Growth>,
    /// One for each site, those that the program had to deal with first, and then the latest.
    pub shortages: Vec<Shortage>,
}

/// What was alive at one moment.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub level: Level,
    /// The largest first.
    pub holders: Vec<Holder>,
}

/// The live allocations that were made at one site.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Holder {
    /// Of the largest.
    pub origin: Origin,
    pub allocator: Allocator,
    pub bytes: u64,
    pub count: u64,
    /// How long the largest lived, if they were all temporaries.
    pub lifetime_ns: Option<i64>,
}

/// The allocations of one device.
struct Book<'t> {
    trace: &'t Trace,
    device: DeviceId,
    allocations: Vec<&'t Allocation>,
    helpers: OnceCell<Helpers>,
}

/// For each device on which something was allocated, or that `also` names.
fn books(trace: &Trace, also: impl Fn(DeviceId) -> bool) -> impl Iterator<Item = Book<'_>> {
    let mut all: Table<DeviceId, _> = vec![Vec::new(); trace.devices.len()].into();
    for allocation in &trace.allocations {
        if let Some(device) = allocation.device {
            all[device].push(allocation);
        }
    }
    let books = trace.devices.keys().map(move |device| Book {
        trace,
        device,
        allocations: std::mem::take(&mut all[device]),
        helpers: OnceCell::new(),
    });
    books.filter(move |book| !book.allocations.is_empty() || also(book.device))
}

fn is_alive(allocation: &Allocation, time_ns: i64) -> bool {
    allocation.allocated.time_ns <= time_ns
        && allocation.freed.is_none_or(|freed| time_ns < freed.time_ns)
}

impl<'t> Book<'t> {
    /// Those that are the program's own, and no allocator's stock.
    fn used(&self) -> impl Iterator<Item = &'t Allocation> {
        let (trace, process) = (self.trace, self.trace.devices[self.device].process);
        let has_blocks = self
            .allocations
            .iter()
            .any(|allocation| is_block(allocation));
        let gaps = trace.losses.gaps.iter();
        let gaps = Vec::from_iter(gaps.filter(|gap| has_blocks && gap.process == process));
        // Outside the window CUDA's allocations are recorded, but not the blocks that came and went.
        let is_unseen_stock = move |allocation: &Allocation| {
            let made = allocation.allocated;
            gaps.iter()
                .any(|gap| (gap.start_ns..gap.end_ns).contains(&made.time_ns))
                && !is_block(allocation)
                && trace.stacks.frames(made.stack).any(|frame| frame.is_python)
        };
        let all = self.allocations.iter().copied();
        all.filter(move |allocation| !allocation.holds_blocks && !is_unseen_stock(allocation))
    }

    fn origin(&self, stack: Option<StackId>) -> Origin {
        let stacks = self.allocations.iter().map(|one| one.allocated.stack);
        let helpers = self
            .helpers
            .get_or_init(|| Helpers::among(self.trace, stacks));
        helpers.origin(self.trace, stack)
    }

    fn snapshot(&self, level: Level) -> Snapshot {
        let times = self.allocations.iter().map(|one| one.allocated.time_ns);
        let period = times.clone().min().zip(times.max());
        let brief_ns = period.map_or(0, |(first, last)| {
            last.saturating_sub(first) / TEMPORARY_DIVISOR
        });
        let mut alive = Vec::from_iter(self.used().filter(|a| is_alive(a, level.time_ns)));
        alive.sort_by_key(|allocation| Reverse(allocation.bytes));
        let (mut holders, mut positions) = (Vec::new(), FxHashMap::default());
        for allocation in alive {
            let made = allocation.allocated;
            // What is freed after the last allocation is only cleared up.
            let last_ns = period.map(|(_, last)| last);
            let freed = allocation.freed.filter(|at| Some(at.time_ns) <= last_ns);
            let lifetime_ns = freed.map(|at| at.time_ns.saturating_sub(made.time_ns));
            let lifetime_ns = lifetime_ns.filter(|&ns| ns <= brief_ns);
            let key = (Site::of(self.trace, made.stack), is_block(allocation));
            let position = *positions.entry(key).or_insert_with(|| {
                holders.push(Holder {
                    origin: self.origin(made.stack),
                    allocator: allocation.allocator,
                    bytes: 0,
                    count: 0,
                    lifetime_ns,
                });
                holders.len() - 1
            });
            let holder = &mut holders[position];
            holder.bytes = holder.bytes.saturating_add(allocation.bytes);
            holder.count += 1;
            holder.lifetime_ns = lifetime_ns.and(holder.lifetime_ns);
        }
        holders.sort_by_key(|holder| Reverse(holder.bytes));
        Snapshot { level, holders }
    }
}

fn is_block(allocation: &Allocation) -> bool {
    matches!(allocation.allocator, Allocator::Framework(_))
}

/// The devices in focus, the one with the highest peak first.
pub fn find(trace: &Trace, focus: &Focus, all_steps: &[Steps]) -> Vec<Usage> {
    let refusals = shortages::refusals(trace);
    let was_refused = |device| refusals.iter().any(|refusal| refusal.device == device);
    let usage = |book: Book| {
        let process = trace.devices[book.device].process;
        let steps = all_steps.iter().find(|steps| steps.process == process);
        let period = match focus.is_in_time() {
            _ if !focus.has(trace, process) => return None,
            true => steps?.extent(),
            false => i64::MIN..i64::MAX,
        };
        let levels = book.levels();
        let inside = levels.within(&period);
        // Of equal peaks `max_by_key` takes the last, which is in the steady state.
        let peak = inside.clone().max_by_key(|level| level.in_use_bytes)?;
        Some(Usage {
            device: book.device,
            peak: book.snapshot(peak),
            peak_reserved_bytes: inside.map(|level| level.reserved_bytes).max()?,
            growth: steps.map_or_else(Vec::new, |steps| book.growth(&levels, steps)),
            shortages: book.shortages(&levels, &refusals, &period),
        })
    };
    let mut all = Vec::from_iter(books(trace, was_refused).filter_map(usage));
    all.sort_by_key(|usage| Reverse(usage.peak.level.in_use_bytes));
    all
}
