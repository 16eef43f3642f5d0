//! Reading and writing objects that must be there: an absent one is damage.

use std::ops::Range;

use bytes::Bytes;
use daybook_compute::{
    batch::Batch,
    segment::{Columns, Footer, Segment, SegmentData},
};
use daybook_model::TenantId;
use daybook_storage::{Creation, ObjectInfo};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use crate::{Engine, Error, Host, Kind, Result, Stored, Tenant};

/// Reading this many unwanted bytes costs less than another request.
const GAP_BYTES_MAX: u64 = 128 * 1024;
const SMALL_SEGMENTS_BYTES: u64 = 16 << 20;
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
        Ok(concurrently(requests).await?.concat())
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

    pub(crate) async fn read_batches(&self, segment: &Segment, columns: &Columns) -> Result<Vec<Batch>> {
        let data = self.fetch_segment(segment, columns).await?;
        Ok(self.host.compute(move || data.batches()?.collect::<Result<_, _>>()).await?)
    }

    /// How many of these segments to work on together: enough to keep every processor busy, and
    /// more when they are so small that the wait for each is what counts.
    pub(crate) fn segments_at_once<'a>(&self, segments: impl Iterator<Item = &'a Segment>) -> usize {
        let largest = segments.map(|segment| segment.size).max().unwrap_or(1);
        ((SMALL_SEGMENTS_BYTES / largest) as usize).min(REQUESTS_AT_ONCE).max(self.host.processor_count() + 1)
    }

    pub(crate) async fn objects_under(&self, prefix: &str) -> Result<Vec<ObjectInfo>> {
        let (mut objects, mut after) = (Vec::new(), None);
        loop {
            let page = self.storage.objects.list(prefix, after.as_deref()).await?;
            objects.extend(page.items);
            after = page.next;
            if after.is_none() {
                return Ok(objects);
            }
        }
    }

    pub(crate) async fn delete_objects_under(&self, prefix: &str) -> Result<()> {
        let keys: Vec<String> =
            self.objects_under(prefix).await?.into_iter().map(|object| object.key).collect();
        Ok(self.storage.objects.delete(&keys).await?)
    }

    /// The tenant, for a transaction to check, if clean-up's fence still spares this object.
    pub(crate) async fn tenant_sparing(&self, tenant: &TenantId, key: &str) -> Result<Stored<Tenant>> {
        self.tenant_sparing_since(tenant, named_at(key).unwrap_or(Timestamp::MIN)).await
    }

    pub(crate) async fn tenant_sparing_since(
        &self,
        tenant: &TenantId,
        since: Timestamp,
    ) -> Result<Stored<Tenant>> {
        match self.tenant_by_id(tenant).await? {
            Some(tenant) if since > tenant.fence => Ok(tenant),
            Some(_) => Err(Kind::Unavailable
                .because("the work took so long that clean-up took its files; start it again")),
            None => Err(Kind::NotFound.because("the tenant has been deleted")),
        }
    }
}

/// When the object was named, if it has a unique name.
pub(crate) fn named_at(key: &str) -> Option<Timestamp> {
    Host::named_at(key.rsplit(['/', '=']).next()?)
}

/// Makes a few requests at a time, and gives their results in order.
pub(crate) async fn concurrently<T>(requests: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(requests).buffered(REQUESTS_AT_ONCE).try_collect().await
}

/// The first few, up to the one that reaches `weight_max` with those before it, and the rest.
pub(crate) fn split_for_fetching<T>(all: &[T], weight_max: u64, weight: fn(&T) -> u64) -> (&[T], &[T]) {
    let mut total = 0;
    let has_room = |one: &&T| {
        let before = total;
        total += weight(one);
        before < weight_max
    };
    all.split_at(all.iter().take(REQUESTS_AT_ONCE).take_while(has_room).count())
}

pub(crate) fn missing(key: &str) -> Error {
    Kind::Damaged.because(format!("object {key} is missing"))
}
