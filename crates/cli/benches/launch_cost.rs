//! What the recorder's four callbacks cost a launch, against the stand-in for the driver.
//!
//! The caches stay warm here, so a real launch pays more.

#[cfg(target_os = "linux")]
#[path = "../tests/stand_in/mod.rs"]
mod stand_in;

fn main() {
    #[cfg(target_os = "linux")]
    {
        let stand_in = stand_in::StandIn::build();
        let median_ns = |launcher: &str| {
            let output = stand_in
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
