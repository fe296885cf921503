//! Parquet tables in Hive's layout: `calls/rank=3/part-0.parquet`.

mod collectives;
mod parts;
mod tables;
mod tracks;
mod writer;

pub use parts::export_in_parts;

use crate::Source;
use std::io;
use std::path::Path;
use streamscope_report::Words;
use streamscope_trace::Trace;

const TABLES: [&str; 9] = [
    "calls",
    "operations",
    "ranges",
    "findings",
    "stalls",
    "processes",
    "samples",
    "counters",
    "collectives",
];

/// Writes every table into `folder`, which must be empty.
pub fn export(source: Source, folder: &Path) -> io::Result<()> {
    write(source, folder, 0, &|_, _, _| true)
}

/// `adapt` may change a table, and says whether to write it. Files are numbered from `first_file`.
fn write(
    source: Source,
    folder: &Path,
    first_file: usize,
    adapt: &dyn for<'a> Fn(&'a Trace, &str, &mut writer::Table<'a>) -> bool,
) -> io::Result<()> {
    let words = Words::new(source.trace, source.analysis);
    let participants = tables::participants(&words);
    let sample_ends_ns = tracks::sample_ends(source.trace);
    let reading_ends_ns = crate::source::reading_ends(source.trace);
    let tables = [
        tables::calls(source),
        tables::operations(source),
        tables::ranges(source),
        tables::findings(source, &participants),
        tables::stalls(source, &words),
        tables::processes(source),
        tracks::samples(source, &sample_ends_ns),
        tracks::counters(source, &reading_ends_ns),
        collectives::collectives(source),
    ];
    let all_rows = tables.iter().map(|table| table.rows).sum::<usize>().max(1);
    let mut rows_before = 0;
    for (name, mut table) in TABLES.iter().zip(tables) {
        if !adapt(source.trace, name, &mut table) {
            continue;
        }
        let progress =
            |rows: usize| (source.progress)((rows_before + rows) as f64 / all_rows as f64);
        writer::write(source, &table, &folder.join(name), first_file, &progress)?;
        rows_before += table.rows;
    }
    (source.progress)(1.0);
    Ok(())
}

/// Whether `folder` holds nothing but what [`export`] writes, so that it is safe to replace.
pub fn holds_only_tables(folder: &Path) -> io::Result<bool> {
    fn is_ours(folder: &Path, depth: usize) -> io::Result<bool> {
        for entry in folder.read_dir()? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let name = name.to_string_lossy();
            let fits = match depth {
                0 => kind.is_dir() && TABLES.contains(&&*name),
                1 => kind.is_dir() && name.starts_with("rank="),
                _ => kind.is_file() && writer::is_part_name(&name),
            };
            if !fits || (kind.is_dir() && !is_ours(&entry.path(), depth + 1)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
    is_ours(folder, 0)
}
