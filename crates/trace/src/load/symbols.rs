//! The symbols and source lines of one file.

use crate::Trace;
use rustc_hash::FxHashMap;
use streamscope_format::{Record, Symbol};

/// The most inlined calls that one address stands for.
const MAX_INLINED: usize = 128;

/// For each address, its frames, innermost first.
pub type ModuleSymbols = FxHashMap<u64, Vec<Symbol>>;

/// Names for the addresses in each module, and excerpts of source.
#[derive(Default)]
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
