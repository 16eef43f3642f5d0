//! Reading and writing objects that must be there: an absent one is damage.

use std::ops::Range;

use bytes::Bytes;
use daybook_compute::segment::{Columns, Footer, Segment, SegmentData};
use daybook_storage::Creation;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{Engine, Error, Kind, Result};

/// Reading this many unwanted bytes costs less than another request.
const GAP_BYTES_MAX: u64 = 128 * 1024;
pub(crate) const REQUESTS_AT_ONCE: usize = 16;

impl Engine {
    /// Stores bytes under a key that nobody else would use for other bytes.
    pub(crate) async fn store(&self, key: &str, bytes: Bytes) -> Result<()> {
        match self.storage.objects.create(key, bytes).await? {
            Creation::Stored => Ok(()),
            Creation::Taken => Err(Kind::Damaged.because(format!("object {key} already holds other bytes"))),
        }
    }

    pub(crate) async fn fetch(&self, key: &str) -> Result<Bytes> {
        self.storage.objects.get(key).await?.ok_or_else(|| missing(key))
    }

    pub(crate) async fn fetch_range(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        let length = range.end - range.start;
        if length == 0 {
            return Ok(Bytes::new());
        }
        let bytes = self.storage.objects.get_range(key, range).await?.ok_or_else(|| missing(key))?;
        if bytes.len() as u64 != length {
            return Err(Kind::Damaged.because(format!("object {key} is damaged: it is cut short")));
        }
        Ok(bytes)
    }

    /// The bytes of each range. The ranges ascend, and close ones share a request.
    pub(crate) async fn fetch_ranges(&self, key: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let neighbours = ranges.chunk_by(|earlier, later| later.start <= earlier.end + GAP_BYTES_MAX);
        let requests: Vec<_> = neighbours
            .map(|ranges| async move {
                let start = ranges[0].start;
                let bytes = self.fetch_range(key, start..ranges[ranges.len() - 1].end).await?;
                let part = |range: &Range<u64>| {
                    bytes.slice((range.start - start) as usize..(range.end - start) as usize)
                };
                Ok::<_, Error>(ranges.iter().map(part).collect::<Vec<_>>())
            })
            .collect();
        stream::iter(requests).buffered(REQUESTS_AT_ONCE).try_concat().await
    }

    pub(crate) async fn fetch_segment(&self, segment: &Segment, columns: &Columns) -> Result<SegmentData> {
        if *columns == Columns::All || segment.size <= 4 * GAP_BYTES_MAX {
            return Ok(SegmentData::from_file(segment, &self.fetch(&segment.key).await?, columns)?);
        }
        let footer =
            Footer::parse(segment, &self.fetch_range(&segment.key, segment.footer_range()).await?, columns)?;
        let columns = self.fetch_ranges(&segment.key, &footer.ranges()).await?;
        Ok(footer.with_columns(columns))
    }
}

fn missing(key: &str) -> Error {
    Kind::Damaged.because(format!("object {key} is missing"))
}
