//! Corrects the clocks of hosts.

use crate::*;

impl Trace {
    /// Gives each time of each host another, which must keep the order of that host's times. The
    /// run then begins as long after time zero as it did.
    pub fn retime(&mut self, new_ns: impl Fn(HostId, i64) -> i64) {
        let began_ns = self.first_ns();
        let mut trace = super::Builder(std::mem::take(self));
        let hosts: Table<ProcessId, HostId> = trace.processes.iter().map(|p| p.host).collect();
        trace.for_each_time(|process, time_ns| {
            if *time_ns != i64::MAX {
                *time_ns = new_ns(hosts[process], *time_ns);
            }
        });
        trace.sort();
        let shift_ns = began_ns - trace.first_ns();
        trace.shift(shift_ns);
        trace.run.unix_ns = trace.run.unix_ns.saturating_sub(shift_ns);
        *self = trace.0;
    }

    fn first_ns(&self) -> i64 {
        let firsts = [
            self.calls.first().map(|call| call.start_ns),
            self.ops.iter().map(|op| op.start_ns).min(),
            self.slices.first().map(|slice| slice.start_ns),
            self.samples.first().map(|sample| sample.time_ns),
        ];
        firsts.into_iter().flatten().min().unwrap_or(0)
    }

    fn for_each_time(&mut self, change: impl Fn(ProcessId, &mut i64)) {
        let both = |process, times: [&mut i64; 2]| times.map(|ns| change(process, ns));
        for (id, process) in self.processes.iter_mut_enumerated() {
            process.ended_ns.iter_mut().for_each(|ns| change(id, ns));
        }
        let of_thread = |thread: ThreadId| self.threads[thread].process;
        for call in &mut self.calls {
            let process = of_thread(call.thread);
            both(process, [&mut call.start_ns, &mut call.end_ns]);
        }
        for op in &mut self.ops {
            let process = self.contexts[self.streams[op.stream].context].process;
            both(process, [&mut op.start_ns, &mut op.end_ns]);
        }
        for slice in &mut self.slices {
            let process = of_thread(slice.thread);
            both(process, [&mut slice.start_ns, &mut slice.end_ns]);
        }
        for steps in self
            .excerpt
            .iter_mut()
            .flat_map(|excerpt| &mut excerpt.steps)
        {
            (steps.host_ns.iter_mut()).for_each(|time_ns| change(steps.process, time_ns));
        }
        for gap in &mut self.losses.gaps {
            both(gap.process, [&mut gap.start_ns, &mut gap.end_ns]);
        }
        for event in &mut self.host_events {
            change(of_thread(event.thread), &mut event.time_ns);
        }
        for sample in &mut self.samples {
            change(of_thread(sample.thread), &mut sample.time_ns);
        }
        for reading in &mut self.counters {
            change(reading.process, &mut reading.time_ns);
        }
        for allocation in &mut self.allocations {
            change(allocation.process, &mut allocation.allocated.time_ns);
            if let Some(freed) = &mut allocation.freed {
                change(allocation.process, &mut freed.time_ns);
            }
        }
    }
}
