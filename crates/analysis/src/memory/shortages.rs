//! Requests for memory that were refused, and what was alive then.

use super::levels::Levels;
use super::{Book, Origin, Site, Snapshot, Usage, is_block};
use indexmap::IndexMap;
use std::cmp::Reverse;
use std::ops::Range;
use streamscope_trace::{
    DeviceId, NameId, SliceId, SliceKind, StackId, Trace, Value, out_of_memory,
};

/// Each takes a pass over the allocations.
const MAX_SITES: usize = 16;

/// The refusals at one site. The latest stands for all.
#[derive(Debug, Clone)]
pub struct Shortage {
    pub origin: Origin,
    pub asked_bytes: Option<u64>,
    /// What the whole GPU had free, and in all.
    pub device_bytes: Option<(u64, u64)>,
    /// The framework that gave up, if it was not the driver.
    pub allocator: Option<NameId>,
    /// The same request was granted afterwards, as it is once an allocator has emptied its cache.
    pub is_retried: bool,
    pub count: u64,
    pub alive: Snapshot,
}

/// Why a request was refused, as far as the trace tells. The first that holds is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// It is larger than the GPU.
    TooLarge,
    /// The sites that grow hold a quarter of what is in use.
    Growth,
    /// It was granted once something had been freed.
    Cache,
    /// A framework refused, though the GPU had twice as much free.
    Limit,
    OtherProcesses,
    /// More than it was reserved and not in use.
    Fragmentation,
    Full,
}

impl Cause {
    pub fn id(self) -> &'static str {
        match self {
            Self::TooLarge => "too-large",
            Self::Growth => "growth",
            Self::Cache => "cache",
            Self::Limit => "limit",
            Self::OtherProcesses => "other-processes",
            Self::Fragmentation => "fragmentation",
            Self::Full => "full",
        }
    }
}

impl Shortage {
    /// What other processes held of the GPU, and CUDA itself.
    pub fn unseen_bytes(&self) -> u64 {
        let (free, total) = self.device_bytes.unwrap_or_default();
        (total.saturating_sub(free)).saturating_sub(self.alive.level.reserved_bytes)
    }
}

impl Usage {
    pub fn cause_of(&self, shortage: &Shortage) -> Cause {
        let (level, asked) = (
            shortage.alive.level,
            shortage.asked_bytes.unwrap_or(u64::MAX),
        );
        let (free, total) = shortage.device_bytes.unwrap_or((0, u64::MAX));
        let grown = self.growth.iter().map(|growth| growth.bytes);
        let grown = grown.reduce(u64::saturating_add);
        if shortage.asked_bytes > Some(total) {
            Cause::TooLarge
        } else if grown >= Some(level.in_use_bytes / 4) {
            Cause::Growth
        } else if shortage.is_retried {
            Cause::Cache
        } else if shortage.allocator.is_some() && free / 2 > asked {
            Cause::Limit
        } else if shortage.unseen_bytes() > level.reserved_bytes.max(total / 4) {
            Cause::OtherProcesses
        } else if level.reserved_bytes - level.in_use_bytes > asked {
            Cause::Fragmentation
        } else {
            Cause::Full
        }
    }
}

/// One slice that tells of a refusal.
#[derive(Clone, Copy)]
pub(super) struct Refusal {
    pub device: DeviceId,
    time_ns: i64,
    stack: Option<StackId>,
    asked_bytes: Option<u64>,
    device_bytes: Option<(u64, u64)>,
    allocator: Option<NameId>,
}

/// By time.
pub(super) fn refusals(trace: &Trace) -> Vec<Refusal> {
    let slices = trace.slices.iter_enumerated().filter(|(_, slice)| {
        slice.kind == SliceKind::Other && trace.name(slice.name) == out_of_memory::NAME
    });
    slices.filter_map(|(id, _)| refusal(trace, id)).collect()
}

fn refusal(trace: &Trace, id: SliceId) -> Option<Refusal> {
    let (slice, arguments) = (&trace.slices[id], trace.arguments_of(id));
    let value = |name| Some(arguments.iter().find(|a| trace.name(a.name) == name)?.value);
    let number = |name| match value(name)? {
        Value::Integer(number) => u64::try_from(number).ok(),
        _ => None,
    };
    let (process, ordinal) = (
        trace.threads[slice.thread].process,
        number(out_of_memory::DEVICE),
    );
    let (device, _) = trace.devices.iter_enumerated().find(|(_, device)| {
        device.process == process
            && ordinal.is_none_or(|ordinal| ordinal == u64::from(device.ordinal))
    })?;
    Some(Refusal {
        device,
        time_ns: slice.start_ns,
        stack: slice.stack,
        asked_bytes: number(out_of_memory::BYTES),
        device_bytes: number(out_of_memory::FREE).zip(number(out_of_memory::TOTAL)),
        allocator: match value(out_of_memory::ALLOCATOR) {
            Some(Value::Text(name)) => Some(name),
            _ => None,
        },
    })
}

impl Book<'_> {
    pub(super) fn shortages(
        &self,
        levels: &Levels,
        all: &[Refusal],
        period: &Range<i64>,
    ) -> Vec<Shortage> {
        let is_own = |one: &&Refusal| one.device == self.device && period.contains(&one.time_ns);
        let refusals = Vec::from_iter(all.iter().filter(is_own));
        if refusals.is_empty() {
            return Vec::new();
        }
        let mut granted = Vec::from_iter(self.allocations.iter().filter(|a| !is_block(a)));
        granted.sort_by_key(|allocation| allocation.allocated.time_ns);
        let next_grant = |refusal: &Refusal| {
            granted.partition_point(|allocation| allocation.allocated.time_ns <= refusal.time_ns)
        };
        // An allocator's own tries, and its giving up, are one request.
        let requests = refusals.chunk_by(|a, b| {
            a.allocator.is_none() && a.stack == b.stack && next_grant(a) == next_grant(b)
        });
        let mut by_site = IndexMap::new();
        for &last in requests.filter_map(<[_]>::last) {
            let is_retried = last.allocator.is_none()
                && granted.get(next_grant(last)).is_some_and(|next| {
                    next.allocated.stack == last.stack && Some(next.bytes) >= last.asked_bytes
                });
            let key = (is_retried, Site::of(self.trace, last.stack));
            let entry = by_site.entry(key).or_insert((last, 0));
            *entry = (last, entry.1 + 1);
        }
        by_site.sort_by_key(|&(is_retried, _), (last, _)| (is_retried, Reverse(last.time_ns)));
        let shortages = by_site.into_iter().take(MAX_SITES);
        let shortages = shortages.map(|((is_retried, _), (last, count))| Shortage {
            origin: self.origin(last.stack),
            asked_bytes: last.asked_bytes,
            device_bytes: last.device_bytes,
            allocator: last.allocator,
            is_retried,
            count,
            alive: self.snapshot(levels.at(last.time_ns)),
        });
        shortages.collect()
    }
}
