use std::{collections::BTreeSet, io::Write, sync::Arc};

use arrow_schema::{DataType, Schema, TimeUnit};
use bytes::Bytes;
use daybook_model::event;
use parquet::{
    arrow::ArrowSchemaConverter,
    basic::Encoding,
    column::page::{CompressedPage, PageWriter},
    errors::ParquetError,
    file::{
        metadata::{
            ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter,
            RowGroupMetaData,
        },
        writer::{SerializedPageWriter, TrackedWrite},
    },
    schema::types::ColumnDescPtr,
};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    CHECKSUMS_KEY, FORMAT, FORMAT_KEY, Segment,
    pages::{Field, Layout, with_values},
};
use crate::batch::{Batch, Column};

const MAGIC: &[u8] = b"PAR1";
const PARQUET_VERSION: i32 = 2;

/// Writes the batches, which hold at least one row between them, as one segment.
pub fn encode(key: String, batches: &[Batch]) -> (Segment, Bytes) {
    let (bytes, footer_start) = write(batches).expect("writing batches to memory cannot fail");
    let spans = batches.iter().filter_map(Batch::span);
    let segment = Segment {
        key,
        rows: batches.iter().map(|batch| batch.rows() as u64).sum(),
        span: spans.reduce(|all, span| all.union(&span)).expect("a segment has rows"),
        size: bytes.len() as u64,
        sha256: hex::encode(Sha256::digest(&bytes)),
        footer_start: footer_start as u64,
        footer_checksum: xxh3_64(&bytes[footer_start..]),
    };
    (segment, bytes.into())
}

/// The file, and where its footer starts.
fn write(batches: &[Batch]) -> Result<(Vec<u8>, usize), ParquetError> {
    let names: BTreeSet<&str> =
        batches.iter().flat_map(|batch| batch.columns().map(|(name, _)| name)).collect();
    let field = |name| {
        let has_gaps = batches.iter().any(|batch| batch.column(name).is_none_or(Column::has_gaps));
        Some(Field { name, layout: layout(name, batches)?, has_gaps })
    };
    let fields: Vec<Field> = names.into_iter().filter_map(field).collect();
    let described = fields
        .iter()
        .map(|field| arrow_schema::Field::new(field.name, data_type(field.layout), field.has_gaps));
    let schema = Arc::new(ArrowSchemaConverter::new().convert(&Schema::new(described.collect::<Vec<_>>()))?);

    let mut file =
        TrackedWrite::new(Vec::with_capacity(batches.iter().map(Batch::memory_bytes).sum::<usize>() / 2));
    file.write_all(MAGIC)?;
    let columns = fields.iter().zip(schema.columns());
    let chunks = columns.map(|(field, column)| write_column(&mut file, field, column.clone(), batches));
    let chunks = chunks.collect::<Result<Vec<_>, _>>()?;
    let mut file = file.into_inner()?;
    let footer_start = file.len();

    let checksums = chunks.iter().map(|chunk| {
        let (start, length) = chunk.byte_range();
        format!("{:016x}", xxh3_64(&file[start as usize..][..length as usize]))
    });
    let notes = [(FORMAT_KEY, FORMAT.to_owned()), (CHECKSUMS_KEY, checksums.collect::<Vec<_>>().join(","))];
    let notes = notes.map(|(key, value)| KeyValue::new(key.to_owned(), value)).into();
    let rows = chunks.first().map_or(0, ColumnChunkMetaData::num_values);
    let group = RowGroupMetaData::builder(schema.clone())
        .set_num_rows(rows)
        .set_total_byte_size((footer_start - MAGIC.len()) as i64)
        .set_column_metadata(chunks);
    let about =
        FileMetaData::new(PARQUET_VERSION, rows, Some("daybook".to_owned()), Some(notes), schema, None);
    ParquetMetaDataWriter::new(&mut file, &ParquetMetaData::new(about, vec![group.build()?])).finish()?;
    Ok((file, footer_start))
}

fn write_column(
    file: &mut TrackedWrite<Vec<u8>>,
    field: &Field,
    column: ColumnDescPtr,
    batches: &[Batch],
) -> Result<ColumnChunkMetaData, ParquetError> {
    let (start, mut first_data_page) = (file.bytes_written() as i64, None);
    let mut writer = SerializedPageWriter::new(file);
    field.write(batches, |page| {
        let (size, is_data) = (page.buffer().len(), page.is_data_page());
        let offset = writer.write_page(CompressedPage::new(page, size))?.offset as i64;
        first_data_page = first_data_page.or(is_data.then_some(offset));
        Ok(())
    })?;
    let (size, is_coded) = (file.bytes_written() as i64 - start, field.layout == Layout::Coded);
    let encodings =
        [Encoding::RLE, field.layout.encoding()].into_iter().chain(is_coded.then_some(Encoding::PLAIN));
    ColumnChunkMetaData::builder(column)
        .set_encodings(encodings.collect())
        .set_num_values(batches.iter().map(|batch| batch.rows() as i64).sum())
        .set_total_compressed_size(size)
        .set_total_uncompressed_size(size)
        .set_dictionary_page_offset(is_coded.then_some(start))
        .set_data_page_offset(first_data_page.unwrap_or(start))
        .build()
}

/// The most compact layout that suits every batch, or none for a field without values.
fn layout(name: &str, batches: &[Batch]) -> Option<Layout> {
    let layouts = batches.iter().filter_map(|batch| with_values(batch, name)).map(|column| match column {
        _ if name == event::TIME => Layout::Time,
        Column::Number { scale, .. } => Layout::Number { scale: *scale },
        Column::Coded(_) => Layout::Coded,
        Column::Text(_) => Layout::Text,
    });
    layouts.reduce(|all, layout| match (all, layout) {
        _ if all == layout => all,
        (Layout::Text, _) | (_, Layout::Text) => Layout::Text,
        _ => Layout::Coded,
    })
}

fn data_type(layout: Layout) -> DataType {
    match layout {
        Layout::Time => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Layout::Number { scale: 0 } => DataType::Int64,
        Layout::Number { scale } => DataType::Decimal64(18, scale as i8),
        Layout::Coded | Layout::Text => DataType::Utf8,
    }
}
