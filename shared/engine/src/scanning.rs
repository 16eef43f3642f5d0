//! Feeding segments to the kernel, for shards, live queries and verification alike.

use std::sync::Arc;

use daybook_compute::{
    kernel::{self, Partial, Question, Scan},
    segment::{Columns, Segment, SegmentData},
};
use futures_util::{StreamExt, future::try_join_all, stream};
use tokio::sync::SemaphorePermit;

use crate::{
    Engine, Error, Kind, Ledger, Result,
    merging::{Merged, Part, Place},
    objects::split_for_fetching,
    runs::divide,
};

/// Small segments are fetched together, up to about this many rows.
const FETCH_ROWS_MAX: u64 = 250_000;
/// Of the figures that a process works out by itself, one at a time may hold more than this.
const SHARED_BYTES_MAX: u64 = 64 << 20;
/// A large step takes this much room, and a process has that much for each processor.
pub(crate) const ROOM_OF_A_LARGE_STEP: u32 = 64;

impl Engine {
    /// Bounds a process's memory: many small steps go on at once, but few large ones.
    pub(crate) async fn room_for(&self, rows: u64) -> Option<SemaphorePermit<'_>> {
        let large = self.settings.shard_rows_large.max(1);
        let share = rows.min(large).saturating_mul(ROOM_OF_A_LARGE_STEP.into()) / large;
        self.local.room.acquire_many(share as u32).await.ok()
    }

    /// Scans some segments while it fetches the next. A live ledger holds some of its own.
    pub(crate) async fn scan(
        &self,
        question: &Arc<Question>,
        segments: &[Segment],
        ledger: Option<&Ledger>,
    ) -> Result<Scan> {
        let mut scan = Scan::new(question.clone());
        let split = |segments| split_for_fetching(segments, FETCH_ROWS_MAX, |segment: &Segment| segment.rows);
        let (mut current, mut rest) = split(segments);
        let mut fetched = self.fetch_all(question, current, ledger).await?;
        while !current.is_empty() {
            let add = move || {
                let mut numbered = fetched.iter().enumerate();
                numbered
                    .try_for_each(|(place, data)| scan.add_segment(data).map_err(|error| (place, error)))?;
                Ok(scan)
            };
            let next;
            (next, rest) = split(rest);
            let (added, ahead) =
                tokio::join!(biased; self.host.compute(add), self.fetch_all(question, next, ledger));
            scan = match added {
                Ok(scan) => scan,
                Err((place, error)) => {
                    return Err(self.explain(error, question, &current[place], ledger).await);
                }
            };
            (current, fetched) = (next, ahead?);
        }
        Ok(scan)
    }

    /// The result of a scan, once it is known to have counted every event.
    pub(crate) async fn partial(
        &self,
        question: &Arc<Question>,
        segments: &[Segment],
        ledger: Option<&Ledger>,
    ) -> Result<Partial> {
        let scan = self.scan(question, segments, ledger).await?;
        let partial = self.host.compute(move || scan.finish()).await;
        let listed: u64 = segments.iter().map(|segment| segment.rows).sum();
        match partial.summary.inside + partial.summary.outside {
            counted if counted == listed => Ok(partial),
            counted => {
                Err(Kind::Damaged
                    .because(format!("the ledger lists {listed} events where {counted} were read")))
            }
        }
    }

    async fn fetch_all(
        &self,
        question: &Question,
        segments: &[Segment],
        ledger: Option<&Ledger>,
    ) -> Result<Vec<SegmentData>> {
        let fetch =
            |segment| async move { self.fetch_from(ledger, segment, &question.columns(segment)).await };
        try_join_all(segments.iter().map(fetch).collect::<Vec<_>>()).await
    }

    async fn fetch_from(
        &self,
        ledger: Option<&Ledger>,
        segment: &Segment,
        columns: &Columns,
    ) -> Result<SegmentData> {
        match ledger {
            Some(ledger) => ledger.fetch(segment, columns).await,
            None => self.fetch_segment(segment, columns).await,
        }
    }

    /// Ids are not read unless an event has to be named.
    async fn explain(
        &self,
        error: kernel::Error,
        question: &Arc<Question>,
        segment: &Segment,
        ledger: Option<&Ledger>,
    ) -> Error {
        if let kernel::Error::NotNumber { event: None, .. } = error
            && let Ok(data) = self.fetch_from(ledger, segment, &Columns::All).await
        {
            let mut scan = Scan::new(question.clone());
            return self.host.compute(move || scan.add_segment(&data)).await.err().unwrap_or(error).into();
        }
        error.into()
    }

    /// Works out figures in this process, on every processor. Results that do not fit in memory are
    /// stored for the while under `overflow`, or else refused.
    pub(crate) async fn compute_here(
        &self,
        question: Arc<Question>,
        segments: Vec<Segment>,
        ledger: Option<&Ledger>,
        overflow: Option<&str>,
    ) -> Result<Merged> {
        let processors = self.host.processor_count();
        let shards = divide(segments, &self.settings, processors);
        let scans: Vec<_> = shards.iter().map(|shard| self.partial(&question, shard, ledger)).collect();
        let mut partials = stream::iter(scans).buffered(processors);
        let (mut parts, mut bytes, mut stored, mut turn) = (Vec::new(), 0, Vec::new(), None);
        while let Some(partial) = partials.next().await.transpose()? {
            bytes += partial.summary.size;
            if bytes > SHARED_BYTES_MAX && turn.is_none() {
                turn = Some(self.local.large_figures.lock().await);
            }
            let place = if bytes <= self.settings.partial_bytes_max {
                Place::Memory(partial.bytes)
            } else {
                let prefix = overflow.ok_or_else(|| too_large(self.settings.partial_bytes_max))?;
                let key = format!("{prefix}{}.partial", self.host.unique_name());
                self.store(&key, partial.bytes).await?;
                stored.push(key.clone());
                Place::Object(key)
            };
            parts.push(Part { summary: partial.summary, place });
        }
        let merged = self.merge(question.clone(), parts).await;
        if !stored.is_empty() {
            let _or_left_to_clean_up = self.storage.objects.delete(&stored).await;
        }
        merged?.map_err(|_| Kind::Unavailable.because("a partial result was lost or damaged; try again"))
    }
}

fn too_large(bytes_max: u64) -> Error {
    Kind::Invalid.because(format!(
        "this has over {} MiB of groups and distinct values; choose fewer dates, or define a report",
        bytes_max >> 20
    ))
}
