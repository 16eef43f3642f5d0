//! One field of a segment, from its Parquet pages back to columns.

use std::sync::Arc;

use arrow_array::{Int32Array, Int64Array, StringArray};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use bytes::Bytes;
use parquet::{
    basic::Type,
    column::page::{Page, PageReader},
    errors::{ParquetError, Result},
    file::{metadata::ColumnChunkMetaData, serialized_reader::SerializedPageReader},
    schema::types::ColumnDescPtr,
};

use super::{
    BATCH_ROWS,
    decodings::{read_codes, read_integers, read_presence},
    pages::Layout,
};
use crate::batch::{Coded, Column};

pub(super) struct ColumnReader {
    pub field: ColumnDescPtr,
    pages: SerializedPageReader<Bytes>,
    entries: Option<Arc<StringArray>>,
}

fn malformed() -> ParquetError {
    ParquetError::General("a page is not as Daybook writes them".into())
}

impl ColumnReader {
    /// `bytes` are those of the chunk alone.
    pub fn new(chunk: &ColumnChunkMetaData, bytes: Bytes) -> Result<Self> {
        let alone = chunk.clone().into_builder().set_dictionary_page_offset(None).set_data_page_offset(0);
        let mut pages =
            SerializedPageReader::new(Arc::new(bytes), &alone.build()?, chunk.num_values() as usize, None)?;
        let entries = match chunk.dictionary_page_offset() {
            Some(_) => Some(Arc::new(pages.get_next_page()?.and_then(read_entries).ok_or_else(malformed)?)),
            None => None,
        };
        Ok(Self { field: chunk.column_descr_ptr(), pages, entries })
    }

    /// The next batch's. Every field has its pages cut at the same rows, so their columns agree in length.
    pub fn next(&mut self) -> Result<Column> {
        let (mut pages, mut rows) = (Vec::new(), 0);
        while rows < BATCH_ROWS
            && let Some(page) = self.pages.get_next_page()?
        {
            rows += page.num_values() as usize;
            pages.push(page);
        }
        self.decode(&pages, rows).filter(|_| rows > 0).ok_or_else(malformed)
    }

    fn decode(&self, pages: &[Page], rows: usize) -> Option<Column> {
        let has_gaps = self.field.max_def_level() > 0;
        let layout = match self.field.physical_type() {
            Type::INT64 => Layout::Number { scale: self.field.type_scale().max(0) as u8 },
            _ if self.entries.is_some() => Layout::Coded,
            _ => Layout::Text,
        };
        let (mut present, mut values) = (BooleanBufferBuilder::new(0), Vec::new());
        for page in pages {
            if page.encoding() != layout.encoding() {
                return None;
            }
            let (mut bytes, rows) = (&page.buffer()[..], page.num_values() as usize);
            let count = if has_gaps { read_presence(&mut bytes, rows, &mut present)? } else { rows };
            values.push((bytes, count));
        }
        let gaps = Some(NullBuffer::new(present.finish())).filter(|gaps| gaps.null_count() > 0);
        // Values are unpacked eight at a time.
        let room = rows + 8;

        if let Some(entries) = &self.entries {
            let mut codes = Vec::with_capacity(room);
            values.into_iter().try_for_each(|(bytes, count)| read_codes(bytes, count, &mut codes))?;
            let codes = Int32Array::try_new(spread(codes, gaps.as_ref()).into(), gaps).ok()?;
            return Some(Column::Coded(Coded::new(codes, entries.clone())));
        }
        let mut integers = Vec::with_capacity(room);
        values.iter_mut().try_for_each(|(bytes, _)| read_integers(bytes, &mut integers))?;
        let integers = spread(integers, gaps.as_ref());
        if let Layout::Number { scale } = layout {
            let units = Int64Array::try_new(integers.into(), gaps).ok()?;
            return Some(Column::Number { units, scale });
        }
        // The integers are the lengths of the texts, which follow them.
        let offsets = OffsetBuffer::from_lengths(integers.into_iter().map(|length| length as usize));
        let texts = values.into_iter().map(|(bytes, _)| bytes).collect::<Vec<_>>().concat();
        StringArray::try_new(offsets, texts.into(), gaps).ok().map(Column::Text)
    }
}

/// Puts the values in the rows that have one.
fn spread<T: Copy + Default>(values: Vec<T>, gaps: Option<&NullBuffer>) -> Vec<T> {
    let Some(gaps) = gaps else { return values };
    let mut rows = vec![T::default(); gaps.len()];
    gaps.valid_indices().zip(values).for_each(|(row, value)| rows[row] = value);
    rows
}

/// Each text follows its length.
fn read_entries(page: Page) -> Option<StringArray> {
    let mut bytes = &page.buffer()[..];
    let (mut offsets, mut texts) = (vec![0], Vec::with_capacity(bytes.len()));
    while let Some((length, rest)) = bytes.split_first_chunk() {
        let text;
        (text, bytes) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        texts.extend_from_slice(text);
        offsets.push(texts.len() as i32);
    }
    StringArray::try_new(OffsetBuffer::new(offsets.into()), texts.into(), None).ok()
}
