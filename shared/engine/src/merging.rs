//! Merging partial results within a fixed budget of memory, wherever they lie.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use daybook_compute::{
    figures::Figures,
    kernel::{self, Counted, Merge, Question, Slice, Summary},
};
use futures_util::{StreamExt, stream};

use crate::{Engine, Result, objects::concurrently};

/// Parts that come to no more than this are fetched whole, in one request each.
const WHOLE_BYTES_MAX: u64 = 4 << 20;
/// What one processor takes at a time, of heads or of distinct values.
const SLICE_BYTES_MAX: u64 = 32 << 20;

pub(crate) struct Part {
    pub(crate) summary: Summary,
    pub(crate) place: Place,
}

pub(crate) enum Place {
    Memory(Bytes),
    Object(String),
}

pub(crate) struct Merged {
    pub(crate) figures: Figures,
    /// How many events lie in the question's own window.
    pub(crate) events: u64,
}

/// A value, or else the places of the parts that are damaged or missing.
type Checked<T> = Result<T, Vec<usize>>;

impl Engine {
    pub(crate) async fn merge(
        &self,
        question: Arc<Question>,
        mut parts: Vec<Part>,
    ) -> Result<Checked<Merged>> {
        let is_small = parts.iter().map(|part| part.summary.size).sum::<u64>() <= WHOLE_BYTES_MAX;
        if is_small {
            let whole =
                self.read_parts(&parts, parts.iter().map(|part| 0..part.summary.size).collect()).await?;
            for (part, bytes) in parts.iter_mut().zip(whole) {
                part.place = Place::Memory(bytes);
            }
        }
        let mut merge = match self.merge_heads(question, &parts).await? {
            Ok(merge) => merge,
            Err(damaged) => return Ok(Err(damaged)),
        };
        let processors = if is_small { 1 } else { self.host.processor_count() };
        let slices = merge.slices(SLICE_BYTES_MAX, processors);
        let counts: Vec<_> = slices.into_iter().map(|slice| self.count_slice(slice, &parts)).collect();
        let mut counts = stream::iter(counts).buffered(processors);
        while let Some(counted) = counts.next().await {
            match counted? {
                Ok(counted) => merge.absorb(counted),
                Err(kernel::Error::Staged { partial, .. }) => return Ok(Err(vec![partial])),
                Err(error) => return Err(error.into()),
            }
        }
        let figures = self.host.compute(move || merge.finish()).await?;
        Ok(Ok(Merged { figures, events: parts.iter().map(|part| part.summary.inside).sum() }))
    }

    /// It goes on past a damaged head, so that all of them can be computed again at once.
    async fn merge_heads(&self, question: Arc<Question>, parts: &[Part]) -> Result<Checked<Merge>> {
        let largest = parts.iter().map(|part| part.summary.head_size).max().unwrap_or(0);
        let at_once = (SLICE_BYTES_MAX / largest.max(1)).max(1) as usize;
        let (mut merge, mut damaged) = (Merge::new(question), Vec::new());
        for (round, parts) in parts.chunks(at_once).enumerate() {
            let heads =
                self.read_parts(parts, parts.iter().map(|part| 0..part.summary.head_size).collect()).await?;
            let summaries: Vec<Summary> = parts.iter().map(|part| part.summary.clone()).collect();
            let add = move || {
                for (place, (summary, head)) in (round * at_once..).zip(summaries.iter().zip(heads)) {
                    match merge.add_head(summary, &head) {
                        Err(kernel::Error::Staged { .. }) => damaged.push(place),
                        added => added?,
                    }
                }
                Ok::<_, kernel::Error>((merge, damaged))
            };
            (merge, damaged) = self.host.compute(add).await?;
        }
        Ok(if damaged.is_empty() { Ok(merge) } else { Err(damaged) })
    }

    async fn count_slice(&self, slice: Slice, parts: &[Part]) -> Result<kernel::Result<Counted>> {
        let bytes = self.read_parts(parts, slice.ranges()).await?;
        Ok(self.host.compute(move || slice.count(&bytes)).await)
    }

    async fn read_parts(&self, parts: &[Part], ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let reads: Vec<_> =
            parts.iter().zip(ranges).map(|(part, range)| self.read_part(part, range)).collect();
        concurrently(reads).await
    }

    /// Whatever there is of the range. The kernel's checksums find out if that is too little.
    async fn read_part(&self, part: &Part, range: Range<u64>) -> Result<Bytes> {
        Ok(match &part.place {
            _ if range.is_empty() => Bytes::new(),
            Place::Memory(bytes) => {
                bytes.slice(bytes.len().min(range.start as usize)..bytes.len().min(range.end as usize))
            }
            Place::Object(key) => self.storage.objects.get_range(key, range).await?.unwrap_or_default(),
        })
    }
}
