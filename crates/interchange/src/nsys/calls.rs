//! The calls of the runtime and the driver, and their stacks.

use super::{Importer, Result};
use crate::imported::{Correlation, Correlations, add_calls};
use rustc_hash::FxHashMap;
use std::num::NonZeroU64;
use streamscope_trace::*;

/// A Python stack is taken at most this long before its call begins.
const STACK_LEAD_NS: i64 = 50_000;

/// Each process counts its own correlation ids.
pub fn correlation(process: ProcessId, id: Option<u32>) -> Correlation {
    let id = id.filter(|&id| id != 0)?;
    NonZeroU64::new((process.index() as u64) << 32 | u64::from(id))
}

/// `cudaLaunchKernel` of `cudaLaunchKernel_v7000`. The driver's `_v2` is part of a name.
fn without_release(name: &str) -> &str {
    let is_release = |digits: &str| digits.len() > 3 && digits.parse::<u32>().is_ok();
    let split = name.rsplit_once("_v").filter(|own| is_release(own.1));
    split.map_or(name, |(name, _)| name)
}

impl Importer<'_> {
    pub(super) fn read_calls(&mut self) -> Result<Correlations> {
        const RUNTIME: i64 = 0;
        const DRIVER: i64 = 1;
        let (file, stacks) = (self.file, self.read_stacks("CUDA_CALLCHAINS")?);
        let (mut calls, mut backtraces) = (Vec::new(), Vec::new());
        let mut names = FxHashMap::default();
        let columns =
            "start! end! globalTid nameId correlationId returnValue callchainId eventClass";
        file.each("CUPTI_ACTIVITY_KIND_RUNTIME", columns, |row| {
            let Some(span) = self.span(row) else { return };
            let trace = &mut self.trace;
            let thread = self.places.thread(trace, row.get(2));
            let (name, api) = *names.entry(row.get::<i64>(3)).or_insert_with_key(|&id| {
                let name = without_release(file.string(id).unwrap_or("(unknown)"));
                let api = if name.starts_with("cuda") {
                    Api::Runtime
                } else {
                    Api::Driver
                };
                (trace.names.intern_ref(name), api)
            });
            let process = trace.threads[thread].process;
            trace.processes[process].capabilities.calls = true;
            let call = Call {
                start_ns: span.start,
                end_ns: span.end,
                name,
                thread,
                stack: row.get(6).and_then(|id| stacks.get(&id).copied()),
                outcome: row.get(5).map_or(Outcome::SUCCESS, Outcome),
                api,
                depth: 0,
            };
            let own = (call, correlation(process, row.get(4)));
            match row.get(7) {
                None | Some(RUNTIME | DRIVER) => calls.push(own),
                Some(_) => backtraces.push(own),
            }
        })?;
        join_backtraces(&mut calls, backtraces);
        let threads = self.trace.threads.len();
        Ok(add_calls(&mut self.trace, calls, threads))
    }

    /// Each stack has its thread and the time at which it was taken.
    pub(super) fn add_python_stacks(&mut self, mut stacks: Vec<(ThreadId, i64, StackId)>) {
        stacks.sort_unstable();
        for call in self.trace.calls.iter_mut().filter(|_| !stacks.is_empty()) {
            let taken =
                stacks.partition_point(|own| (own.0, own.1) <= (call.thread, call.start_ns));
            if let Some(&(thread, time_ns, stack)) = stacks[..taken].last()
                && thread == call.thread
                && call.start_ns - time_ns <= STACK_LEAD_NS
            {
                call.stack = Some(stack);
            }
        }
    }
}

/// A call that was backtraced has a second row of another class, with its stack.
fn join_backtraces(calls: &mut Vec<(Call, Correlation)>, backtraces: Vec<(Call, Correlation)>) {
    let mut unjoined = FxHashMap::default();
    for (call, id) in backtraces {
        match id {
            Some(id) => _ = unjoined.insert(id, call),
            None => calls.push((call, id)),
        }
    }
    for (call, id) in calls.iter_mut() {
        if let Some(twin) = id.and_then(|id| unjoined.remove(&id)) {
            call.stack = twin.stack;
        }
    }
    calls.extend(unjoined.into_iter().map(|(id, call)| (call, Some(id))));
}
