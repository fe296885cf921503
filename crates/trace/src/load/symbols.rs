//! The symbols and source lines of one file.

use crate::Trace;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use streamscope_format::{AddressSymbols, Record, Symbol};

/// The most inlined calls that one address stands for.
const MAX_INLINED: usize = 128;

/// For each address, its frames, innermost first.
pub type ModuleSymbols = FxHashMap<u64, Vec<Symbol>>;

/// Names for the addresses in each module, and excerpts of source.
#[derive(Clone, Default)]
pub struct Symbols {
    /// By path and build id.
    modules: FxHashMap<(String, Vec<u8>), ModuleSymbols>,
    sources: Vec<(String, Vec<(u32, String)>)>,
}

impl Symbols {
    pub fn add(&mut self, record: Record) {
        match record {
            Record::Symbols {
                path,
                build_id,
                addresses,
            } => {
                let module = self.modules.entry((path, build_id)).or_default();
                for mut entry in addresses {
                    entry.frames.truncate(MAX_INLINED);
                    module.insert(entry.address, entry.frames);
                }
            }
            Record::Source { path, lines } => self.sources.push((path, lines)),
            _ => {}
        }
    }

    /// The records that would give these, in a fixed order.
    pub fn records(&self) -> Vec<Record> {
        /// With this many, a record stays far below the largest chunk.
        const ADDRESSES_PER_RECORD: usize = 64;
        let mut records = Vec::new();
        for ((path, build_id), module) in BTreeMap::from_iter(&self.modules) {
            let addresses = BTreeMap::from_iter(module).into_iter();
            let addresses = Vec::from_iter(addresses.map(|(&address, frames)| AddressSymbols {
                address,
                frames: frames.clone(),
            }));
            let parts = addresses.chunks(ADDRESSES_PER_RECORD);
            records.extend(parts.map(|part| Record::Symbols {
                path: path.clone(),
                build_id: build_id.clone(),
                addresses: part.to_vec(),
            }));
        }
        let sources = BTreeSet::from_iter(&self.sources).into_iter().cloned();
        records.extend(sources.map(|(path, lines)| Record::Source { path, lines }));
        records
    }

    pub fn is_empty(&self) -> bool {
        self.modules.is_empty() && self.sources.is_empty()
    }

    pub fn of_module(&self, path: &str, build_id: Vec<u8>) -> Option<&ModuleSymbols> {
        self.modules.get(&(path.into(), build_id))
    }

    pub fn add_sources_to(&self, trace: &mut Trace) {
        for (path, lines) in &self.sources {
            let file = trace.names.intern_ref(path.as_str());
            for (line, text) in lines {
                trace.stacks.add_source_line(file, *line, text.clone());
            }
        }
    }
}
