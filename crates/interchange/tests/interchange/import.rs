use crate::import;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::io::Write;
use streamscope_interchange::chrome;
use streamscope_trace::*;

const PROFILE: &str = include_str!("profile.json");

/// Every call, operation, sync and range, in the order of the tables.
fn listing(trace: &Trace) -> Vec<String> {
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
fn slices_have_their_kinds_and_parents() {
    let trace = import(
        r#"[{"ph": "X", "cat": "cpu_op", "name": "aten::add", "ts": 3, "dur": 1},
        {"ph": "X", "cat": "python_function", "name": "a.py(1): f", "ts": 2, "dur": 3},
        {"ph": "X", "cat": "user_annotation", "name": "step", "ts": 1, "dur": 5},
        {"ph": "X", "cat": "loader", "name": "next", "ts": 6, "dur": 1}]"#,
    );
    let slices = trace
        .slices
        .iter()
        .map(|slice| (slice.kind, slice.parent.map(SliceId::index)));
    assert_eq!(
        Vec::from_iter(slices),
        [
            (SliceKind::Range, None),
            (SliceKind::Function, Some(0)),
            (SliceKind::Operator, Some(1)),
            (SliceKind::Other, None)
        ]
    );
}

#[test]
fn a_slice_is_exported_by_its_kind_and_with_its_arguments() {
    let mut run = scenario::Scenario::default();
    let [name, odd, shapes, broken] =
        ["aten::add", "a\"b", "[[2, 3]]", "[2"].map(|text| run.trace.names.intern_ref(text));
    let arguments = [
        (odd, Value::Json(shapes)),
        (shapes, Value::Json(broken)),
        (name, Value::Integer(7)),
    ];
    let slice = run
        .trace
        .add_slice(run.thread, SliceKind::Operator, name, 0..1000);
    run.trace.slices[slice].arguments = run
        .trace
        .add_arguments(&arguments.map(|(name, value)| Argument { name, value }));
    let (trace, mut file) = (run.finish(), Vec::new());
    chrome::export(
        crate::source(&trace, &Default::default(), Default::default()),
        &mut file,
    )
    .unwrap();

    let json: serde_json::Value = serde_json::from_slice(&file).unwrap();
    let mut events = json["traceEvents"].as_array().unwrap().iter();
    let event = events.find(|event| event["cat"] == "cpu_op").unwrap();
    assert_eq!(
        event["args"],
        serde_json::json!({"a\"b": [[2, 3]], "[[2, 3]]": "[2", "aten::add": 7})
    );
    assert_eq!(import(file).slices.raw[0].kind, SliceKind::Operator);
}

#[test]
fn begins_pair_with_ends_and_the_rest_run_to_the_end() {
    let trace = import(
        r#"[{"ph": "B", "name": "outer", "pid": 1, "tid": 1, "ts": 1},
        {"ph": "E", "pid": 1, "tid": 2, "ts": 1},
        {"ph": "B", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 1, "tid": 1, "ts": 2, "args": {"correlation": 5}},
        {"ph": "B", "cat": "Kernel", "name": "k", "pid": 0, "tid": "stream 7", "ts": 2.5},
        {"ph": "E", "pid": 1, "tid": 1, "ts": 3},
        {"ph": "E", "pid": 0, "tid": "stream 7", "ts": 9, "args": {"correlation": 5}},
        {"ph": "B", "cat": "cuda_runtime", "name": "cudaFree", "pid": 1, "tid": 1, "ts": 4}"#,
    );
    assert_eq!(
        listing(&trace),
        [
            "cudaLaunchKernel 1000..2000",
            "cudaFree 3000..8000",
            "k on 7 by cudaLaunchKernel 1500..8000",
            "[outer] 0..8000"
        ]
    );
    assert_eq!(trace.calls.raw[1].outcome, Outcome::UNFINISHED);
    assert!(
        trace.run.notices[0]
            .text
            .contains("no begin or no valid duration: 1")
    );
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

#[test]
fn a_profile_has_the_slices_of_a_recording_and_keeps_them_through_an_export() {
    let profile = r#"[
    {"ph": "X", "cat": "cpu_op", "name": "MmBackward0", "tid": 2, "ts": 20, "dur": 5,
     "args": {"Sequence number": 8, "Fwd thread id": 1, "External id": 3}},
    {"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "tid": 2, "ts": 21, "dur": 1, "args": {"correlation": 4}},
    {"ph": "X", "cat": "kernel", "name": "gemm", "ts": 23, "dur": 9, "args": {"correlation": 4, "device": 0, "stream": 7}},
    {"ph": "X", "cat": "user_annotation", "name": "enumerate(DataLoader)#_Iter.__next__", "tid": 1, "ts": 1, "dur": 2, "args": 7},
    {"ph": "X", "cat": "cpu_op", "name": "compile_inner (dynamo_timed)", "tid": 1, "ts": 4, "dur": 2},
    {"ph": "X", "cat": "python_function", "name": "nn.Module: Linear_0", "tid": 1, "ts": 10, "dur": 8},
    {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "tid": 1, "ts": 12, "dur": 2,
     "args": {"Sequence number": 8, "Fwd thread id": 0, "Input Dims": [[2,
        3], []], "note": "a \"b\"", "scale": 0.5}},
    {"ph": "X", "cat": "cpu_op", "name": "aten::linear", "tid": 1, "ts": 11, "dur": 5, "args": {"Sequence number": 8}},
    {"ph": "X", "cat": "user_annotation", "name": "Optimizer.step#SGD.step", "tid": 1, "ts": 30, "dur": 2}]"#;
    let describe = |trace: &Trace| {
        let name = |id: SliceId| trace.name(trace.slices[id].name);
        let lines = trace.slices.iter_enumerated().map(|(id, slice)| {
            let arguments = trace.arguments_of(id).iter().map(|own| match own.value {
                Value::Text(text) | Value::Json(text) => trace.name(text).into(),
                other => format!("{other:?}"),
            });
            let rest =
                arguments.chain(slice.forward.map(|forward| format!("of {}", name(forward))));
            format!(
                "{:?} {} {}",
                slice.kind,
                name(id),
                Vec::from_iter(rest).join(", ")
            )
        });
        Vec::from_iter(lines.map(|line| line.trim().to_owned()))
    };
    let expected = [
        "DataLoading enumerate(DataLoader)#_Iter.__next__",
        "Compilation compile_inner (dynamo_timed)",
        "Module Linear_0",
        "Operator aten::linear",
        "Operator aten::mm [[2,3],[]], a \"b\", Real(Real(0.5))",
        "Operator MmBackward0 of aten::mm",
        "OptimizerStep Optimizer.step#SGD.step",
    ];
    let (trace, mut file) = (import(profile), Vec::new());
    assert_eq!(describe(&trace), expected);

    let analysis = streamscope_analysis::analyse(&trace);
    chrome::export(
        crate::source(&trace, &analysis, Default::default()),
        &mut file,
    )
    .unwrap();
    let json: serde_json::Value = serde_json::from_slice(&file).unwrap();
    let mut events = json["traceEvents"].as_array().unwrap().iter();
    let kernel = &events.find(|event| event["cat"] == "kernel").unwrap()["args"];
    assert_eq!(
        [&kernel["operator"], &kernel["module"]],
        ["MmBackward0", "Linear_0"]
    );
    assert_eq!(describe(&import(file)), expected);
}
