use super::*;
use crate::Subject;
use streamscope_trace::Memory;
use streamscope_trace::StreamKind::NonBlocking;

/// The categories that take a millisecond or more.
fn milliseconds(s: &Scenario) -> Vec<(Category, i64)> {
    let categories = find(&s.trace).critical_path.categories.into_iter();
    let rounded = categories.map(|(name, ns)| (name, (ns + MS / 2) / MS));
    rounded.filter(|&(_, ms)| ms > 0).collect()
}

fn operations(s: &Scenario) -> Vec<&str> {
    let steps = find(&s.trace).critical_path.steps.into_iter();
    let names = steps.filter_map(|step| match step.subject {
        Subject::Op(op) => Some(s.trace.name(s.trace.work(op).name)),
        _ => None,
    });
    names.collect()
}

#[test]
fn the_path_crosses_events_and_syncs_and_leaves_out_what_overlaps() {
    let mut s = Scenario::default();
    let (a, b, event) = (s.stream(NonBlocking), s.stream(NonBlocking), s.event());
    s.malloc(Memory::Device, 1);
    s.block_until(200 * MS);
    kernel(&mut s, a, "produce", 30 * MS);
    s.record(a, event);
    kernel(&mut s, b, "hidden", 20 * MS);
    s.wait(b, event);
    host_function(&mut s, b, "consume", 7 * MS);
    s.now_ns += 15 * MS;
    s.sync_stream(b);
    s.now_ns += 4 * MS;
    s.call("cudaStreamDestroy");
    assert_eq!(operations(&s), ["produce", "consume"]);
    assert_eq!(
        milliseconds(&s),
        [
            (Category::StartUp, 200),
            (Category::Kernels, 30),
            (Category::HostFunctions, 7),
            (Category::HostCode, 4)
        ]
    );
}

#[test]
fn the_path_takes_the_slower_branch_of_a_graph() {
    let mut s = Scenario::default();
    let stream = s.stream(NonBlocking);
    let nodes: [(_, &[_], &[u32]); 4] = [
        ("root", &[], &[]),
        ("slow", &[], &[0]),
        ("quick", &[], &[0]),
        ("join", &[], &[1, 2]),
    ];
    let first = s.launch_graph(stream, 0.into(), &nodes);
    let times = [(1, 2), (2, 9), (2, 3), (9, 10)];
    for (op, (start, end)) in s.trace.ops[first..].iter_mut().zip(times) {
        (op.start_ns, op.end_ns) = (start * MS, end * MS);
    }
    assert_eq!(operations(&s), ["root", "slow", "join"]);
    assert_eq!(
        milliseconds(&s),
        [(Category::Kernels, 9), (Category::LaunchDelay, 1)]
    );
}

#[test]
fn a_silent_thread_waited_for_the_one_that_worked_meanwhile() {
    let mut s = Scenario::default();
    let (stream, main, worker) = (s.stream(NonBlocking), s.thread, s.new_thread("worker"));
    kernel(&mut s, stream, "forward", 1);
    s.thread = worker;
    kernel(&mut s, stream, "backward", 40 * MS);
    s.sync_stream(stream);
    s.thread = main;
    s.now_ns += 2 * MS;
    s.call("cudaStreamDestroy");
    assert_eq!(
        milliseconds(&s),
        [(Category::Kernels, 40), (Category::HostCode, 2)]
    );
}

#[test]
fn a_blocking_copy_is_passed_once() {
    let mut s = Scenario::default();
    let (device, host, legacy) = (s.malloc(Memory::Device, 8), s.fresh_address(8), s.legacy);
    kernel(&mut s, legacy, "produce", 9 * MS);
    s.work_ns = 2 * MS;
    for _ in 0..2 {
        let copy = s.copy(host, device, 8);
        s.block_until(end_of(&s, copy) + 2_000);
    }
    assert_eq!(operations(&s), ["produce", "download", "download"]);
    assert_eq!(
        milliseconds(&s),
        [(Category::Kernels, 9), (Category::Copies, 4)]
    );
}
