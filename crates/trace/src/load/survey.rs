//! Finds the frames of a file without building its model.

use super::layout::{Entry, Layout, Source};
use super::reader::{Visitor, read};
use super::workers::in_order;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use streamscope_format::{Frame, Record};

/// For each path and build id, the addresses that stacks have in that module.
pub type ModuleAddresses = BTreeMap<(String, Vec<u8>), BTreeSet<u64>>;

/// The frames of a file that want symbols or source lines.
#[derive(Debug, Default)]
pub struct Survey {
    pub native: ModuleAddresses,
    /// The lines that stacks have in each Python file.
    pub python: BTreeMap<String, BTreeSet<u32>>,
    /// The wall clock when the last process began.
    pub unix_ns: i64,
}

impl Survey {
    pub(super) fn of(file: &Layout) -> Self {
        let mut survey = Self::default();
        file.sources().for_each(|source| survey.add(source));
        survey
    }

    fn add(&mut self, source: &Source) {
        let started_ns = source.process.as_ref().map_or(0, |process| process.unix_ns);
        self.unix_ns = self.unix_ns.max(started_ns);

        let (mut strings, mut modules) = (FxHashMap::default(), FxHashMap::default());
        let mut addresses = FxHashMap::<u32, BTreeSet<u64>>::default();
        let mut lines = FxHashMap::<u32, BTreeSet<u32>>::default();
        in_order(&source.chunks, definitions, |chunks| {
            for record in chunks.flatten() {
                match record {
                    Record::String { id, text } => drop(strings.insert(id, text)),
                    Record::Module { id, path, build_id } => {
                        modules.insert(id, (path, build_id));
                    }
                    Record::Stack { frame, .. } => {
                        match frame {
                            Frame::Native { module, address } => {
                                addresses.entry(module).or_default().insert(address)
                            }
                            Frame::Python { file, line, .. } => {
                                lines.entry(file).or_default().insert(line)
                            }
                        };
                    }
                    _ => {}
                }
            }
        });
        for (id, addresses) in addresses {
            if let Some(module) = modules.remove(&id) {
                self.native.entry(module).or_default().extend(addresses);
            }
        }
        for (id, lines) in lines {
            if let Some(file) = strings.remove(&id) {
                self.python.entry(file).or_default().extend(lines);
            }
        }
    }
}

struct Definitions(Vec<Record>);

impl Visitor for Definitions {
    fn other(&mut self, _: u32, record: Record) {
        if let Record::String { .. } | Record::Module { .. } | Record::Stack { .. } = record {
            self.0.push(record);
        }
    }
}

fn definitions(entry: &Entry) -> Vec<Record> {
    let mut found = Definitions(Vec::new());
    if let Some(chunk) = entry.stored() {
        read(chunk, &mut found);
    }
    found.0
}
