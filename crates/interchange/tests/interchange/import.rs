use crate::import;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::io::Write;
use streamscope_interchange::chrome;
use streamscope_trace::*;

const PROFILE: &str = include_str!("profile.json");

/// Every call, operation, sync and range, in the order of the tables.
pub fn listing(trace: &Trace) -> Vec<String> {
    let call_name =
        |call: Option<CallId>| call.map_or("-", |call| trace.name(trace.calls[call].name));
    let calls = trace.calls.iter().map(|call| {
        format!(
            "{}{} {}..{}",
            ">".repeat(call.depth.into()),
            trace.name(call.name),
            call.start_ns,
            call.end_ns
        )
    });
    let ops = trace.ops.iter_enumerated().map(|(id, op)| {
        let (name, stream) = (
            trace.name(trace.work(id).name),
            trace.streams[op.stream].number,
        );
        format!(
            "{name} on {stream} by {} {}..{}",
            call_name(op.call),
            op.start_ns,
            op.end_ns
        )
    });
    let syncs = trace.host_events.iter().map(|event| match event.kind {
        HostEventKind::SyncStream { stream, .. } => {
            format!("sync of {}", trace.streams[stream].number)
        }
        other => format!("{other:?}"),
    });
    let ranges = trace.slices.iter().map(|range| {
        format!(
            "[{}] {}..{}",
            trace.name(range.name),
            range.start_ns,
            range.end_ns
        )
    });
    calls.chain(ops).chain(syncs).chain(ranges).collect()
}

fn events() -> Vec<&'static str> {
    let lines = PROFILE.lines().filter(|line| line.starts_with("{\"ph\""));
    lines.map(|line| line.trim_end_matches(',')).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn refusal(file: impl AsRef<[u8]>) -> String {
    chrome::import(file.as_ref(), &|_| ())
        .unwrap_err()
        .to_string()
}

#[test]
fn a_profile_becomes_calls_operations_syncs_and_ranges() {
    let trace = import(PROFILE);
    assert_eq!(
        listing(&trace),
        [
            "cudaStreamIsCapturing 1000..1000",
            "cudaMemcpy 1000..10000",
            "cudaEventRecord 20000..21000",
            "cudaStreamWaitEvent 22000..23000",
            "cudaLaunchKernel 30000..34000",
            ">cuLaunchKernel 30000..34000",
            "cudaEventQuery 34000..34000",
            "cudaStreamSynchronize 40000..205000",
            "memset on 7 by - 5000..6000",
            "upload on 7 by cudaMemcpy 8000..198000",
            "record event on 7 by cudaEventRecord 20000..21000",
            "wait for event on 9 by cudaStreamWaitEvent 22000..23000",
            "consume on 9 by cuLaunchKernel 200500..200750",
            "sync of 9",
            "[step \"é\"] 0..400000",
            "[aten::copy_] 0..12001",
        ]
    );
    assert_eq!(
        (trace.made_by(), trace.run.unix_ns),
        ("import", 1_712_867_402_367_000_007)
    );
    let [process] = &trace.processes.raw[..] else {
        panic!("{:?}", trace.processes)
    };
    assert_eq!(
        (process.pid, process.rank, &*process.command[0]),
        (40, Some(3), "python")
    );
    assert_eq!(
        (&*trace.threads.raw[0].name, &*trace.devices.raw[0].name),
        ("main", "A GPU")
    );
    let WorkKind::Copy(upload) = &trace.work(1.into()).kind else {
        panic!()
    };
    assert_eq!(
        (upload.bytes, upload.source, upload.synchronous),
        (4096, Memory::Pageable, true)
    );
}

#[test]
fn every_way_of_saving_it_gives_the_same_trace() {
    let joined = events().join(",\n");
    let sorted_keys = events().into_iter().rev().map(|event| {
        serde_json::to_string_pretty(
            &serde_json::from_str::<BTreeMap<String, &RawValue>>(event).unwrap(),
        )
        .unwrap()
    });
    let (head, tail) = PROFILE.split_at(700);
    for (shape, file) in [
        ("gzip", gzip(PROFILE)),
        ("two gzip members", [gzip(head), gzip(tail)].concat()),
        (
            "BOM and CRLF",
            format!("\u{feff}{}", PROFILE.replace('\n', "\r\n")).into(),
        ),
        (
            "UTF-16",
            (format!("\u{feff}{PROFILE}").encode_utf16())
                .flat_map(u16::to_le_bytes)
                .collect(),
        ),
        (
            "saved again by Python",
            (PROFILE
                .replace("\"A GPU\"", "null, \"clock\": NaN")
                .replace("\"python\"", "null"))
            .into(),
        ),
        ("bare", format!(" [{joined}]\n").into()),
        ("unterminated", format!("[{joined}").into()),
        ("unterminated after a comma", format!("[{joined},\n").into()),
        (
            "other orders",
            format!("[{}]", sorted_keys.collect::<Vec<_>>().join(",")).into(),
        ),
        (
            "integers as floats",
            PROFILE
                .replace(": 14", ": 14.0")
                .replace("\"tid\": 41", "\"tid\": \"41\"")
                .into(),
        ),
    ] {
        assert!(
            shape.contains("gzip") || chrome::recognises(&file),
            "{shape}"
        );
        assert_eq!(listing(&import(file)), listing(&import(PROFILE)), "{shape}");
    }
}

#[test]
fn the_edge_of_the_window_may_fall_anywhere() {
    let file = format!(
        r#"{{"x": -1.5e+3, "baseTimeNanoseconds": 12345, "traceEvents": [{}, {}]}}"#,
        events()[1],
        r#"{"ph": "X", "name": "é{"a": "b"}\", "pid": 1, "tid": 1, "ts": 1, "dur": 1}"#
    );
    let expected = import(&file);
    for cut in 0..file.len() {
        let trace = import(" ".repeat((256 << 10) - cut) + &file);
        assert_eq!(
            (listing(&trace), trace.run.unix_ns),
            (listing(&expected), expected.run.unix_ns)
        );
    }
}

/// The profiler puts the bytes of a name between quotes as they are.
#[test]
fn a_name_that_is_no_json_is_taken_as_it_stands() {
    let verbatim = |name: &'static str| (name.as_bytes(), name);
    for (written, name) in [
        (
            &b"config.py(0): \xff\xc3"[..],
            "config.py(0): \u{fffd}\u{fffd}",
        ),
        verbatim("\0\x01\ttab\r\nline"),
        verbatim(r"torch\nn\modules\linear.py(1): forward"),
        verbatim(r"C:\users\u12"),
        verbatim(r"ends in \"),
        verbatim(r"\"),
        verbatim("Library(\"_test\", \"IMPL\")\n(1): <module>"),
        verbatim(r#"{"device": "cpu", "dtype": ["float32"]}(12): run"#),
        verbatim(r#"say "hi""#),
        (br"a\ud800b \u00e9\\", "a\u{fffd}\u{fffd}\u{fffd}b é\\"),
        (b"\\\"quoted\\\"\t", "\"quoted\"\t"),
    ] {
        for shape in [
            r#"[{"ph": "X", "name": "@", "pid": 1, "tid": 1, "ts": 1, "dur": 2}, NEXT]"#,
            r#"[{"ph": "X", "pid": 1, "tid": 1, "ts": 1, "dur": 2, "name": "@"}, NEXT]"#,
            r#"[{"ph":"B","name":"@","pid":1,"tid":1,"ts":1},{"ph":"E","pid":1,"tid":1,"ts":3},NEXT]"#,
            r#"{"traceEvents": [NEXT, {"ph": "X", "pid": 1, "tid": 1, "ts": 1, "dur": 2, "name": "@"}]}"#,
        ] {
            let next = r#"{"ph": "X", "name": "next", "pid": 1, "tid": 1, "ts": 5, "dur": 1}"#;
            let shape = shape.replace("NEXT", next);
            let (before, after) = shape.split_once('@').unwrap();
            assert_eq!(
                listing(&import(
                    [before.as_bytes(), written, after.as_bytes()].concat()
                )),
                [&format!("[{name}] 0..2000"), "[next] 4000..5000"],
                "{shape}"
            );
        }
    }
}

#[test]
fn other_strings_and_missing_values_are_mended_too() {
    let trace = import(
        r#"{"traceEvents": [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "a\udc00"}},
        {"ph": "X", "name": "op", "pid": 1, "tid": 1, "ts": 1, "dur": 1, "args": {"Inputs": ["\d", "", "\"], "Group": , "x": 1}},
        {"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "ts": 2, "dur": 1, "args": {"blocks per SM": -nan, "stream": 7, "warps per SM": inf}}
        ], "traceName": "C:\logs\run.json"
        }"#,
    );
    assert_eq!(listing(&trace), ["k on 7 by - 1000..2000", "[op] 0..1000"]);
    assert!(trace.threads.raw[0].name.starts_with("a\u{fffd}"));
    assert!(trace.run.notices[0].text.contains("not valid JSON: 4"));
}

#[test]
fn work_at_time_zero_is_untimed() {
    for (clock, lost) in [
        (1_700_000_000_000_000_i64, r#""ts": 0, "dur": 0"#),
        (
            1_700_000_000_000_000,
            r#""ts": 0.000, "dur": 1700000000000015"#,
        ),
        (100, r#""ts": 0, "dur": 0"#),
    ] {
        let trace = import(format!(
            r#"[{{"ph": "X", "cat": "kernel", "name": "lost", "pid": 0, "tid": 7, {lost}, "args": {{"correlation": 2}}}},
            {{"ph": "X", "cat": "gpu_memset", "name": "Memset", "pid": 0, "tid": 7, {lost}}},
            {{"ph": "X", "cat": "kernel", "name": "kept", "pid": 0, "tid": 7, "ts": {}, "dur": 3, "args": {{"correlation": 1}}}},
            {{"ph": "X", "cat": "cuda_runtime", "name": "first", "pid": 1, "tid": 1, "ts": {clock}, "dur": 1, "args": {{"correlation": 1}}}},
            {{"ph": "X", "cat": "cuda_runtime", "name": "second", "pid": 1, "tid": 1, "ts": {}, "dur": 1, "args": {{"correlation": 2}}}}]"#,
            clock + 5,
            clock + 2,
        ));
        assert_eq!(
            listing(&trace)[2..],
            [
                "memset on 7 by - 0..0",
                "kept on 7 by first 5000..8000",
                "lost on 7 by second 2000..3000"
            ]
        );
        let timings: Vec<_> = trace.ops.iter().map(|op| op.timing).collect();
        assert_eq!(timings, [Timing::Untimed, Timing::Timed, Timing::Untimed]);
    }
}

#[test]
fn zero_is_a_time_only_on_a_clock_that_starts_near_it() {
    let ranges = |ts: i64| {
        listing(&import(format!(
            r#"[{{"ph": "X", "name": "a", "ts": 0, "dur": 2}}, {{"ph": "X", "name": "b", "ts": {ts}, "dur": 1}}]"#
        )))
    };
    assert_eq!(ranges(5), ["[a] 0..2000", "[b] 5000..6000"]);
    assert_eq!(ranges(7_337_716_000_000), ["[b] 0..1000"]);
}

#[test]
fn a_malformed_file_is_refused_with_the_position() {
    let far = format!("[{}{{\"ph\" 1}}]", "{\"ph\": \"C\"},\n".repeat(30_000));
    let deep = format!("[{{\"ph\": \"C\", \"args\": {}", "[".repeat(1 << 20));
    for (file, message) in [
        (
            "[{\"ph\": \"X\",\n  \"ts\": 1 2}]",
            "line 2, column 11: expected `,` or `}`",
        ),
        (&far, "line 30001, column 7: expected `:`"),
        (
            "[\n {\"ph\": \"X\", \"ts\": \"soon\"}]",
            "line 2, column 2: `ts` must be a number of microseconds",
        ),
        (
            r#"[{"ph": "X", "ts": 9e15}]"#,
            "line 1, column 2: `ts` must be a number of microseconds up to 4e15, not 9e15",
        ),
        (
            r#"[{"ph": "X", "dur": 1}]"#,
            "line 1, column 2: this event has no `ts`",
        ),
        (
            r#"[{"ph": "X", "ts": 1, "cat": "kernel", "args": {"stream": []}}]"#,
            "line 1, column 61: expected an integer",
        ),
        (
            r#"[{"name": "a"}]"#,
            "line 1, column 14: missing field `ph`",
        ),
        (
            r#"[{"ph": "C"} {"ph": "C"}]"#,
            "line 1, column 14: expected `,` or `]`",
        ),
        (
            r#"[{"ph": "X", "ts": 1"#,
            "line 1, column 20: the file ends too early",
        ),
        (
            r#"{"traceEvents": [{"ph": "C"}"#,
            "line 1, column 29: the file ends too early",
        ),
        (
            r#"[{"ph": "X", "name": "open, "pid": 1, "ts": 1}, {"ph": "X", "name": "b", "ts": 2}]"#,
            "line 1, column 30: expected `,` or `}`",
        ),
        ("[1]", "line 1, column 2: expected an event"),
        (
            "[] []",
            "line 1, column 4: expected nothing after the trace",
        ),
        (r#"{"findings": []}"#, "this JSON has no `traceEvents`"),
        (
            &deep,
            "line 1, column 149: the nesting passes the limit of 128 levels",
        ),
    ] {
        let said = refusal(file);
        assert!(said.starts_with(message), "`{said}` is not `{message}`");
    }
    let packed = gzip(PROFILE);
    assert!(refusal(&packed[..packed.len() - 3]).contains("the gzip data is damaged or cut short"));
}

#[test]
fn no_prefix_of_an_object_passes_for_a_trace() {
    for length in 0..PROFILE.trim_end().len() {
        assert!(
            refusal(&PROFILE.as_bytes()[..length]).contains("ends too early"),
            "{length}"
        );
    }
}
