//! Which allocation holds an address.

use smallvec::SmallVec;
use std::collections::BTreeMap;
use streamscope_trace::{Allocation, AllocationId, ProcessId, Region, Trace};

pub fn region_of(allocation: &Allocation) -> Region {
    Region::contiguous(allocation.address, allocation.bytes)
}

/// Disjoint address ranges with a value each. A new range replaces what it covers.
pub struct AddressMap<T> {
    /// From start to end and value.
    ranges: BTreeMap<u64, (u64, T)>,
}

impl<T> Default for AddressMap<T> {
    fn default() -> Self {
        Self {
            ranges: BTreeMap::new(),
        }
    }
}

impl<T: Copy> AddressMap<T> {
    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    /// The ranges within the span of `region`, highest first.
    pub fn within(&self, region: Region) -> impl Iterator<Item = (Region, T)> {
        let below = self.ranges.range(..region.end()).rev();
        below
            .take_while(move |(_, (end, _))| *end > region.address)
            .map(|(&start, &(end, value))| (Region::contiguous(start, end - start), value))
    }

    pub fn get(&self, address: u64) -> Option<T> {
        let (_, &(end, value)) = self.ranges.range(..=address).next_back()?;
        (address < end).then_some(value)
    }

    pub fn clear(&mut self, region: Region) {
        let hit: SmallVec<[_; 2]> = self.within(region).collect();
        for (old, value) in hit {
            self.ranges.remove(&old.address);
            if old.address < region.address {
                self.ranges.insert(old.address, (region.address, value));
            }
            if old.end() > region.end() {
                self.ranges.insert(region.end(), (old.end(), value));
            }
        }
    }

    pub fn set(&mut self, region: Region, value: T) {
        if region.bytes() > 0 {
            self.clear(region);
            self.ranges.insert(region.address, (region.end(), value));
        }
    }
}

/// For each address and time, the newest allocation that held it then.
pub fn owners(
    trace: &Trace,
    process: ProcessId,
    asked: &[(u64, i64)],
) -> Vec<Option<AllocationId>> {
    let mut by_address: Vec<usize> = (0..asked.len()).collect();
    by_address.sort_unstable_by_key(|&index| asked[index]);
    let mut found: Vec<Option<AllocationId>> = vec![None; asked.len()];
    let began = |id: AllocationId| (trace.allocations[id].allocated.time_ns, id);
    let allocations = trace.allocations.iter_enumerated();
    for (id, allocation) in allocations.filter(|(_, a)| a.process == process) {
        let freed_ns = allocation.freed.map_or(i64::MAX, |freed| freed.time_ns);
        let life = allocation.allocated.time_ns..=freed_ns;
        let below = by_address.partition_point(|&index| asked[index].0 < allocation.address);
        let inside = by_address[below..]
            .iter()
            .take_while(|&&i| asked[i].0 < allocation.end());
        for &index in inside.filter(|&&index| life.contains(&asked[index].1)) {
            if found[index].map(began) < Some(began(id)) {
                found[index] = Some(id);
            }
        }
    }
    found
}
