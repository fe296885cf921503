//! What a script or a code scanner may conclude from a report.

use super::program::{Program, program};
use super::{json_of, report, text_of};
use crate::Words;
use serde_json::Value;
use streamscope_trace::StreamKind::NonBlocking;
use streamscope_trace::{Capabilities, Ending, GapCause, Notice, NoticeKind, Trace};

fn correct() -> Program {
    let (mut p, a, _) = program();
    p.produce(a);
    p.trace.run.ending = Some(Ending::Exit(Some(0)));
    p
}

#[test]
fn every_loss_but_a_window_keeps_a_run_from_passing() {
    let why = |lose: &dyn Fn(&mut Program)| {
        let mut p = correct();
        lose(&mut p);
        let (why, sarif) = (
            report(&p.trace, "").incompleteness(),
            report(&p.trace, "").sarif(),
        );
        assert_eq!(
            sarif["runs"][0]["invocations"][0]["executionSuccessful"],
            why.is_none()
        );
        why
    };
    assert_eq!(why(&|_| {}), None);
    assert_eq!(why(&|p| p.gap(GapCause::Window)), None);
    use GapCause::{Cut, Damage, Overflow, SizeLimit, WriteFailed};
    for cause in [Overflow, SizeLimit, WriteFailed, Damage, Cut] {
        assert!(why(&|p| p.gap(cause)).is_some_and(|why| !why.is_empty()));
    }
    let failure = Notice {
        kind: NoticeKind::Failure,
        text: "a child could not be recorded".into(),
    };
    for (found, expected) in [
        (
            why(&|p| p.trace.losses.truncated = true),
            "the file stops before the run did",
        ),
        (
            why(&|p| p.trace.losses.damaged_bytes = 9),
            "the file is damaged",
        ),
        (
            why(&|p| p.trace.losses.dropped_records = 1),
            "records were dropped",
        ),
        (
            why(&|p| p.trace.run.notices.push(failure.clone())),
            "the recording failed",
        ),
        (
            why(&|p| *p.trace = Trace::default()),
            "nothing was recorded",
        ),
    ] {
        assert_eq!(found.as_deref(), Some(expected));
    }
}

#[test]
fn no_reader_is_told_that_an_import_has_no_hazards() {
    let mut p = correct();
    p.set_capabilities(Capabilities::IMPORTED);
    let alone = p.trace.clone();
    p.new_process();
    let stream = p.stream(NonBlocking);
    p.produce(stream);
    p.trace.run.ending = None;
    p.trace.processes.raw[1].ending = Some(Ending::Exit(Some(0)));
    for trace in [&alone, &p.trace] {
        let headline = Words::new(trace, &streamscope_analysis::analyse(trace)).headline;
        for text in [text_of(trace), headline] {
            assert!(text.contains("checked"), "{text}");
            assert!(
                !text.contains("no hazards") && !text.contains("killed"),
                "{text}"
            );
        }
        assert_eq!(json_of(trace)["coverage"]["hazards_checked"], false);
        assert!(report(trace, "").incompleteness().is_some());
    }
}

/// The same race at each of `lines`, in a file whose lines all read the same.
fn races(lines: &[u32]) -> Trace {
    let (mut p, a, b) = program();
    let file = p.trace.names.intern_ref("scenario.cu");
    for &line in lines {
        p.at_line(line);
        p.produce(a);
        p.consume(b);
        p.sync_device();
        (p.trace.stacks).add_source_line(file, line, "produce<<<1, 1, 0, a>>>(x);".into());
    }
    p.scenario.finish()
}

fn results(trace: &Trace) -> Vec<Value> {
    let sarif = report(trace, "").sarif();
    sarif["runs"][0]["results"].as_array().unwrap().clone()
}

#[test]
fn a_fingerprint_survives_moved_lines_and_another_order_and_is_never_shared() {
    let fingerprints = |lines: &[u32]| -> Vec<Value> {
        let results = results(&races(lines)).into_iter();
        results
            .map(|r| r["partialFingerprints"]["primaryLocationLineHash"].clone())
            .collect()
    };
    let (before, mut after) = (fingerprints(&[10, 20]), fingerprints(&[45, 35]));
    assert!(before[0].is_string() && before[0] != before[1]);
    after.reverse();
    assert_eq!(before, after);
}

#[test]
fn every_location_has_a_file_and_a_source_file_comes_first() {
    let files = |trace: &Trace| -> Vec<Value> {
        let result = results(trace).remove(0);
        let locations = ["locations", "relatedLocations"].map(|key| result[key][0].clone());
        locations
            .map(|it| it["physicalLocation"]["artifactLocation"]["uri"].clone())
            .into()
    };
    let mut trace = races(&[10]);
    trace.run.command = vec!["/project/build/my app".into()];
    trace.ops.raw[1].stack = None;
    assert_eq!(files(&trace), ["scenario.cu", "build/my%20app"]);
    trace.ops.raw[0].stack = None;
    assert_eq!(files(&trace), ["build/my%20app"; 2]);
}

#[test]
fn a_copy_of_no_bytes_lacks_no_span() {
    let lacking = [0, 8].map(|bytes| {
        let mut s = streamscope_trace::scenario::Scenario::default();
        let (host, device) = (
            s.fresh_address(8),
            s.malloc(streamscope_trace::Memory::Device, 8),
        );
        let copy = s.copy_async(s.legacy, device, host, bytes);
        s.trace.ops[copy].timing = streamscope_trace::Timing::Untimed;
        crate::untimed_ops(&s.finish()).count()
    });
    assert_eq!(lacking, [0, 1]);
}
