//! Order between threads, processes and devices.

use crate::guest::{Guest, TRACE};
use serde_json::Value;
use streamscope_mock::{cu, make};

const NONE: [&str; 0] = [];

/// Each finding about order, as in `warning clock-dependent-order`.
fn findings(guest: &Guest) -> Vec<String> {
    let report = guest.json("report");
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    let all = report["findings"].as_array().unwrap().iter();
    all.filter(|finding| finding["rule"] != "redundant-sync")
        .map(|finding| word(&finding["severity"]) + " " + &word(&finding["rule"]))
        .collect()
}

fn text(guest: &Guest) -> String {
    let output = guest
        .command(&format!("streamscope report {TRACE}"))
        .output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[test]
fn a_hand_off_before_the_sync_is_a_warning_and_one_after_it_is_order() {
    let guest = Guest::c("threads.c");
    for means in "mutex rwlock condition semaphore barrier pipe futex relay event".split(' ') {
        guest.run("check", &format!("{means} bug"), 0);
        assert_eq!(
            findings(&guest),
            ["warning clock-dependent-order"],
            "{means}"
        );
        let report = text(&guest);
        assert!(report.contains("before the hand-off at line"), "{report}");
        guest.run("check", &format!("{means} fixed"), 0);
        assert_eq!(findings(&guest), NONE, "{means}");
    }
}

#[test]
fn order_that_cannot_be_seen_is_only_a_note() {
    let guest = Guest::c("threads.c");
    for means in ["atomic", "readers", "polling"] {
        guest.run("check", &format!("{means} bug"), 0);
        assert_eq!(findings(&guest), ["note clock-dependent-order"], "{means}");
    }
    for verb in ["record", "check --no-lock-watch"] {
        guest.run(verb, "mutex bug", 0);
        assert_eq!(findings(&guest), NONE);
        assert!(text(&guest).contains("Host locks are not seen"));
    }
}

#[test]
fn a_host_function_that_waits_for_the_thread_that_waits_for_it_is_a_deadlock() {
    let guest = Guest::c("threads.c");
    for (arguments, fix) in [
        ("deadlock 400", "release the lock before the wait at line"),
        ("future 400", "give the signal before the wait at line"),
        ("signal 400", "give the signal before the wait at line"),
    ] {
        guest.run("check", arguments, 1);
        assert_eq!(findings(&guest), ["error deadlock"], "{arguments}");
        let report = text(&guest);
        assert!(
            report.contains(fix) && report.contains("retire (threads.c:"),
            "{report}"
        );
    }
    guest.run("check", "elsewhere 150", 0);
    assert_eq!(findings(&guest), NONE);
    guest
        .launcher("check --timeout 3s", "deadlock 100000")
        .output()
        .unwrap();
    assert_eq!(findings(&guest), ["error deadlock"]);
}

#[test]
fn locks_that_link_no_work_leave_the_file_small() {
    let guest = Guest::c("threads.c");
    guest.run("check", "churn -", 0);
    let trace = streamscope_trace::load::load(&std::fs::read(guest.path(TRACE)).unwrap()).unwrap();
    assert!(trace.host_events.len() < 100, "{}", trace.host_events.len());
}

#[test]
fn cancelled_threads_small_stacks_signal_handlers_and_forks_pass_the_hooks() {
    Guest::c("threads.c").run("check", "awkward -", 0);
}

#[test]
fn pythons_locks_queues_and_events_hand_over_and_its_logging_does_not() {
    let guest = Guest::c("threads.c");
    let pythons = std::env::var_os("TEST_PYTHONS").unwrap_or("python3".into());
    let modes = [("bug", "warning", 8), ("fixed", "note", 2)];
    let runs = std::env::split_paths(&pythons).flat_map(|it| modes.map(|mode| (it.clone(), mode)));
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/recorder/guests/threads.py"
    );
    // All rounds share their lines, and so make one finding.
    for (python, (mode, severity, rounds)) in runs {
        let mut launcher = guest.command(&format!("streamscope check --force -o {TRACE} --"));
        let output = launcher.arg(&python).args([script, mode]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let trace =
            streamscope_trace::load::load(&std::fs::read(guest.path(TRACE)).unwrap()).unwrap();
        let findings = streamscope_analysis::analyse(&trace).hazards.findings;
        let races = findings.iter().filter(|it| it.kind.id() == "race");
        let found = races.map(|it| (it.severity.id(), it.count));
        assert_eq!(
            Vec::from_iter(found),
            [(severity, rounds)],
            "{}",
            text(&guest)
        );
    }
}

#[test]
fn the_same_bytes_in_two_processes_are_one_buffer() {
    let guest = Guest::c("processes.c");
    for (verb, arguments, code, expected) in [
        ("record", "legacy race", 0, &["error unordered-access"][..]),
        ("check", "pool race", 1, &["error unordered-access"]),
        ("check", "pages race", 1, &["error unordered-access"]),
        ("check", "legacy event", 1, &["error unordered-access"]),
        (
            "check",
            "legacy latent",
            0,
            &["warning clock-dependent-order"],
        ),
        ("check", "legacy free", 1, &["error use-after-free"]),
        ("check", "pool free", 1, &["error use-after-free"]),
        ("check", "pages free", 0, &[]),
    ] {
        guest.run(verb, &format!("{arguments} bug"), code);
        assert_eq!(findings(&guest), expected, "{arguments}: {}", text(&guest));
        guest.run(verb, &format!("{arguments} fixed"), 0);
        assert_eq!(findings(&guest), NONE, "{arguments}: {}", text(&guest));
    }
    guest.run("record", "legacy event bug", 0);
    assert!(text(&guest).contains("wait for the event recorded at line"));
    guest.run("record", "legacy alone -", 0);
    assert!(text(&guest).contains("1 buffer was exported"));
}

/// A producer on one GPU, a peer copy, and a consumer on the other. `missing` drops one wait.
fn two_gpus(missing: &str) {
    let [(near, at_near, on_near), (far, at_far, on_far)] = [0, 1].map(|device| {
        let context = make!("cuDevicePrimaryCtxRetain", device);
        cu!("cuCtxSetCurrent", context);
        (
            context,
            make!("cuMemAlloc_v2", 64),
            make!("cuStreamCreate", 1),
        )
    });
    let link = |name, from, to| {
        let event = make!("cuEventCreate");
        cu!("cuEventRecord", event, from);
        if name != missing {
            cu!("cuStreamWaitEvent", to, event);
        }
    };
    cu!("cuCtxEnablePeerAccess", near);
    cu!("cuMemsetD8Async", at_near, 1, 64, on_near);
    link("copy", on_near, on_far);
    cu!("cuMemcpyPeerAsync", at_far, far, at_near, near, 32, on_far);
    cu!("cuMemsetD8Async", at_near + 32, 2, 32, on_far);
    // A sync of one device covers no work of the other.
    cu!(
        "cuCtxSetCurrent",
        if missing == "sync" { near } else { far }
    );
    cu!("cuCtxSynchronize");
    cu!("cuMemsetD8Async", at_far, 3, 8, on_near);
}

#[test]
fn peer_copies_peer_access_and_events_order_two_gpus() {
    let guest = Guest::script(|| two_gpus(&std::env::var("MISSING").unwrap()));
    for (missing, races) in [("nothing", 0), ("copy", 2), ("sync", 1)] {
        let mut launcher = guest.launcher("record", "");
        assert!(
            launcher
                .env("MISSING", missing)
                .output()
                .unwrap()
                .status
                .success()
        );
        let trace =
            streamscope_trace::load::load(&std::fs::read(guest.path(TRACE)).unwrap()).unwrap();
        let findings = streamscope_analysis::analyse(&trace).hazards.findings;
        let found = findings
            .iter()
            .filter(|it| it.rule.id() == "unordered-access");
        assert_eq!(
            found.map(|it| it.count).sum::<u64>(),
            races,
            "{}",
            text(&guest)
        );
    }
}

#[test]
fn a_green_context_has_a_null_stream_of_its_own() {
    let guest = Guest::script(|| {
        let (buffer, stream) = (make!("cuMemAlloc_v2", 64), make!("cuStreamCreate", 1));
        cu!("cuMemsetD8Async", buffer, 1, 64, 0);
        let green = make!("cuCtxFromGreenCtx", make!("cuGreenCtxCreate"));
        cu!("cuCtxSetCurrent", green);
        cu!("cuStreamSynchronize", 0);
        cu!("cuCtxSynchronize");
        cu!("cuMemsetD8Async", buffer, 2, 64, stream);
    });
    guest.run("record", "", 0);
    assert_eq!(guest.hazards(), ["error race"]);
}
