//! Hands the library a file's pages, once their [claims](super::claims) have been checked.

use std::{
    io::{self, Read},
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use parquet::{
    arrow::arrow_reader::RowGroups,
    basic::Compression,
    column::page::{Page, PageIterator, PageMetadata, PageReader},
    errors::{ParquetError, Result},
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData},
        properties::ReaderProperties,
        reader::{ChunkReader, Length},
        serialized_reader::SerializedPageReader,
    },
    schema::types::ColumnDescPtr,
};

use super::claims;
use crate::{
    formats::text::inflated_bytes_max,
    limits::{INFLATION_MAX, UNPACKED_BYTES_MAX},
    source::Input,
};

#[derive(Clone)]
pub(super) struct File {
    pub input: Input,
    pub metadata: Arc<ParquetMetaData>,
    /// Of the pages that have been handed over, in all columns.
    expanded_bytes: Arc<AtomicU64>,
}

impl File {
    pub fn new(input: Input, metadata: Arc<ParquetMetaData>) -> Self {
        Self { input, metadata, expanded_bytes: Arc::default() }
    }

    /// How large the next page may be.
    fn room(&self) -> u64 {
        let expanded = self.expanded_bytes.load(Ordering::Relaxed);
        inflated_bytes_max(self.len()).saturating_sub(expanded).min(UNPACKED_BYTES_MAX)
    }

    /// The library unpacks gzip and LZ4 frames without heeding a page's stated size, so it gets neither.
    fn pages(&self, chunk: &ColumnChunkMetaData, rows: usize) -> Result<Pages> {
        let read_as = |compression| {
            let chunk = chunk.clone().into_builder().set_compression(compression).build()?;
            let properties = Arc::new(ReaderProperties::builder().set_backward_compatible_lz4(false).build());
            SerializedPageReader::new_with_properties(Arc::new(self.clone()), &chunk, rows, None, properties)
        };
        let is_gzip = matches!(chunk.compression(), Compression::GZIP(_));
        let compression = match chunk.compression() {
            _ if is_gzip => Compression::UNCOMPRESSED,
            // Some writers give this name to plain blocks.
            Compression::LZ4 if !is_readable(read_as(Compression::LZ4)?) => Compression::LZ4_RAW,
            stated => stated,
        };
        let (column, values_left) = (chunk.column_descr_ptr(), chunk.num_values());
        Ok(Pages { file: self.clone(), pages: read_as(compression)?, is_gzip, column, values_left })
    }
}

/// As far as the first page with something to unpack shows.
fn is_readable(mut pages: SerializedPageReader<File>) -> bool {
    let is_plain = |page: &Page| {
        page.buffer().is_empty() || matches!(page, Page::DataPageV2 { is_compressed: false, .. })
    };
    pages.find(|page| !page.as_ref().is_ok_and(is_plain)).is_none_or(|page| page.is_ok())
}

fn too_large() -> io::Error {
    let megabytes = UNPACKED_BYTES_MAX >> 20;
    io::Error::other(format!(
        "it unpacks to over {INFLATION_MAX} times its size, or a page to over {megabytes} MB"
    ))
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
    type T = Box<dyn Read>;

    /// For a page's header. A refusal waits for the first read, since the library also asks for
    /// readers where there is no header, and leaves those unread.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        let (mut opening, mut rest) = (Vec::new(), self.input.cursor(start));
        rest.by_ref().take(claims::OPENING_BYTES).read_to_end(&mut opening)?;
        Ok(match claims::page_bytes(&opening) {
            None => Box::new(io::empty()),
            Some(bytes) if bytes > self.room() => Box::new(TooLarge),
            Some(_) => Box::new(io::Cursor::new(opening).chain(rest)),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.input.get_bytes(start, length)
    }
}

struct TooLarge;

impl Read for TooLarge {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(too_large())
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
        let pages = self.file.pages(group.column(self.column), group.num_rows() as usize);
        Some(pages.map(|pages| Box::new(pages) as _))
    }
}

struct Pages {
    file: File,
    pages: SerializedPageReader<File>,
    is_gzip: bool,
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
        let Some(mut page) = self.pages.get_next_page()? else { return Ok(None) };
        let room = self.file.room();
        if self.is_gzip {
            inflate(&mut page, room)?;
        }
        self.values_left -= if page.is_data_page() { i64::from(page.num_values()) } else { 0 };
        let bytes = (self.values_left >= 0).then(|| claims::expanded_bytes(&page, &self.column)).flatten();
        match bytes {
            None => Err(ParquetError::General("a page claims more values than it can have".into())),
            Some(bytes) if bytes > room => Err(too_large().into()),
            Some(bytes) => {
                self.file.expanded_bytes.fetch_add(bytes, Ordering::Relaxed);
                Ok(Some(page))
            }
        }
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

fn inflate(page: &mut Page, bytes_max: u64) -> io::Result<()> {
    let (buffer, level_bytes) = match page {
        Page::DataPageV2 { is_compressed: false, .. } => return Ok(()),
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
        }
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
    };
    let (levels, packed) = buffer.split_at_checked(level_bytes).ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut inflated = levels.to_vec();
    // A page of nulls may have no values at all.
    if !packed.is_empty() {
        let mut gzip = MultiGzDecoder::new(packed).take(bytes_max.saturating_sub(level_bytes as u64));
        gzip.read_to_end(&mut inflated)?;
        if gzip.into_inner().read(&mut [0])? > 0 {
            return Err(too_large());
        }
    }
    *buffer = inflated.into();
    Ok(())
}
