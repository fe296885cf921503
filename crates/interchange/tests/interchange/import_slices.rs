use crate::import;
use crate::import::listing;
use streamscope_interchange::chrome;
use streamscope_trace::*;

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

#[test]
fn a_kernel_has_its_needs_and_a_gpu_its_multiprocessors() {
    let trace = import(
        r#"{"deviceProperties": [{"id": 1, "numSms": 108, "computeMajor": 8, "computeMinor": 0,
          "maxThreadsPerMultiprocessor": 2048, "regsPerMultiprocessor": 65536, "sharedMemPerMultiprocessor": 167936}],
        "traceEvents": [{"ph": "X", "cat": "kernel", "name": "gemm", "ts": 23, "dur": 9, "args": {"device": 1,
          "stream": 7, "grid": [8, 2, 1], "block": [64, 2, 1], "registers per thread": 40, "shared memory": 49152}}]}"#,
    );
    let fit = streamscope_analysis::occupancy::Fits::new(&trace).of(0.into());
    assert!(fit.unwrap().is_grid_too_small());
    assert_eq!(fit.unwrap().occupancy.unwrap().blocks, 3);
}
