//! Allocations, which `--cuda-memory-usage` records.

use super::calls::correlation;
use super::{Importer, Result};
use crate::imported::Correlations;
use rustc_hash::FxHashMap;
use streamscope_trace::*;

impl Importer<'_> {
    pub(super) fn read_memory(&mut self, calls: &Correlations) -> Result<()> {
        const ALLOCATION: i64 = 0;
        let (file, mut live) = (self.file, FxHashMap::default());
        let columns =
            "start globalPid deviceId address bytes memKind memoryOperationType correlationId";
        file.each_by("CUDA_GPU_MEMORY_USAGE_EVENTS", columns, "1", |row| {
            let trace = &mut self.trace;
            let (Some(time_ns), Some(address)) = (row.time(0), row.get::<u64>(3)) else {
                return;
            };
            let memory = match row.get(5) {
                Some(1) => Memory::Pinned,
                Some(2) => Memory::Device,
                Some(4) => Memory::Managed,
                // A module's variables and arrays.
                _ => return,
            };
            let device = self.places.device(trace, row, 1);
            let process = trace.devices[device].process;
            let call = calls.call(correlation(process, row.get(7)));
            let stack = call.and_then(|call| trace.calls[call].stack);
            let moment = Moment { time_ns, stack };
            if let Some(old) = live.remove(&(process, address)) {
                let old: &mut Allocation = &mut trace.allocations[AllocationId::from(old)];
                old.freed = Some(moment);
            }
            if row.get(6) == Some(ALLOCATION) {
                live.insert((process, address), trace.allocations.len());
                trace.allocations.push(Allocation {
                    process,
                    address,
                    bytes: row.get(4).unwrap_or(0),
                    memory,
                    allocator: Allocator::Driver,
                    allocated: moment,
                    freed: None,
                    device: (!memory.is_host()).then_some(device),
                    holds_blocks: false,
                });
            }
        })
    }
}
