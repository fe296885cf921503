//! Which allocation holds each address of a process, as of the step being replayed.

use crate::*;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Ranges that do not overlap: for each start, the end and the owner.
#[derive(Default)]
struct Ranges(BTreeMap<u64, (u64, AllocationId)>);

impl Ranges {
    fn holder(&self, address: u64) -> Option<AllocationId> {
        let (_, &(end, id)) = self.0.range(..=address).next_back()?;
        (address < end).then_some(id)
    }

    fn holds(&self, address: u64) -> bool {
        self.holder(address).is_some()
    }

    /// Removes one of the ranges that overlap this one.
    fn evict(&mut self, start: u64, end: u64) -> Option<AllocationId> {
        let (&other, &(other_end, id)) = self.0.range(..end).next_back()?;
        (other_end > start).then(|| self.0.remove(&other))?;
        Some(id)
    }
}

/// The allocations of one process, by address.
#[derive(Default)]
pub struct AddressSpace {
    /// What CUDA itself handed out.
    live: Ranges,
    /// Stream-ordered allocations that are freed and not yet reused. A use of one is a finding.
    freed: Ranges,
    /// A framework's blocks.
    blocks: Ranges,
    /// The device's own addresses for host memory, each with what to add to it to get the host's.
    aliases: RangeMap<u64, u64>,
    of_context: FxHashMap<ContextId, Vec<AllocationId>>,
    /// It changes whenever an answer of [`Self::holds`] may.
    pub version: u64,
}

/// An allocation of no bytes can still be freed.
fn extent(allocation: &Allocation) -> (u64, u64) {
    let least_end = allocation.address.saturating_add(1);
    (allocation.address, allocation.end().max(least_end))
}

/// Says whose memory an allocation takes up, unless that is the host's.
pub fn place(trace: &mut Trace, id: AllocationId, device: Option<DeviceId>) {
    let allocation = &mut trace.allocations[id];
    allocation.device = device.filter(|_| !allocation.memory.is_host());
}

impl AddressSpace {
    /// Ties a framework's block to CUDA's allocations under it. Of mappings there may be several.
    pub fn mark_holders(&self, trace: &mut Trace, block: AllocationId) {
        let (start, end) = extent(&trace.allocations[block]);
        let before_end = self.live.0.range(..end).rev().map(|(_, &range)| range);
        for (_, holder) in before_end.take_while(|&(holder_end, _)| holder_end > start) {
            trace.allocations[holder].holds_blocks = true;
            trace.allocations[block].device = trace.allocations[holder].device;
        }
    }

    pub fn holds(&self, address: u64) -> bool {
        self.live.holds(address) || self.freed.holds(address) || self.blocks.holds(address)
    }

    pub fn add_alias(&mut self, device_address: u64, host: Region) {
        let range = device_address..device_address.saturating_add(host.bytes());
        if !range.is_empty() {
            self.version += 1;
            self.aliases
                .insert(range, host.address.wrapping_sub(device_address));
        }
    }

    /// The one address by which the model knows a byte.
    #[inline]
    pub fn canonical(&self, address: u64) -> u64 {
        address.wrapping_add(self.aliases.get(&address).copied().unwrap_or(0))
    }

    /// The region at its canonical address and as the model promises it, whatever the file says.
    pub fn tidy(&self, region: Region) -> Region {
        let region = Region {
            address: self.canonical(region.address),
            ..region
        };
        let bounds = Region::contiguous(region.address, region.end() - region.address);
        match Region::strided(region.address, region.width, region.rows, region.pitch) {
            strided if strided.end() < u64::MAX => strided,
            _ => bounds,
        }
    }

    pub fn holder(&self, address: u64) -> Option<AllocationId> {
        self.live.holder(address)
    }

    pub fn starting_at(&self, address: u64) -> Option<AllocationId> {
        self.live.0.get(&address).map(|&(_, id)| id)
    }

    /// Whatever held the range before has been freed, even if we did not see it.
    pub fn occupy(&mut self, trace: &mut Trace, id: AllocationId) {
        let allocation = &trace.allocations[id];
        let (start, end) = extent(allocation);
        let unseen = Moment {
            stack: None,
            ..allocation.allocated
        };
        let ranges = if matches!(allocation.allocator, Allocator::Framework(_)) {
            self.version += u64::from(!self.live.holds(start));
            &mut self.blocks
        } else {
            self.version += 1;
            while self.freed.evict(start, end).is_some() {}
            if start < end {
                self.aliases.remove(start..end);
            }
            &mut self.live
        };
        while let Some(previous) = ranges.evict(start, end) {
            trace.allocations[previous].freed = Some(unseen);
        }
        ranges.0.insert(start, (end, id));
    }

    pub fn free(&mut self, trace: &mut Trace, address: u64, when: Moment) -> Option<AllocationId> {
        let (end, id) = self.live.0.remove(&address)?;
        let allocation = &mut trace.allocations[id];
        allocation.freed = Some(when);
        if allocation.allocator == Allocator::StreamOrdered {
            self.freed.0.insert(address, (end, id));
        } else {
            self.version += 1;
        }
        Some(id)
    }

    pub fn free_within(
        &mut self,
        trace: &mut Trace,
        region: Region,
        when: Moment,
    ) -> Vec<AllocationId> {
        let starts = Vec::from_iter(
            self.live
                .0
                .range(region.address..region.end())
                .map(|(&start, _)| start),
        );
        starts
            .into_iter()
            .filter_map(|start| self.free(trace, start, when))
            .collect()
    }

    pub fn free_if_live(&mut self, trace: &mut Trace, id: AllocationId, when: Moment) {
        let address = trace.allocations[id].address;
        if self.starting_at(address) == Some(id) {
            self.free(trace, address, when);
        }
    }

    pub fn free_block(
        &mut self,
        trace: &mut Trace,
        address: u64,
        when: Moment,
    ) -> Option<AllocationId> {
        let (_, id) = self.blocks.0.remove(&address)?;
        self.version += u64::from(!self.live.holds(address));
        trace.allocations[id].freed = Some(when);
        Some(id)
    }

    /// Stream-ordered allocations belong to a pool, and outlive any context.
    pub fn assign(&mut self, context: ContextId, id: AllocationId) {
        self.of_context.entry(context).or_default().push(id);
    }

    pub fn destroy_context(&mut self, trace: &mut Trace, context: ContextId, when: Moment) {
        for id in self.of_context.remove(&context).unwrap_or_default() {
            self.free_if_live(trace, id, when);
        }
    }

    /// After a loss, a freed range may have a new owner that we do not know.
    pub fn forget_freed(&mut self) {
        self.freed.0.clear();
        self.version += 1;
    }
}
