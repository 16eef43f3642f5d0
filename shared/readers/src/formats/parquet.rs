//! Parquet files from elsewhere. Each value becomes the text that a CSV export of it would hold.

mod claims;
mod pages;
mod views;

use std::{
    fmt::{Display, Write},
    sync::Arc,
    thread,
};

use arrow_array::{Array, ArrayRef, RecordBatch, cast::AsArray, types::*};
use arrow_schema::{DataType, Fields, TimeUnit};
use bytes::Bytes;
use daybook_model::Decimal;
use jiff::{Timestamp, civil::Time, tz::Offset};
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelector},
        parquet_to_arrow_field_levels, parquet_to_arrow_schema,
    },
    basic::Compression,
    errors::ParquetError,
    file::{
        FOOTER_SIZE,
        metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader},
        reader::{ChunkReader, Length},
    },
};

use super::{
    Chunk, Format, Opened, Position,
    text::{inflated_bytes_max, too_inflated},
    without_panics,
};
use crate::{
    limits::{FIELDS_MAX, NESTING_MAX, RECORD_BYTES_MAX},
    plan::Plan,
    problems::{Place, Problem, Problems},
    rows::{FieldBuilder, Rows, field_names, too_many_fields},
    source::{Cursor, Input},
    values::trim,
};
use pages::File;

/// A guess at a value's length as text, to make a chunk about the size of a block.
const CELL_BYTES: usize = 16;
/// Columns and the groups around them. The library goes as deep as they nest.
const SCHEMA_NODES_MAX: u64 = 4 * FIELDS_MAX as u64;

struct Parquet {
    file: File,
    headings: Vec<String>,
    names: Vec<String>,
    /// Opened at the first position that is asked for.
    batches: Option<ParquetRecordBatchReader>,
    /// The rest of a batch that was too large for one chunk.
    ahead: Option<RecordBatch>,
    text_bytes: u64,
}

pub(super) fn open(input: Input) -> Result<Opened, Problem> {
    if guarded(|| schema_nodes(&input))? > SCHEMA_NODES_MAX {
        return Err(too_many_fields());
    }
    let metadata = Arc::new(read_footer(&input)?);
    let mut chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
    if let Some(name) = chunks.find_map(|chunk| unsupported(chunk.compression())) {
        let remedy = "export it with Snappy, Zstandard, gzip or LZ4";
        return Err(Problem::new(
            format!("it is compressed with {name}, which Daybook does not read"),
            remedy,
        ));
    }
    if claims::unpacked_bytes(&metadata) > inflated_bytes_max(input.size()) {
        return Err(too_inflated());
    }
    let columns = metadata.file_metadata().schema_descr();
    let mut headings = Vec::new();
    flatten_names("", guarded(|| parquet_to_arrow_schema(columns, None))?.fields(), &mut headings);
    let (names, file) = (field_names(&headings)?, File::new(input, metadata));
    Ok((
        Box::new(Parquet { file, headings, names, batches: None, ahead: None, text_bytes: 0 }),
        Position::default(),
    ))
}

/// On a stack of its own, with room for the deepest schema that so many nodes can make.
fn read_footer(input: &Input) -> Result<ParquetMetaData, Problem> {
    const STACK_BYTES: usize = 32 << 20;
    let read = || {
        let metadata = guarded(|| ParquetMetaDataReader::new().parse_and_finish(input))?;
        let columns = metadata.file_metadata().schema_descr();
        if columns.columns().iter().any(|column| column.path().parts().len() > 2 * NESTING_MAX) {
            return Err(Problem::new(format!("its columns nest over {NESTING_MAX} deep"), "flatten them"));
        }
        Ok(metadata)
    };
    thread::scope(|scope| match thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, read) {
        Ok(reading) => reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => Err(Problem::new(format!("it could not be read ({error})"), "try again")),
    })
}

fn schema_nodes(input: &Input) -> Result<u64, ParquetError> {
    let end = input.size().saturating_sub(FOOTER_SIZE as u64);
    let tail = FooterTail::try_from(&input.get_bytes(end, FOOTER_SIZE)?[..])?;
    let footer =
        input.read(end.saturating_sub(tail.metadata_length() as u64), claims::OPENING_BYTES as usize)?;
    claims::schema_nodes(&footer)
        .ok_or_else(|| ParquetError::General("its footer is broken or encrypted".into()))
}

/// From the row after so many, in batches of about a block.
fn batches(file: &File, before: usize, block_bytes: usize) -> Result<ParquetRecordBatchReader, ParquetError> {
    let (columns, rows) = (file.metadata.file_metadata().schema_descr(), file.num_rows());
    let stated_bytes = claims::unpacked_bytes(&file.metadata) as usize / rows.max(1);
    let row_bytes = stated_bytes.max(CELL_BYTES * columns.num_columns().max(8));
    let fields = parquet_to_arrow_schema(columns, None)?.fields().iter().map(views::with_views).collect();
    let levels = parquet_to_arrow_field_levels(columns, ProjectionMask::all(), Some(&fields))?;
    let rest = (before > 0)
        .then(|| vec![RowSelector::skip(before), RowSelector::select(rows.saturating_sub(before))].into());
    ParquetRecordBatchReader::try_new_with_row_groups(
        &levels,
        file,
        rows.min(block_bytes / row_bytes) + 1,
        rest,
    )
}

fn unsupported(compression: Compression) -> Option<&'static str> {
    match compression {
        Compression::BROTLI(_) => Some("Brotli"),
        Compression::LZO => Some("LZO"),
        _ => None,
    }
}

fn damaged(cause: &dyn Display) -> Problem {
    Problem::damaged("Parquet file", cause)
}

fn guarded<T>(read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Problem> {
    without_panics(|| read().map_err(|error| damaged(&error)), damaged)
}

fn flatten_names(prefix: &str, fields: &Fields, headings: &mut Vec<String>) {
    for field in fields {
        match field.data_type() {
            DataType::Struct(inner) => flatten_names(&format!("{prefix}{}.", field.name()), inner, headings),
            _ => headings.push(format!("{prefix}{}", field.name())),
        }
    }
}

fn flatten_arrays(arrays: &[ArrayRef]) -> Vec<ArrayRef> {
    let leaves = |array: &ArrayRef| match array.as_struct_opt() {
        Some(inner) => flatten_arrays(inner.columns()),
        None => vec![array.clone()],
    };
    arrays.iter().flat_map(leaves).collect()
}

impl Format for Parquet {
    fn describe(&self) -> String {
        "Parquet".into()
    }

    fn headings(&self) -> Option<&[String]> {
        Some(&self.headings)
    }

    fn next(&mut self, position: &mut Position, block_bytes: usize) -> Result<Chunk, Problem> {
        let before = position.lines;
        let batch = guarded(|| {
            if self.ahead.is_some() {
                return Ok(self.ahead.take());
            }
            let batches = match self.batches.take() {
                Some(batches) => batches,
                None => batches(&self.file, before as usize, block_bytes)?,
            };
            Ok(self.batches.insert(batches).next().transpose()?)
        })?;
        let Some(batch) = batch else {
            if before != self.file.num_rows() as u64 {
                return Err(damaged(&"it has not as many rows as its footer says"));
            }
            position.is_end = true;
            return Ok(Box::new(|_, _| Rows::empty()));
        };
        let (batch, bytes, rest) = views::split(&batch, 2 * block_bytes);
        (self.ahead, self.text_bytes) = (rest, self.text_bytes + bytes as u64);
        if bytes > batch.num_rows() * RECORD_BYTES_MAX {
            return Err(super::record_too_long().at(Place::Row(before + 1)));
        }
        if self.text_bytes > inflated_bytes_max(self.file.input.size()) {
            return Err(too_inflated());
        }
        position.lines += batch.num_rows() as u64;
        let columns: Vec<_> = self.headings.iter().cloned().zip(self.names.clone()).collect();
        Ok(Box::new(move |plan, problems| to_columns(&batch, &columns, before, plan, problems)))
    }
}

fn to_columns(
    batch: &RecordBatch,
    columns: &[(String, String)],
    before: u64,
    plan: &Plan,
    problems: &mut Problems,
) -> Rows {
    let mut text = String::new();
    let fields = flatten_arrays(batch.columns()).into_iter().zip(columns).map(|(array, (heading, name))| {
        let mut builder = FieldBuilder::new(heading, name, array.len(), plan);
        builder.is_typed = array.data_type().is_numeric();
        if let Some(texts) = array.as_string_opt::<i32>() {
            builder.values.extend(texts.iter().map(Option::unwrap_or_default));
            return builder.finish();
        }
        for row in 0..array.len() {
            text.clear();
            if write_value(&array, row, &mut text).is_none() {
                problems.add(Place::Row(before + row as u64 + 1), || {
                    let fault = format!("this value of type {} cannot be read", array.data_type());
                    Problem::new(fault, "export the column as text").in_column(heading)
                });
            }
            builder.values.push(trim(&text));
        }
        builder.finish()
    });
    let lines = (1..=batch.num_rows() as i64).map(|row| before as i64 + row).collect();
    Rows { place: Place::Row, lines, fields: fields.collect(), sheet: None }
}

fn write_value(array: &dyn Array, row: usize, text: &mut String) -> Option<()> {
    fn at<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
        array.as_primitive::<T>().value(row)
    }
    let decimal = |units: i128, scale: i8| {
        Some(Decimal::new(units, u8::try_from(scale).ok().filter(|scale| *scale <= Decimal::SCALE_MAX)?))
    };
    match array.data_type() {
        _ if array.is_null(row) => Ok(()),
        DataType::Null => Ok(()),
        DataType::Utf8View => text.write_str(array.as_string_view().value(row)),
        DataType::Boolean => write!(text, "{}", array.as_boolean().value(row)),
        DataType::Int8 => write!(text, "{}", at::<Int8Type>(array, row)),
        DataType::Int16 => write!(text, "{}", at::<Int16Type>(array, row)),
        DataType::Int32 => write!(text, "{}", at::<Int32Type>(array, row)),
        DataType::Int64 => write!(text, "{}", at::<Int64Type>(array, row)),
        DataType::UInt8 => write!(text, "{}", at::<UInt8Type>(array, row)),
        DataType::UInt16 => write!(text, "{}", at::<UInt16Type>(array, row)),
        DataType::UInt32 => write!(text, "{}", at::<UInt32Type>(array, row)),
        DataType::UInt64 => write!(text, "{}", at::<UInt64Type>(array, row)),
        // The shortest digits that give the same float are the ones that were typed.
        DataType::Float32 => write!(text, "{}", at::<Float32Type>(array, row)),
        DataType::Float64 => write!(text, "{}", at::<Float64Type>(array, row)),
        DataType::Decimal128(_, scale) => {
            write!(text, "{}", decimal(at::<Decimal128Type>(array, row), *scale)?)
        }
        DataType::Decimal256(_, scale) => {
            write!(text, "{}", decimal(at::<Decimal256Type>(array, row).to_i128()?, *scale)?)
        }
        DataType::Date32 => {
            let midnight = Timestamp::from_second(i64::from(at::<Date32Type>(array, row)) * 86_400).ok()?;
            write!(text, "{}", Offset::UTC.to_datetime(midnight).date())
        }
        DataType::Timestamp(unit, zone) => {
            let instant = Timestamp::from_nanosecond(nanoseconds(array, row, *unit)).ok()?;
            write!(text, "{}{}", Offset::UTC.to_datetime(instant), if zone.is_some() { "Z" } else { "" })
        }
        DataType::Time32(unit) | DataType::Time64(unit) => {
            let since_midnight =
                jiff::SignedDuration::from_nanos(nanoseconds(array, row, *unit).try_into().ok()?);
            write!(text, "{}", Time::midnight().checked_add(since_midnight).ok()?)
        }
        DataType::BinaryView => text.write_str(&bytes_text(array.as_binary_view().value(row))),
        DataType::FixedSizeBinary(_) => {
            text.write_str(&fixed_bytes_text(array.as_fixed_size_binary().value(row)))
        }
        DataType::List(_) | DataType::Map(..) => write!(text, "{}", nested_value(array, row)?),
        _ => return None,
    }
    .ok()
}

/// A timestamp or a time of day.
fn nanoseconds(array: &dyn Array, row: usize, unit: TimeUnit) -> i128 {
    let count = match (array.data_type(), unit) {
        (DataType::Time32(_), TimeUnit::Second) => array.as_primitive::<Time32SecondType>().value(row).into(),
        (DataType::Time32(_), _) => array.as_primitive::<Time32MillisecondType>().value(row).into(),
        (DataType::Time64(_), TimeUnit::Microsecond) => {
            array.as_primitive::<Time64MicrosecondType>().value(row)
        }
        (DataType::Time64(_), _) => array.as_primitive::<Time64NanosecondType>().value(row),
        (_, TimeUnit::Second) => array.as_primitive::<TimestampSecondType>().value(row),
        (_, TimeUnit::Millisecond) => array.as_primitive::<TimestampMillisecondType>().value(row),
        (_, TimeUnit::Microsecond) => array.as_primitive::<TimestampMicrosecondType>().value(row),
        (_, TimeUnit::Nanosecond) => array.as_primitive::<TimestampNanosecondType>().value(row),
    };
    i128::from(count)
        * match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        }
}

/// Older writers store text without saying that it is text.
fn bytes_text(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| hex::encode(bytes), str::to_owned)
}

/// Sixteen bytes are a UUID, which is spelled as other formats spell it.
fn fixed_bytes_text(bytes: &[u8]) -> String {
    match bytes.len() {
        16 => [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-"),
        _ => hex::encode(bytes),
    }
}

/// A list or a map, as JSON whose plain values are strings.
fn nested_value(array: &dyn Array, row: usize) -> Option<serde_json::Value> {
    let all = |items: &dyn Array| (0..items.len()).map(|item| nested_value(items, item)).collect();
    match array.data_type() {
        _ if array.is_null(row) => Some(serde_json::Value::Null),
        DataType::List(_) => all(&array.as_list::<i32>().value(row)),
        DataType::Map(..) => all(&array.as_map().value(row)),
        DataType::Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            members.map(|(field, inner)| Some((field.name().clone(), nested_value(inner, row)?))).collect()
        }
        _ => {
            let mut text = String::new();
            write_value(array, row, &mut text).map(|()| text.into())
        }
    }
}

impl Length for Input {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for Input {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        Ok(self.cursor(start))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let bytes = self.read(start, length)?;
        if bytes.len() == length { Ok(bytes) } else { Err(ParquetError::EOF("the file is cut short".into())) }
    }
}
