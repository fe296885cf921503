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
