//! Times the whole analysis: `cargo bench -p streamscope-analysis --bench hazards [-- NAME]`.
//!
//! Each workload runs at a tenth of its size and at its full size. Peak memory includes the trace
//! and never falls, so name one workload to read it. It comes from Linux's `/proc`.

use std::time::Instant;
use streamscope_analysis::analyse;
use streamscope_trace::scenario::{Scenario, reads, writes};
use streamscope_trace::{Access, Memory, Region, StreamId, StreamKind};

const SLOT: u64 = 4096;

type Workload = fn(&mut Scenario, u64);

const WORKLOADS: [(&str, Workload, u64); 9] = [
    ("storm", storm, 210_000),
    ("short-lived-streams", short_lived_streams, 10_000),
    ("racing-streams", racing_streams, 10_000),
    ("columns", columns, 10_000),
    ("one-race", one_race, 1_000_000),
    ("sliding-race", sliding_race, 1_000_000),
    ("growing-cache", growing_cache, 1_000_000),
    ("graph", graph, 1_000_000),
    ("ring", ring, 10_000_000),
];

fn streams<const N: usize>(s: &mut Scenario) -> [StreamId; N] {
    [(); N].map(|()| s.stream(StreamKind::NonBlocking))
}

fn storm(s: &mut Scenario, launches: u64) {
    let ([stream], data) = (streams(s), s.malloc(Memory::Device, 2 * SLOT));
    for _ in 0..launches {
        s.at_line(10).kernel(
            stream,
            "tiny",
            &[reads(data, SLOT), writes(data + SLOT, SLOT)],
        );
    }
}

/// 64 streams that pass data round a ring by events, and share weights. The host never waits, and
/// a slot is written again only once the news of its last read has gone round.
fn ring(s: &mut Scenario, operations: u64) {
    const STREAMS: usize = 64;
    let (streams, events) = (streams::<STREAMS>(s), [(); STREAMS].map(|()| s.event()));
    let (weights, data) = (
        s.malloc(Memory::Device, SLOT),
        s.malloc(Memory::Device, 1 << 30),
    );
    let slot = |stream: usize, index: u64| data + (stream as u64 * 512 + index % 512) * SLOT;
    for round in 0..operations / (8 * STREAMS as u64) {
        for (index, &stream) in streams.iter().enumerate() {
            let left = (index + STREAMS - 1) % STREAMS;
            s.at_line(10).wait(stream, events[left]);
            for step in 0..6 {
                let input = slot(left, (round + 511) * 6 + step);
                let output = slot(index, round * 6 + step);
                s.kernel(
                    stream,
                    "layer",
                    &[
                        reads(weights, SLOT),
                        reads(input, SLOT),
                        writes(output, SLOT),
                    ],
                );
            }
        }
        for (&stream, &event) in streams.iter().zip(&events) {
            s.at_line(20).record(stream, event);
        }
    }
}

/// Each stream does one job, and a lasting stream collects the results.
fn short_lived_streams(s: &mut Scenario, count: u64) {
    let ([main], data) = (streams(s), s.malloc(Memory::Device, (count + 1) * SLOT));
    for job in 1..=count {
        let ([stream], [done, collected]) = (streams(s), [s.event(), s.event()]);
        s.at_line(10).kernel(
            stream,
            "job",
            &[reads(data, SLOT), writes(data + job * SLOT, SLOT)],
        );
        s.record(stream, done);
        s.wait(main, done);
        s.kernel(main, "collect", &[reads(data, (job + 1) * SLOT)]);
        s.record(main, collected);
    }
}

fn racing_streams(s: &mut Scenario, count: u64) {
    let data = s.malloc(Memory::Device, SLOT);
    for _ in 0..count {
        let [stream] = streams(s);
        s.at_line(10)
            .kernel(stream, "update", &[reads(data, SLOT), writes(data, SLOT)]);
    }
}

/// Two streams write alternate columns of one matrix, so that all spans overlap and no bytes do.
fn columns(s: &mut Scenario, count: u64) {
    let (streams, data) = (streams::<2>(s), s.malloc(Memory::Device, count * SLOT));
    for column in 0..count {
        let region = Region::strided(data + 4 * column, 4, 1024, 4 * count);
        s.at_line(10).kernel(
            streams[column as usize % 2],
            "column",
            &[Access {
                region,
                ..writes(0, 0)
            }],
        );
    }
}

fn one_race(s: &mut Scenario, repeats: u64) {
    let ([a, b], data) = (streams(s), s.malloc(Memory::Device, SLOT));
    for _ in 0..repeats {
        s.at_line(10).kernel(a, "produce", &[writes(data, SLOT)]);
        s.kernel(b, "consume", &[reads(data, SLOT)]);
    }
}

/// Every read of the whole buffer races with all the writes of its slots so far.
fn sliding_race(s: &mut Scenario, repeats: u64) {
    let ([a, b], data) = (streams(s), s.malloc(Memory::Device, repeats * SLOT));
    for slot in 0..repeats {
        s.at_line(10)
            .kernel(a, "produce", &[writes(data + slot * SLOT, SLOT)]);
        s.kernel(b, "consume", &[reads(data, repeats * SLOT)]);
    }
}

/// Each step appends to a buffer and reads all of it, in one stream.
fn growing_cache(s: &mut Scenario, steps: u64) {
    let ([stream], data) = (streams(s), s.malloc(Memory::Device, (steps + 1) * SLOT));
    for step in 1..=steps {
        let accesses = [reads(data, step * SLOT), writes(data + step * SLOT, SLOT)];
        s.at_line(10).kernel(stream, "attend", &accesses);
    }
}

fn graph(s: &mut Scenario, launches: u64) {
    let (streams, data) = (streams::<2>(s), s.malloc(Memory::Device, 3 * SLOT));
    let slot = |index| data + index * SLOT;
    let nodes: [(&str, &[Access], &[u32]); 4] = [
        ("fork", &[writes(slot(0), SLOT)], &[]),
        ("left", &[reads(slot(0), SLOT), writes(slot(1), SLOT)], &[0]),
        (
            "right",
            &[reads(slot(0), SLOT), writes(slot(2), SLOT)],
            &[0],
        ),
        ("join", &[reads(slot(1), 2 * SLOT)], &[1, 2]),
    ];
    for launch in 0..launches as usize {
        s.at_line(10)
            .launch_graph(streams[launch % 2], 0.into(), &nodes);
        s.trace.graph_launches[launch].nodes = s.trace.graph_launches[0].nodes.clone();
    }
}

fn peak_mib() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

fn main() {
    let wanted = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'));
    for (name, workload, size) in WORKLOADS {
        if wanted.as_ref().is_some_and(|wanted| wanted != name) {
            continue;
        }
        for size in [size / 10, size] {
            let mut scenario = Scenario::default();
            workload(&mut scenario, size);
            let trace = scenario.finish();
            let start = Instant::now();
            let analysis = match std::env::args().any(|argument| argument == "--pace") {
                true => analyse(&trace),
                false => streamscope_analysis::analyse_for_timeline(&trace),
            };
            let findings = analysis.hazards.findings.len();
            println!(
                "{name:20} {:9} operations {:7.3} s {:5.0} MiB peak {findings} findings",
                trace.ops.len(),
                start.elapsed().as_secs_f64(),
                peak_mib().unwrap_or(f64::NAN),
            );
        }
    }
}
