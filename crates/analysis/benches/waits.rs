//! Times the search for stalls and the statistics on a synthetic program.
//!
//! `cargo bench -p streamscope-analysis --bench waits -- [OPERATIONS [STREAMS]]`

use std::time::Instant;
use streamscope_analysis::{order::Graph, stats, waits};
use streamscope_trace::scenario::Scenario;
use streamscope_trace::{StreamKind, Trace};

/// Each stream in turn runs two kernels after an event of the one before, so that a quarter of
/// the operations are held up and the critical path passes every kernel.
fn pipeline(operations: usize, streams: usize) -> Trace {
    let mut s = Scenario::default();
    let streams: Vec<_> = (0..streams)
        .map(|_| s.stream(StreamKind::Blocking))
        .collect();
    let event = s.event();
    for (round, &stream) in streams.iter().cycle().take(operations / 4).enumerate() {
        s.at_line(1).wait(stream, event);
        s.kernel(stream, "transform", &[]);
        s.kernel(stream, "reduce", &[]);
        s.record(stream, event);
        if round % 1000 == 999 {
            s.sync_stream(stream);
        }
    }
    s.finish()
}

fn main() {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse().ok());
    let operations = numbers.next().unwrap_or(10_000_000);
    let streams = numbers.next().unwrap_or(64);
    let trace = pipeline(operations, streams);
    println!("{} operations on {streams} streams", trace.ops.len());

    let start = Instant::now();
    let waits = waits::find(&trace, &Graph::of(&trace));
    let count: u64 = waits.stalls.iter().map(|stall| stall.count).sum();
    let steps = waits.critical_path.steps.len();
    println!(
        "waits: {:.2?} for {count} waits and {steps} steps",
        start.elapsed()
    );
    drop(waits);

    let start = Instant::now();
    let kernels: u64 = (stats::compute(&trace, None).kernels.iter())
        .map(|row| row.time.count)
        .sum();
    println!("stats: {:.2?} for {kernels} kernels", start.elapsed());
}
