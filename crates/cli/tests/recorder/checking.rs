//! `check`'s host side, with the mock playing the patch and the copy engines.

use crate::guest::Guest;
use streamscope_mock::{cu, make, script};

fn tells_bug_from_fix(mode: &str, expected: &str, kernels: u64) {
    let guest = Guest::c("races.c");
    guest.run("check", &format!("{mode} bug"), 1);
    assert_eq!(guest.hazards(), [expected]);
    guest.run("check", &format!("{mode} fixed"), 0);
    assert_eq!(guest.hazards(), [""; 0]);
    assert_eq!(guest.json("report")["coverage"]["kernels_exact"], kernels);
}

#[test]
fn one_shared_byte_makes_two_kernels_race() {
    tells_bug_from_fix("kernels", "error race", 2);
}

#[test]
fn each_kernel_of_a_graph_gets_its_own_footprint() {
    tells_bug_from_fix("graph", "error race", 2);
}

#[test]
fn the_cpu_reading_a_download_early_is_caught() {
    tells_bug_from_fix("download", "error host-race", 0);
}

#[test]
fn the_first_measured_kernel_may_follow_work_that_waits_for_the_program() {
    let guest = Guest::script(|| {
        let flag = make!("cuMemAlloc_v2", 4);
        let [waiting, other] = [(); 2].map(|()| make!("cuStreamCreate", 1));
        cu!("cuStreamWaitValue32_v2", waiting, flag, 1, 0);
        script::launch(script::kernel("behind", &[], None), waiting, &[]);
        cu!("cuStreamWriteValue32_v2", other, flag, 1, 0);
        cu!("cuCtxSynchronize");
    });
    guest.run("check", "", 0);
    assert_eq!(guest.json("report")["coverage"]["kernels_exact"], 1);
}

#[test]
fn the_filters_choose_which_kernels_are_measured() {
    let guest = Guest::script(|| {
        let buffer = make!("cuMemAlloc_v2", 64);
        for name in ["gemm", "relu", "gemm", "gemm", "relu"] {
            script::launch(script::kernel(name, &[8], None), 0, &[buffer]);
        }
        cu!("cuCtxSynchronize");
    });
    for (flags, measured) in [
        ("", 5),
        ("--kernel gemm", 3),
        ("--launch-skip 1 --launch-count 2", 2),
    ] {
        guest.run(&format!("check {flags}"), "", 0);
        let coverage = &guest.json("report")["coverage"];
        assert_eq!(
            [&coverage["kernels"], &coverage["kernels_exact"]],
            [5, measured],
            "{flags}"
        );
    }
}

#[test]
fn a_run_cut_short_by_the_size_limit_is_not_passed_and_a_window_is() {
    let guest = Guest::script(|| {
        let (buffer, kernel) = (make!("cuMemAlloc_v2", 64), script::kernel("k", &[8], None));
        cu!("cuProfilerStart");
        script::launch(kernel, 0, &[buffer]);
        cu!("cuCtxSynchronize");
        cu!("cuProfilerStop");
    });
    guest.run("check --capture-range cudaProfilerApi", "", 0);
    let errors = guest.run("check --max-size 1", "", 2).stderr;
    let errors = String::from_utf8_lossy(&errors);
    assert!(errors.contains("--max-size"), "{errors}");
}

#[test]
fn a_program_that_never_calls_cuda_is_recorded_but_not_passed() {
    let guest = Guest::script(|| {});
    guest.run("record", "", 0);
    let errors = guest.run("check", "", 2).stderr;
    assert!(String::from_utf8_lossy(&errors).contains("never called CUDA"));
}
