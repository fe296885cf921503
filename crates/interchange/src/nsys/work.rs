//! Kernels, copies, memsets, and graphs that were timed as a whole.

use super::calls::correlation;
use super::database::Row;
use super::places::STREAM_COLUMNS;
use super::{Importer, Result};
use crate::imported::{Correlations, add_needs, attach};
use rustc_hash::FxHashMap;
use streamscope_trace::names::KernelName;
use streamscope_trace::*;

/// Every table of work is read from these on: the span, the call, the node, and the stream.
const STREAM_AT: usize = 4;
const OWN_AT: usize = 9;
/// The driver moves managed pages on no stream of the program's.
const MIGRATIONS: u32 = u32::MAX;

fn memory(kind: Option<i64>) -> Option<Memory> {
    Some(match kind? {
        0 => Memory::Pageable,
        1 => Memory::Pinned,
        2 | 5 => Memory::Device,
        3 => Memory::Array,
        4 | 6 => Memory::Managed,
        _ => return None,
    })
}

/// By direction, for a row that does not say more. Pinned memory blames nobody.
fn ends(direction: Option<i64>) -> [Memory; 2] {
    use Memory::{Array, Device, Pinned};
    match direction {
        Some(1 | 11) => [Pinned, Device],
        Some(2 | 12) => [Device, Pinned],
        Some(3) => [Pinned, Array],
        Some(4) => [Array, Pinned],
        Some(5) => [Array, Array],
        Some(6) => [Array, Device],
        Some(7) => [Device, Array],
        Some(9) => [Pinned, Pinned],
        _ => [Device, Device],
    }
}

fn transfer(row: &Row) -> Transfer {
    let by_direction = ends(row.get(OWN_AT + 1));
    let [source, destination] = [0, 1].map(|side| {
        let stated = memory(row.get(OWN_AT + 2 + side));
        // Managed memory is on the side that the direction says.
        let agrees = |stated: &Memory| stated.is_host() == by_direction[side].is_host();
        stated.filter(agrees).unwrap_or(by_direction[side])
    });
    Transfer {
        bytes: row.get(OWN_AT).unwrap_or(0),
        source,
        destination,
        synchronous: false,
        sync_memops: false,
        peers: None,
        source_order: SourceOrder::Stream,
    }
}

impl Importer<'_> {
    pub(super) fn read_work(&mut self, calls: &Correlations) -> Result<()> {
        let file = self.file;
        let columns = |own| format!("start! end! correlationId graphNodeId {STREAM_COLUMNS} {own}");
        // Whether each stream has work that is no node of a graph.
        let mut is_own = FxHashMap::default();
        let mut add = |importer: &mut Self, row: &Row, work, is_migration| {
            if let Some(stream) = importer.add_op(row, work, is_migration, calls) {
                *is_own.entry(stream).or_default() |=
                    row.get::<i64>(3).is_none_or(|node| node == 0);
            }
        };

        let (mut names, mut needs) = (FxHashMap::default(), FxHashMap::default());
        let kernel = columns(
            "mangledName demangledName shortName gridX gridY gridZ blockX blockY blockZ \
             dynamicSharedMemory staticSharedMemory registersPerThread",
        );
        file.each("CUPTI_ACTIVITY_KIND_KERNEL", &kernel, |row| {
            let ids = [0, 1, 2].map(|at| row.get::<i64>(OWN_AT + at));
            let [name, full_name] = *names.entry(ids).or_insert_with(|| {
                // From the mangled name come the very names of our own recordings.
                let mut spellings = ids.into_iter().filter_map(|id| file.string(id));
                let spelling = spellings.find(|name| !name.is_empty());
                let KernelName { short, full } = KernelName::new(spelling.unwrap_or("kernel"));
                [short, full].map(|name| self.trace.names.intern(name.into()))
            });
            let number = |at| row.get(OWN_AT + at).unwrap_or(0);
            let kernel = Kernel {
                full_name,
                grid: [3, 4, 5].map(number),
                block: [6, 7, 8].map(number),
                dynamic_shared_bytes: number(9),
                programmatic: false,
                early_event: None,
            };
            let block = row.get(OWN_AT + 11).map(|registers_per_thread| BlockNeeds {
                threads: kernel.threads(),
                dynamic_shared_bytes: kernel.dynamic_shared_bytes,
                static_shared_bytes: number(10),
                registers_per_thread,
            });
            let work = self.trace.add_work(Some(name), WorkKind::Kernel(kernel));
            needs.extend(block.map(|block| (work, block)));
            add(self, row, work, false);
        })?;
        add_needs(&mut self.trace, &needs);

        let copy = columns("bytes copyKind srcKind dstKind");
        file.each("CUPTI_ACTIVITY_KIND_MEMCPY", &copy, |row| {
            let work = self.trace.add_work(None, WorkKind::Copy(transfer(row)));
            add(
                self,
                row,
                work,
                matches!(row.get(OWN_AT + 1), Some(11..=13)),
            );
        })?;
        file.each(
            "CUPTI_ACTIVITY_KIND_MEMSET",
            &columns("bytes memKind"),
            |row| {
                let kind = WorkKind::Memset {
                    bytes: row.get(OWN_AT).unwrap_or(0),
                    memory: memory(row.get(OWN_AT + 1)).unwrap_or(Memory::Device),
                    completes: false,
                };
                let work = self.trace.add_work(None, kind);
                add(self, row, work, false);
            },
        )?;
        let before = self.trace.ops.len();
        file.each("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", &columns(""), |row| {
            let work = self.trace.add_work(None, WorkKind::Graph);
            add(self, row, work, false);
        })?;
        if self.trace.ops.len() > before {
            let text = "graphs were timed as a whole; `nsys profile --cuda-graph-trace=node` shows their kernels";
            self.trace.add_notice(NoticeKind::Limitation, text);
        }
        // The driver runs a graph's branches on streams of its own, which wait for no legacy stream.
        for (stream, _) in is_own
            .into_iter()
            .filter(|&(_, is_own): &(_, bool)| !is_own)
        {
            let kind = &mut self.trace.streams[stream].kind;
            if *kind == StreamKind::Blocking {
                *kind = StreamKind::NonBlocking;
            }
        }
        Ok(())
    }

    fn add_op(
        &mut self,
        row: &Row,
        work: WorkId,
        is_migration: bool,
        calls: &Correlations,
    ) -> Option<StreamId> {
        let span = self.span(row)?;
        let (trace, places) = (&mut self.trace, &mut self.places);
        let stream = if is_migration {
            let context = places.context(trace, row, STREAM_AT);
            let stream = places.numbered_stream(trace, context, MIGRATIONS);
            (trace.streams[stream].name).get_or_insert_with(|| "unified memory".into());
            stream
        } else {
            places.stream(trace, row, STREAM_AT)
        };
        let op = Op {
            start_ns: span.start,
            end_ns: span.end,
            stream,
            call: None,
            stack: None,
            work,
            accesses: None,
            timing: Timing::Timed,
            measured: false,
            is_system_scoped: false,
            joins_batch: false,
        };
        let call = calls.call(correlation(trace.process_of(stream), row.get(2)));
        let op = attach(trace, op, call);
        trace.ops.push(op);
        Some(stream)
    }
}
