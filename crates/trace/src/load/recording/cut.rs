//! Writes one window of a recording as a file of its own.

use super::Recording;
use super::packer::Packer;
use super::prune::{self, Addresses};
use crate::load::batch::{Batch, Step};
use crate::load::clock::Clock;
use crate::load::layout::{Entry, Layout, Source};
use crate::load::symbols::Symbols;
use crate::{Excerpt, StepMark, Trace};
use rustc_hash::FxHashSet;
use std::io::{self, Write};
use std::ops::Range;
use streamscope_format::{self as wire, BackEnd, ChunkKind, FileHeader, GpuState, Record, Section};

/// The state of a GPU that stands when a window opens is no older than this.
const STATE_STANDS_NS: i64 = 2_000_000_000;

impl Recording {
    /// Writes `window` with what it needs of the rest, on the run's own time scale. `about` is any
    /// trace of this recording: its [`Excerpt`] says what the cut is about. With a `rank`, only the
    /// processes of that rank are kept, and whatever was only sampled in their files.
    pub fn cut(
        &self,
        window: Range<i64>,
        about: &Trace,
        rank: Option<u32>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let layouts = self.layouts(std::slice::from_ref(&window), &[])?;
        let mut kept = Vec::new();
        for (layout, file) in layouts.iter().zip(&self.files) {
            let rank_of = |source: &Source| source.process.as_ref().and_then(|p| p.rank);
            let is_wanted =
                |source: &Source| rank.is_none_or(|r| r == rank_of(source).unwrap_or(0));
            let is_left_out = |sampled: &Source| {
                let id = |s: &Source| s.process.as_ref().map(|p| (p.pid, p.host.clone()));
                (layout.processes.iter()).any(|other| id(other) == id(sampled) && !is_wanted(other))
            };
            let has_wanted = rank.is_none() || layout.processes.iter().any(is_wanted);
            let sources = layout.sources().zip(file.clocks());
            kept.extend(sources.filter(|(source, _)| match source.is_sampled {
                true => has_wanted && !is_left_out(source),
                false => is_wanted(source),
            }));
        }
        out.write_all(&FileHeader::CURRENT.to_bytes())?;
        let mut addresses = Addresses::default();
        for (id, (source, clock)) in (1..).zip(kept) {
            write_source(
                id,
                source,
                stated(about, source, clock),
                &mut addresses,
                out,
            )?;
        }
        let mut records = run_records(&layouts, about);
        records.retain_mut(|record| addresses.narrow(record));
        for (layout, file) in layouts.iter().zip(&self.files) {
            let near = window.start.saturating_sub(STATE_STANDS_NS)..window.end;
            let is_near = |state: &&GpuState| {
                (file.clocks.first()).is_some_and(|c| near.contains(&c.at(state.time_ns)))
            };
            let states = layout.gpu_states.iter().filter(is_near);
            records.extend(states.map(|&state| Record::GpuState(state.into())));
        }
        // Those of all files go into one list, which is by time.
        records.sort_by_key(|record| match record {
            Record::GpuState(state) => state.time_ns,
            _ => i64::MIN,
        });
        let records = records.into_iter();
        Packer::new(0, ChunkKind::RECORDS)?.write(records.map(|r| (Section::NO_THREAD, r)), out)
    }
}

fn stated(trace: &Trace, source: &Source, clock: Clock) -> Option<Record> {
    let excerpt: &Excerpt = trace.excerpt.as_ref().filter(|_| !source.is_sampled)?;
    let pid = source.process.as_ref().map_or(0, |process| process.pid);
    let steps = excerpt.steps.iter().find(|steps| {
        let process = &trace.processes[steps.process];
        (process.pid, process.host) == (pid, clock.host) && steps.marked_by.is_some()
    });
    let host_ns = steps.iter().flat_map(|steps| &steps.host_ns);
    Some(Record::Excerpt(wire::Excerpt {
        start_ns: clock.monotonic(trace.own_times().start),
        end_ns: clock.monotonic(trace.own_times().end),
        steps_ns: host_ns.map(|&ns| clock.monotonic(ns)).collect(),
        first_step: steps.map_or(0, |steps| steps.first_number as u64),
        thread: steps.map_or(0, |steps| trace.threads[steps.thread].os_id),
        marked_by: (steps.and_then(|steps| steps.marked_by.clone()))
            .unwrap_or(StepMark::Repetition),
    }))
}

fn write_source(
    id: u64,
    source: &Source,
    excerpt: Option<Record>,
    addresses: &mut Addresses,
    out: &mut dyn Write,
) -> io::Result<()> {
    let kind = match source.is_sampled {
        true => ChunkKind::SAMPLES,
        false => ChunkKind::RECORDS,
    };
    let mut packer = Packer::new(id, kind)?;
    // The first chunk says when the process began, and so where the run's time starts.
    let first = match source.process.clone() {
        Some(process) => Record::Process(wire::Process {
            unix_ns: (process.unix_ns)
                .saturating_sub(process.start_ns.saturating_sub(source.first_ns)),
            start_ns: source.first_ns,
            ..process
        }),
        None => Record::Checkpoint {
            time_ns: source.first_ns,
        },
    };
    let opening = [first].into_iter().chain(excerpt);
    packer.write(opening.map(|record| (Section::NO_THREAD, record)), out)?;

    let mut batches = Vec::from_iter(source.chunks.iter().map(Entry::batch));
    if source.is_sampled {
        prune::keep_sampled(&mut batches);
    }
    addresses.add(&batches);
    let calls = correlations(&batches);
    // Of several checkpoints with nothing between them, the last says it all.
    let mut idle = None;
    for (entry, mut batch) in source.chunks.iter().zip(batches) {
        let is_loss = entry.follows_loss || batch.is_malformed;
        (batch.definitions).retain(|r| !matches!(r, Record::Process(_) | Record::Excerpt(_)));
        let found = &mut batch.measurements;
        (found.spans).retain(|span| calls.contains(&(span.correlation as u32)));
        (found.footprints).retain(|footprint| calls.contains(&(footprint.correlation as u32)));
        let mut records = batch.records().peekable();
        let checkpoint =
            records.next_if(|(_, r)| !is_loss && matches!(r, Record::Checkpoint { .. }));
        if checkpoint.is_some() {
            idle = checkpoint;
            continue;
        }
        packer.write(idle.take(), out)?;
        if is_loss {
            packer.skip_chunk()?;
        }
        packer.write(records, out)?;
    }
    packer.write(idle, out)
}

fn correlations(batches: &[Batch]) -> FxHashSet<u32> {
    let steps = batches.iter().flat_map(|batch| &batch.steps.steps);
    let finished = steps.filter_map(|step| match step {
        Step::Call(call) => Some(call.correlation),
        Step::Fact { .. } => None,
    });
    let open = batches.iter().flat_map(|batch| &batch.in_progress);
    (finished.chain(open.map(|(_, call)| call.correlation as u32))).collect()
}

/// What the launchers of all the files wrote, as that of one.
fn run_records(layouts: &[Layout], trace: &Trace) -> Vec<Record> {
    let back_end = match trace.run.capabilities.measured_accesses {
        true => BackEnd::Sanitizer,
        false => BackEnd::Cupti,
    };
    let command = trace.run.command.clone();
    let mut records = vec![Record::Run { command, back_end }];
    let notices = layouts.iter().flat_map(|layout| layout.notices.clone());
    records.extend(notices.map(|notice| Record::Notice {
        kind: notice.kind,
        text: notice.text,
    }));
    records.extend((trace.run.ending).map(|ending| Record::RunEnd { ending, time_ns: 0 }));
    let mut symbols = Symbols::default();
    let all = layouts.iter().flat_map(|layout| layout.symbols.records());
    all.for_each(|record| symbols.add(record));
    records.extend(symbols.records());
    records
}
