use crate::recording::*;
use crate::{fuzz, invariants};
use streamscope_trace::load::{TraceFile, load_all};
use streamscope_trace::scenario::Scenario;
use streamscope_trace::{Capabilities, Trace};

fn rank(rank: u32, host: &str, wall_clock_ahead_ns: i64) -> Recording {
    let mut process = process();
    (process.rank, process.host) = (Some(rank), host.into());
    process.unix_ns += wall_clock_ahead_ns;
    let mut r = Recording::of(process);
    for name in ["first", "second"] {
        let launch = r.launch(&format!("{name} of {rank}"), &[]);
        r.span(SpanKind::Kernel, launch, 0, r.now_ns, r.now_ns + 1);
    }
    r.exit()
}

fn load_files(files: &[Vec<u8>]) -> Trace {
    let files: Vec<_> = files
        .iter()
        .map(|bytes| TraceFile::parse(bytes).unwrap())
        .collect();
    let trace = load_all(&files, &|_| {}).unwrap();
    invariants::check(&trace);
    trace
}

#[test]
fn hosts_are_lined_up_by_their_wall_clocks_and_processes_sorted_by_rank() {
    let files = [rank(1, "beta", 0).bytes(), rank(0, "alpha", 30).bytes()];
    let merged = Trace::merge(files.iter().map(|bytes| load(bytes)).collect());
    for trace in [load_files(&files), merged] {
        assert!(
            trace
                .processes
                .iter()
                .map(|process| process.rank)
                .eq([Some(0), Some(1)])
        );
        assert_eq!(
            op_names(&trace),
            ["first of 1", "first of 0", "second of 1", "second of 0"]
        );
        assert_eq!(
            times(&trace),
            [100, 130, 200, 230].map(|at| Some((at, at + 1)))
        );
    }
}

#[test]
fn processes_of_one_host_share_its_monotonic_clock_unless_it_rebooted() {
    let in_one_file = file(
        [
            rank(0, "alpha", 0).framed(1),
            rank(1, "alpha", 60 * SECOND).framed(2),
        ]
        .concat(),
    );
    assert_eq!(load(&in_one_file).end_ns(), 201);
    let in_two = |ahead_ns| {
        load_files(&[
            rank(0, "alpha", 0).bytes(),
            rank(1, "alpha", ahead_ns).bytes(),
        ])
    };
    assert_eq!(in_two(30).end_ns(), 201);
    assert_eq!([30, 60 * SECOND].map(|ns| in_two(ns).hosts.len()), [1, 2]);
    assert_eq!(in_two(60 * SECOND).end_ns(), 60 * SECOND + 201);
}

/// Everything about an operation, in words that do not depend on ids.
fn describe(trace: &Trace) -> Vec<String> {
    let describe = |(id, op): (_, &streamscope_trace::Op)| {
        let frames = trace.stacks.frames(op.stack);
        let frames: Vec<_> = frames
            .map(|f| (trace.name(f.function), f.line, f.is_user))
            .collect();
        let (name, stream) = (
            trace.name(trace.work(id).name),
            trace.stream_label(op.stream),
        );
        let (process, accesses) = (trace.process_of(op.stream), trace.accesses_of(id));
        format!(
            "{process:?} {name} {stream} {} {frames:?} {accesses:?}",
            op.start_ns
        )
    };
    trace.ops.iter_enumerated().map(describe).collect()
}

#[test]
fn merging_traces_agrees_with_loading_their_files_together() {
    let files = [(0, "alpha", 0), (1, "beta", 7)].map(|(rank, host, ahead_ns)| {
        let (rank, host, unix_ns) = (Some(rank), host.into(), process().unix_ns + ahead_ns);
        let chunks = fuzz::bit_of_everything(Process {
            rank,
            host,
            unix_ns,
            ..process()
        })
        .framed(1);
        file([chunks, launcher(fuzz::launcher_records())].concat())
    });
    let merged = Trace::merge(files.iter().map(|bytes| load(bytes)).collect());
    invariants::check(&merged);
    assert_eq!(describe(&merged), describe(&load_files(&files)));
}

#[test]
fn a_gpu_is_known_by_its_uuid_or_else_by_its_host_and_ordinal() {
    let using = |number, host, uuid: Option<u8>| {
        let (mut r, uuid) = (rank(number, host, 0), uuid.map(|byte| [byte; 16]));
        let (ordinal, name) = (0, String::new());
        r.chunks[0].push((
            0,
            Record::Device {
                ordinal,
                name,
                uuid,
            },
        ));
        r.bytes()
    };
    let trace = load_files(&[
        using(0, "alpha", Some(1)),
        using(1, "alpha", Some(2)),
        using(2, "container", Some(1)),
        using(3, "beta", None),
        using(4, "beta", None),
        using(5, "gamma", None),
    ]);
    let mut devices = trace.devices.raw.clone();
    devices.sort_by_key(|device| device.process);
    let first_user = |gpu| devices.iter().position(|device| device.gpu == gpu).unwrap();
    let users = devices.iter().map(|device| first_user(device.gpu));
    assert_eq!(users.collect::<Vec<_>>(), [0, 1, 0, 3, 3, 5]);
    let hosts = trace.processes.iter().map(|process| process.host.index());
    assert_eq!(hosts.collect::<Vec<_>>(), [0, 0, 1, 2, 2, 3]);
}

#[test]
fn each_process_keeps_its_capabilities_and_an_import_leaves_the_ending_alone() {
    let (back_end, rank) = (BackEnd::Sanitizer, Some(1));
    let checked = Recording::of(Process {
        back_end,
        rank,
        ..process()
    })
    .exit();
    let (ending, time_ns) = (Ending::Exit(Some(3)), BOOT_NS);
    let end = launcher([Record::RunEnd { ending, time_ns }]);
    let recorded = load(&file(
        [self::rank(0, "alpha", 0).framed(1), checked.framed(2), end].concat(),
    ));
    let mut import = Scenario::default();
    import.set_capabilities(Capabilities::IMPORTED);
    import.trace.run.ending = None;

    let trace = Trace::merge(vec![import.finish(), recorded]);
    let seen = trace.processes.iter().map(|process| {
        let seen = process.capabilities;
        [seen.addresses, seen.measured_accesses, seen.true_timings]
    });
    assert_eq!(
        seen.collect::<Vec<_>>(),
        [
            [true, false, true],
            [true, true, false],
            [false, false, true]
        ]
    );
    assert!(trace.any(|c| c.addresses) && !trace.all(|c| c.addresses));
    assert_eq!(trace.run.ending, Some(ending));
}
