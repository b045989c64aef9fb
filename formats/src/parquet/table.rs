//! One process's file of one table, written a row group at a time.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, Type as Physical};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use tempfile::TempPath;
use tracer_events::Name;

use super::cell::{Cell, Kind, Values};

/// A row group ends at either of these, which bounds the memory.
const GROUP_ROWS: usize = 1 << 16;
const GROUP_TEXT_BYTES: usize = 8 << 20;
/// These grow steadily and never repeat, so differences are smaller than a dictionary.
const GROWING: [&str; 3] = ["start_ns", "time_ns", "correlation"];

type Put<T> = Box<dyn Fn(&T, &mut Values)>;

pub struct Column<T> {
    name: &'static str,
    kind: Kind,
    put: Put<T>,
}

impl<T: 'static> Column<T> {
    pub fn new<C: Cell + 'static>(name: &'static str, get: fn(&T) -> C) -> Self {
        Self { name, kind: C::KIND, put: Box::new(move |row, values| get(row).put(values)) }
    }
}

pub trait Row: Sized {
    const TABLE: &'static str;
    fn columns() -> Vec<Column<Self>>;
}

/// Whose files these are, and where they go.
pub struct Partition<'a> {
    pub folder: &'a Path,
    pub rank: u32,
    pub process: Name,
}

/// A whole file under a name that queries pass over. Dropping it removes it.
pub struct Finished {
    hidden: TempPath,
    path: PathBuf,
}

impl Finished {
    pub fn publish(self) -> Result<()> {
        self.hidden.persist(&self.path).with_context(|| format!("cannot write {:?}", self.path))
    }
}

pub struct Table<T> {
    columns: Vec<Column<T>>,
    file: File,
}

/// The part of a table that is the same for every kind of row.
struct File {
    writer: SerializedFileWriter<std::fs::File>,
    hidden: TempPath,
    path: PathBuf,
    process: Name,
    /// The first is `process`.
    columns: Vec<(Kind, Values)>,
    rows: usize,
}

fn field(name: &str, kind: Kind) -> Result<Arc<Type>> {
    let (physical, logical) = match kind {
        Kind::Integer => (Physical::INT64, None),
        Kind::Real => (Physical::DOUBLE, None),
        Kind::Flag => (Physical::BOOLEAN, None),
        Kind::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
    };
    let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
    Ok(field.with_repetition(Repetition::OPTIONAL).build()?.into())
}

/// Parquet's errors repeat their cause.
fn failure(path: &Path, error: &anyhow::Error) -> anyhow::Error {
    anyhow!("cannot write {path:?}: {}", error.root_cause())
}

impl File {
    fn create(partition: &Partition, table: &str, own: Vec<(&str, Kind)>) -> Result<Self> {
        let columns = [vec![("process", Kind::Text)], own].concat();
        let fields = columns.iter().map(|&(name, kind)| field(name, kind));
        let schema = Type::group_type_builder(table).with_fields(fields.collect::<Result<_>>()?);
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk);
        let properties = GROWING.into_iter().fold(properties, |properties, name| {
            properties
                .set_column_dictionary_enabled(name.into(), false)
                .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED)
        });

        let folder = partition.folder.join(table).join(format!("rank={}", partition.rank));
        // Spark passes over names that begin with a dot, and `*.parquet` over this ending.
        let mut hidden = tempfile::Builder::new();
        hidden.prefix(".").suffix(".partial").permissions(Permissions::from_mode(0o666));
        let (file, hidden) = std::fs::create_dir_all(&folder)
            .and_then(|()| hidden.tempfile_in(&folder))
            .with_context(|| format!("cannot write into {folder:?}"))?
            .into_parts();
        Ok(Self {
            writer: SerializedFileWriter::new(
                file,
                schema.build()?.into(),
                properties.build().into(),
            )?,
            hidden,
            path: folder.join(format!("{}.parquet", partition.process)),
            process: partition.process.clone(),
            columns: columns.into_iter().map(|(_, kind)| (kind, Values::default())).collect(),
            rows: 0,
        })
    }

    fn end_row(&mut self) -> Result<()> {
        self.process.clone().put(&mut self.columns[0].1);
        self.rows += 1;
        let text_bytes: usize = self.columns.iter().map(|(_, values)| values.text_bytes).sum();
        if self.rows == GROUP_ROWS || text_bytes > GROUP_TEXT_BYTES {
            self.end_group().map_err(|error| failure(&self.path, &error))?;
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.rows) > 0 {
            let mut group = self.writer.next_row_group()?;
            for (kind, values) in &mut self.columns {
                let column = group.next_column()?.context("the schema lacks a column")?;
                std::mem::take(values).write(*kind, column)?;
            }
            group.close()?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Finished> {
        let written = self.end_group().and_then(|()| Ok(self.writer.close()?));
        written.map_err(|error| failure(&self.path, &error))?;
        Ok(Finished { hidden: self.hidden, path: self.path })
    }
}

impl<T: Row> Table<T> {
    pub fn create(partition: &Partition) -> Result<Self> {
        let columns = T::columns();
        let own = columns.iter().map(|column| (column.name, column.kind)).collect();
        Ok(Self { file: File::create(partition, T::TABLE, own)?, columns })
    }

    pub fn add(&mut self, row: &T) -> Result<()> {
        for (column, (_, values)) in self.columns.iter().zip(&mut self.file.columns[1..]) {
            (column.put)(row, values);
        }
        self.file.end_row()
    }

    /// Adds the last rows.
    pub fn finish(mut self, rows: impl IntoIterator<Item = T>) -> Result<Finished> {
        rows.into_iter().try_for_each(|row| self.add(&row))?;
        self.file.finish()
    }
}
