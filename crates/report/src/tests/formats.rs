use super::MS;
use crate::*;
use anstream::adapter::strip_str;
use serde_json::{Value, json};
use streamscope_analysis::Subject;
use streamscope_analysis::hazards::{FindingKind, Rule};
use streamscope_trace::StreamKind::NonBlocking;
use streamscope_trace::scenario::Scenario;
use streamscope_trace::{Capabilities, Ending, Memory, Notice, OpId, Outcome, Timing, WorkKind};

const SOURCE: [(u32, &str); 5] = [
    (38, "  cudaStreamWaitEvent(b, ready);"),
    (39, "\tproduce<<<64, 256, 0, a>>>(mid);  // slow"),
    (40, "  cudaEventRecord(ready, a);"),
    (41, "  consume<<<64, 256, 0, b>>>(mid, out);"),
    (
        60,
        "  cudaMemcpyAsync(result, mid, bytes, cudaMemcpyDeviceToHost, a);",
    ),
];

/// A wait that comes too early, then a pageable download.
fn pipeline(with_source: bool) -> Trace {
    let mut s = Scenario::default();
    let (a, b, ready) = (s.stream(NonBlocking), s.stream(NonBlocking), s.event());
    let (mid, result) = (s.malloc(Memory::Device, 1 << 16), s.fresh_address(1 << 16));
    s.at_line(38).wait(b, ready);
    s.work_ns = 54 * MS;
    s.kernel(a, "produce", &[]);
    s.record(a, ready);
    s.work_ns = MS;
    s.kernel(b, "consume", &[]);
    let download = s.at_line(60).copy_async(a, result, mid, 1 << 16);
    s.block_until(s.trace.ops[download].end_ns);
    let mut trace = s.finish();
    let file = trace.names.intern_ref("scenario.cu");
    for (line, text) in SOURCE.into_iter().filter(|_| with_source) {
        trace.stacks.add_source_line(file, line, text.into());
    }
    trace
}

/// Written out here, so that these tests do not change with the wording of the hazard search.
fn race(trace: &Trace) -> FindingWords {
    let participant = |index: usize, label: &str| {
        let id = OpId::from(index);
        Participant {
            subject: Subject::Op(id),
            name: trace.name(trace.work(id).name).into(),
            stream: Some(trace.ops[id].stream),
            stack: trace.ops[id].stack,
            label: label.into(),
        }
    };
    FindingWords {
        index: 0,
        kind: FindingKind::Race,
        rule: Rule::UnorderedAccess,
        severity: Severity::Error,
        message: "`consume` may read memory before `produce` has written it".into(),
        count: 3,
        operations: vec![
            participant(1, "writes 64 KiB on stream 8"),
            participant(3, "reads the same bytes on stream 9"),
        ],
        related: vec![participant(0, "waits for nothing")],
        details: vec![("buffer", "64 KiB, allocated at scenario.cu:1".into())],
        fix: "move the wait after the record at line 40".into(),
        in_library: false,
    }
}

fn report<'a>(trace: &'a Trace, findings: Vec<FindingWords>, suppressions: &str) -> Report<'a> {
    let mut report = super::report(trace, "");
    report.words.findings = findings;
    let suppressions = Suppressions::parse(suppressions).unwrap();
    report.suppressed = suppressions.apply(trace, &mut report.words.findings);
    report
}

fn text_of(trace: &Trace, findings: Vec<FindingWords>) -> String {
    strip_str(&report(trace, findings, "").text(false)).to_string()
}

#[test]
fn a_race_and_a_stall() {
    let trace = pipeline(true);
    insta::assert_snapshot!(text_of(&trace, vec![race(&trace)]));
}

#[test]
fn without_source_the_sites_are_listed() {
    let trace = pipeline(false);
    insta::assert_snapshot!(text_of(&trace, vec![race(&trace)]));
}

#[test]
fn without_debug_information_there_is_a_hint() {
    let mut trace = pipeline(false);
    trace.calls.iter_mut().for_each(|call| call.stack = None);
    trace.ops.iter_mut().for_each(|op| op.stack = None);
    assert!(text_of(&trace, vec![race(&trace)]).contains("build the program with -g"));
    trace.processes.raw[0].capabilities.symbols = false;
    let cut = text_of(&trace, vec![race(&trace)]);
    assert!(cut.contains("lacks the symbols") && !cut.contains("-g"));
}

#[test]
fn a_hang() {
    let mut s = Scenario::default();
    s.work_ns = 3000 * MS;
    for (name, timing) in [("waiter", Timing::Running), ("setter", Timing::Untimed)] {
        let (stream, call) = (s.stream(NonBlocking), s.call("cudaLaunchHostFunc"));
        let op = s.submit(call, stream, name, WorkKind::HostFunction, &[]);
        s.trace.ops[op].timing = timing;
    }
    let sync = s.sync_device();
    s.trace.calls[sync].outcome = Outcome::UNFINISHED;
    s.trace.run.ending = Some(Ending::Timeout);
    insta::assert_snapshot!(text_of(&s.finish(), vec![]));
}

#[test]
fn a_failure_is_the_headline_and_no_verdict_is_given() {
    let mut trace = Scenario::default().finish();
    trace.run.notices.push(Notice {
        kind: NoticeKind::Failure,
        text: "CUPTI is held by another profiler".into(),
    });
    let expected = "recording failed: CUPTI is held by another profiler\n";
    assert_eq!(text_of(&trace, vec![]), expected);
}

#[test]
fn a_check_trace_with_losses_and_many_notes() {
    let mut trace = pipeline(true);
    trace.processes.raw[0].capabilities = Capabilities::CHECKED;
    trace.run.ending = Some(Ending::Signal(6));
    (trace.losses.truncated, trace.losses.dropped_records) = (true, 7);
    let note = FindingWords {
        severity: Severity::Note,
        ..race(&trace)
    };
    insta::assert_snapshot!(text_of(&trace, vec![note; 4]));
}

#[test]
fn text_from_the_program_cannot_steer_the_terminal() {
    let mut trace = pipeline(true);
    let file = trace.names.intern_ref("scenario.cu");
    trace.stacks.add_source_line(file, 41, "é\x1b[2J".into());
    let mut finding = race(&trace);
    finding.message = "\x1b[2J".into();
    finding.fix = "\x1b[2J".into();
    finding.operations[0].label = "\x1b[2J".into();
    let styled = report(&trace, vec![finding], "").text(true);
    assert!(!styled.contains("\x1b[2J"));
    assert_eq!(styled.matches("\\u{1b}[2J").count(), 5);
}

#[test]
fn json() {
    let trace = pipeline(true);
    let report = report(&trace, vec![race(&trace)], "");
    insta::assert_snapshot!(serde_json::to_string_pretty(&json::document(&report)).unwrap());
}

#[test]
fn sarif_points_at_the_primary_line_and_keeps_suppressed_findings() {
    let trace = pipeline(true);
    let file = "[[suppress]]\nname = 'produce'\nreason = 'known'";
    let sarif = sarif::document(&report(&trace, vec![race(&trace)], file));
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(
        [&result["ruleId"], &result["level"]],
        ["unordered-access", "error"]
    );
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "scenario.cu"}, "region": {"startLine": 41}})
    );
    assert_eq!(result["relatedLocations"].as_array().map(Vec::len), Some(2));
    assert_eq!(
        result["suppressions"][0]["justification"],
        Value::from("known")
    );
}

#[test]
fn a_suppression_hides_a_finding_when_all_its_keys_match() {
    let trace = pipeline(true);
    let hides = |keys: &str| {
        let file = format!("\u{feff}[[suppress]]\r\n{keys}\r\n");
        let report = report(&trace, vec![race(&trace)], &file);
        let is_hidden = report.highest_severity().is_none();
        assert_eq!(report.verdict().contains("1 suppressed"), is_hidden);
        assert_eq!(report.suppressed.unused_entries.is_empty(), is_hidden);
        is_hidden
    };
    for keys in [
        "rule = 'unordered-*'",
        "name = 'prod*'\r\nsite = 'scenario.cu:41'",
        "site = '*.cu'",
        "site = 'main'",
        "site = 'scenario.cu:41:3'",
        "site = 'scenario.cu:38:3'",
    ] {
        assert!(hides(keys), "{keys}");
    }
    for keys in [
        "rule = 'unordered-access'\r\nname = 'other'",
        "site = 'scenario.cu:4'",
        "site = 'ario.cu'",
        "site = 'scenario.cu:38'",
        "site = 'scenario.cu:4:41'",
    ] {
        assert!(!hides(keys), "{keys}");
    }
}

#[test]
fn a_suppression_can_spell_out_a_cpp_name() {
    let hides = |name: &str, pattern: &str| {
        let mut trace = pipeline(true);
        let consume = OpId::from(3);
        let site = streamscope_trace::Frame {
            function: trace.names.intern_ref(name),
            ..*trace.stacks.site(trace.ops[consume].stack).unwrap()
        };
        trace.ops[consume].stack = Some(trace.stacks.push(None, site));
        let file = format!("[[suppress]]\nsite = '{pattern}'");
        report(&trace, vec![race(&trace)], &file)
            .findings()
            .is_empty()
    };
    for name in [
        "run(float**, int)",
        "Grid::operator[](int)",
        "f(int (&) [3])",
    ] {
        assert!(hides(name, name) && !hides("other", name), "{name}");
    }
    assert!(hides("run(float**, int)", "*(float**, *"));
    assert!(hides("Grid::operator[](int)", "*::operator[]*"));
    assert!(hides("step2", "step[0-9]"));
}

#[test]
fn a_name_can_neither_flood_the_terminal_nor_reorder_its_text() {
    let (mut p, a, b) = super::program::program();
    let (name, buffer) = (format!("\u{202e}{}", "k".repeat(100_000)), p.buffer);
    p.work_ns = 50 * MS;
    p.kernel(a, &name, &[streamscope_trace::scenario::writes(buffer, 4)]);
    p.consume(b);
    p.sync_stream(a);
    let text = super::report(&p.trace, "").text(true);
    assert!(text.len() < 6_000 && !text.contains('\u{202e}'), "{text}");
    assert!(text.contains("kkk` has written it") && text.contains("\\u{202e}kkk"));
    assert_eq!(
        super::json_of(&p.trace)["findings"][0]["operations"][0]["name"],
        name
    );
}

#[test]
fn the_library_that_recorded_is_named() {
    let mut trace = pipeline(true);
    let text = "Sanitizer API 13.4, from /opt/libsanitizer-public.so";
    trace.run.notices.push(Notice {
        kind: NoticeKind::Library,
        text: text.into(),
    });
    assert!(text_of(&trace, vec![]).contains(text));
}

#[test]
fn mistakes_in_a_suppression_file_are_named() {
    for (file, expected) in [
        ("[[suppress]]\nrul = 'x'", "unknown field `rul`"),
        ("[[suppress]]\n\nname = '[a'", "line 3"),
        ("[[suppress]]\nreason = 'x'", "would hide everything"),
        ("[[suppress]]\nrule = 'race'", "there are: unordered-access"),
        ("[[supress]]", "expected `suppress`"),
    ] {
        let error = Suppressions::parse(file).err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn explain_prints_one_section_or_lists_them() {
    let section = explain::section("memory-free").unwrap();
    assert!(section.starts_with("## memory-free") && section.matches("## ").count() == 1);
    for rule in Rule::ALL {
        assert!(explain::find(rule.id()).is_some(), "{rule:?}");
    }
    let error = explain::section("pageable").unwrap_err();
    assert!(
        error.contains("pageable-copy, host-to-host-copy"),
        "{error}"
    );
}
