//! When a process was in a call of NCCL's.

use crate::stats::BusyTime;
use streamscope_trace::{NameId, ProcessId, Table, Trace};

/// What CUDA is asked to do in that time is NCCL's own business.
pub struct Inside(Table<ProcessId, BusyTime>);

impl Inside {
    pub fn of(trace: &Trace) -> Self {
        // `ncclMemAlloc` allocates for the program.
        let is_call = |name: &str| {
            let rest = name.strip_prefix("nccl");
            rest.is_some_and(|rest| {
                rest.starts_with(char::is_uppercase) && !rest.starts_with("Mem")
            })
        };
        let calls: Table<NameId, bool> =
            trace.names.iter().map(|(_, name)| is_call(name)).collect();
        let mut spans: Table<ProcessId, _> = vec![Vec::new(); trace.processes.len()].into();
        for slice in trace.slices.iter().filter(|slice| calls[slice.name]) {
            spans[trace.threads[slice.thread].process].push(slice.start_ns..slice.end_ns);
        }
        Self(spans.into_iter().map(BusyTime::new).collect())
    }

    pub fn has(&self, process: ProcessId, time_ns: i64) -> bool {
        self.0[process].within(time_ns..time_ns + 1) > 0
    }
}
