//! Staging: cutting incoming rows into segments by day, in bounded memory, as if all were new.
//! Most are, so most staged segments join the ledger as they stand.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use daybook_compute::{
    batch::{Batch, Excerpt},
    posting::{IndexEntry, Origin, batches_named, busy_spans, index_entries, number_equal_rows},
    segment::{self, Segment},
};
use daybook_model::{TenantId, Window, event};
use futures_util::{FutureExt, TryStreamExt, future::BoxFuture, stream::FuturesOrdered};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::spill::{Pile, Spill, pile};
use crate::{Engine, Result, objects::REQUESTS_AT_ONCE};

const SEGMENT_MEMORY_BYTES_MAX: usize = 48 << 20;
const WAITING_BYTES_MAX: usize = 256 << 20;
const WRITING_BYTES_MAX: usize = 128 << 20;
/// Batches that have more fields than this between them get segments of their own, because every
/// row of a segment pays for every column.
const SEGMENT_FIELDS_MAX: usize = 512;
/// Only a mistaken type column has more, and an import's checks go by the first of them.
const TYPES_MAX: usize = 10_000;
/// Shorter batches are joined before they are encoded.
const BATCH_ROWS_MIN: usize = 1024;

/// One tenant's incoming rows.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Staged {
    pub(super) segments: Vec<StagedSegment>,
    /// An [`IndexEntry`] for each row.
    pub(super) entries: Spill,
    /// Of an import's rows. No feed is "".
    pub types: BTreeSet<String>,
    pub feeds: BTreeSet<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct StagedSegment {
    pub date: Date,
    pub segment: Segment,
    pub busy: Vec<Window>,
    pub has_derived_ids: bool,
    /// Marks and retired rows, none of which may go live unexamined.
    pub is_history: bool,
    /// See [`batches_named`].
    pub batches: [Origin; 2],
}

impl Staged {
    pub fn rows(&self) -> u64 {
        self.segments.iter().map(|staged| staged.segment.rows).sum()
    }

    pub fn span(&self) -> Option<Window> {
        self.segments.iter().map(|staged| staged.segment.span).reduce(|all, span| all.union(&span))
    }

    /// The oldest and the newest of the batches that its ids name.
    pub(super) fn batches(&self) -> [Origin; 2] {
        let named = || self.segments.iter().flat_map(|staged| staged.batches);
        [named().min(), named().max()].map(Option::unwrap_or_default)
    }

    pub fn has_derived_ids(&self) -> bool {
        self.segments.iter().any(|staged| staged.has_derived_ids)
    }
}

/// Stages rows for several tenants at once, under one budget.
pub(crate) struct Stager<'a> {
    engine: &'a Engine,
    tenants: &'a [TenantId],
    importing: bool,
    /// By each tenant's place in `tenants`.
    staged: BTreeMap<usize, Staged>,
    waiting: BTreeMap<BucketKey, Bucket>,
    writing: FuturesOrdered<BoxFuture<'a, Result<Written>>>,
    /// Rows that share their batches count until every bucket is written, since only that frees them.
    waiting_bytes: usize,
    writing_bytes: usize,
    held_entry_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BucketKey {
    tenant: usize,
    date: Date,
    is_history: bool,
}

#[derive(Default)]
struct Bucket {
    excerpts: Vec<Excerpt>,
    rows: usize,
    bytes: usize,
}

struct Written {
    tenant: usize,
    bucket_bytes: usize,
    segments: Vec<StagedSegment>,
    entries: Pile,
    types: BTreeSet<String>,
    feeds: BTreeSet<String>,
}

impl<'a> Stager<'a> {
    /// Adds to what is `staged` already.
    pub fn new(
        engine: &'a Engine,
        tenants: &'a [TenantId],
        importing: bool,
        staged: BTreeMap<usize, Staged>,
    ) -> Self {
        let (waiting, writing) = Default::default();
        Self {
            engine,
            tenants,
            importing,
            staged,
            waiting,
            writing,
            waiting_bytes: 0,
            writing_bytes: 0,
            held_entry_bytes: 0,
        }
    }

    pub async fn add(&mut self, tenant: usize, date: Date, excerpt: Excerpt) -> Result<()> {
        let key = BucketKey { tenant, date, is_history: excerpt.has_column(event::MARK) };
        let (rows, bytes, rows_max) =
            (excerpt.rows(), excerpt.memory_bytes(), self.engine.settings.segment_rows_max);
        let would_overflow = |bucket: &Bucket| {
            bucket.rows + rows > rows_max || bucket.bytes + bytes > SEGMENT_MEMORY_BYTES_MAX
        };
        if self.waiting.get(&key).is_some_and(would_overflow) {
            self.write(key).await?;
        }
        let bucket = self.waiting.entry(key).or_default();
        bucket.excerpts.push(excerpt);
        bucket.rows += rows;
        bucket.bytes += bytes;
        self.waiting_bytes += bytes;
        if self.waiting_bytes > WAITING_BYTES_MAX {
            self.write_all().await?;
        }
        // Nothing else drives the writes on while rows are being added.
        while let Some(written) = self.writing.try_next().now_or_never().transpose()?.flatten() {
            self.record(written).await?;
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<BTreeMap<usize, Staged>> {
        self.write_all().await?;
        while let Some(written) = self.writing.try_next().await? {
            self.record(written).await?;
        }
        Ok(std::mem::take(&mut self.staged))
    }

    async fn write_all(&mut self) -> Result<()> {
        while let Some((&key, _)) = self.waiting.first_key_value() {
            self.write(key).await?;
        }
        self.waiting_bytes = 0;
        Ok(())
    }

    async fn write(&mut self, key: BucketKey) -> Result<()> {
        let Some(Bucket { excerpts, bytes, .. }) = self.waiting.remove(&key) else { return Ok(()) };
        let whole = excerpts.iter().filter(|excerpt| excerpt.is_whole_batch());
        self.waiting_bytes -= whole.map(Excerpt::memory_bytes).sum::<usize>();
        while (self.writing_bytes > WRITING_BYTES_MAX || self.writing.len() >= 4 * REQUESTS_AT_ONCE)
            && let Some(written) = self.writing.try_next().await?
        {
            self.record(written).await?;
        }
        self.writing_bytes += bytes;

        let (engine, importing) = (self.engine, self.importing);
        let stem = engine.new_key(&self.tenants[key.tenant], "segments", "");
        let encoded = engine.host.compute(move || encode_bucket(key, bytes, &stem, excerpts, importing));
        self.writing.push_back(Box::pin(async move {
            let (written, files) = encoded.await;
            for (staged, bytes) in written.segments.iter().zip(files) {
                engine.store(&staged.segment.key, bytes).await?;
            }
            Ok(written)
        }));
        Ok(())
    }

    async fn record(&mut self, written: Written) -> Result<()> {
        self.writing_bytes -= written.bucket_bytes;
        self.held_entry_bytes += written.entries.1.len();
        let staged = self.staged.entry(written.tenant).or_default();
        staged.segments.extend(written.segments);
        staged.entries.add(written.entries);
        staged.types.extend(written.types.into_iter().take(TYPES_MAX.saturating_sub(staged.types.len())));
        staged.feeds.extend(written.feeds);
        if self.held_entry_bytes > self.engine.settings.spill_bytes_max {
            self.held_entry_bytes = 0;
            self.engine.store_entries(self.tenants, &mut self.staged).await?;
        }
        Ok(())
    }
}

fn encode_bucket(
    key: BucketKey,
    bucket_bytes: usize,
    stem: &str,
    excerpts: Vec<Excerpt>,
    importing: bool,
) -> (Written, Vec<Bytes>) {
    let mut batches = Excerpt::into_batches(excerpts);
    let has_derived_ids = importing && number_equal_rows(&mut batches);
    let values = |field| batches.iter().filter(|_| importing).flat_map(|batch| batch.values(field)).collect();
    let (types, feeds) = (values(event::TYPE), values(event::FEED));
    let mut entries = Vec::with_capacity(batches.iter().map(Batch::rows).sum());
    batches.iter().for_each(|batch| entries.extend(index_entries(batch)));
    let busy = busy_spans(batches.iter().flat_map(Batch::times).copied());

    let named = batches_named(&batches);

    let BucketKey { tenant, date, is_history } = key;
    let staged = |(segment, bytes)| {
        (
            StagedSegment { date, segment, busy: busy.clone(), has_derived_ids, is_history, batches: named },
            bytes,
        )
    };
    let (segments, files) = encode_segments(stem, batches).into_iter().map(staged).unzip();
    (Written { tenant, bucket_bytes, segments, entries: pile(&entries), types, feeds }, files)
}

/// Nearly always one segment, or none without rows. Their keys start with `stem`.
pub(super) fn encode_segments(stem: &str, mut batches: Vec<Batch>) -> Vec<(Segment, Bytes)> {
    batches.retain(|batch| batch.rows() > 0);
    let encode = |(number, batches): (usize, &[Batch])| {
        let key = format!("{stem}{number}.parquet");
        if batches.len() > 1
            && batches.iter().map(Batch::rows).sum::<usize>() < batches.len() * BATCH_ROWS_MIN
        {
            segment::encode(key, &[Batch::concat(batches)])
        } else {
            segment::encode(key, batches)
        }
    };
    with_few_fields(&batches, |batch| batch.columns().map(|(name, _)| name))
        .into_iter()
        .enumerate()
        .map(encode)
        .collect()
}

/// Cuts a list into runs that can share a segment.
pub(crate) fn with_few_fields<'a, T, Names: Iterator<Item = &'a str>>(
    items: &'a [T],
    names: impl Fn(&'a T) -> Names,
) -> Vec<&'a [T]> {
    let (mut runs, mut start, mut fields) = (Vec::new(), 0, BTreeSet::new());
    for (place, item) in items.iter().enumerate() {
        let known = fields.len();
        fields.extend(names(item));
        if place > start && fields.len() > known.max(SEGMENT_FIELDS_MAX) {
            runs.push(&items[start..place]);
            (start, fields) = (place, names(item).collect());
        }
    }
    runs.extend(Some(&items[start..]).filter(|rest| !rest.is_empty()));
    runs
}

impl Engine {
    /// Moves the entries that are held in memory to storage.
    pub(crate) async fn store_entries(
        &self,
        tenants: &[TenantId],
        staged: &mut BTreeMap<usize, Staged>,
    ) -> Result<()> {
        let mut stores = Vec::new();
        for (tenant, staged) in staged {
            stores.push(staged.entries.store::<IndexEntry>(self, &tenants[*tenant]));
        }
        crate::objects::concurrently(stores).await.map(drop)
    }

    /// Encodes and stores batches of one day.
    pub(super) async fn write_segments(
        &self,
        tenant: &TenantId,
        folder: &str,
        batches: Vec<Batch>,
    ) -> Result<Vec<Segment>> {
        let stem = self.new_key(tenant, folder, "");
        let mut segments = Vec::new();
        for (segment, bytes) in self.host.compute(move || encode_segments(&stem, batches)).await {
            self.store(&segment.key, bytes).await?;
            segments.push(segment);
        }
        Ok(segments)
    }
}
