//! What the recorder's four callbacks cost a launch, against the mock driver.
//!
//! The caches stay warm here, so a real launch pays more.

#[cfg(target_os = "linux")]
#[allow(dead_code)]
#[path = "../tests/recorder/guest.rs"]
mod guest;

fn main() {
    #[cfg(target_os = "linux")]
    {
        let guest = guest::Guest::c("endings.c");
        let median_ns = |launcher: &str| {
            let output = guest
                .command(&format!("{launcher} ./program time 101"))
                .output()
                .unwrap();
            assert!(output.status.success(), "{output:?}");
            let lines = str::from_utf8(&output.stdout).unwrap().lines();
            let mut rounds: Vec<f64> = lines.map(|line| line.parse().unwrap()).collect();
            rounds.sort_by(f64::total_cmp);
            rounds[rounds.len() / 2]
        };
        let (plain, recorded) = (
            median_ns(""),
            median_ns("streamscope record --no-report --"),
        );
        println!(
            "CPU time of the launching thread: {plain:.0} ns per launch plain, {recorded:.0} ns recorded"
        );
    }
}
