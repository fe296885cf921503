//! Times what the viewer and the report ask of a recording that is too big to load. Linux only.
//!
//!     cargo run --release -p streamscope-trace --example generate -- $PWD/big.sscope 500000000
//!     cargo bench -p streamscope-analysis --bench big -- $PWD/big.sscope

use std::error::Error;
use std::time::Instant;
use streamscope_analysis::parts::{self, Memory};
use streamscope_analysis::steps::Focus;
use streamscope_trace::load::{Recording, Storage};
use streamscope_trace::units::duration;

const PIXELS: usize = 1920;
/// Each zoom is looked at in this many places.
const PLACES: i64 = 5;

fn main() -> Result<(), Box<dyn Error>> {
    let paths = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with("--"));
    let files = Vec::from_iter(paths.map(|path| Storage::File(path.into())));
    if files.is_empty() {
        return Ok(());
    }
    let began = Instant::now();
    let mut recording = Recording::open(files, &|_| {})?;
    parts::line_up(&mut recording, Memory::default())?;
    let whole = recording.view(recording.times(), PIXELS)?.trace;
    let (rows, shown) = (recording.rows(), whole.calls.len() + whole.ops.len());
    report(&format!("{rows} rows outlined in {shown}"), began)?;

    let (trace, analysis) = parts::digest(
        &recording,
        &Focus::default(),
        &[],
        Memory::default(),
        &|_| {},
    )?;
    let (findings, stalls) = (analysis.hazards.findings.len(), analysis.waits.stalls.len());
    report(&format!("{findings} findings and {stalls} stalls"), began)?;
    println!(
        "{:?}, with {} operations in the digest",
        trace.whole_run(),
        trace.ops.len()
    );

    let end_ns = recording.times().end;
    for length_ns in std::iter::successors(Some(end_ns), |ns| (*ns > 10_000).then_some(ns / 3)) {
        let (mut times_ns, mut is_outline) = (Vec::new(), false);
        for place in 0..PLACES {
            let (start_ns, began) = ((end_ns - length_ns) / PLACES * place, Instant::now());
            is_outline = recording
                .view(start_ns..start_ns + length_ns, PIXELS)?
                .is_outline;
            times_ns.push(began.elapsed().as_nanos() as i64);
        }
        times_ns.sort();
        let [length, median, most] = [
            length_ns,
            times_ns[times_ns.len() / 2],
            times_ns[times_ns.len() - 1],
        ]
        .map(duration);
        let kind = if is_outline { "outline" } else { "spans" };
        println!("a view of {length}, as {kind}: {median}, at most {most}");
    }
    Ok(())
}

fn report(what: &str, began: Instant) -> Result<(), Box<dyn Error>> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    // User and system time are its 14th and 15th fields, in hundredths of a second.
    let ticks = stat
        .rsplit(')')
        .take(1)
        .flat_map(str::split_whitespace)
        .skip(11)
        .take(2);
    let cpu = ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0;
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let (wall, peak) = (
        began.elapsed().as_secs_f64(),
        peak.unwrap_or_default().trim(),
    );
    println!("{what} after {wall:.2} s, with {cpu:.2} s of CPU and a peak of {peak}");
    Ok(())
}
