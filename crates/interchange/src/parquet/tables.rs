//! The columns of each table. `docs/export.md` describes them, and they keep their meaning.

use super::writer::{Column, Table, integer, text};
use crate::dialect;
use crate::source::{Owner, Place, Source};
use crate::timeline::argument;
use std::collections::BTreeMap;
use streamscope_analysis::Subject;
use streamscope_report::{FindingWords, Participant, Words};
use streamscope_trace::{Api, Memory, Outcome, ProcessId, SliceId, StackId, Timing, WorkKind};

/// A table whose rows have a place on the timeline, with the columns that say where.
pub fn placed<'a>(
    source: Source<'a>,
    rows: usize,
    place: impl Fn(usize) -> Place + Copy + 'a,
) -> Table<'a> {
    let trace = source.trace;
    let process = move |row| &trace.processes[source.process_of(place(row).owner)];
    Table {
        rows,
        selected: Box::new(move |row| {
            source
                .has(place(row))
                .then(|| source.process_of(place(row).owner))
        }),
        columns: vec![
            text("host", move |row| {
                non_empty(source.trace.host_name(process(row)))
            }),
            integer("pid", move |row| Some(process(row).pid)),
            integer("start_ns", move |row| Some(place(row).start_ns)),
            integer("end_ns", move |row| Some(place(row).end_ns)),
        ],
    }
}

pub fn non_empty(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

pub fn duration<'a>(place: impl Fn(usize) -> Place + 'a) -> Column<'a> {
    integer("duration_ns", move |row| {
        Some(place(row).end_ns - place(row).start_ns)
    })
}

pub fn thread<'a>(source: Source<'a>, place: impl Fn(usize) -> Place + 'a) -> Column<'a> {
    integer("thread", move |row| match place(row).owner {
        Owner::Thread(thread) => Some(source.trace.threads[thread].os_id),
        Owner::Stream(_) => None,
    })
}

fn stream<'a>(source: Source<'a>, place: impl Fn(usize) -> Place + 'a) -> Column<'a> {
    integer("stream", move |row| match place(row).owner {
        Owner::Stream(stream) => Some(source.trace.streams[stream].number),
        Owner::Thread(_) => None,
    })
}

pub fn site<'a>(
    source: Source<'a>,
    stack: impl Fn(usize) -> Option<StackId> + Copy + 'a,
) -> [Column<'a>; 3] {
    let trace = source.trace;
    let site = move |row| trace.stacks.site(stack(row));
    [
        text("function", move |row| Some(trace.name(site(row)?.function))),
        text("file", move |row| Some(trace.name(site(row)?.file?))),
        integer("line", move |row| {
            Some(site(row)?.line).filter(|&line| line > 0)
        }),
    ]
}

pub fn calls(source: Source<'_>) -> Table<'_> {
    let trace = source.trace;
    let call = move |row: usize| &trace.calls.raw[row];
    let place = move |row: usize| source.place_of(Subject::Call(row.into()));
    let mut table = placed(source, trace.calls.len(), place);
    table.columns.extend([
        duration(place),
        thread(source, place),
        text("name", move |row| Some(trace.name(call(row).name))),
        text("api", move |row| {
            Some(match call(row).api {
                Api::Runtime => "runtime",
                Api::Driver => "driver",
            })
        }),
        integer("depth", move |row| Some(call(row).depth)),
        integer("result", move |row| {
            (call(row).outcome != Outcome::UNFINISHED).then_some(call(row).outcome.0)
        }),
        integer("correlation", move |row| {
            (call(row).depth == 0).then(|| dialect::correlation(row.into()))
        }),
    ]);
    table
        .columns
        .extend(site(source, move |row| call(row).stack));
    table
}

pub fn operations(source: Source<'_>) -> Table<'_> {
    let trace = source.trace;
    let op = move |row: usize| &trace.ops.raw[row];
    let work = move |row: usize| trace.work(row.into());
    let kernel = move |row| match &work(row).kind {
        WorkKind::Kernel(kernel) => Some(kernel),
        _ => None,
    };
    let place = move |row: usize| source.place_of(Subject::Op(row.into()));
    let mut table = placed(source, trace.ops.len(), place);
    table.columns.extend([
        integer("duration_ns", move |row| {
            (op(row).timing != Timing::Untimed).then(|| op(row).end_ns - op(row).start_ns)
        }),
        text("timing", move |row| {
            Some(match op(row).timing {
                Timing::Timed => "timed",
                Timing::Running => "running",
                Timing::Untimed => "untimed",
            })
        }),
        integer("device", move |row| {
            let context = &trace.contexts[trace.streams[op(row).stream].context];
            Some(trace.devices[context.device].ordinal)
        }),
        stream(source, place),
        text("kind", move |row| Some(kind_name(&work(row).kind))),
        text("name", move |row| Some(trace.name(work(row).name))),
        text("full_name", move |row| {
            Some(trace.name(kernel(row)?.full_name))
        }),
        integer("bytes", move |row| match &work(row).kind {
            WorkKind::Copy(transfer) => Some(transfer.bytes),
            &WorkKind::Memset { bytes, .. } => Some(bytes),
            &(WorkKind::Alloc(id) | WorkKind::Free(id)) => Some(trace.allocations[id].bytes),
            _ => None,
        }),
        text("source", move |row| match &work(row).kind {
            WorkKind::Copy(transfer) => Some(memory_name(transfer.source)),
            _ => None,
        }),
        text("destination", move |row| match &work(row).kind {
            WorkKind::Copy(transfer) => Some(memory_name(transfer.destination)),
            &WorkKind::Memset { memory, .. } => Some(memory_name(memory)),
            _ => None,
        }),
        integer("correlation", move |row| source.correlation_of(op(row))),
    ]);
    for (axis, [grid, block]) in [
        ["grid_x", "block_x"],
        ["grid_y", "block_y"],
        ["grid_z", "block_z"],
    ]
    .into_iter()
    .enumerate()
    {
        table
            .columns
            .push(integer(grid, move |row| Some(kernel(row)?.grid[axis])));
        table
            .columns
            .push(integer(block, move |row| Some(kernel(row)?.block[axis])));
    }
    table.columns.extend(site(source, move |row| op(row).stack));
    let launcher = move |row: usize| source.analysis.launchers.of_op(trace, row.into());
    let name = move |slice: Option<SliceId>| Some(trace.name(trace.slices[slice?].name));
    table.columns.extend([
        text("operator", move |row| name(launcher(row).operator)),
        text("module", move |row| name(launcher(row).module)),
    ]);
    table
}

fn memory_name(memory: Memory) -> String {
    dialect::memory_name(memory).to_lowercase()
}

fn kind_name(kind: &WorkKind) -> &'static str {
    match kind {
        WorkKind::Kernel(_) => "kernel",
        WorkKind::Copy(_) => "copy",
        WorkKind::Memset { .. } => "memset",
        WorkKind::HostFunction => "host-function",
        WorkKind::RecordEvent(_) => "record-event",
        WorkKind::WaitEvent(_) => "wait-event",
        WorkKind::WriteValue { .. } => "write-value",
        WorkKind::WaitValue { .. } => "wait-value",
        WorkKind::Alloc(_) => "alloc",
        WorkKind::Free(_) => "free",
        WorkKind::Graph => "graph",
        WorkKind::Empty | WorkKind::Opaque => "other",
    }
}

pub fn ranges(source: Source<'_>) -> Table<'_> {
    let trace = source.trace;
    let range = move |row: usize| &trace.slices.raw[row];
    let place = move |row| {
        Place::new(
            Owner::Thread(range(row).thread),
            range(row).start_ns,
            range(row).end_ns,
        )
    };
    let mut table = placed(source, trace.slices.len(), place);
    table.columns.extend([
        duration(place),
        thread(source, place),
        text("name", move |row| Some(trace.name(range(row).name))),
        text("domain", move |row| Some(trace.name(range(row).domain?))),
        text("kind", move |row| {
            Some(dialect::slice_kind_name(range(row).kind))
        }),
        text("arguments", move |row| {
            let arguments = trace.arguments_of(row.into()).iter();
            let arguments = BTreeMap::from_iter(arguments.map(|own| argument(trace, own)));
            serde_json::to_string(&arguments)
                .ok()
                .filter(|_| !arguments.is_empty())
        }),
    ]);
    let stack = move |row: usize| trace.slices[range(row).forward.unwrap_or(row.into())].stack;
    table.columns.extend(site(source, stack));
    table
}

/// An operation at fault, with its finding and that finding's number in the report.
pub type AtFault<'a> = (usize, &'a FindingWords, &'a Participant);

pub fn participants(words: &Words) -> Vec<AtFault<'_>> {
    let findings = (1..).zip(&words.findings);
    findings
        .flat_map(|(number, finding)| {
            finding
                .operations
                .iter()
                .map(move |one| (number, finding, one))
        })
        .collect()
}

pub fn findings<'a>(source: Source<'a>, rows: &'a [AtFault<'a>]) -> Table<'a> {
    let (finding, participant) = (move |row: usize| rows[row].1, move |row: usize| rows[row].2);
    let place = move |row| source.place_of(participant(row).subject);
    let mut table = placed(source, rows.len(), place);
    table.columns.extend([
        integer("finding", move |row| Some(rows[row].0)),
        text("kind", move |row| Some(finding(row).kind.id())),
        text("rule", move |row| Some(finding(row).rule.id())),
        text("severity", move |row| Some(finding(row).severity.id())),
        text("message", move |row| Some(&finding(row).message)),
        text("fix", move |row| Some(&finding(row).fix)),
        integer("count", move |row| Some(finding(row).count)),
        text("operation", move |row| Some(&participant(row).name)),
        text("label", move |row| Some(&participant(row).label)),
        thread(source, place),
        stream(source, place),
    ]);
    table
        .columns
        .extend(site(source, move |row| participant(row).stack));
    table
}

pub fn stalls<'a>(source: Source<'a>, words: &'a Words) -> Table<'a> {
    let waits = &source.analysis.waits;
    let wait = move |row: usize| &waits.waits[row];
    let words = move |row| &words.stalls[wait(row).stall as usize];
    let stall = move |row| &waits.stalls[wait(row).stall as usize];
    let place = move |row| {
        Place::new(
            source.place_of(wait(row).waiter).owner,
            wait(row).start_ns,
            wait(row).end_ns,
        )
    };
    let mut table = placed(source, waits.waits.len(), place);
    table.columns.extend([
        duration(place),
        thread(source, place),
        stream(source, place),
        text("call", move |row| Some(&words(row).call)),
        text("cause", move |row| Some(stall(row).cause.id())),
        text("waited_for", move |row| Some(&words(row).waited_for)),
    ]);
    table
        .columns
        .extend(site(source, move |row| stall(row).stack));
    table
}

pub fn processes(source: Source<'_>) -> Table<'_> {
    let trace = source.trace;
    let process = move |row: usize| &trace.processes.raw[row];
    Table {
        rows: trace.processes.len(),
        selected: Box::new(move |row| {
            Some(ProcessId::from(row)).filter(|&id| source.has_process(id))
        }),
        columns: vec![
            text("host", move |row| {
                non_empty(source.trace.host_name(process(row)))
            }),
            integer("pid", move |row| Some(process(row).pid)),
            text("command", move |row| Some(process(row).command.join(" "))),
            integer("zero_unix_ns", move |_| Some(trace.run.unix_ns)),
        ],
    }
}
