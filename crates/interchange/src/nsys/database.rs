//! Reads columns by name, whether or not this version of the schema has them.

use super::{ImportError, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::cell::Cell;
use std::path::Path;

/// A little over a year from the start of the capture, so that sums of times do not overflow.
const MAX_TIME_NS: i64 = 1 << 55;
/// An export has at least one of these. They hold most of its rows, by which progress is measured.
const MAIN_TABLES: [&str; 8] = [
    "StringIds",
    "CUPTI_ACTIVITY_KIND_RUNTIME",
    "CUPTI_ACTIVITY_KIND_KERNEL",
    "CUPTI_ACTIVITY_KIND_MEMCPY",
    "NVTX_EVENTS",
    "OSRT_API",
    "SCHED_EVENTS",
    "SAMPLING_CALLCHAINS",
];

/// An open export.
pub struct Database<'a> {
    connection: Connection,
    /// In lower case. Views are not among them, since one can run for ever.
    tables: FxHashSet<String>,
    strings: FxHashMap<i64, Box<str>>,
    rows_in_all: f64,
    rows_read: Cell<u64>,
    progress: &'a dyn Fn(f64),
}

/// The cells of one row, in the order in which they were asked for.
pub struct Row<'r>(&'r rusqlite::Row<'r>);

impl<'r> Row<'r> {
    fn cell(&self, column: usize) -> ValueRef<'r> {
        self.0.get_ref(column).unwrap_or(ValueRef::Null)
    }

    /// An integer that fits, however a tool that rewrote the file stored it.
    pub fn get<T: TryFrom<i64>>(&self, column: usize) -> Option<T> {
        let number = match self.cell(column) {
            ValueRef::Integer(number) => number,
            ValueRef::Real(number) => number as i64,
            ValueRef::Text(text) => str::from_utf8(text).ok()?.trim().parse().ok()?,
            ValueRef::Null | ValueRef::Blob(_) => return None,
        };
        number.try_into().ok()
    }

    pub fn time(&self, column: usize) -> Option<i64> {
        self.get(column)
            .filter(|ns| (-MAX_TIME_NS..MAX_TIME_NS).contains(ns))
    }

    pub fn real(&self, column: usize) -> Option<f64> {
        self.cell(column).as_f64().ok()
    }

    pub fn bytes(&self, column: usize) -> Option<&'r [u8]> {
        self.cell(column).as_bytes().ok()
    }

    pub fn text(&self, column: usize) -> Option<Cow<'r, str>> {
        self.bytes(column).map(String::from_utf8_lossy)
    }
}

impl<'a> Database<'a> {
    pub fn open(path: &Path, progress: &'a dyn Fn(f64)) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        let tables = connection
            .prepare("SELECT lower(name) FROM sqlite_master WHERE type = 'table'")?
            .query_map([], |row| row.get(0))?
            .collect::<rusqlite::Result<_>>()?;
        let mut file = Self {
            connection,
            tables,
            strings: FxHashMap::default(),
            rows_in_all: 1.0,
            rows_read: Cell::new(0),
            progress,
        };
        if !MAIN_TABLES.iter().any(|table| file.has(table)) {
            return Err(ImportError::NotAnExport);
        }
        for table in MAIN_TABLES {
            if file.has(table) {
                let query = format!("SELECT count(*) FROM {table}");
                let rows: f64 = file.connection.query_row(&query, [], |row| row.get(0))?;
                file.rows_in_all += rows;
            }
        }
        let mut strings = FxHashMap::default();
        file.each("StringIds", "id! value!", |row| {
            strings.extend(row.get::<i64>(0).zip(row.text(1).map(Box::from)));
        })?;
        file.strings = strings;
        Ok(file)
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables.contains(&table.to_lowercase())
    }

    pub fn string(&self, id: Option<i64>) -> Option<&str> {
        self.strings.get(&id?).map(|text| &**text)
    }

    /// Visits a table's rows, if it is there. `columns` are names between spaces: one that the table
    /// lacks is null, unless it ends in `!`, and `a|b` is the first of those that it has.
    pub fn each(&self, table: &str, columns: &str, visit: impl FnMut(&Row)) -> Result<()> {
        self.each_by(table, columns, "", visit)
    }

    /// The same, sorted by the columns at these positions, from 1.
    pub fn each_by(
        &self,
        table: &str,
        columns: &str,
        order: &str,
        mut visit: impl FnMut(&Row),
    ) -> Result<()> {
        if !self.has(table) {
            return Ok(());
        }
        let everything = self.connection.prepare(&format!("SELECT * FROM {table}"))?;
        let present = Vec::from_iter(everything.column_names());
        let select = |column: &str| {
            let mut names = column.trim_end_matches('!').split('|');
            match names.find(|name| present.iter().any(|own| own.eq_ignore_ascii_case(name))) {
                Some(name) => Ok(format!("\"{name}\"")),
                None if column.ends_with('!') => Err(ImportError::MissingColumn {
                    table: table.into(),
                    column: column.trim_end_matches('!').into(),
                }),
                None => Ok("NULL".into()),
            }
        };
        let columns = columns.split_whitespace().map(select);
        let columns = columns.collect::<Result<Vec<_>>>()?.join(", ");
        let by = if order.is_empty() { "" } else { "ORDER BY" };
        let query = format!("SELECT {columns} FROM {table} {by} {order}");
        let mut statement = self.connection.prepare(&query)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            visit(&Row(row));
            let read = self.rows_read.replace(self.rows_read.get() + 1);
            if read.is_multiple_of(1 << 14) {
                (self.progress)((read as f64 / self.rows_in_all).min(1.0));
            }
        }
        Ok(())
    }
}
