use std::{collections::BTreeSet, sync::Arc};

use arrow_array::{
    Array, ArrayRef, RecordBatch, StringArray, new_null_array,
    types::{Decimal64Type, TimestampMicrosecondType},
};
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use bytes::Bytes;
use daybook_model::event;
use parquet::{
    arrow::{ArrowWriter, arrow_writer::ArrowWriterOptions},
    basic::Encoding,
    errors::ParquetError,
    file::{
        metadata::KeyValue,
        properties::{EnabledStatistics, WriterProperties},
    },
};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use super::{CHECKSUMS_KEY, FORMAT, FORMAT_KEY, Segment};
use crate::batch::{Batch, Column, Scratch};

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

/// How one field is stored in this segment.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Time,
    Number { scale: u8 },
    Coded,
    Text,
}

fn write(batches: &[Batch]) -> Result<(Vec<u8>, usize), ParquetError> {
    let names: BTreeSet<&str> =
        batches.iter().flat_map(|batch| batch.columns().map(|(name, _)| name)).collect();
    let layouts: Vec<(&str, Layout)> =
        names.into_iter().filter_map(|name| Some((name, layout(name, batches)?))).collect();
    let fields = layouts.iter().map(|&(name, layout)| {
        let has_gaps =
            |batch: &Batch| batch.column(name).is_none_or(|column| column.as_array().null_count() > 0);
        Field::new(name, data_type(layout), batches.iter().any(has_gaps))
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

    let options =
        ArrowWriterOptions::new().with_properties(properties(&layouts)).with_skip_arrow_metadata(true);
    let capacity = batches.iter().map(Batch::memory_bytes).sum::<usize>() / 2;
    let mut writer =
        ArrowWriter::try_new_with_options(Vec::with_capacity(capacity), schema.clone(), options)?;
    for batch in batches {
        let arrays: Vec<ArrayRef> =
            layouts.iter().map(|&(name, layout)| array(batch, name, layout)).collect();
        // The writer takes a dictionary of strings wherever its schema has strings.
        let fields = schema
            .fields()
            .iter()
            .zip(&arrays)
            .map(|(field, array)| field.as_ref().clone().with_data_type(array.data_type().clone()));
        writer.write(&RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), arrays)?)?;
    }
    writer.flush()?;
    writer.sync()?;

    let checksums = writer.flushed_row_groups()[0].columns().iter().map(|chunk| {
        let (start, length) = chunk.byte_range();
        format!("{:016x}", xxh3_64(&writer.inner()[start as usize..][..length as usize]))
    });
    let checksums = checksums.collect::<Vec<_>>().join(",");
    let footer_start = writer.bytes_written();
    writer.append_key_value_metadata(KeyValue::new(FORMAT_KEY.to_owned(), FORMAT.to_owned()));
    writer.append_key_value_metadata(KeyValue::new(CHECKSUMS_KEY.to_owned(), checksums));
    Ok((writer.into_inner()?, footer_start))
}

/// The most compact layout that suits every batch, or none for a field without values.
fn layout(name: &str, batches: &[Batch]) -> Option<Layout> {
    let columns = batches.iter().filter_map(|batch| batch.column(name));
    let layouts =
        columns.filter(|column| column.as_array().null_count() < column.len()).map(|column| match column {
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

fn array(batch: &Batch, name: &str, layout: Layout) -> ArrayRef {
    let column = batch.column(name).filter(|column| column.as_array().null_count() < column.len());
    match (column, layout) {
        (None, _) => new_null_array(&data_type(layout), batch.rows()),
        (Some(Column::Coded(coded)), _) => Arc::new(coded.clone()),
        (Some(Column::Text(texts)), _) => Arc::new(texts.clone()),
        (Some(Column::Number { units, .. }), Layout::Number { scale: 0 }) => Arc::new(units.clone()),
        (Some(Column::Number { units, .. }), Layout::Number { .. }) => {
            Arc::new(units.reinterpret_cast::<Decimal64Type>().with_data_type(data_type(layout)))
        }
        (Some(Column::Number { units, .. }), Layout::Time) => {
            Arc::new(units.reinterpret_cast::<TimestampMicrosecondType>().with_data_type(data_type(layout)))
        }
        (Some(Column::Number { units, scale }), Layout::Coded | Layout::Text) => {
            let mut scratch = Scratch::default();
            let texts = units.iter().map(|units| Some(scratch.write(units?, *scale).to_owned()));
            Arc::new(texts.collect::<StringArray>())
        }
    }
}

fn properties(layouts: &[(&str, Layout)]) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_created_by("daybook".to_owned())
        .set_max_row_group_row_count(None)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
        .set_data_page_row_count_limit(65_536)
        .set_dictionary_enabled(false);
    for &(name, layout) in layouts {
        properties = match layout {
            Layout::Time | Layout::Number { .. } => {
                properties.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED)
            }
            Layout::Coded => properties.set_column_dictionary_enabled(name.into(), true),
            Layout::Text => properties.set_column_encoding(name.into(), Encoding::DELTA_LENGTH_BYTE_ARRAY),
        };
    }
    properties.build()
}
