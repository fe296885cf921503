//! Real PyTorch, from its callbacks to the tables.

use crate::guest::{Guest, TRACE};
use streamscope_analysis::Launchers;

#[test]
#[ignore = "needs PyTorch in TEST_FRAMEWORKS_PYTHON"]
fn kernels_know_their_operator_module_and_forward_line() {
    expect_steps("", 3);
}

#[test]
#[ignore = "needs PyTorch in TEST_FRAMEWORKS_PYTHON"]
fn operators_are_heard_again_once_a_window_opens() {
    expect_steps("--capture-range round2", 1);
}

fn expect_steps(flags: &str, count: usize) {
    let guest = Guest::c("sampled.c");
    let mut launcher = guest.command(&format!("streamscope record {flags} -o {TRACE} --"));
    launcher.arg(std::env::var_os("TEST_FRAMEWORKS_PYTHON").unwrap());
    launcher.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/recorder/guests/operators.py"
    ));
    let output = launcher.output().unwrap();
    assert!(output.status.success(), "{output:?}");

    let trace = streamscope_trace::load::load(&std::fs::read(guest.path(TRACE)).unwrap()).unwrap();
    let launchers = Launchers::of(&trace);
    let kernels = trace.ops.keys().map(|op| {
        let launcher = launchers.of_op(&trace, op);
        let [operator, module] = [launcher.operator, launcher.module]
            .map(|slice| trace.name(trace.slices[slice.unwrap()].name));
        let forward = launcher
            .forward
            .and_then(|forward| trace.stacks.site(trace.slices[forward].stack));
        (operator, module, forward.map(|site| site.line))
    });
    let step = [None, Some(36)].map(|line| ("guest::launch", "Sequential.1", line));
    assert_eq!(Vec::from_iter(kernels), step.repeat(count));

    let stats = guest.json("stats --by-shape");
    let operator = &stats["operators"][0];
    assert_eq!(operator["full_name"], "guest::launch [[2,5]]");
    assert_eq!(operator["device_ns"], stats["kernels"][0]["total_ns"]);
    assert_eq!(operator["device_ns"], stats["modules"][0]["device_ns"]);
}
