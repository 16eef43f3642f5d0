//! What each aggregate remembers of a group.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use daybook_model::{Aggregate, Decimal, Measure, Metric, Overflow, event};
use serde::{Deserialize, Serialize};

use super::{
    Result,
    numbers::{Numbers, overflow, uniform},
    prefetch,
    selection::Rows,
    sums::{Sum, Sums},
};
use crate::batch::{Batch, Scratch};

/// One metric's state for every group.
#[derive(Serialize, Deserialize)]
pub(super) enum Tally {
    /// Also the count of distinct values, which stays zero until a merge has counted them.
    Count(Vec<u64>),
    Sum(Sums),
    Min(Vec<Option<Exact>>),
    Max(Vec<Option<Exact>>),
    Latest(Vec<Option<Latest>>),
}

/// A decimal whose scale breaks ties, so that of `1.5` and `1.50` the same one is always chosen.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Exact(i128, u8);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Latest {
    time: i64,
    id: String,
    value: Exact,
}

impl Exact {
    fn of(value: Decimal) -> Self {
        Self(value.units, value.scale)
    }

    fn value(self) -> Decimal {
        Decimal::new(self.0, self.1)
    }

    /// Keeps the least or the greatest value. Of equal ones it keeps the largest scale.
    #[inline]
    fn offer(self, kept: &mut Option<Self>, wanted: Ordering) {
        let beats = |kept: Self| match self.value().cmp(&kept.value()) {
            Equal => self.1 > kept.1,
            order => order == wanted,
        };
        if kept.is_none_or(beats) {
            *kept = Some(self);
        }
    }
}

impl Latest {
    #[inline]
    fn offer(kept: &mut Option<Self>, time: i64, id: &str, value: Exact) {
        // Events of two types or feeds may share a time and an id, so the value has the last word.
        let rank = (time, id, value.value(), value.1);
        if kept.as_ref().is_none_or(|kept| rank > (kept.time, &kept.id, kept.value.value(), kept.value.1)) {
            *kept = Some(Self { time, id: id.to_owned(), value });
        }
    }
}

impl Tally {
    pub fn new(measure: &Measure) -> Self {
        match measure.aggregate {
            Aggregate::Count(_) | Aggregate::Distinct(_) | Aggregate::Retained { .. } => {
                Self::Count(Vec::new())
            }
            Aggregate::Sum(_) | Aggregate::Average(_) => Self::Sum(Sums::default()),
            Aggregate::Min(_) => Self::Min(Vec::new()),
            Aggregate::Max(_) => Self::Max(Vec::new()),
            Aggregate::Latest(_) => Self::Latest(Vec::new()),
        }
    }

    pub fn grow(&mut self, groups: usize) {
        match self {
            Self::Count(counts) => counts.resize(groups, 0),
            Self::Sum(sums) => sums.grow(groups),
            Self::Min(kept) | Self::Max(kept) => kept.resize(groups, None),
            Self::Latest(kept) => kept.resize(groups, None),
        }
    }

    pub fn memory_bytes(&self) -> usize {
        match self {
            Self::Count(counts) => size_of_val(&**counts),
            Self::Sum(sums) => sums.memory_bytes(),
            Self::Min(kept) | Self::Max(kept) => size_of_val(&**kept),
            Self::Latest(kept) => size_of_val(&**kept),
        }
    }

    /// Adds some rows of a batch. `groups` has an entry for every row of the batch.
    pub fn add(
        &mut self,
        metric: &Metric,
        measure: &Measure,
        batch: &Batch,
        rows: &Rows,
        groups: &[u32],
    ) -> Result<()> {
        let Some(input) = measure.aggregate.expression() else {
            if let (Self::Count(counts), Aggregate::Count(_)) = (self, &measure.aggregate) {
                let counts = &mut counts[..];
                rows.for_each(groups, |_, group| counts[group] += 1);
            }
            return Ok(());
        };
        if let Self::Sum(sums) = self
            && let Some((units, scale)) = uniform(input, batch)
        {
            return sums.add_column(&units, scale, rows, groups).map_err(overflow(metric));
        }
        let (mut numbers, mut scratch) = (Numbers::new(metric, input, batch), Scratch::default());
        let (times, ids) = (batch.times(), batch.column(event::ID));
        // Events mostly come in order of time, and so the latest is met first.
        rows.try_backwards(groups, |row, group| {
            let Some(value) = numbers.get(row)? else {
                return Ok(());
            };
            match self {
                Self::Count(_) => {}
                Self::Sum(sums) => sums.add(group, value, 1).map_err(overflow(metric))?,
                Self::Min(kept) => Exact::of(value).offer(&mut kept[group], Less),
                Self::Max(kept) => Exact::of(value).offer(&mut kept[group], Greater),
                Self::Latest(kept) => {
                    let id = ids.map_or("", |ids| ids.text(row, &mut scratch));
                    Latest::offer(&mut kept[group], times[row], id, Exact::of(value));
                }
            }
            Ok(())
        })
    }

    pub fn prefetch(&self, numbers: &[u32]) {
        let groups = numbers.iter().map(|&group| group as usize);
        match self {
            Self::Count(counts) => prefetch(groups.map(|group| counts[group])),
            Self::Sum(sums) => sums.prefetch(numbers),
            Self::Min(kept) | Self::Max(kept) => prefetch(groups.map(|group| kept[group].is_some().into())),
            Self::Latest(kept) => prefetch(groups.map(|group| kept[group].is_some().into())),
        }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    /// Adds a tally that [is like](Self::is_like) this one. Its groups have the given numbers here.
    pub fn merge(&mut self, other: &Self, numbers: &[u32]) -> Result<(), Overflow> {
        let groups = numbers.iter().map(|&group| group as usize);
        let wanted = if matches!(self, Self::Min(_)) { Less } else { Greater };
        match (self, other) {
            (Self::Count(ours), Self::Count(theirs)) => {
                groups.zip(theirs).for_each(|(group, count)| ours[group] += count)
            }
            (Self::Sum(ours), Self::Sum(theirs)) => ours.merge(theirs, numbers)?,
            (Self::Min(ours), Self::Min(theirs)) | (Self::Max(ours), Self::Max(theirs)) => {
                for (group, value) in groups.zip(theirs) {
                    value.inspect(|value| value.offer(&mut ours[group], wanted));
                }
            }
            (Self::Latest(ours), Self::Latest(theirs)) => {
                for (group, latest) in groups.zip(theirs) {
                    if let Some(Latest { time, id, value }) = latest {
                        Latest::offer(&mut ours[group], *time, id, *value);
                    }
                }
            }
            _ => unreachable!("only tallies of one kind are merged"),
        }
        Ok(())
    }

    /// The figure of a group, or of no events at all.
    pub fn figure(
        &self,
        metric: &Metric,
        measure: &Measure,
        group: Option<u32>,
    ) -> Result<Option<Decimal>, Overflow> {
        let group = group.map(|group| group as usize);
        Ok(match self {
            Self::Count(counts) => Some(group.map_or(0, |group| counts[group]).into()),
            Self::Sum(sums) => {
                let sum = group.map_or_else(Sum::default, |group| sums.get(group));
                let total = sum.total()?;
                match measure.aggregate {
                    Aggregate::Average(_) => total.div_rounded(sum.count.into(), metric.decimals)?,
                    _ => Some(total),
                }
            }
            Self::Min(kept) | Self::Max(kept) => group.and_then(|group| kept[group]).map(Exact::value),
            Self::Latest(kept) => {
                group.and_then(|group| kept[group].as_ref()).map(|latest| latest.value.value())
            }
        })
    }
}
