//! Runs one sample: `streamscope record -- streamscope-samples missing-wait broken`.

use clap::Parser;
use streamscope_samples::{Sample, Variant};

#[derive(Parser)]
#[command(about)]
struct Args {
    sample: Sample,
    variant: Variant,
}

fn main() -> anyhow::Result<()> {
    let Args { sample, variant } = Args::parse();
    let is_right = sample.run(variant)?;
    println!("result: {}", if is_right { "ok" } else { "wrong" });
    Ok(())
}
