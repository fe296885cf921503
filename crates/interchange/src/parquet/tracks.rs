//! The tables of samples and counters.

use super::tables::{duration, non_empty, placed, site, thread};
use super::writer::{Table, integer, real, text};
use crate::source::{Owner, Place, Source};
use streamscope_trace::{ThreadState, Trace};

/// When each sample stops standing for its thread: at the thread's next one.
pub fn sample_ends(trace: &Trace) -> Vec<i64> {
    let mut next_ns = vec![None; trace.threads.len()];
    let samples = trace.samples.iter().rev();
    let mut ends = Vec::from_iter(samples.map(|sample| {
        let next_ns = next_ns[sample.thread.index()].replace(sample.time_ns);
        next_ns.unwrap_or(sample.time_ns)
    }));
    ends.reverse();
    ends
}

pub fn samples<'a>(source: Source<'a>, ends_ns: &'a [i64]) -> Table<'a> {
    let trace = source.trace;
    let sample = move |row: usize| &trace.samples[row];
    let place = move |row: usize| {
        let owner = Owner::Thread(sample(row).thread);
        Place::new(owner, sample(row).time_ns, ends_ns[row])
    };
    let mut table = placed(source, trace.samples.len(), place);
    let is_in_selection = table.selected;
    table.selected = Box::new(move |row| {
        is_in_selection(row).filter(|_| sample(row).state != ThreadState::Ended)
    });
    table.columns.extend([
        duration(place),
        thread(source, place),
        text("state", move |row| match sample(row).state {
            ThreadState::Running => Some("running"),
            ThreadState::Asleep => Some("asleep"),
            ThreadState::WaitingForGil => Some("waiting-for-gil"),
            ThreadState::Unknown | ThreadState::Ended => None,
        }),
        integer("holds_gil", move |row| Some(sample(row).holds_gil)),
        text("stack", move |row| {
            let frames = trace.stacks.frames(sample(row).stack);
            let functions = Vec::from_iter(frames.map(|frame| trace.name(frame.function)));
            serde_json::to_string(&functions).ok()
        }),
    ]);
    let sites = site(source, move |row| sample(row).stack);
    table.columns.extend(sites);
    table
}

pub fn counters<'a>(source: Source<'a>, ends_ns: &'a [i64]) -> Table<'a> {
    let trace = source.trace;
    let reading = move |row: usize| &trace.counters[row];
    let process = move |row| &trace.processes[reading(row).process];
    Table {
        rows: trace.counters.len(),
        selected: Box::new(move |row| {
            let is_in_time = source.touches(reading(row).time_ns, ends_ns[row]);
            Some(reading(row).process).filter(|&id| is_in_time && source.has_process(id))
        }),
        columns: vec![
            text("host", move |row| non_empty(trace.host_name(process(row)))),
            integer("pid", move |row| Some(process(row).pid)),
            integer("start_ns", move |row| Some(reading(row).time_ns)),
            integer("end_ns", move |row| Some(ends_ns[row])),
            text("name", move |row| Some(trace.name(reading(row).name))),
            real("value", move |row| Some(reading(row).value)),
        ],
    }
}
