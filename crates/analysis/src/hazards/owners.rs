//! Which allocation holds an address.

use streamscope_trace::{Allocation, AllocationId, ProcessId, Region, Trace};

pub fn region_of(allocation: &Allocation) -> Region {
    Region::contiguous(allocation.address, allocation.bytes)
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
