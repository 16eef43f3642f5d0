//! What each aggregate remembers of a group.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use arrow_array::{Array, Int64Array};
use arrow_buffer::i256;
use daybook_model::{Aggregate, Decimal, Expression, Measure, Metric, Overflow, event};
use serde::{Deserialize, Serialize};

use super::{
    Result,
    cells::Cells,
    numbers::{Numbers, overflow, uniform},
    prefetch,
    selection::Rows,
};
use crate::batch::{Batch, Scratch};

/// One metric's state for every group.
#[derive(Serialize, Deserialize)]
pub(super) enum Tally {
    /// Also the count of distinct values, which stays zero until a merge has counted them.
    Count(Vec<u64>),
    Sum(Vec<Sum>),
    Min(Vec<Option<Exact>>),
    Max(Vec<Option<Exact>>),
    Latest(Vec<Option<Latest>>),
}

/// A sum with twice the room of a figure, so that whether it overflows does not depend on the
/// order in which it was added up.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Sum {
    #[serde(with = "halves")]
    units: i256,
    count: u64,
    scale: u8,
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

impl Sum {
    #[inline(always)]
    fn add(&mut self, other: Self) -> Result<(), Overflow> {
        if self.count == 0 {
            *self = other;
            return Ok(());
        }
        let scale = self.scale.max(other.scale);
        let units = match self.scale == other.scale {
            true => self.units.checked_add(other.units),
            false => self
                .units_at(scale)
                .zip(other.units_at(scale))
                .and_then(|(ours, theirs)| ours.checked_add(theirs)),
        };
        let units = units.ok_or(Overflow)?;
        *self = Self { units, count: self.count + other.count, scale };
        Ok(())
    }

    #[inline]
    fn units_at(&self, scale: u8) -> Option<i256> {
        let factor = Decimal::power_of_ten(scale - self.scale)?;
        let narrow = self.units.to_i128().and_then(|units| units.checked_mul(factor));
        narrow.map(i256::from_i128).or_else(|| self.units.checked_mul(i256::from_i128(factor)))
    }

    /// Reads both ends, since a sum may lie across two cache lines.
    fn word(&self) -> u64 {
        self.units.as_i128() as u64 ^ self.count
    }

    #[inline]
    fn of(units: i128, scale: u8, count: u64) -> Self {
        Self { units: i256::from_i128(units), count, scale }
    }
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
            Aggregate::Sum(_) | Aggregate::Average(_) => Self::Sum(Vec::new()),
            Aggregate::Min(_) => Self::Min(Vec::new()),
            Aggregate::Max(_) => Self::Max(Vec::new()),
            Aggregate::Latest(_) => Self::Latest(Vec::new()),
        }
    }

    pub fn grow(&mut self, groups: usize) {
        match self {
            Self::Count(counts) => counts.resize(groups, 0),
            Self::Sum(sums) => sums.resize(groups, Sum::default()),
            Self::Min(kept) | Self::Max(kept) => kept.resize(groups, None),
            Self::Latest(kept) => kept.resize(groups, None),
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
            return add_uniform(sums, &units, scale, rows, groups).map_err(overflow(metric));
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
                Self::Sum(sums) => {
                    sums[group].add(Sum::of(value.units, value.scale, 1)).map_err(overflow(metric))?
                }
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

    pub fn prefetch(&self, groups: &[u32]) {
        let groups = groups.iter().map(|&group| group as usize);
        match self {
            Self::Count(counts) => prefetch(groups.map(|group| counts[group])),
            Self::Sum(sums) => prefetch(groups.map(|group| sums[group].word())),
            Self::Min(kept) | Self::Max(kept) => prefetch(groups.map(|group| kept[group].is_some().into())),
            Self::Latest(kept) => prefetch(groups.map(|group| kept[group].is_some().into())),
        }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    /// Adds a tally that [is like](Self::is_like) this one. Its groups have the given numbers here.
    pub fn merge(&mut self, other: &Self, groups: &[u32]) -> Result<(), Overflow> {
        let groups = groups.iter().map(|&group| group as usize);
        let wanted = if matches!(self, Self::Min(_)) { Less } else { Greater };
        match (self, other) {
            (Self::Count(ours), Self::Count(theirs)) => {
                groups.zip(theirs).for_each(|(group, count)| ours[group] += count)
            }
            (Self::Sum(ours), Self::Sum(theirs)) => {
                groups.zip(theirs).try_for_each(|(group, sum)| ours[group].add(*sum))?
            }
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
                let sum = group.map_or_else(Sum::default, |group| sums[group]);
                let total = Decimal::new(sum.units.to_i128().ok_or(Overflow)?, sum.scale);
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

fn add_uniform(
    sums: &mut [Sum],
    units: &Int64Array,
    scale: u8,
    rows: &Rows,
    groups: &[u32],
) -> Result<(), Overflow> {
    if sums.len() > groups.len() / 2 {
        prefetch(groups.iter().map(|&group| sums[group as usize].word()));
        return rows.try_backwards(groups, |row, group| match units.is_valid(row) {
            true => sums[group].add(Sum::of(units.value(row).into(), scale, 1)),
            false => Ok(()),
        });
    }
    let gathered = Gathered::new(units, scale, rows, groups, sums.len());
    sums.iter_mut().enumerate().try_for_each(|(group, sum)| gathered.add_to(sum, group))
}

/// The sums of one batch for a few places, in integers that cannot overflow. The count is in the
/// low 32 bits, so that one addition serves both.
pub(super) struct Gathered {
    sums: Vec<i128>,
    scale: u8,
}

impl Gathered {
    fn new(units: &Int64Array, scale: u8, rows: &Rows, place_of_row: &[u32], places: usize) -> Self {
        let (mut sums, values) = (vec![0i128; places], &units.values()[..]);
        let counted = |row: usize| i128::from(values[row]) << 32 | 1;
        match units.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => rows.for_each(place_of_row, |row, place| sums[place] += counted(row)),
            Some(nulls) => rows.for_each(place_of_row, |row, place| {
                sums[place] += counted(row) & -i128::from(nulls.is_valid(row));
            }),
        }
        Self { sums, scale }
    }

    /// The sum of each cell, if that can be had without working the expression out row by row.
    pub fn of_cells(input: &Expression, batch: &Batch, cells: &Cells) -> Option<Self> {
        let (units, scale) = uniform(input, batch)?;
        if units.null_count() == 0 {
            // Usual amounts cannot overflow 64 bits within a batch, and the cells know their counts.
            let (mut narrow, mut magnitudes) = (vec![0i64; cells.places], 0);
            for (&place, &value) in cells.place_of_row.iter().zip(units.values()) {
                narrow[place as usize] = narrow[place as usize].wrapping_add(value);
                magnitudes |= value ^ (value >> 63);
            }
            if magnitudes < i64::MAX / units.len() as i64 {
                let mut sums = vec![0; cells.places];
                for cell in &cells.occupied {
                    sums[cell.place] = i128::from(narrow[cell.place]) << 32 | i128::from(cell.rows);
                }
                return Some(Self { sums, scale });
            }
        }
        let place_of_row: Vec<u32> = cells.place_of_row.iter().map(|&place| place.into()).collect();
        Some(Self::new(&units, scale, &Rows::All, &place_of_row, cells.places))
    }

    pub fn add_to(&self, sum: &mut Sum, place: usize) -> Result<(), Overflow> {
        match self.sums[place] {
            0 => Ok(()),
            counted => sum.add(Sum::of(counted >> 32, self.scale, u64::from(counted as u32))),
        }
    }
}

/// An `i256` as two `i128`s, of which the second is zero for any sum that fits the first.
mod halves {
    use arrow_buffer::i256;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(units: &i256, serializer: S) -> Result<S::Ok, S::Error> {
        let low = units.as_i128();
        (low, units.wrapping_sub(i256::from_i128(low)).to_parts().1).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i256, D::Error> {
        let (low, high) = Deserialize::deserialize(deserializer)?;
        Ok(i256::from_parts(0, high).wrapping_add(i256::from_i128(low)))
    }
}
