//! Edits recordings of the samples, so that they read the same wherever they were made.

use anyhow::anyhow;
use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};
use streamscope_format::{
    ChunkKind, ChunkWriter, Chunks, FileHeader, Record, SectionWriter, Sections,
};

macro_rules! sources {
    ($($file:literal),*) => { [$((concat!("samples/src/", $file), include_str!($file))),*] };
}

const SOURCES: [(&str, &str); 6] = sources![
    "callback_upload.rs",
    "host_copies.rs",
    "missing_wait.rs",
    "setup.rs",
    "starved_host_node.rs",
    "upload_then_kernel.rs"
];

/// A copy of an intact trace, in which `edit` has replaced each record by any number of them. It is
/// in the current version of the format.
pub fn rewrite(
    trace: &[u8],
    mut edit: impl FnMut(Record) -> Vec<Record>,
) -> anyhow::Result<Vec<u8>> {
    FileHeader::parse(trace)?;
    let mut file = FileHeader::CURRENT.to_bytes().to_vec();
    let mut writers = HashMap::new();
    for chunk in Chunks::new(&trace[FileHeader::BYTES..]) {
        let chunk = chunk.map_err(|damage| anyhow!("the trace is damaged: {damage:?}"))?;
        let (mut edited, mut payload) = (SectionWriter::default(), Vec::new());
        for section in Sections::new(chunk.kind, &chunk.decompress()?) {
            let section = section?;
            for record in section.records() {
                edit(record?).into_iter().for_each(|new| edited.push(new));
            }
            edited.drain_into(section.thread, &mut payload);
        }
        let writer = match writers.entry(chunk.source) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(ChunkWriter::new(chunk.source)?),
        };
        let kind = match chunk.kind {
            ChunkKind::VERSION_1_RECORDS => ChunkKind::RECORDS,
            kind => kind,
        };
        file.extend(writer.frame(kind, &payload)?);
    }
    Ok(file)
}

/// Gives a recording of a sample the source that is built in, under a relative path. An installed
/// binary was built in a folder that is gone, or that passes for a dependency's.
pub fn with_sources(trace: &[u8]) -> anyhow::Result<Vec<u8>> {
    let built_in = |file: &str| SOURCES.into_iter().find(|(path, _)| file.ends_with(path));
    let mut added = HashSet::new();
    rewrite(trace, |mut record| {
        let mut records = Vec::new();
        match &mut record {
            Record::Source { path, .. } if built_in(path).is_some() => return records,
            Record::Symbols { addresses, .. } => {
                for frame in addresses.iter_mut().flat_map(|address| &mut address.frames) {
                    if let Some((path, text)) = built_in(&frame.file) {
                        frame.file = path.into();
                        records.extend(added.insert(path).then(|| Record::Source {
                            path: path.into(),
                            lines: (1..).zip(text.lines().map(String::from)).collect(),
                        }));
                    }
                }
            }
            _ => {}
        }
        records.push(record);
        records
    })
}
