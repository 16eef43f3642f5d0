//! The kernel: events in, figures out. Reports, rankings and live queries all use it.
//!
//! A [`Scan`] answers a [`Question`] for some segments and gives a [`Partial`]. A [`Merge`] turns
//! partials into figures, which never depend on how the events were split or ordered.

mod cells;
pub(crate) mod dimension;
mod distinct;
mod groups;
mod key;
mod merge;
mod numbering;
mod numbers;
mod partial;
mod question;
mod rollup;
mod rows;
mod scan;
mod selection;
mod slice;
mod sums;
mod tally;

use std::sync::Arc;

pub use merge::Merge;
pub(crate) use numbering::Numbering;
pub use partial::{Partial, Summary};
pub use question::Question;
pub use rollup::Rollup;
pub use scan::Scan;
pub use slice::{Counted, Slice};

use crate::{figures::Figures, segment::Damaged};

/// How many bytes of distinct values [`figures`] unpacks at a time.
const SLICE_BYTES_MAX: u64 = 32 << 20;
/// How many places to [`prefetch`] at a time, so that the first is still in the cache when it is used.
const PREFETCHED_MAX: usize = 512;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Damaged(#[from] Damaged),
    /// `partial` is its place in the order in which they were added.
    #[error("a staged result is damaged: {cause}")]
    Staged { partial: usize, cause: &'static str },
    /// `event` is known if ids were read. To learn it, scan the same segment with every column.
    #[error(
        "`{field}` must be a number, but {} has {value:?}; correct or void that event",
        event.as_deref().unwrap_or("an event")
    )]
    NotNumber { event: Option<String>, field: String, value: String },
    #[error("metric `{metric}` is too large to be exact: a figure holds at most 38 digits")]
    Overflow { metric: String },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Merges partials that are in memory.
pub fn figures(question: Arc<Question>, partials: &[Partial]) -> Result<Figures> {
    let mut merge = Merge::new(question);
    for partial in partials {
        merge.add_head(&partial.summary, partial.head())?;
    }
    for slice in merge.slices(SLICE_BYTES_MAX, 1) {
        let parts = partials.iter().zip(slice.ranges()).map(|(partial, range)| partial.part(range));
        merge.absorb(slice.count(&parts.collect::<Vec<_>>())?);
    }
    merge.finish()
}

/// Brings scattered memory into the processor's cache by reading a word of each place. In so tight
/// a loop the reads wait for memory together, where the real work would wait for one after another.
#[inline]
fn prefetch(words: impl Iterator<Item = u64>) {
    std::hint::black_box(words.fold(0, u64::wrapping_add));
}
