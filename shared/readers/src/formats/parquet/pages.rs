//! Hands the library a file's pages, once their [claims](super::claims) have been checked.

use std::{
    io::{self, Read},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use parquet::{
    arrow::arrow_reader::RowGroups,
    column::page::{Page, PageIterator, PageMetadata, PageReader},
    errors::{ParquetError, Result},
    file::{
        metadata::{ParquetMetaData, RowGroupMetaData},
        reader::{ChunkReader, Length},
        serialized_reader::SerializedPageReader,
    },
    schema::types::ColumnDescPtr,
};

use super::claims;
use crate::{
    formats::text::inflated_bytes_max,
    source::{Cursor, Input},
};

#[derive(Clone)]
pub(super) struct File {
    pub input: Input,
    pub metadata: Arc<ParquetMetaData>,
}

impl RowGroups for File {
    fn num_rows(&self) -> usize {
        self.row_groups().map(|group| group.num_rows() as usize).fold(0, usize::saturating_add)
    }

    fn column_chunks(&self, column: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(Chunks { file: self.clone(), column, groups: 0..self.metadata.num_row_groups() }))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.metadata.row_groups().iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}

impl Length for File {
    fn len(&self) -> u64 {
        self.input.size()
    }
}

impl ChunkReader for File {
    type T = io::Take<io::Chain<io::Cursor<Vec<u8>>, Cursor>>;

    /// For a page's header. It is empty rather than an error, since the library also asks for
    /// readers where there is no header, and leaves those unread.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        let (mut opening, mut rest) = (Vec::new(), self.input.cursor(start));
        rest.by_ref().take(claims::OPENING_BYTES).read_to_end(&mut opening)?;
        let is_plausible =
            claims::page_bytes(&opening).is_some_and(|size| size <= inflated_bytes_max(self.len()));
        Ok(io::Cursor::new(opening).chain(rest).take(if is_plausible { u64::MAX } else { 0 }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.input.get_bytes(start, length)
    }
}

/// One column, in each row group.
struct Chunks {
    file: File,
    column: usize,
    groups: Range<usize>,
}

impl PageIterator for Chunks {}

impl Iterator for Chunks {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        let group = self.file.metadata.row_group(self.groups.next()?);
        let chunk = group.column(self.column);
        let pages =
            SerializedPageReader::new(Arc::new(self.file.clone()), chunk, group.num_rows() as usize, None);
        let (column, values_left) = (chunk.column_descr_ptr(), chunk.num_values());
        Some(pages.map(|pages| Box::new(Pages { pages, column, values_left }) as _))
    }
}

struct Pages {
    pages: SerializedPageReader<File>,
    column: ColumnDescPtr,
    /// Of those that the footer states.
    values_left: i64,
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(page) = self.pages.get_next_page()? else { return Ok(None) };
        self.values_left -= if page.is_data_page() { i64::from(page.num_values()) } else { 0 };
        if self.values_left < 0 || !claims::is_plausible(&page, &self.column) {
            return Err(ParquetError::General("a page claims more values than it can have".into()));
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}
