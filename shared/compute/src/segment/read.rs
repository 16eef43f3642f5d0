use std::{collections::BTreeSet, ops::Range};

use bytes::Bytes;
use daybook_model::event;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use xxhash_rust::xxh3::xxh3_64;

use super::{BATCH_ROWS, CHECKSUMS_KEY, Damaged, FORMAT, FORMAT_KEY, Segment, columns::ColumnReader};
use crate::batch::Batch;

/// Which columns to read. A name that the segment lacks is passed over.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Columns {
    All,
    Only(BTreeSet<String>),
}

/// A segment's verified footer, which says where the wanted columns are.
pub struct Footer {
    segment: Segment,
    metadata: ParquetMetaData,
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
        Ok(Self { segment: segment.clone(), metadata, wanted })
    }

    /// Where the wanted columns are, in ascending order.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let ranges =
            self.wanted.iter().map(|(place, _)| self.metadata.row_group(0).column(*place).byte_range());
        ranges.map(|(start, length)| start..start + length).collect()
    }

    /// Takes the bytes of each of [`Self::ranges`].
    pub fn with_columns(self, columns: Vec<Bytes>) -> SegmentData {
        SegmentData { footer: self, columns }
    }
}

/// The wanted columns of a segment, still encoded.
pub struct SegmentData {
    footer: Footer,
    columns: Vec<Bytes>,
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
        let mut readers = Vec::new();
        for ((place, checksum), bytes) in wanted.iter().zip(&self.columns) {
            let chunk = metadata.row_group(0).column(*place);
            if format!("{:016x}", xxh3_64(bytes)) != *checksum {
                let name = chunk.column_descr().name();
                return Err(segment.damaged(format!("column `{name}` fails its checksum")));
            }
            readers.push(ColumnReader::new(chunk, bytes.clone()).map_err(|error| segment.damaged(error))?);
        }
        let mut rows_left = metadata.row_group(0).num_rows() as usize;
        Ok(std::iter::from_fn(move || {
            let batch = (rows_left > 0).then(|| next_batch(&mut readers, rows_left))?;
            rows_left = batch.as_ref().map_or(0, |batch| rows_left.saturating_sub(batch.rows()));
            Some(batch.map_err(|error| segment.damaged(error)))
        }))
    }
}

fn next_batch(readers: &mut [ColumnReader], rows_left: usize) -> parquet::errors::Result<Batch> {
    let columns: Vec<_> = readers.iter_mut().map(ColumnReader::next).collect::<Result<_, _>>()?;
    let mut batch = Batch::new(columns.first().map_or(rows_left.min(BATCH_ROWS), |column| column.len()));
    readers.iter().zip(columns).for_each(|(reader, column)| batch.set(reader.field.name(), column));
    Ok(batch)
}
