//! `provoke`, on races that a pause hides.

use crate::guest::{Guest, STREAMSCOPE, TRACE};
use serde_json::Value;

/// The one hazard of the JSON report.
#[track_caller]
fn provoke(guest: &Guest, flags: &str, arguments: &str, code: i32) -> Value {
    let output = guest.run(&format!("provoke --format json {flags}"), arguments, code);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(report["hazards"].as_array().unwrap().len() <= 1, "{report}");
    report["hazards"][0].clone()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

#[test]
fn a_latent_race_goes_wrong_and_its_command_repeats_that() {
    let guest = Guest::c("latent.c");
    let hazard = provoke(&guest, "", "stream bug", 1);
    assert_eq!(hazard["outcome"], "changed");
    assert_eq!(
        hazard["changes"][0],
        "stdout has `result: wrong` in place of `result: ok`"
    );
    assert!(guest.json("stats").to_string().contains("provoked overlap"));

    let repeat = hazard["repeat"]
        .as_str()
        .unwrap()
        .replacen("streamscope", STREAMSCOPE, 1);
    for (mode, code, result) in [("bug", 1, "wrong"), ("fixed", 0, "ok")] {
        let command = repeat.replace("stream bug", &format!("stream {mode}"));
        let output = guest.command("sh -c").arg(command).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{}", text(&output.stderr));
        assert!(text(&output.stdout).contains(&format!("result: {result}")));
    }
    assert_eq!(provoke(&guest, "", "stream fixed", 0), Value::Null);
}

#[test]
fn the_bytes_that_were_read_tell_of_a_program_that_prints_nothing() {
    let guest = Guest::c("latent.c");
    guest.run("check", "silent bug", 1);
    std::fs::rename(guest.path(TRACE), guest.path("checked.sscope")).unwrap();
    let hazard = provoke(&guest, "--from checked.sscope", "silent bug", 1);
    assert_eq!(
        hazard["changes"][0],
        "the later operation read other bytes: 1 differ, of the 4 bytes compared"
    );
    // This run has another earlier call than the trace.
    let hazard = provoke(&guest, "--from checked.sscope", "upload bug", 2);
    assert!(
        hazard["held_back_by"]
            .as_str()
            .unwrap()
            .contains("never made the earlier call")
    );
}

#[test]
fn a_pageable_upload_is_held_after_its_call_has_returned() {
    let hazard = provoke(&Guest::c("latent.c"), "", "upload bug", 1);
    assert!(
        hazard["changes"][0]
            .as_str()
            .unwrap()
            .contains("result: wrong")
    );
}

#[test]
fn a_download_is_held_until_the_next_call() {
    let guest = Guest::c("latent.c");
    let hold = "provoke --hold cuMemcpyAsync#1 --until cudaStreamSynchronize#1,begins";
    assert!(text(&guest.run(hold, "download bug", 1).stdout).contains("result: wrong"));
}

#[test]
fn a_node_is_held_against_another_and_the_graph_is_left_as_it_was() {
    let guest = Guest::c("latent_pairs.c");
    let hazard = provoke(&guest, "", "graph bug", 1);
    assert_eq!(
        hazard["changes"][0],
        "stdout has `result: wrong` in place of `result: ok`"
    );
    let hold =
        "provoke --hold cuGraphLaunch#1,node=0/2 --until cuGraphLaunch#1,node=1/2 --at-most 200ms";
    assert_eq!(
        text(&guest.run(hold, "graph fixed", 0).stdout),
        "result: ok\n"
    );
}

#[test]
fn a_race_that_only_the_clock_hid_becomes_an_error() {
    let guest = Guest::c("latent_pairs.c");
    let hazard = provoke(&guest, "", "threads bug", 1);
    assert_eq!(
        [&hazard["severity"], &hazard["outcome"]],
        ["error", "changed"]
    );
    assert_eq!(provoke(&guest, "", "threads fixed", 0), Value::Null);
}

#[test]
fn a_thread_is_held_before_a_record_that_came_in_time_by_luck() {
    let hazard = provoke(&Guest::c("latent_pairs.c"), "", "event bug", 1);
    assert_eq!(hazard["outcome"], "changed");
    assert!(
        hazard["repeat"]
            .as_str()
            .unwrap()
            .contains("--pause 'cuEventRecord@")
    );
}

#[test]
fn order_that_cannot_be_seen_is_named_as_the_obstacle() {
    let hazard = provoke(&Guest::c("latent.c"), "", "handed bug", 0);
    assert_eq!(hazard["outcome"], "not-provoked");
    assert!(
        hazard["held_back_by"]
            .as_str()
            .unwrap()
            .contains("waited outside CUDA")
    );
}

#[test]
fn random_delays_leave_a_correct_program_correct() {
    let guest = Guest::c("latent.c");
    for seed in 0..4 {
        let output = guest.run(&format!("provoke --random {seed}"), "upload fixed", 0);
        assert!(text(&output.stdout).contains("result: ok"));
    }
}

#[test]
fn random_delays_hold_streams_and_the_exit_code_is_the_programs() {
    let guest = Guest::c("latent.c");
    guest.run("record", "busy bug", 0);
    let output = guest
        .command("streamscope provoke --random 1 -- ./program busy bug")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(3), "{}", text(&output.stderr));
    assert!(text(&output.stderr).contains("failed with `--random 1`"));
}
