use crate::{import, source};
use proptest::prelude::*;
use serde_json::Value;
use streamscope_analysis::hazards::{Finding, FindingKind, Rule, Severity, Verdict};
use streamscope_analysis::{Analysis, Subject, analyse};
use streamscope_interchange::{Selection, chrome};
use streamscope_trace::scenario::Scenario;
use streamscope_trace::*;

fn export(trace: &Trace, analysis: &Analysis, selection: Selection) -> Vec<u8> {
    let mut file = Vec::new();
    chrome::export(source(trace, analysis, selection), &mut file).unwrap();
    file
}

fn events(file: &[u8]) -> Vec<Value> {
    let mut file: Value = serde_json::from_slice(file).unwrap();
    serde_json::from_value(file["traceEvents"].take()).unwrap()
}

/// Each span with its place, sorted.
fn spans(trace: &Trace) -> Vec<String> {
    let process = |id: ProcessId| (trace.processes[id].pid, trace.processes[id].rank);
    let thread = |id: ThreadId| {
        (
            process(trace.threads[id].process),
            trace.threads[id].os_id,
            &trace.threads[id].name,
        )
    };
    let calls = trace.calls.iter().map(|call| {
        let site = trace.stacks.site(call.stack).map(|site| site.line);
        let facts = (
            trace.name(call.name),
            thread(call.thread),
            call.api,
            call.depth,
            call.outcome,
            site,
        );
        format!("{} {} {facts:?}", call.start_ns, call.end_ns)
    });
    let ops = trace
        .ops
        .iter()
        .filter(|op| op.timing != Timing::Untimed)
        .map(|op| {
            let work = &trace.works[op.work];
            let what = match &work.kind {
                WorkKind::Kernel(kernel) => {
                    format!("{} {:?}", trace.name(kernel.full_name), kernel.grid)
                }
                other => format!("{} {other:?}", trace.name(work.name)),
            };
            let call = op
                .call
                .map(|call| trace.calls[trace.outermost(call)].start_ns);
            let place = (
                process(trace.process_of(op.stream)),
                trace.stream_label(op.stream),
            );
            format!(
                "{} {} {what} {place:?} {:?} {call:?}",
                op.start_ns, op.end_ns, op.timing
            )
        });
    let ranges = trace.slices.iter().map(|range| {
        let facts = (
            trace.name(range.name),
            range.domain.map(|domain| trace.name(domain)),
            thread(range.thread),
        );
        format!("{} {} {facts:?}", range.start_ns, range.end_ns)
    });
    let mut spans: Vec<_> = calls.chain(ops).chain(ranges).collect();
    spans.sort();
    spans
}

/// Two ranks with the same pid, thread id and stream numbers, as on two hosts.
pub fn two_ranks() -> (Scenario, [(ThreadId, StreamId); 3]) {
    let mut run = Scenario::default();
    run.trace.run.unix_ns = 1_790_857_026_000_000_001;
    let side = run.stream(StreamKind::NonBlocking);
    run.trace.streams[side].name = Some("side \"(b)\"\n".into());
    run.trace.processes.raw[0].rank = Some(0);
    let (first, context, legacy) = (run.thread, run.context, run.legacy);
    let process = run.new_process();
    let (thread, other) = (run.thread, run.legacy);
    (run.process, run.thread, run.context, run.legacy) = (0.into(), first, context, legacy);
    (
        run.trace.processes[process].pid,
        run.trace.processes[process].rank,
    ) = (100, Some(1));
    (
        run.trace.threads[thread].os_id,
        run.trace.streams[other].number,
    ) = (100, 7);
    let places = [(first, legacy), (first, side), (thread, other)];
    (run, places)
}

/// Spans overlap freely, on streams and on threads.
fn random_trace(steps: &[(u8, usize, i64, i64)]) -> Trace {
    let (mut run, places) = two_ranks();
    for &(step, place, delay_ns, length_ns) in steps {
        let stream;
        (run.thread, stream) = places[place];
        let start_ns = run.now_ns + delay_ns;
        let op = match step {
            0 => run.kernel(stream, "k<\"\\\u{1b}é>", &[]),
            1 => {
                let device = run.malloc(Memory::Device, 64);
                run.copy_async(stream, device, 0x1000, 64)
            }
            2 => {
                let outer = run.call("cudaLaunchHostFunc");
                let name = run.trace.names.intern_ref("cuLaunchHostFunc");
                let inner = Call {
                    name,
                    api: Api::Driver,
                    depth: 1,
                    ..run.trace.calls[outer]
                };
                let inner = run.trace.calls.push_and_get_key(inner);
                run.submit(inner, stream, "fill", WorkKind::HostFunction, &[])
            }
            3 => {
                let call = run.sync_stream(stream);
                run.trace.calls[call].outcome =
                    [Outcome::UNFINISHED, Outcome(700), Outcome::SUCCESS][place];
                continue;
            }
            _ => {
                let name = run.trace.names.intern_ref("range");
                let domain = [None, Some("cpu_op"), Some("nccl")][place]
                    .map(|name| run.trace.names.intern_ref(name));
                let end_ns = start_ns + length_ns / 500 * 500;
                let slice =
                    run.trace
                        .add_slice(run.thread, SliceKind::Range, name, start_ns..end_ns);
                run.trace.slices[slice].domain = domain;
                continue;
            }
        };
        let op = &mut run.trace.ops[op];
        (op.start_ns, op.end_ns) = (start_ns, start_ns + length_ns);
        op.timing = if length_ns % 7 == 0 {
            Timing::Running
        } else {
            Timing::Timed
        };
    }
    run.trace.slices.sort_by_key(|range| range.start_ns);
    run.finish()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn slices_nest_and_every_span_comes_back(
        steps in proptest::collection::vec((0..6u8, 0..3usize, 0..3_000i64, 0..9_000i64), 0..40)
    ) {
        let trace = random_trace(&steps);
        let file = export(&trace, &analyse(&trace), Selection::default());
        let back = import(&file);
        assert_eq!(spans(&back), spans(&trace));
        assert_eq!(back.run.unix_ns, trace.run.unix_ns);

        let ns = |time: &Value| (time.as_f64().unwrap() * 1e3).round() as i64;
        let events = events(&file);
        let slices = events.iter().filter(|event| event["ph"] == "X");
        let slices: Vec<_> = slices.map(|e| ([&e["pid"], &e["tid"]], ns(&e["ts"]), ns(&e["ts"]) + ns(&e["dur"]))).collect();
        for a in &slices {
            for b in &slices {
                assert!(!(a.0 == b.0 && a.1 < b.1 && b.1 < a.2 && a.2 < b.2), "{a:?} crosses {b:?}");
            }
        }
    }
}

/// `consume` waits for `produce`, and the host for `consume`.
pub fn pipeline() -> (Trace, Analysis) {
    let (mut run, [(_, first), (_, second), (thread, other)]) = two_ranks();
    run.work_ns = 5_000_000;
    let (ready, done) = (run.event(), run.event());
    let produce = run.kernel(first, "produce", &[]);
    run.record(first, ready);
    run.wait(second, ready);
    run.kernel(second, "consume", &[]);
    run.record(second, done);
    run.sync_event(done);
    run.thread = thread;
    run.kernel(other, "elsewhere", &[]);
    let trace = run.finish();
    let mut analysis = analyse(&trace);
    analysis.hazards.findings = vec![Finding {
        rule: Rule::RedundantSync,
        kind: FindingKind::ApiMisuse,
        severity: Severity::Note,
        count: 1,
        at_fault: vec![Subject::Op(produce)],
        missing_edge: None,
        in_library: false,
        verdict: Verdict::RedundantWait(produce),
    }];
    (trace, analysis)
}

#[test]
fn arrows_and_marks_lie_on_their_slices() {
    let (trace, analysis) = pipeline();
    let events = events(&export(&trace, &analysis, Selection::default()));
    let slice_at = |mark: &Value| {
        let is_here = |slice: &&Value| {
            slice["ph"] == "X"
                && ["pid", "tid", "ts"]
                    .iter()
                    .all(|key| slice[key] == mark[key])
        };
        events.iter().find(is_here).unwrap()["name"]
            .as_str()
            .unwrap()
    };
    let arrows = events
        .iter()
        .filter(|event| event["ph"] == "f")
        .map(|head| {
            let tail = events
                .iter()
                .find(|tail| tail["ph"] == "s" && tail["id"] == head["id"])
                .unwrap();
            format!(
                "{} {} {}",
                slice_at(tail),
                head["cat"].as_str().unwrap(),
                slice_at(head)
            )
        });
    assert_eq!(
        arrows.collect::<Vec<_>>(),
        [
            "cudaLaunchKernel ac2g produce",
            "cudaLaunchKernel ac2g consume",
            "produce event_wait consume",
            "cudaLaunchKernel ac2g elsewhere"
        ]
    );
    let finding = events
        .iter()
        .find(|event| event["name"] == "note[redundant-sync]")
        .unwrap();
    assert_eq!(
        (slice_at(finding), &finding["args"]["line"]),
        ("produce", &1.into())
    );
}

#[test]
fn stalls_are_marked_and_found_again() {
    let (trace, analysis) = pipeline();
    let file = export(&trace, &analysis, Selection::default());
    let marks = events(&file)
        .into_iter()
        .filter(|event| event["cat"] == "streamscope_stall");
    assert_eq!(marks.count(), analysis.waits.waits.len());
    let stalls = |trace: &Trace| {
        let words = streamscope_report::Words::new(trace, &analyse(trace));
        Vec::from_iter(
            words
                .stalls
                .into_iter()
                .map(|stall| (stall.call, stall.title)),
        )
    };
    let found_again = stalls(&import(&file));
    assert!(
        found_again
            .iter()
            .any(|(call, _)| call == "cudaEventSynchronize")
    );
    assert_eq!(found_again, stalls(&trace));
}

#[test]
fn a_selection_keeps_whole_the_spans_that_touch_it() {
    let (trace, analysis) = pipeline();
    let kernels = |selection| {
        let events = events(&export(&trace, &analysis, selection));
        let ends = |phase| events.iter().filter(|event| event["ph"] == phase).count();
        assert_eq!(ends("s"), ends("f"));
        let kernels = events.iter().filter(|event| event["cat"] == "kernel");
        kernels
            .map(|kernel| format!("{} {}", kernel["name"].as_str().unwrap(), kernel["dur"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        kernels(Selection {
            from_ns: Some(6_000_000),
            to_ns: Some(7_000_000),
            rank: None
        }),
        ["consume 5000.0"]
    );
    assert_eq!(
        kernels(Selection {
            rank: Some(1),
            ..Selection::default()
        }),
        ["elsewhere 5000.0"]
    );
}
