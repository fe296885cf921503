//! Prints every record of a trace: `cargo run -p streamscope-format --example dump -- FILE`.

use std::io::Write;
use streamscope_format::{Chunks, FileHeader, Sections};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = std::fs::read(std::env::args_os().nth(1).ok_or("usage: dump FILE")?)?;
    FileHeader::parse(&file)?;
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    for chunk in Chunks::new(&file[FileHeader::BYTES..]) {
        let Ok(chunk) = chunk else {
            writeln!(out, "{chunk:?}")?;
            continue;
        };
        writeln!(out, "chunk {} of source {:x}", chunk.sequence, chunk.source)?;
        for section in Sections::new(chunk.kind, &chunk.decompress()?) {
            let section = section?;
            for record in section.records() {
                writeln!(out, "  thread {}: {:?}", section.thread, record?)?;
            }
        }
    }
    Ok(out.flush()?)
}
