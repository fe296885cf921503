//! `--keep-last`, requests from outside, and `--graphs whole`.

use crate::guest::{Guest, TRACE};
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// `serving.c` under the launcher.
struct Server {
    guest: Guest,
    launcher: Child,
    output: BufReader<ChildStdout>,
}

impl Server {
    fn start(flags: &str) -> Self {
        let guest = Guest::c("serving.c");
        let mut command = guest.launcher(&format!("record --no-report --timeout 120s {flags}"), "");
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut launcher = piped.spawn().unwrap();
        let mut output = BufReader::new(launcher.stdout.take().unwrap());
        output.read_line(&mut String::new()).unwrap();
        Self {
            guest,
            launcher,
            output,
        }
    }

    fn tell(&mut self, line: &str) {
        writeln!(self.launcher.stdin.as_ref().unwrap(), "{line}").unwrap();
        self.output.read_line(&mut String::new()).unwrap();
    }

    fn request(&self, words: &str) -> String {
        self.output(&format!("request {words}"))
    }

    fn output(&self, words: &str) -> String {
        let output = self
            .guest
            .command(&format!("streamscope {words}"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    fn json(&self, verb: &str, file: &str) -> Value {
        let words = format!("streamscope {verb} --format json {file}");
        serde_json::from_slice(&self.guest.command(&words).output().unwrap().stdout).unwrap()
    }

    /// As in `early 3`.
    fn kernels(&self, file: &str) -> Vec<String> {
        let stats = self.json("stats", file);
        let rows = stats["kernels"].as_array().unwrap().iter();
        let mut rows = Vec::from_iter(
            rows.map(|row| format!("{} {}", row["name"].as_str().unwrap(), row["count"])),
        );
        rows.sort();
        rows
    }

    /// The report of the first file that is saved for this cause.
    fn await_saved(&self, cause: &str) -> Value {
        let began = Instant::now();
        loop {
            let mut names = (1..9).map(|number| format!("run.{number}-{cause}.sscope"));
            if let Some(name) = names.find(|name| self.guest.path(name).exists()) {
                let report = self.json("report", &name);
                assert_eq!(report["run"]["ending"]["kind"], format!("saved-on-{cause}"));
                return report;
            }
            assert!(began.elapsed() < Duration::from_secs(100), "no {cause}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn end(&mut self) -> ExitStatus {
        drop(self.launcher.stdin.take());
        self.launcher.wait().unwrap()
    }
}

/// The graph's node and a memset race, on a buffer and streams that were made at the start.
fn assert_race_is_explained(report: &Value) {
    let findings = report["findings"].as_array().unwrap();
    let errors = Vec::from_iter(findings.iter().filter(|it| it["severity"] != "note"));
    let source = include_str!("guests/serving.c");
    let node = source
        .lines()
        .position(|line| line.ends_with("// the node"));
    let line = format!("\"line\":{}", node.unwrap() + 1);
    assert!(
        matches!(errors[..], [race] if race.to_string().contains(&line)),
        "{report:#}"
    );
}

#[test]
fn the_end_is_kept_with_what_it_needs_of_the_start_even_after_a_crash() {
    let mut server = Server::start("--keep-last 500ms --slow-step inf");
    for line in ["steps early 3 -1", "steps middle 450 -1", "race", "abort"] {
        server.tell(line);
    }
    assert!(!server.end().success());
    let kernels = server.kernels(TRACE);
    let kept = kernels
        .first()
        .and_then(|row| row.strip_prefix("middle ")?.parse::<u32>().ok());
    assert!(
        kernels.len() == 1 && kept.is_some_and(|count| count < 300),
        "{kernels:?}"
    );
    let report = server.json("report", TRACE);
    assert_race_is_explained(&report);
    assert_eq!(report["run"]["ending"]["signal"], 6);
    assert_eq!(report["coverage"]["truncated"], false);
}

#[test]
fn the_size_bounds_the_ring_and_does_not_stop_it() {
    let mut server = Server::start("--light --keep-last 1h --max-size 3K --slow-step inf");
    for line in ["steps early 3 -1", "steps middle 300 -1", "steps late 2 -1"] {
        server.tell(line);
    }
    assert!(server.end().success());
    let kernels = server.kernels(TRACE);
    assert_eq!(kernels[0], "late 2", "{kernels:?}");
}

#[test]
fn a_hang_is_saved_with_the_work_before_it() {
    let mut server = Server::start("--keep-last 500ms --hang-after 1s");
    server.tell("hang");
    let report = server.await_saved("hang");
    assert_eq!(
        report["run"]["unfinished_calls"][0]["call"],
        "cudaStreamSynchronize"
    );
    assert_eq!(report["coverage"]["kernels"], 1);
    let text = server.output("report run.1-hang.sscope");
    assert!(
        text.contains("Do first  find out why `cudaStreamSynchronize` at"),
        "{text}"
    );
    // SAFETY: it has no preconditions.
    unsafe { libc::kill(server.launcher.id() as i32, libc::SIGTERM) };
    server.end();
    assert_eq!(server.json("report", TRACE)["coverage"]["kernels"], 1);
}

#[test]
fn a_slow_step_is_saved_while_the_program_goes_on() {
    let mut server = Server::start("--keep-last 10s --hang-after 1h --slow-step 20");
    server.tell("steps training 200 150");
    let report = server.await_saved("slow-step");
    assert_eq!(report["coverage"]["truncated"], false);
    assert!(report["coverage"]["kernels"].as_u64() > Some(150));
    let text = server.output("report run.1-slow-step.sscope");
    assert!(
        text.contains("slow step's time went, with `--step "),
        "{text}"
    );
    assert!(server.end().success());
}

#[test]
fn a_child_that_crashes_is_saved_though_the_program_goes_on() {
    let mut server = Server::start("--keep-last 10s");
    server.tell("child");
    server.await_saved("crash");
    assert!(server.end().success());
}

#[test]
fn requests_start_stop_and_save() {
    for flags in ["--on-request", "--on-request --keep-last 1h"] {
        let mut server = Server::start(flags);
        server.tell("steps before 2 -1");
        server.request(&format!("start {TRACE}"));
        server.tell("steps first 3 -1");
        server.tell("race");
        server.request(&format!("stop {}", server.launcher.id()));
        server.tell("steps between 150 -1");
        let saved = server.request(&format!("save {TRACE}"));
        assert!(saved.ends_with("run.1-request.sscope"), "{saved}");
        assert_eq!(server.kernels(&saved), ["first 3"]);
        assert_race_is_explained(&server.json("report", &saved));

        server.request(&format!("start {TRACE}"));
        server.tell("steps second 4 -1");
        assert!(server.end().success());
        assert_eq!(server.kernels(TRACE), ["first 3", "second 4"]);
        let report = server.json("report", TRACE);
        assert_eq!(report["run"]["unfinished_calls"], serde_json::json!([]));
    }
}

#[test]
fn the_recorder_may_go_to_rest_while_a_thread_is_in_a_call() {
    let mut server = Server::start("--on-request");
    // It rests a second after a window has opened.
    server.request(&format!("start {TRACE}"));
    server.request(&format!("stop {TRACE}"));
    server.tell("wait");
    server.request(&format!("start {TRACE}"));
    server.tell("steps later 3 -1");
    assert!(server.end().success());
    assert_eq!(server.kernels(TRACE), ["later 3"]);
}

#[test]
fn any_run_can_be_stopped_and_one_that_has_ended_is_refused() {
    let mut server = Server::start("");
    server.tell("steps first 3 -1");
    server.request(&format!("stop {TRACE}"));
    server.tell("steps later 3 -1");
    server.end();
    assert_eq!(server.kernels(TRACE), ["first 3"]);
    let mut late = server
        .guest
        .command(&format!("streamscope request save {TRACE}"));
    let output = late.output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no run is being recorded"));
}

#[test]
fn a_graph_that_is_timed_whole_has_one_span_and_the_hazards_of_its_nodes() {
    let mut server = Server::start("--graphs whole");
    server.tell("race");
    server.end();
    assert_eq!(server.kernels(TRACE), ["graph 1 1"]);
    let report = server.json("report", TRACE);
    assert_race_is_explained(&report);
    let coverage = report["coverage"].to_string();
    assert!(
        coverage.contains("timed as a whole") && !coverage.contains("no device time"),
        "{coverage}"
    );
}
