//! Writes large traces for benchmarks. The programs are free of hazards.
//!
//!     cargo run --release -p streamscope-trace --example generate -- big.sscope 50000000
//!     cargo run --release -p streamscope-trace --example generate -- job 50000000 256
//!
//! The first is one process with so many calls and operations. The second is a folder with a file
//! for each of 256 ranks, which have so many operations between them. `--no-index` comes last.

mod program;
mod ranks;
mod threads;

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = Vec::from_iter(std::env::args().skip(1));
    let has_index = arguments.pop_if(|last| last == "--no-index").is_none();
    match &arguments[..] {
        [file, spans] => threads::write(file.as_ref(), spans.parse()?, has_index)?,
        [folder, ops, ranks] => {
            let ranks = ranks.parse::<std::num::NonZeroU32>()?.get();
            ranks::write(folder.as_ref(), ranks, ops.parse()?, has_index)?
        }
        _ => Err("usage: generate FILE SPANS, or generate FOLDER OPERATIONS RANKS")?,
    }
    Ok(())
}
