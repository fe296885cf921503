//! What all threads share: definitions of strings, modules and stacks, and the list of logs.

use super::thread_log::SharedLog;
use crate::guard;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use streamscope_format::{Frame, NoticeKind, Record, SectionWriter};

/// Past this, a table forgets its entries, and a repeat is defined again under a new id.
const MAX_ENTRIES: usize = 100_000;
const MAX_STRING_BYTES: usize = 64 << 10;
const MAX_TABLE_BYTES: usize = 8 << 20;
const MAX_NOTICES: usize = 100;

#[derive(Default)]
pub(super) struct Shared {
    pub definitions: SectionWriter,
    pub logs: Vec<Arc<SharedLog>>,
    pub last_thread: u32,
    strings: Ids<Box<str>>,
    string_bytes: usize,
    stacks: Ids<(u32, Frame)>,
    modules: Ids<(String, Vec<u8>)>,
    notices: FxHashSet<String>,
}

struct Ids<Key> {
    known: FxHashMap<Key, u32>,
    last: u32,
}

impl<Key> Default for Ids<Key> {
    fn default() -> Self {
        Self {
            known: FxHashMap::with_hasher(FxBuildHasher),
            last: 0,
        }
    }
}

impl<Key: Hash + Eq> Ids<Key> {
    fn add(&mut self, key: Key) -> u32 {
        if self.known.len() >= MAX_ENTRIES {
            self.known.clear();
        }
        self.last += 1;
        self.known.insert(key, self.last);
        self.last
    }

    fn key_of(&self, id: u32) -> Option<&Key> {
        Some(self.known.iter().find(|(_, known)| **known == id)?.0)
    }
}

pub(super) fn shared() -> MutexGuard<'static, Shared> {
    static SHARED: LazyLock<Mutex<Shared>> = LazyLock::new(Mutex::default);
    guard::lock(&SHARED)
}

pub(super) static HAS_WRITER: AtomicBool = AtomicBool::new(false);

/// Whether records reach the file. Until CUDA starts they only pile up.
pub fn is_started() -> bool {
    HAS_WRITER.load(SeqCst)
}

/// Writes a record that belongs to no thread, ahead of every thread's records of the same chunk.
pub fn define(record: Record) {
    shared().definitions.push(record);
}

/// Tells the user something through the report, once.
pub fn notice(kind: NoticeKind, text: impl Into<String>) {
    shared().notice(kind, text.into());
}

pub fn intern(text: &str) -> u32 {
    shared().intern(text, is_started())
}

impl Shared {
    fn notice(&mut self, kind: NoticeKind, text: String) {
        if self.notices.len() < MAX_NOTICES && self.notices.insert(text.clone()) {
            self.definitions.push(Record::Notice { kind, text });
        }
    }

    fn intern(&mut self, text: &str, has_writer: bool) -> u32 {
        let text = &text[..text.floor_char_boundary(MAX_STRING_BYTES)];
        if let Some(&id) = self.strings.known.get(text) {
            return id;
        }
        // A process may name NVTX ranges for ever without starting CUDA, and so without a writer.
        if !has_writer && self.definitions.len() > MAX_TABLE_BYTES {
            let text =
                "some NVTX names from before CUDA started are missing, as there were too many";
            self.notice(NoticeKind::Limitation, text.into());
            return 0;
        }
        self.string_bytes += text.len();
        if self.string_bytes > MAX_TABLE_BYTES {
            self.strings.known.clear();
            self.string_bytes = text.len();
        }
        let id = self.strings.add(text.into());
        self.definitions.push(Record::String {
            id,
            text: text.into(),
        });
        id
    }
}

/// The stack in which the stack `caller` (0 for none) calls `frames`, outermost first.
pub fn intern_stack(caller: u32, frames: impl IntoIterator<Item = Frame>) -> u32 {
    let frames: smallvec::SmallVec<[Frame; 4]> = frames.into_iter().collect();
    let mut shared = shared();
    frames.into_iter().fold(caller, |caller, frame| {
        shared
            .stacks
            .known
            .get(&(caller, frame))
            .copied()
            .unwrap_or_else(|| {
                let id = shared.stacks.add((caller, frame));
                shared.definitions.push(Record::Stack { id, caller, frame });
                id
            })
    })
}

/// A frame, with its file's path in place of an id.
pub enum Place {
    Native { module: String, address: u64 },
    Python { file: String, number: u32 },
}

/// The stack that calls a stack's innermost frame, and that frame. It searches the tables.
pub fn split_stack(stack: u32) -> Option<(u32, Place)> {
    let shared = shared();
    let &(caller, frame) = shared.stacks.key_of(stack)?;
    let place = match frame {
        Frame::Native { module, address } => Place::Native {
            module: shared.modules.key_of(module).cloned().unwrap_or_default().0,
            address,
        },
        Frame::Python { file, line, .. } => Place::Python {
            file: shared
                .strings
                .key_of(file)
                .cloned()
                .unwrap_or_default()
                .into(),
            number: line,
        },
    };
    Some((caller, place))
}

pub fn intern_module(path: String, build_id: Vec<u8>) -> u32 {
    let mut shared = shared();
    let module = (path.clone(), build_id.clone());
    if let Some(&id) = shared.modules.known.get(&module) {
        return id;
    }
    let id = shared.modules.add(module);
    shared
        .definitions
        .push(Record::Module { id, path, build_id });
    id
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_do_not_pile_up_without_a_writer() {
        let mut shared = Shared::default();
        let name = |index: usize| format!("{index:1000}");
        for index in 0..2 * MAX_TABLE_BYTES / 1000 {
            shared.intern(&name(index), false);
        }
        assert!(shared.definitions.len() < MAX_TABLE_BYTES + 2000);
        assert_eq!(shared.notices.len(), 1);
        assert_eq!(shared.intern("late", false), 0);
        assert_ne!(shared.intern("cuInit", true), 0);
    }
}
