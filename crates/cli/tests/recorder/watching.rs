//! The watch on the CPU's accesses: what it finds, and the programs that it must leave alone.
#![cfg(target_arch = "x86_64")]

use crate::guest::Guest;
use std::os::unix::process::ExitStatusExt;
use streamscope_mock::{cu, make, script};

const RACES: &str = include_str!("guests/cpu_races.c");

/// The finding names the line that ends in the race's name: the CPU's, where it can be trapped.
#[test]
fn each_race_is_found_at_its_line_and_its_fix_is_left_alone() {
    let guest = Guest::c("cpu_races.c");
    let marked = (1..)
        .zip(RACES.lines())
        .filter_map(|(line, text)| Some((line, text.split_once(";  // ")?.1)));
    let races = Vec::from_iter(marked);
    assert_eq!(races.len(), RACES.matches("  RUN(").count());
    for (line, name) in races {
        // On a crowded machine, one read that is not trapped can be seen twice and taken for polling.
        let is_judged = |_| {
            let output = guest.launcher("check", &format!("{name} bug")).output();
            let status = output.unwrap().status.code();
            assert!(
                status == Some(1) || coverage(&guest).contains("flags or polling"),
                "{name}"
            );
            status == Some(1)
        };
        assert!((0..5).any(is_judged), "{name}");
        assert_eq!(guest.hazards(), ["error host-race"], "{name}");
        let report = guest.json("report");
        let operations = report["findings"][0]["operations"].as_array().unwrap();
        assert!(
            operations.iter().any(|operation| operation["line"] == line),
            "{name}: {operations:?}"
        );
        guest.run("check", &format!("{name} fixed"), 0);
        assert_eq!(guest.hazards(), [""; 0], "{name}");
    }
}

#[test]
fn awkward_programs_run_as_they_would_and_get_no_finding() {
    let guest = Guest::c("awkward.c");
    let names = include_str!("guests/awkward.c")
        .lines()
        .filter_map(|line| line.strip_prefix("  RUN(")?.strip_suffix(");"));
    for arguments in
        names.flat_map(|name| ["alone", "busy"].map(|company| format!("{name} {company}")))
    {
        let output = guest
            .launcher("check --timeout 60s", &arguments)
            .output()
            .unwrap();
        let ending = (output.status.code(), output.status.signal());
        let expected = if arguments.starts_with("real_crash") {
            (None, Some(libc::SIGSEGV))
        } else {
            (Some(0), None)
        };
        assert_eq!(
            ending,
            expected,
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        assert_eq!(guest.hazards(), [""; 0], "{arguments}");
    }
}

fn coverage(guest: &Guest) -> String {
    guest.json("report")["coverage"].to_string()
}

#[test]
fn what_was_not_trapped_or_not_judged_is_under_coverage() {
    let guest = Guest::c("awkward.c");
    guest.run("check", "flag_then_write busy", 0);
    let coverage = coverage(&guest);
    assert!(
        coverage.contains("not trapped (other threads") && coverage.contains("flags or polling"),
        "{coverage}"
    );
}

#[test]
fn the_watch_can_be_turned_off_and_says_so() {
    let guest = Guest::c("cpu_races.c");
    guest.run("check --no-cpu-watch", "slot_read bug", 0);
    assert!(coverage(&guest).contains("--no-cpu-watch"));
}

#[test]
fn a_graph_that_wants_every_slot_is_measured_beside_an_endless_kernel() {
    const NODES: u64 = 9000;
    let guest = Guest::script(|| {
        unsafe extern "C" fn serve(_: *const u64) {
            std::thread::sleep(std::time::Duration::MAX);
        }
        let buffer = make!("cuMemAlloc_v2", 64);
        let [service, work] = [(); 2].map(|()| make!("cuStreamCreate", 1));
        script::launch(script::kernel("serve", &[8], Some(serve)), service, &[0]);
        let step = script::kernel("step", &[8], None);
        cu!("cuStreamBeginCapture_v2", work);
        (0..NODES).for_each(|_| script::launch(step, work, &[buffer]));
        let mut graph = 0u64;
        cu!("cuStreamEndCapture", work, &raw mut graph);
        cu!(
            "cuGraphLaunch",
            make!("cuGraphInstantiateWithFlags", graph),
            work
        );
        cu!("cuStreamSynchronize", work);
    });
    guest.run("check", "", 0);
    assert_eq!(guest.json("report")["coverage"]["kernels_exact"], NODES);
}
