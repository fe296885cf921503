//! Writes one table, given as a function for each column.

use crate::Source;
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, Type as Physical, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use streamscope_trace::ProcessId;

/// So many rows are sorted into ranks at a time. Each such part gives a rank one file, so one
/// file is open at a time, however many ranks there are.
const PART_ROWS: usize = 1 << 22;
const GROUP_ROWS: usize = 1 << 17;
const BATCH_ROWS: usize = 1 << 10;

type Cell<'a, T> = Box<dyn Fn(usize) -> Option<T> + 'a>;

type Integers<'a> = Rc<dyn Fn(usize) -> Option<i64> + 'a>;

/// A table whose cells are worked out as they are written.
pub struct Table<'a> {
    pub rows: usize,
    /// The process of a row, if the row is exported.
    pub selected: Cell<'a, ProcessId>,
    pub columns: Vec<Column<'a>>,
}

/// A name, and the function from a row's index to its cell.
pub struct Column<'a> {
    name: &'static str,
    cells: Cells<'a>,
}

enum Cells<'a> {
    Integer(Integers<'a>),
    Real(Cell<'a, f64>),
    Text(Cell<'a, Cow<'a, str>>),
}

impl<'a> Table<'a> {
    pub fn integers(&self, name: &str) -> Option<Integers<'a>> {
        match &self
            .columns
            .iter()
            .find(|column| column.name == name)?
            .cells
        {
            Cells::Integer(cell) => Some(cell.clone()),
            _ => None,
        }
    }

    /// If it has that column.
    pub fn replace(&mut self, name: &str, cell: impl Fn(usize) -> Option<i64> + 'a) {
        if let Some(column) = self.columns.iter_mut().find(|column| column.name == name) {
            *column = integer(column.name, cell);
        }
    }

    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool + 'a) {
        let selected = std::mem::replace(&mut self.selected, Box::new(|_| None));
        self.selected = Box::new(move |row| selected(row).filter(|_| is_kept(row)));
    }
}

pub fn integer<'a, T: TryInto<i64>>(
    name: &'static str,
    cell: impl Fn(usize) -> Option<T> + 'a,
) -> Column<'a> {
    let cells = Cells::Integer(Rc::new(move |row| cell(row)?.try_into().ok()));
    Column { name, cells }
}

pub fn real<'a>(name: &'static str, cell: impl Fn(usize) -> Option<f64> + 'a) -> Column<'a> {
    let cells = Cells::Real(Box::new(cell));
    Column { name, cells }
}

pub fn text<'a, T: Into<Cow<'a, str>>>(
    name: &'static str,
    cell: impl Fn(usize) -> Option<T> + 'a,
) -> Column<'a> {
    let cells = Cells::Text(Box::new(move |row| cell(row).map(T::into)));
    Column { name, cells }
}

pub fn is_part_name(name: &str) -> bool {
    let number = name
        .strip_prefix("part-")
        .and_then(|rest| rest.strip_suffix(".parquet"));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

/// `progress` hears how many of the table's rows are done.
pub fn write(
    source: Source,
    table: &Table,
    folder: &Path,
    first_file: usize,
    progress: &dyn Fn(usize),
) -> io::Result<()> {
    let write_part = |rank: u32, part: usize, rows: &[u32], on_group: &mut dyn FnMut(usize)| {
        let folder = folder.join(format!("rank={rank}"));
        fs::create_dir_all(&folder)?;
        let file = File::create_new(folder.join(format!("part-{}.parquet", first_file + part)))?;
        write_file(table, file, rows, on_group).map_err(|error| match error {
            ParquetError::External(cause) => io::Error::other(cause),
            other => io::Error::other(other),
        })
    };
    let mut is_empty = true;
    for (part, first) in (0..table.rows).step_by(PART_ROWS).enumerate() {
        let mut by_rank = BTreeMap::<u32, Vec<u32>>::new();
        for row in first..table.rows.min(first + PART_ROWS) {
            if let Some(process) = (table.selected)(row) {
                by_rank
                    .entry(source.trace.rank_of(process))
                    .or_default()
                    .push(row as u32);
            }
        }
        let mut done = first;
        for (rank, rows) in by_rank {
            is_empty = false;
            write_part(rank, part, &rows, &mut |count| {
                done += count;
                progress(done);
            })?;
        }
    }
    if is_empty {
        // A query fails on a pattern that matches no file.
        let process = source
            .trace
            .processes
            .keys()
            .find(|&id| source.has_process(id));
        write_part(
            process.map_or(0, |id| source.trace.rank_of(id)),
            0,
            &[],
            &mut |_| (),
        )?;
    }
    Ok(())
}

fn write_file(
    table: &Table,
    file: File,
    rows: &[u32],
    on_group: &mut dyn FnMut(usize),
) -> Result<()> {
    let mut properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    let mut fields = Vec::new();
    for column in &table.columns {
        let field = match column.cells {
            Cells::Integer(_) => Type::primitive_type_builder(column.name, Physical::INT64),
            Cells::Real(_) => Type::primitive_type_builder(column.name, Physical::DOUBLE),
            Cells::Text(_) => Type::primitive_type_builder(column.name, Physical::BYTE_ARRAY)
                .with_logical_type(Some(LogicalType::String)),
        };
        fields.push(Arc::new(
            field.with_repetition(Repetition::OPTIONAL).build()?,
        ));
        // These only ever grow, and a dictionary would hold every value.
        if ["start_ns", "end_ns", "correlation"].contains(&column.name) {
            properties = properties
                .set_column_dictionary_enabled(column.name.into(), false)
                .set_column_encoding(column.name.into(), Encoding::DELTA_BINARY_PACKED);
        }
    }
    let schema = Type::group_type_builder("row")
        .with_fields(fields)
        .build()?;
    let mut file = SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))?;
    for rows in rows.chunks(GROUP_ROWS) {
        let mut group = file.next_row_group()?;
        for column in &table.columns {
            let writer = group
                .next_column()?
                .expect("the schema has a field for each column");
            match &column.cells {
                Cells::Integer(cell) => write_column::<Int64Type>(writer, rows, &**cell)?,
                Cells::Real(cell) => write_column::<DoubleType>(writer, rows, cell)?,
                Cells::Text(cell) => {
                    let bytes = |row| cell(row).map(|text| ByteArray::from(&*text));
                    write_column::<ByteArrayType>(writer, rows, bytes)?;
                }
            }
        }
        group.close()?;
        on_group(rows.len());
    }
    file.close().map(drop)
}

fn write_column<T: DataType>(
    mut writer: SerializedColumnWriter,
    rows: &[u32],
    cell: impl Fn(usize) -> Option<T::T>,
) -> Result<()> {
    let (mut values, mut present) = (Vec::new(), Vec::new());
    for rows in rows.chunks(BATCH_ROWS) {
        values.clear();
        present.clear();
        for &row in rows {
            let value = cell(row as usize);
            present.push(i16::from(value.is_some()));
            values.extend(value);
        }
        writer
            .typed::<T>()
            .write_batch(&values, Some(&present), None)?;
    }
    writer.close()
}
