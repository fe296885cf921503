//! The layouts that a program registers for its payloads. The numbers are `nvToolsExtPayload.h`'s.

use crate::ffi::{c_array, c_text};
use crate::{guard, journal};
use rustc_hash::FxHashMap;
use std::ffi::c_char;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

const FIRST_STATIC_ID: u64 = 1 << 24;
const FIRST_DYNAMIC_ID: u64 = 1 << 32;
/// Bounds the memory of a program that registers without end.
const MAX_TYPES: usize = 10_000;

/// What a field of a payload holds.
#[derive(Clone)]
pub enum Kind {
    Signed,
    Unsigned,
    Real,
    /// Text within the payload, which ends at a zero or with the field.
    Text,
    RegisteredString,
    /// Each value with its name's id.
    Enumeration(Arc<[(u64, u32)]>),
}

/// A field that can be read without following a pointer.
pub struct Field {
    pub name: u32,
    pub kind: Kind,
    pub offset: usize,
    pub bytes: usize,
    /// It is the name of the range or mark.
    pub is_message: bool,
}

#[derive(Clone)]
enum Type {
    Structure(Arc<[Field]>),
    Enumeration(Kind, usize),
}

/// By domain and id.
fn types() -> MutexGuard<'static, FxHashMap<(u32, u64), Type>> {
    static TYPES: LazyLock<Mutex<FxHashMap<(u32, u64), Type>>> = LazyLock::new(Mutex::default);
    guard::lock(&TYPES)
}

pub fn fields_of(domain: u32, id: u64) -> Option<Arc<[Field]>> {
    match types().get(&(domain, id))? {
        Type::Structure(fields) => Some(fields.clone()),
        Type::Enumeration(..) => None,
    }
}

/// Gives the id that the program chose, else a new one, or 0 for failure.
fn register(domain: u32, chosen: Option<u64>, new: Type) -> u64 {
    let mut types = types();
    if types.len() >= MAX_TYPES {
        return 0;
    }
    let id = chosen.filter(|id| (FIRST_STATIC_ID..FIRST_DYNAMIC_ID).contains(id));
    let id = id.unwrap_or(FIRST_DYNAMIC_ID + types.len() as u64);
    types.insert((domain, id), new);
    id
}

/// `nvtxPayloadSchemaEntry_t`.
#[repr(C)]
struct Entry {
    flags: u64,
    kind: u64,
    name: *const c_char,
    _description: *const c_char,
    length: usize,
    offset: usize,
    _semantics_and_reserved: [usize; 2],
}

/// `nvtxPayloadSchemaAttr_t`, which only ever arrives as an argument of NVTX's.
#[repr(C)]
pub struct Schema {
    given: u64,
    _name: *const c_char,
    kind: u64,
    _flags: u64,
    entries: *const Entry,
    count: usize,
    _bytes: usize,
    packing: usize,
    id: u64,
}

/// `nvtxPayloadEnum_t`.
#[repr(C)]
struct Enumerator {
    name: *const c_char,
    value: u64,
    _is_flag: i8,
}

/// `nvtxPayloadEnumAttr_t`, likewise.
#[repr(C)]
pub struct Enumeration {
    given: u64,
    _name: *const c_char,
    entries: *const Enumerator,
    count: usize,
    bytes: usize,
    id: u64,
}

impl Entry {
    /// With its size and alignment. None for arrays, pointers, unions and nested structures.
    fn plain(&self, domain: u32) -> Option<(Kind, usize, usize)> {
        const INDIRECT: u64 = 0b1110;
        const FIXED_ARRAY: u64 = 1;
        let array = self.flags >> 4 & 7;
        let (kind, bytes) = match self.kind {
            _ if self.flags & INDIRECT != 0 => return None,
            75 | 76 if self.length > 0 && array <= FIXED_ARRAY => {
                return Some((Kind::Text, self.length, 1));
            }
            _ if array != 0 => return None,
            1 | 11 => (Kind::Signed, 1),
            3 | 13 => (Kind::Signed, 2),
            5 | 15 => (Kind::Signed, 4),
            7 | 9 | 17 => (Kind::Signed, 8),
            2 | 12 | 32 => (Kind::Unsigned, 1),
            4 | 14 => (Kind::Unsigned, 2),
            6 | 16 | 68 | 69 | 71 | 73 => (Kind::Unsigned, 4),
            8 | 10 | 18 | 22 | 23 | 70 | 72 | 74 => (Kind::Unsigned, 8),
            19 | 43 => (Kind::Real, 4),
            20 | 44 => (Kind::Real, 8),
            80 => (Kind::RegisteredString, 8),
            id => match types().get(&(domain, id))? {
                Type::Enumeration(kind, bytes) => (kind.clone(), *bytes),
                Type::Structure(_) => return None,
            },
        };
        Some((kind, bytes, bytes))
    }
}

impl Schema {
    pub fn register(&self, domain: u32) -> u64 {
        const STRUCTURES: [u64; 2] = [1, 2];
        const HIDDEN: u64 = 1 << 9;
        let has = |bit: u32| self.given >> bit & 1 != 0;
        let count = if has(5) && self.count > 0 {
            self.count
        } else {
            usize::MAX
        };
        let is_structure =
            has(2) && STRUCTURES.contains(&self.kind) && has(4) && !self.entries.is_null();
        let packing = Some(self.packing)
            .filter(|&packing| has(7) && packing > 0)
            .unwrap_or(usize::MAX);
        // SAFETY: there are `count` entries, or else they end in one of no type.
        let entries = (0..if is_structure { count } else { 0 })
            .map(|index| unsafe { &*self.entries.add(index) });
        // Where the last field ended, unless its size is unknown.
        let (mut fields, mut end) = (Vec::new(), Some(0usize));
        for entry in entries.take_while(|entry| entry.kind != 0) {
            let placed = entry.plain(domain).and_then(|(kind, bytes, alignment)| {
                let natural = || end?.checked_next_multiple_of(alignment.min(packing));
                Some((
                    kind,
                    bytes,
                    Some(entry.offset)
                        .filter(|&offset| offset != 0)
                        .or_else(natural)?,
                ))
            });
            end = placed
                .as_ref()
                .and_then(|&(_, bytes, offset)| offset.checked_add(bytes));
            if let Some((kind, bytes, offset)) = placed.filter(|_| entry.flags & HIDDEN == 0) {
                // SAFETY: see the type.
                let name = journal::intern(&unsafe { c_text(entry.name) });
                fields.push(Field {
                    name,
                    kind,
                    offset,
                    bytes,
                    is_message: entry.flags >> 10 & 3 == 1,
                });
            }
        }
        register(
            domain,
            has(8).then_some(self.id),
            Type::Structure(fields.into()),
        )
    }
}

impl Enumeration {
    pub fn register(&self, domain: u32) -> u64 {
        let has = |bit: u32| self.given >> bit & 1 != 0;
        if !(has(2) && has(3) && has(4) && [1, 2, 4, 8].contains(&self.bytes)) {
            return 0;
        }
        // SAFETY: see the type.
        let name =
            |entry: &Enumerator| (entry.value, journal::intern(&unsafe { c_text(entry.name) }));
        // SAFETY: see the type.
        let names = unsafe { c_array(self.entries, self.count) }
            .iter()
            .map(name)
            .collect();
        register(
            domain,
            has(5).then_some(self.id),
            Type::Enumeration(Kind::Enumeration(names), self.bytes),
        )
    }
}
