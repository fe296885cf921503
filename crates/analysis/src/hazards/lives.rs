//! Who holds each address as the trace goes on, and the uses that fall outside a life.

use super::conflict::{Party, Pattern};
use super::judge::Suspect;
use super::overlap::first_common;
use super::owners::region_of;
use super::scope::Scope;
use super::shadow::Viewpoint;
use crate::order::graph::Node;
use crate::order::walk::Stamp;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use streamscope_trace::{
    AllocationId, Allocator, Evidence, HostEventKind, Memory, Mode, NameId, OpId, Region, Trace,
    WorkKind,
};

/// An access that spans more allocations than this is checked against the highest only.
const MOST_ALLOCATIONS: usize = 32;

/// The allocation or free that a range last saw.
#[derive(Clone, Copy)]
pub struct Change {
    pub allocation: AllocationId,
    pub is_free: bool,
    pub by: Party,
    /// Unless the host did it at once.
    pub stamp: Option<Stamp>,
}

impl PartialEq for Change {
    fn eq(&self, other: &Self) -> bool {
        (self.allocation, self.is_free) == (other.allocation, other.is_free)
    }
}

/// The ranges within the span of `region`, highest first.
fn within<T: Copy>(map: &RangeMap<u64, T>, region: Region) -> impl Iterator<Item = (Region, T)> {
    let ranges = map.overlapping(region.address..region.end()).rev();
    ranges.map(|(range, &value)| {
        (
            Region::contiguous(range.start, range.end - range.start),
            value,
        )
    })
}

/// The latest allocation or free at each address, for each kind of allocator.
pub struct Lives<'t> {
    trace: &'t Trace,
    stream_ordered: RangeMap<u64, Change>,
    driver: RangeMap<u64, Change>,
    /// A framework's block, and whether it is free.
    blocks: RangeMap<u64, (AllocationId, bool)>,
    has_driver_free: bool,
    /// Unless the driver frees something, nothing asks for these.
    will_free: bool,
    first_launches: FxHashMap<NameId, Node>,
    /// When the driver may have placed something of its own in freed memory.
    unseen_allocations_ns: Vec<i64>,
}

impl<'t> Lives<'t> {
    pub fn new(trace: &'t Trace, scope: &Scope) -> Self {
        use HostEventKind::{DestroyContext, LoadModule, Unmodelled};
        let events = scope
            .host_events
            .iter()
            .map(|&index| &trace.host_events[index as usize]);
        let mut freed = trace.allocations.iter().filter(|a| a.freed.is_some());
        let will_free =
            freed.any(|a| matches!(a.allocator, Allocator::Driver | Allocator::Mapping));
        let unseen =
            events.filter(|e| matches!(e.kind, DestroyContext(_) | LoadModule | Unmodelled));
        Self {
            trace,
            stream_ordered: RangeMap::new(),
            driver: RangeMap::new(),
            blocks: RangeMap::new(),
            has_driver_free: false,
            will_free,
            first_launches: FxHashMap::default(),
            unseen_allocations_ns: unseen.map(|event| event.time_ns).collect(),
        }
    }

    pub fn note_launch(&mut self, kernel: NameId, node: Node) {
        if self.will_free {
            self.first_launches.entry(kernel).or_insert(node);
        }
    }

    /// Another thread's allocation of the same bytes began before this free did.
    pub fn is_overtaken(&self, freed: AllocationId) -> bool {
        let allocation = &self.trace.allocations[freed];
        let region = region_of(allocation);
        let is_newer = |holder, is_free: bool| holder != freed && !is_free;
        match allocation.allocator {
            Allocator::Framework(_) => {
                within(&self.blocks, region).any(|(_, (holder, is_free))| is_newer(holder, is_free))
            }
            _ => {
                let mut holders =
                    within(&self.stream_ordered, region).chain(within(&self.driver, region));
                holders.any(|(_, last)| is_newer(last.allocation, last.is_free))
            }
        }
    }

    pub fn apply(&mut self, change: Change) {
        let allocation = &self.trace.allocations[change.allocation];
        let range = allocation.address..allocation.end();
        match allocation.allocator {
            _ if range.is_empty() => {}
            Allocator::Framework(_) => self
                .blocks
                .insert(range, (change.allocation, change.is_free)),
            Allocator::StreamOrdered => {
                self.driver.remove(range.clone());
                self.stream_ordered.insert(range, change);
            }
            Allocator::Driver | Allocator::Mapping | Allocator::Variable(_) => {
                self.stream_ordered.remove(range.clone());
                self.blocks.remove(range.clone());
                // Unregistered host memory lives on, and a kernel may be able to reach it.
                if allocation.memory == Memory::Device || allocation.allocator == Allocator::Mapping
                {
                    self.has_driver_free |= change.is_free;
                    self.driver.insert(range, change);
                } else {
                    self.driver.remove(range);
                }
            }
        }
    }

    /// Struct padding often holds an old pointer. A graph's pointers outlive their blocks, though.
    pub fn is_stale_word(&self, op: OpId, address: u64) -> bool {
        let is_free = self
            .stream_ordered
            .get(&address)
            .is_some_and(|last| last.is_free)
            || self
                .blocks
                .get(&address)
                .is_some_and(|&(_, is_free)| is_free);
        is_free && self.trace.graph_launch_of(op).is_none()
    }

    /// The framework block that took over `address` after `time_ns`.
    pub fn recycled_since(&self, address: u64, time_ns: i64) -> Option<AllocationId> {
        let &(block, _) = self.blocks.get(&address)?;
        (self.trace.allocations[block].allocated.time_ns > time_ns).then_some(block)
    }

    /// Without this, [`Self::misuses`] finds nothing.
    pub fn has_bounded_lives(&self) -> bool {
        self.has_driver_free || !self.stream_ordered.is_empty()
    }

    /// The allocations that `later` does not follow, and the frees that it does.
    pub fn misuses(&self, from: Viewpoint, later: Party) -> impl Iterator<Item = Suspect> {
        let access = later.access;
        // A bound may span the freed space between two live allocations.
        let is_use = !later.on_host && access.evidence != Evidence::Bound;
        let dangling = within(&self.driver, access.region).take(MOST_ALLOCATIONS);
        let dangling =
            dangling.filter(move |(_, last)| last.is_free && self.is_still_free(last, &later));
        let ranges = within(&self.stream_ordered, access.region).take(MOST_ALLOCATIONS);
        ranges
            .chain(dangling)
            .filter(move |_| is_use)
            .filter_map(move |(region, last)| {
                let pattern = match last.stamp {
                    _ if last.is_free && access.mode == Mode::Unknown => return None,
                    _ if last.is_free => Pattern::AfterFree,
                    Some(stamp) if !from.knows(stamp) => Pattern::BeforeAlloc,
                    _ => return None,
                };
                Some(Suspect {
                    pattern,
                    earlier: last.by,
                    stamp: last.stamp,
                    later,
                    address: first_common(region, access.region)?,
                })
            })
    }

    /// The driver reuses freed addresses for a module's data, which it may load unseen at a
    /// kernel's first launch. So only a kernel that had run before the free is held to it.
    fn is_still_free(&self, free: &Change, user: &Party) -> bool {
        let Some(WorkKind::Kernel(kernel)) = user.op.map(|op| &self.trace.work(op).kind) else {
            return false;
        };
        let count_before = |time_ns| {
            self.unseen_allocations_ns
                .partition_point(|&at| at < time_ns)
        };
        user.access.evidence == Evidence::Known
            && self
                .first_launches
                .get(&kernel.full_name)
                .is_some_and(|&first| first < free.by.node)
            && count_before(free.by.time_ns) == count_before(user.time_ns)
    }
}
