//! The lines around each of the user's frames.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::time::SystemTime;
use streamscope_format::Record;

const CONTEXT_LINES: u32 = 4;
const MAX_LINE_BYTES: usize = 400;
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_TOTAL_BYTES: usize = 16 << 20;

/// A file that was modified after `unchanged_since` is left out, since its lines may have moved.
pub fn excerpts(
    wanted: BTreeMap<String, BTreeSet<u32>>,
    unchanged_since: Option<SystemTime>,
) -> impl Iterator<Item = Record> {
    let mut total_bytes = 0;
    wanted.into_iter().filter_map(move |(path, lines)| {
        if total_bytes >= MAX_TOTAL_BYTES {
            return None;
        }
        let lines = lines_around(&read(&path, unchanged_since)?, &lines);
        total_bytes += lines.iter().map(|(_, text)| text.len() + 1).sum::<usize>();
        Some(Record::Source { path, lines })
    })
}

fn read(path: &str, unchanged_since: Option<SystemTime>) -> Option<String> {
    let file = super::open_regular(path)?;
    let metadata = file.metadata().ok()?;
    let has_changed = unchanged_since.is_some_and(|since| metadata.modified().ok() > Some(since));
    if has_changed || metadata.len() > MAX_FILE_BYTES {
        return None;
    }
    let mut bytes = Vec::new();
    file.take(metadata.len()).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

fn lines_around(text: &str, wanted: &BTreeSet<u32>) -> Vec<(u32, String)> {
    let is_near = |&(number, _): &(u32, &str)| {
        let near = number.saturating_sub(CONTEXT_LINES)..=number + CONTEXT_LINES;
        wanted.range(near).next().is_some()
    };
    let clip = |line: &str| line[..line.floor_char_boundary(MAX_LINE_BYTES)].into();
    let numbered = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    numbered
        .filter(is_near)
        .map(|(number, line)| (number, clip(line)))
        .collect()
}
