//! From source lines to their machine code, which is how a running program can tell them.

use super::debug_file;
use anyhow::anyhow;
use object::Object;
use std::path::Path;
use streamscope_format::schedule::{Code, Line};

/// The code of each line in this module, with what was inlined there. A line may have none.
pub fn code_of(module: &Path, lines: &[&Line]) -> anyhow::Result<Vec<Code>> {
    let cannot_read = |error| anyhow!("cannot read the lines of {}: {error}", module.display());
    let debug_info = debug_info_of(module).map_err(cannot_read)?;
    // The loader knows a library by the name that it was asked for, and a program by its real one.
    let names = [module.to_owned(), module.canonicalize()?];
    let mut ranges = vec![Vec::<[u64; 2]>::new(); lines.len()];
    for (start, length, _) in debug_info
        .find_location_range(0, u64::MAX)
        .map_err(cannot_read)?
    {
        let Ok(mut frames) = debug_info.find_frames(start) else {
            continue;
        };
        let places = std::iter::from_fn(|| frames.next().ok().flatten());
        for (file, number) in
            places.filter_map(|frame| frame.location.and_then(|at| at.file.zip(at.line)))
        {
            let matching = lines
                .iter()
                .zip(&mut ranges)
                .filter(|(line, _)| line.is(file, number));
            matching.for_each(|(_, ranges)| ranges.push([start, start + length]));
        }
    }
    let mut code = Vec::new();
    for (&line, ranges) in lines.iter().zip(ranges) {
        code.extend(
            names
                .iter()
                .filter_map(|name| name.file_name())
                .map(|name| Code {
                    line: line.clone(),
                    module: name.to_string_lossy().into(),
                    ranges: ranges.clone(),
                }),
        );
    }
    code.dedup();
    Ok(code)
}

fn debug_info_of(module: &Path) -> Result<addr2line::Loader, Box<dyn std::error::Error>> {
    let bytes = crate::input::map(&std::fs::File::open(module)?)?;
    let object = object::File::parse(&*bytes)?;
    let split_off = (!object.has_debug_symbols()).then(|| debug_file::of(module, &object));
    let split_off = split_off.flatten();
    let (path, bytes) =
        (split_off.as_ref()).map_or((module, &*bytes), |file| (&file.path, &file.bytes));
    let supplement = debug_file::supplement_of(path, &object::File::parse(bytes)?);
    addr2line::Loader::new_with_sup(path, supplement)
}
