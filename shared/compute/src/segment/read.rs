use std::{collections::BTreeSet, ops::Range, sync::Arc};

use arrow_array::{
    ArrayRef, RecordBatch,
    cast::AsArray,
    types::{Decimal64Type, Int64Type, TimestampMicrosecondType},
};
use arrow_schema::{DataType, Schema};
use bytes::{Buf, Bytes};
use daybook_model::event;
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{
            ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
            ParquetRecordBatchReaderBuilder,
        },
        parquet_to_arrow_schema,
    },
    errors::ParquetError,
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader},
        reader::{ChunkReader, Length},
    },
};
use xxhash_rust::xxh3::xxh3_64;

use super::{BATCH_ROWS, CHECKSUMS_KEY, Damaged, FORMAT, FORMAT_KEY, Segment};
use crate::batch::{Batch, Column};

/// Which columns to read. A name that the segment lacks is passed over.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Columns {
    All,
    Only(BTreeSet<String>),
}

/// A segment's verified footer, which says where the wanted columns are.
pub struct Footer {
    segment: Segment,
    metadata: Arc<ParquetMetaData>,
    /// The place of each wanted column, and its checksum.
    wanted: Vec<(usize, String)>,
}

impl Footer {
    /// Reads the bytes of [`Segment::footer_range`].
    pub fn parse(segment: &Segment, bytes: &Bytes, columns: &Columns) -> Result<Self, Damaged> {
        if xxh3_64(bytes) != segment.footer_checksum {
            return Err(segment.damaged("its footer fails its checksum"));
        }
        let metadata =
            ParquetMetaDataReader::new().parse_and_finish(bytes).map_err(|error| segment.damaged(error))?;
        let note = |key: &str| {
            let notes = metadata.file_metadata().key_value_metadata()?;
            notes.iter().find(|note| note.key == key)?.value.as_deref()
        };
        if note(FORMAT_KEY) != Some(FORMAT) {
            return Err(segment.damaged("it was written by a newer release of Daybook"));
        }
        let is_wanted = |chunk: &ColumnChunkMetaData| match columns {
            Columns::All => true,
            Columns::Only(names) => {
                names.iter().any(|name| event::field_name(name) == chunk.column_descr().name())
            }
        };
        let checksums = note(CHECKSUMS_KEY).unwrap_or_default().split(',').enumerate();
        let wanted = checksums.filter(|(place, _)| is_wanted(metadata.row_group(0).column(*place)));
        let wanted = wanted.map(|(place, checksum)| (place, checksum.to_owned())).collect();
        Ok(Self { segment: segment.clone(), metadata: Arc::new(metadata), wanted })
    }

    /// Where the wanted columns are, in ascending order.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let ranges =
            self.wanted.iter().map(|(place, _)| self.metadata.row_group(0).column(*place).byte_range());
        ranges.map(|(start, length)| start..start + length).collect()
    }

    /// Takes the bytes of each of [`Self::ranges`].
    pub fn with_columns(self, columns: Vec<Bytes>) -> SegmentData {
        let starts = self.ranges().into_iter().map(|range| range.start);
        SegmentData { chunks: Chunks(starts.zip(columns).collect()), footer: self }
    }
}

/// The wanted columns of a segment, still encoded.
pub struct SegmentData {
    footer: Footer,
    chunks: Chunks,
}

impl SegmentData {
    /// Takes the wanted columns from a whole file.
    pub fn from_file(segment: &Segment, file: &Bytes, columns: &Columns) -> Result<Self, Damaged> {
        if file.len() as u64 != segment.size {
            return Err(segment.damaged(format!("it has {} bytes, not {}", file.len(), segment.size)));
        }
        let part = |range: Range<u64>| file.slice(range.start as usize..range.end as usize);
        let footer = Footer::parse(segment, &part(segment.footer_range()), columns)?;
        let columns = footer.ranges().into_iter().map(part).collect();
        Ok(footer.with_columns(columns))
    }

    pub fn segment(&self) -> &Segment {
        &self.footer.segment
    }

    /// Verifies the columns, then decodes them a batch at a time.
    pub fn batches(&self) -> Result<impl Iterator<Item = Result<Batch, Damaged>>, Damaged> {
        let Footer { segment, metadata, wanted } = &self.footer;
        for ((place, checksum), (_, bytes)) in wanted.iter().zip(&self.chunks.0) {
            if format!("{:016x}", xxh3_64(bytes)) != *checksum {
                let name = metadata.row_group(0).column(*place).column_descr().name();
                return Err(segment.damaged(format!("column `{name}` fails its checksum")));
            }
        }
        let reader = self.reader().map_err(|error| segment.damaged(error))?;
        Ok(reader.map(|records| records.map(to_batch).map_err(|error| segment.damaged(error))))
    }

    fn reader(&self) -> Result<ParquetRecordBatchReader, ParquetError> {
        let Footer { metadata, wanted, .. } = &self.footer;
        let stored = metadata.file_metadata().schema_descr();
        let plain = parquet_to_arrow_schema(stored, None)?;
        let fields = plain.fields().iter().zip(metadata.row_group(0).columns()).map(|(field, chunk)| {
            let data_type = match field.data_type() {
                DataType::Utf8 if chunk.dictionary_page_offset().is_some() => {
                    DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
                }
                DataType::Decimal128(precision, scale) => DataType::Decimal64(*precision, *scale),
                other => other.clone(),
            };
            field.as_ref().clone().with_data_type(data_type)
        });
        let options =
            ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
        ParquetRecordBatchReaderBuilder::new_with_metadata(
            self.chunks.clone(),
            ArrowReaderMetadata::try_new(metadata.clone(), options)?,
        )
        .with_projection(ProjectionMask::leaves(stored, wanted.iter().map(|(place, _)| *place)))
        .with_batch_size(BATCH_ROWS)
        .build()
    }
}

fn to_batch(records: RecordBatch) -> Batch {
    let mut batch = Batch::new(records.num_rows());
    for (field, array) in records.schema_ref().fields().iter().zip(records.columns()) {
        batch.set(field.name(), to_column(array));
    }
    batch
}

fn to_column(array: &ArrayRef) -> Column {
    match array.data_type() {
        DataType::Dictionary(..) => Column::Coded(array.as_dictionary().clone()),
        DataType::Int64 => Column::Number { units: array.as_primitive::<Int64Type>().clone(), scale: 0 },
        DataType::Decimal64(_, scale) => Column::Number {
            units: array.as_primitive::<Decimal64Type>().reinterpret_cast(),
            scale: *scale as u8,
        },
        DataType::Timestamp(..) => Column::Number {
            units: array.as_primitive::<TimestampMicrosecondType>().reinterpret_cast(),
            scale: 0,
        },
        _ => Column::Text(array.as_string().clone()),
    }
}

/// Parts of a file, each with its offset, in ascending order.
#[derive(Clone)]
struct Chunks(Vec<(u64, Bytes)>);

impl Chunks {
    fn starting_at(&self, start: u64) -> Result<Bytes, ParquetError> {
        let chunk = self.0[..self.0.partition_point(|(offset, _)| *offset <= start)].last();
        let chunk = chunk.filter(|(offset, bytes)| start - offset <= bytes.len() as u64);
        let (offset, bytes) = chunk.ok_or_else(|| ParquetError::EOF(format!("no column at byte {start}")))?;
        Ok(bytes.slice((start - offset) as usize..))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(offset, bytes)| offset + bytes.len() as u64)
    }
}

impl ChunkReader for Chunks {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.starting_at(start)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.starting_at(start)?.get_bytes(0, length)
    }
}
