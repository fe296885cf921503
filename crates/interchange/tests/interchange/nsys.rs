//! Small databases for what the real exports in `crates/cli/tests` do not have.

use crate::import::listing;
use streamscope_interchange::nsys;
use streamscope_trace::*;

/// The fewest columns that an export has had. `$P` and `$Q` stand for two processes, whose threads
/// are numbered from there.
const OLDEST: &str = "
    CREATE TABLE StringIds (id, value);
    INSERT INTO StringIds VALUES (1, 'cudaLaunchKernel_v7000'), (2, 'void scale<float>(float*)'),
        (3, 'cudaEventRecord_v3020'), (4, 'cudaStreamWaitEvent_v3020'), (5, 'cudaStreamSynchronize_v3020'),
        (6, 'cudaEventQuery_v3020'), (7, 'next'), (8, 'cuMemcpyDtoH_v2'), (9, 'cudaLaunchKernel'),
        (10, 'main'), (11, '/home/app'), (12, 'read'), (13, '/usr/lib/libc.so.6');
    CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId, returnValue);
    CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, globalPid, correlationId, demangledName, streamId);
    CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION (globalPid, correlationId, streamId, eventId);";

fn try_import(sql: &str) -> Result<Trace, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("export.sqlite");
    let global = |pid: i64| ((1 << 48) + (pid << 24)).to_string();
    let sql = sql.replace("$P", &global(40)).replace("$Q", &global(41));
    let database = rusqlite::Connection::open(&path).unwrap();
    let sql = format!("PRAGMA synchronous = OFF; {sql}");
    database.execute_batch(&sql).unwrap();
    nsys::import(&path, &|_| ()).map_err(|error| error.to_string())
}

fn import(sql: &str) -> Trace {
    let trace = try_import(&format!("{OLDEST}{sql}")).unwrap();
    streamscope_analysis::analyse(&trace);
    trace
}

#[test]
fn processes_that_share_correlation_ids_keep_their_own_work() {
    let trace = import(
        "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (100, 110, $P + 40, 1, 1, 0), (105, 115, $Q + 41, 1, 8, 0);
        INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (120, 150, $P, 1, 2, 7), ('101', 104.0, $Q, 9, 7, 7);
        CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end, globalPid, correlationId, streamId, copyKind, bytes);
        INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (108, 114, $Q, 1, 7, 2, 64), (NULL, 5, $Q, 2, 7, 2, 64);
        CREATE TABLE MPI_RANKS (globalTid, rank); INSERT INTO MPI_RANKS VALUES ($Q + 41, 3);",
    );
    assert_eq!(
        listing(&trace),
        [
            "cudaLaunchKernel 0..10",
            "cuMemcpyDtoH_v2 5..15",
            "scale<float> on 7 by cudaLaunchKernel 20..50",
            "next on 7 by - 1..4",
            "download on 7 by cuMemcpyDtoH_v2 8..14",
        ]
    );
    let processes = trace.processes.iter().map(|own| (own.pid, own.rank));
    assert_eq!(Vec::from_iter(processes), [(40, None), (41, Some(3))]);
    assert!(trace.run.notices[0].text.contains("no valid time: 1"));
}

/// Two kernels on stream 7 with a record between, a wait on stream 8, and a kernel behind it.
const WAITING: &str = "
    INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (0, 1, $P, 1, 1, 0), (2, 3, $P, 2, 3, 0), (4, 5, $P, 3, 1, 0),
        (6, 7, $P, 4, 4, 0), (8, 9, $P, 5, 1, 0), (10, 11, $P, 6, 6, 600), (12, 75, $P, 7, 5, 0);
    INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (3, 50, $P, 1, 2, 7), (50, 51, $P, 3, 2, 7), (52, 70, $P, 5, 7, 8);
    INSERT INTO CUPTI_ACTIVITY_KIND_SYNCHRONIZATION VALUES ($P, 4, 8, 33), ($P, 6, 4294967295, 33), ($P, 7, 8, 4294967295);";

#[test]
fn a_wait_finds_its_record_whether_or_not_the_file_has_it() {
    let stated =
        "CREATE TABLE CUPTI_ACTIVITY_KIND_CUDA_EVENT (globalPid, correlationId, streamId, eventId);
        INSERT INTO CUPTI_ACTIVITY_KIND_CUDA_EVENT VALUES ($P, 2, 7, 33);";
    for (records, notices) in [(stated, 0), ("", 1)] {
        let trace = import(&format!("{WAITING}{records}"));
        let lines = listing(&trace).into_iter().skip(trace.calls.len());
        let lines = lines.map(|line| line.split(" by ").next().unwrap().to_owned());
        assert_eq!(
            Vec::from_iter(lines),
            [
                "scale<float> on 7",
                "record event on 7",
                "scale<float> on 7",
                "wait for event on 8",
                "next on 8",
                "sync of 8"
            ]
        );
        assert_eq!(trace.run.notices.len(), notices);
    }
}

#[test]
fn pytorchs_ranges_become_operators_and_a_range_left_open_runs_to_the_end() {
    let trace = import(
        "CREATE TABLE NVTX_EVENTS (start, end, eventType, text, globalTid, domainId);
        INSERT INTO NVTX_EVENTS VALUES (-900, NULL, 59, 'epoch, op_id = many', $P, 0), (-5, NULL, 33, 'a category', $P, 0),
            (1, 4, 59, 'aten::mm, seq = 3, op_id = 1, sizes = [[2, 3], []], input_op_ids = [(0,-1)]', $P, 0),
            (5, 6, 59, 'FSDP::pre_forward (fc), op_id = 2', $P, 0), (7, 8, 59, 'MmBackward0, seq = 3, op_id = 3', $P + 1, 0),
            (9, 20, 59, 'Optimizer.step#SGD.step, op_id = 4', $P, 0), (11, NULL, 34, 'here', $P, 2), (12, NULL, 75, 'lib', $P, 2);",
    );
    let lines = trace.slices.iter_enumerated().map(|(id, slice)| {
        let shapes = trace
            .arguments_of(id)
            .iter()
            .filter_map(|own| match own.value {
                Value::Json(text) => Some(text),
                _ => None,
            });
        let forward = slice.forward.map(|forward| trace.slices[forward].name);
        let names = [slice.name]
            .into_iter()
            .chain(slice.domain)
            .chain(forward)
            .chain(shapes);
        let names = Vec::from_iter(names.map(|name| trace.name(name))).join(" | ");
        format!(
            "{:?} {}..{} {names}",
            slice.kind, slice.start_ns, slice.end_ns
        )
    });
    assert_eq!(
        Vec::from_iter(lines),
        [
            "Range 0..20 epoch, op_id = many",
            "Operator 1..4 aten::mm | [[2,3],[]]",
            "Range 5..6 FSDP::pre_forward (fc)",
            "Operator 7..8 MmBackward0 | aten::mm",
            "OptimizerStep 9..20 Optimizer.step#SGD.step",
            "Range 11..11 here | lib",
        ]
    );
}

#[test]
fn samples_and_blocking_calls_make_one_series_without_the_schedulers_switches() {
    let trace = import(
        "CREATE TABLE COMPOSITE_EVENTS (id, start, globalTid, cpuCycles);
        INSERT INTO COMPOSITE_EVENTS VALUES (1, 0, $P, 1), (1, 1e6, $P, 1), (1, 2e6, $P, 1), (1, 20e6, $P, 1), (1, 21e6, $P, 1), (1, 24e6, $P, 1);
        CREATE TABLE SAMPLING_CALLCHAINS (id, stackDepth, symbol, module); INSERT INTO SAMPLING_CALLCHAINS VALUES (1, 0, 10, 11);
        CREATE TABLE OSRT_API (start, end, globalTid, nameId, callchainId);
        INSERT INTO OSRT_API VALUES (22e6, 23e6, $P, 12, 5), (0, 9e6, $Q, 12, 5);
        CREATE TABLE OSRT_CALLCHAINS (id, stackDepth, symbol, module); INSERT INTO OSRT_CALLCHAINS VALUES (5, 1, 10, 11), (5, 0, 12, 13);",
    );
    let lines = trace.samples.iter().map(|sample| {
        let frames = trace.stacks.frames(sample.stack);
        let frames = Vec::from_iter(frames.map(|frame| trace.name(frame.function)));
        format!(
            "{} {:?} {frames:?}",
            sample.time_ns / 1_000_000,
            sample.state
        )
        .replace('"', "")
    });
    assert_eq!(
        Vec::from_iter(lines),
        [
            "0 Running [main]",
            "3 Asleep []",
            "20 Running [main]",
            "22 Asleep [read, main]",
            "23 Running [main]",
            "24 Ended []"
        ]
    );
    assert_eq!(trace.processes.len(), 1);
}

#[test]
fn pythons_stacks_come_from_json_with_the_ids_of_their_strings() {
    let trace = import(
        r#"INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (0, 10, $P + 40, 1, 1, 0);
        CREATE TABLE NVTX_EVENTS (start, end, eventType, globalTid, domainId, text, jsonText);
        INSERT INTO NVTX_EVENTS VALUES (0, NULL, 75, $P + 40, 1, 'Python Periodic Sampling', NULL),
            (5, NULL, 34, $P + 40, 1, NULL, '{"Python Periodic Sampling": {"Thread state": "Running", "Frames": [
                {"Function": 12, "File": 11, "Line": 3}, {"Function": 10, "File": 99, "Line": 8}]}}');"#,
    );
    let stack = trace.samples.iter().find_map(|sample| sample.stack);
    let frames = trace.stacks.frames(stack).map(|frame| {
        let file = trace.name(frame.file.unwrap());
        format!("{} {file}:{}", trace.name(frame.function), frame.line)
    });
    assert_eq!(Vec::from_iter(frames), ["read /home/app:3", "main ?:8"]);
    assert!(trace.slices.is_empty());
}

#[test]
fn a_payload_that_is_cut_or_names_itself_gives_what_it_can() {
    let header =
        "0100000000000000 6300000100000000 1000000000000000 2000000000000000".replace(' ', "");
    let trace = import(&format!(
        "CREATE TABLE NVTX_PAYLOAD_SCHEMA_ENTRIES (domainId, schemaId, idx, type, name, offset);
        INSERT INTO NVTX_PAYLOAD_SCHEMA_ENTRIES VALUES (1, 16777315, 0, 5, 'Peer', NULL), (1, 16777315, 1, 18, 'Id', 8),
            (1, 16777315, 2, 16777315, 'A', 0), (1, 16777315, 3, 16777315, 'B', 1 << 60);
        CREATE TABLE NVTX_EVENTS (start, end, text, binaryData);
        INSERT INTO NVTX_EVENTS VALUES (0, 1, 'a', x'{header}feffffff00000000ffffffffffffffff'),
            (1, 2, 'b', x'{header}feffffff00'), (2, 3, 'c', x'0100');"
    ));
    let integers = trace.slices.keys().map(|id| {
        let values = trace
            .arguments_of(id)
            .iter()
            .filter_map(|own| match own.value {
                Value::Integer(number) => Some((trace.name(own.name), number)),
                _ => None,
            });
        std::collections::BTreeMap::from_iter(values)
    });
    let expected = [vec![("Id", -1), ("Peer", -2)], vec![("Peer", -2)], vec![]];
    assert!(integers.map(Vec::from_iter).eq(expected));
}

#[test]
fn times_at_the_ends_of_their_range_overflow_nothing() {
    let trace = import(
        "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (-9e18, 9e18, $P, 1, 1, 0), (5, 2, NULL, NULL, 99, -1), (0, 9e18, $P, 2, 1, 0);
        INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (-1e16, 1e16, NULL, 2, NULL, NULL), (7, 1e16, $P, 2, 2, -1);",
    );
    assert_eq!((trace.calls.len(), trace.ops.len()), (2, 2));
}

#[test]
fn another_database_is_refused_with_the_cause() {
    let refusal = |sql| try_import(sql).unwrap_err();
    assert!(refusal("CREATE TABLE orders (id)").contains("none of the tables"));
    assert!(refusal("CREATE VIEW StringIds AS SELECT 1").contains("none of the tables"));
    assert_eq!(
        refusal("CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start)"),
        "its table CUPTI_ACTIVITY_KIND_KERNEL has no column `end`"
    );
}

#[test]
fn work_that_was_queued_before_the_capture_belongs_to_no_step() {
    // The host is 20 kernels ahead, and launches one a millisecond.
    let trace = import(
        "CREATE TABLE counted AS WITH RECURSIVE c(n) AS (SELECT 1 UNION SELECT n + 1 FROM c WHERE n < 50) SELECT n FROM c;
        INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL SELECT n * 1e6, n * 1e6 + 999e3, $P, n, 2, 7 FROM counted;
        INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME SELECT n * 1e6, n * 1e6 + 9e3, $P, n + 20, 1, 0 FROM counted;",
    );
    let steps = &streamscope_analysis::steps::find(&trace, &Default::default())[0];
    assert!(steps.count() > 20 && steps.lengths_ns().all(|ns| ns == 1_000_000));
}
