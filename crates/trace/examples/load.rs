//! Measures how long a trace takes to load. Run it under `time -v` to see its peak memory.
//!
//!     cargo run --release -p streamscope-trace --example load -- big.sscope

use std::error::Error;
use std::time::Instant;
use streamscope_trace::load::{TraceFile, load};
use streamscope_trace::units;

fn main() -> Result<(), Box<dyn Error>> {
    let file = std::fs::File::open(std::env::args_os().nth(1).ok_or("usage: load FILE")?)?;
    // SAFETY: traces are only ever appended to.
    let bytes = unsafe { memmap2::Mmap::map(&file)? };
    let elapsed = |since: Instant| units::duration(since.elapsed().as_nanos() as i64);

    let began = Instant::now();
    let trace = load(&bytes)?;
    let (calls, ops) = (trace.calls.len(), trace.ops.len());
    println!(
        "{calls} calls and {ops} operations loaded in {}",
        elapsed(began)
    );

    let began = Instant::now();
    let modules = TraceFile::parse(&bytes)?.survey().native.len();
    println!(
        "the frames of {modules} modules found in {}",
        elapsed(began)
    );
    Ok(())
}
