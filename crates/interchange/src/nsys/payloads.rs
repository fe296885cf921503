//! NVTX's structured payloads, which `--include-blobs` exports as bytes. They are read into the JSON
//! that `--include-json` gives. The numbers are `nvToolsExtPayload.h`'s.

use super::Result;
use super::database::{Database, Row};
use rustc_hash::FxHashMap;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// Each payload follows four words: its domain, its schema, its length and its offset.
const HEADER_BYTES: usize = 32;
/// A schema may name itself.
const MAX_DEPTH: usize = 3;

struct Entry {
    name: String,
    flags: u64,
    kind: u64,
    /// An array's length, or the position of the entry that holds it.
    detail: usize,
    offset: usize,
}

/// By domain and id. Each process has its own rows, and those of one library agree.
#[derive(Default)]
pub struct Schemas {
    entries: FxHashMap<(u64, u64), BTreeMap<usize, Entry>>,
    sizes: FxHashMap<(u64, u64), usize>,
    enumerators: FxHashMap<((u64, u64), u64), String>,
}

fn word(bytes: &[u8], length: usize) -> Option<u64> {
    let bytes = bytes.get(..length)?.iter();
    Some(bytes.rfold(0, |word, &byte| word << 8 | u64::from(byte)))
}

impl Schemas {
    pub fn read(file: &Database) -> Result<Self> {
        let mut all = Self::default();
        let key = |row: &Row| (row.get(0).unwrap_or(0), row.get(1).unwrap_or(0));
        for table in ["NVTX_PAYLOAD_SCHEMAS", "NVTX_PAYLOAD_ENUMS"] {
            file.each(table, "domainId schemaId payloadSize|size", |row| {
                (all.sizes).extend(row.get(2).map(|size| (key(row), size)));
            })?;
        }
        let columns = "domainId schemaId idx name flags type arrayOrUnionDetail offset";
        file.each("NVTX_PAYLOAD_SCHEMA_ENTRIES", columns, |row| {
            let entry = Entry {
                name: row.text(3).unwrap_or_default().into(),
                flags: row.get(4).unwrap_or(0),
                kind: row.get(5).unwrap_or(0),
                detail: row.get(6).unwrap_or(0),
                offset: row.get(7).unwrap_or(0),
            };
            let entries = all.entries.entry(key(row)).or_default();
            entries.insert(row.get(2).unwrap_or(0), entry);
        })?;
        let columns = "domainId schemaId value name";
        file.each("NVTX_PAYLOAD_ENUM_ENTRIES", columns, |row| {
            let name = row.text(3).unwrap_or_default().into();
            (all.enumerators).insert((key(row), row.get(2).unwrap_or(0)), name);
        })?;
        Ok(all)
    }

    /// The fields of all payloads of one event.
    pub fn decode(&self, file: &Database, mut blob: &[u8]) -> Map<String, Value> {
        let mut fields = Map::new();
        while let Some(header) = blob.get(..HEADER_BYTES) {
            let [domain, schema, length, offset] =
                [0, 8, 16, 24].map(|at| word(&header[at..], 8).unwrap_or(0));
            let start = usize::try_from(offset).map_or(usize::MAX, |at| at.max(HEADER_BYTES));
            let rest = blob.get(start..).unwrap_or_default();
            let (own, rest) = rest.split_at(length.min(rest.len() as u64) as usize);
            let reader = Reader {
                schemas: self,
                file,
                domain,
            };
            fields.extend(reader.structure(schema, own, 0).unwrap_or_default());
            blob = rest;
        }
        fields
    }
}

struct Reader<'a> {
    schemas: &'a Schemas,
    file: &'a Database<'a>,
    domain: u64,
}

impl Reader<'_> {
    fn structure(&self, schema: u64, bytes: &[u8], depth: usize) -> Option<Map<String, Value>> {
        const INDIRECT: u64 = 0b1110;
        const HIDDEN: u64 = 1 << 9;
        const FIXED_ARRAY: u64 = 1;
        const COUNTED_ARRAY: u64 = 3;
        let entries = self.schemas.entries.get(&(self.domain, schema))?;
        let mut values = BTreeMap::<usize, Value>::new();
        for (&index, entry) in entries.iter().filter(|(_, own)| own.flags & INDIRECT == 0) {
            let own = bytes.get(entry.offset..).unwrap_or_default();
            let list = |count: usize| {
                let size = self
                    .size(entry.kind)
                    .filter(|&size| size > 0 && depth == 0)?;
                let items = own.chunks(size).take(count);
                items
                    .map(|item| self.value(entry.kind, item, depth))
                    .collect()
            };
            let value = match (entry.kind, entry.flags >> 4 & 7) {
                (75 | 76, _) => {
                    let room = own.get(..entry.detail).filter(|_| entry.detail > 0);
                    let text = room.unwrap_or(own).split(|&byte| byte == 0).next();
                    text.map(|text| String::from_utf8_lossy(text).into())
                }
                (kind, 0) => self.value(kind, own, depth),
                (_, FIXED_ARRAY) => list(entry.detail),
                (_, COUNTED_ARRAY) => {
                    let count = values.get(&entry.detail).and_then(Value::as_u64);
                    count.and_then(|count| list(count.try_into().ok()?))
                }
                _ => None,
            };
            values.extend(value.map(|value| (index, value)));
        }
        let shown = values
            .into_iter()
            .map(|(index, value)| (&entries[&index], value));
        let shown = shown.filter(|(entry, _)| entry.flags & HIDDEN == 0);
        Some(
            shown
                .map(|(entry, value)| (entry.name.clone(), value))
                .collect(),
        )
    }

    fn size(&self, kind: u64) -> Option<usize> {
        Some(match kind {
            1 | 2 | 11 | 12 | 32 => 1,
            3 | 4 | 13 | 14 => 2,
            5 | 6 | 15 | 16 | 19 | 43 | 68 | 69 | 71 | 73 => 4,
            7..=10 | 17 | 18 | 20 | 22 | 23 | 44 | 70 | 72 | 74 | 80 => 8,
            _ => *self.schemas.sizes.get(&(self.domain, kind))?,
        })
    }

    fn value(&self, kind: u64, bytes: &[u8], depth: usize) -> Option<Value> {
        if self.schemas.entries.contains_key(&(self.domain, kind)) {
            let nested = (depth < MAX_DEPTH).then(|| self.structure(kind, bytes, depth + 1));
            return nested?.map(Value::Object);
        }
        let size = self.size(kind).filter(|size| (1..=8).contains(size))?;
        let (word, unused) = (word(bytes, size)?, 64 - 8 * size);
        let name = self.schemas.enumerators.get(&((self.domain, kind), word));
        Some(match kind {
            1 | 3 | 5 | 7 | 9 | 11 | 13 | 15 | 17 => ((word as i64) << unused >> unused).into(),
            19 | 43 => f32::from_bits(word as u32).into(),
            20 | 44 => f64::from_bits(word).into(),
            80 => self.file.string(word.try_into().ok())?.into(),
            _ => name.map_or(word.into(), |name| name.as_str().into()),
        })
    }
}
