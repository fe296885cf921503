//! Copies recordings into `recordings/` without the host's name, its folders or its GPU's UUID.
//!
//!     cargo run -p streamscope-samples --example import_recording -- kept/situations.*.sscope
//!
//! It prints the paths that remain, for a last look.

use anyhow::Context;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::{env, fs};
use streamscope_format::Record;
use streamscope_samples::recording::{rewrite, with_sources};

/// These are the same on every machine, and tell a library's frames from the user's.
const STANDARD_FOLDERS: [&str; 4] = ["/usr/", "/lib/", "/lib64/", "/rustc/"];

fn neutral(path: &str) -> String {
    let after = |marker| path.rsplit_once(marker).map(|(_, rest)| rest);
    if STANDARD_FOLDERS
        .iter()
        .any(|folder| path.starts_with(folder))
    {
        path.into()
    } else if let Some((_index, package)) = after("/registry/src/").and_then(|p| p.split_once('/'))
    {
        format!("/cargo/registry/src/{package}")
    } else if let Some(module) = after("/site-packages/") {
        format!("/python/site-packages/{module}")
    } else if let Some(source) = after("/crates/") {
        source.into()
    } else {
        after("/").unwrap_or(path).into()
    }
}

fn texts(record: &mut Record) -> Vec<&mut String> {
    match record {
        Record::Process(process) => process.command.iter_mut().collect(),
        Record::Run { command, .. } => command.iter_mut().collect(),
        Record::String { text, .. } | Record::Notice { text, .. } => vec![text],
        Record::Module { path, .. } | Record::Source { path, .. } => vec![path],
        Record::Symbols {
            path, addresses, ..
        } => {
            let frames = addresses.iter_mut().flat_map(|address| &mut address.frames);
            frames.map(|frame| &mut frame.file).chain([path]).collect()
        }
        _ => vec![],
    }
}

fn main() -> anyhow::Result<()> {
    let mut remaining = BTreeSet::new();
    let mut gpus = HashMap::new();
    let mut neutral_uuid = |uuid: [u8; 16]| {
        let next = gpus.len() as u8 + 1;
        [*gpus.entry(uuid).or_insert(next); 16]
    };
    let mut scrub = |mut record| {
        match &mut record {
            Record::Process(process) => process.host = "gpu-host".into(),
            Record::Device {
                uuid: Some(uuid), ..
            } => *uuid = neutral_uuid(*uuid),
            Record::GpuState(state) => state.uuid = neutral_uuid(state.uuid),
            _ => {}
        }
        for text in texts(&mut record) {
            let words = text.split_inclusive([' ', '\n']).map(|word| {
                let start = word.len() - word.trim_start_matches(['(', '`', '"']).len();
                match word.split_at(start) {
                    (quote, path) if path.starts_with('/') => quote.to_owned() + &neutral(path),
                    _ => word.into(),
                }
            });
            *text = words.collect();
            if text.contains('/') {
                remaining.insert(text.clone());
            }
        }
        vec![record]
    };
    for path in env::args_os().skip(1).map(PathBuf::from) {
        let name = path.file_name().context("not a file")?.to_string_lossy();
        let name = match name.strip_prefix("situations.") {
            Some(situation) => situation.replace(".record.", "."),
            None => name.into(),
        };
        let target = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("recordings")
            .join(name);
        fs::write(
            target,
            rewrite(&with_sources(&fs::read(&path)?)?, &mut scrub)?,
        )?;
    }
    remaining.iter().for_each(|text| println!("{text}"));
    Ok(())
}
