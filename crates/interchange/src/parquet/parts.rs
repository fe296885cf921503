//! The tables of a run that is too big to load, written a part at a time.

use super::writer::Table;
use crate::Source;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use streamscope_analysis::parts::{self, Memory};
use streamscope_analysis::steps::Focus;
use streamscope_trace::load::Recording;
use streamscope_trace::{Op, Trace};

/// No part of a run has more files than this for one rank and table.
const FILES_PER_PART: usize = 1000;
const FINDINGS: &str = "findings";

/// Like [`super::export`], in bounded memory. `progress` hears the share done.
pub fn export_in_parts(
    recording: &Recording,
    rank: Option<u32>,
    memory: Memory,
    folder: &Path,
    progress: &(dyn Fn(f64) + Sync),
) -> io::Result<()> {
    let selection = crate::Selection {
        rank,
        ..Default::default()
    };
    let (has_findings, quiet) = (AtomicBool::new(false), |_| {});
    parts::for_each(recording, memory, progress, |number, trace, analysis| {
        has_findings.fetch_or(!analysis.hazards.findings.is_empty(), Ordering::Relaxed);
        let source = Source {
            trace,
            analysis,
            selection,
            progress: &quiet,
        };
        super::write(
            source,
            folder,
            number * FILES_PER_PART,
            &|trace, name, table| match name {
                "processes" => number == 0,
                // That leaves a file without rows, which a query needs.
                FINDINGS => {
                    table.rows = 0;
                    number == 0
                }
                _ => {
                    keep_own(trace, name, table, number);
                    true
                }
            },
        )
    })?;
    if !has_findings.into_inner() {
        return Ok(());
    }
    // Only the whole run says how they are numbered, and how often each occurs.
    let (trace, analysis) = parts::digest(recording, &Focus::default(), &[], memory, progress)?;
    let source = Source {
        trace: &trace,
        analysis: &analysis,
        selection,
        progress: &quiet,
    };
    super::write(source, folder, 1, &|_, name, _| name == FINDINGS)
}

/// Leaves the rows that no other part has.
fn keep_own<'a>(trace: &'a Trace, name: &str, table: &mut Table<'a>, number: usize) {
    let own = trace.own_times();
    let (from_ns, to_ns) = (own.start, own.end);
    if let Some(correlation) = table.integers("correlation") {
        let first = (number as i64) << u32::BITS;
        table.replace("correlation", move |row| Some(first + correlation(row)?));
    }
    let Some((start_ns, end_ns)) = table.integers("start_ns").zip(table.integers("end_ns")) else {
        return;
    };
    match name {
        // It goes with the call that it is joined to.
        "operations" => table.retain(move |row| {
            let Op { call, start_ns, .. } = trace.ops.raw[row];
            own.contains(&call.map_or(start_ns, |call| trace.calls[trace.outermost(call)].start_ns))
        }),
        // They stand until the next, which may be in any later part.
        "samples" | "counters" => {
            let span = move |row| Some((start_ns(row)?.max(from_ns), end_ns(row)?.min(to_ns)));
            let [a, b, c] = [span.clone(), span.clone(), span.clone()];
            table.retain(move |row| span(row).is_some_and(|(start_ns, end_ns)| start_ns < end_ns));
            table.replace("start_ns", move |row| Some(a(row)?.0));
            table.replace("end_ns", move |row| Some(b(row)?.1));
            table.replace("duration_ns", move |row| {
                c(row).map(|(start_ns, end_ns)| end_ns - start_ns)
            });
        }
        _ => table.retain(move |row| start_ns(row).is_some_and(|ns| own.contains(&ns))),
    }
}
