//! Segments: immutable Parquet files of events, which any Parquet reader can open.
//!
//! No byte is used unchecked. The manifest holds the footer's checksum, and the footer holds one
//! for each column, so a reader can fetch and verify just the columns that it needs.

mod columns;
mod decodings;
mod encodings;
mod pages;
mod read;
mod write;

use daybook_model::Window;
use serde::{Deserialize, Serialize};

pub use read::{Columns, Footer, SegmentData};
pub use write::encode;

/// The most rows of a page, and about those of a batch that is read: few enough to stay in the processor's cache.
const BATCH_ROWS: usize = 16_384;
const FORMAT: &str = "1";
const FORMAT_KEY: &str = "daybook.format";
const CHECKSUMS_KEY: &str = "daybook.checksums";

/// What a manifest says of one segment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// The object's key, which is never used for other bytes.
    pub key: String,
    pub rows: u64,
    /// The smallest window that holds every row.
    pub span: Window,
    pub size: u64,
    pub sha256: String,
    footer_start: u64,
    footer_checksum: u64,
}

impl Segment {
    pub fn footer_range(&self) -> std::ops::Range<u64> {
        self.footer_start..self.size
    }

    fn damaged(&self, cause: impl ToString) -> Damaged {
        Damaged { key: self.key.clone(), cause: cause.to_string() }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("segment {key} is damaged: {cause}")]
pub struct Damaged {
    pub key: String,
    pub cause: String,
}
