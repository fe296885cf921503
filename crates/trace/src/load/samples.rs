//! Adds the samples that were taken from outside to the processes and threads that they are of.

use super::clock::Clock;
use super::layout::{Entry, Layout, Source};
use super::process::Definitions;
use super::reader::{Visitor, read};
use super::workers::in_order;
use crate::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use streamscope_format::Record;

/// A recorder that is killed has not written its last moments.
const UNWRITTEN_NS: i64 = 250_000_000;

/// From when a process was first seen to when it was last.
type Life = RangeInclusive<i64>;

/// The processes that have a recorder, and their threads.
#[derive(Default)]
pub struct Recorded {
    /// By host and pid. A pid is kept over `exec`, and may be used again.
    lives: FxHashMap<(HostId, u32), Vec<(ProcessId, Life)>>,
    threads: FxHashMap<(ProcessId, u32), ThreadId>,
}

impl Recorded {
    pub fn add_process(&mut self, trace: &Trace, id: ProcessId, life: Life) {
        let process = &trace.processes[id];
        let lives = self.lives.entry((process.host, process.pid)).or_default();
        lives.push((id, life));
    }

    pub fn add_threads(&mut self, trace: &Trace) {
        let threads = trace.threads.iter_enumerated();
        self.threads = (threads.map(|(id, thread)| ((thread.process, thread.os_id), id))).collect();
    }

    /// Sampling begins before a recorder does, so the last one to begin in time is meant.
    fn process(&self, host: HostId, pid: u32, sampled: Life) -> Option<ProcessId> {
        let overlapping = self.lives.get(&(host, pid))?.iter().filter(|(_, life)| {
            life.start() <= sampled.end() && life.end() + UNWRITTEN_NS >= *sampled.start()
        });
        Some(overlapping.max_by_key(|(_, life)| life.start())?.0)
    }
}

struct Records(Vec<Record>);

impl Visitor for Records {
    fn other(&mut self, _: u32, record: Record) {
        self.0.push(record);
    }
}

fn records(entry: &Entry) -> Vec<Record> {
    let Some(chunk) = entry.stored() else {
        return entry.batch().records().map(|(_, record)| record).collect();
    };
    let mut found = Records(Vec::new());
    read(chunk, &mut found);
    found.0
}

/// When the process was last seen, on its own clock.
fn last_seen_ns(source: &Source) -> i64 {
    let checkpoint = source.chunks.iter().rev().find_map(Entry::checkpoint_ns);
    checkpoint.unwrap_or(source.first_ns)
}

pub fn add(trace: &mut Builder, recorded: &Recorded, file: &Layout, source: &Source, clock: Clock) {
    let Some(described) = &source.process else {
        return;
    };
    let end_ns = clock.at(last_seen_ns(source));
    let life = clock.at(source.first_ns)..=end_ns;
    let process = (recorded.process(clock.host, described.pid, life)).unwrap_or_else(|| {
        let id = trace.add_process(clock.host, described.pid, Capabilities::SAMPLED);
        trace.processes[id].command = described.command.clone();
        id
    });
    trace.processes[process].capabilities.samples = true;

    let mut definitions = Definitions::new(process, &file.symbols);
    let mut threads = FxHashMap::default();
    // The time of each thread's last sample, unless that ended it.
    let mut standing = BTreeMap::new();
    in_order(&source.chunks, records, |chunks| {
        for record in chunks.flatten() {
            match record {
                Record::Thread { id, os_id, name } => {
                    let known = recorded.threads.get(&(process, os_id)).copied();
                    let add = || known.unwrap_or_else(|| trace.add_thread(process, os_id, ""));
                    let thread = *threads.entry(id).or_insert_with(add);
                    if known.is_none() {
                        trace.threads[thread].name = name;
                    }
                }
                Record::Sample {
                    thread,
                    stack,
                    state,
                    time_ns,
                    holds_gil,
                } => {
                    let Some(&thread) = threads.get(&thread) else {
                        continue;
                    };
                    let time_ns = clock.at(time_ns);
                    standing.insert(thread, (state != ThreadState::Ended).then_some(time_ns));
                    trace.samples.push(Sample {
                        time_ns,
                        thread,
                        stack: definitions.stack(stack),
                        state,
                        holds_gil,
                    });
                }
                Record::String { .. } | Record::Module { .. } | Record::Stack { .. } => {
                    definitions.add(trace, record);
                }
                _ => {}
            }
        }
    });
    let endings = standing.into_iter().filter_map(|(thread, last_ns)| {
        Some(Sample {
            time_ns: end_ns.max(last_ns?),
            thread,
            stack: None,
            state: ThreadState::Ended,
            holds_gil: false,
        })
    });
    trace.samples.extend(endings);
}
