//! Exact sums: of every group, and of one batch on its way there.

use std::fmt;

use arrow_array::{Array, Int64Array};
use arrow_buffer::i256;
use daybook_model::{Decimal, Expression, Overflow};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{SeqAccess, Visitor},
};

use super::{PREFETCHED_MAX, cells::Cells, numbers::uniform, prefetch, selection::Rows};
use crate::batch::Batch;

/// A sum with twice the room of a figure, so that whether it overflows does not depend on the
/// order in which it was added up.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Sum {
    #[serde(with = "halves")]
    units: i256,
    pub count: u64,
    scale: u8,
}

impl Sum {
    #[inline]
    fn of(units: i128, scale: u8, count: u64) -> Self {
        Self { units: i256::from_i128(units), count, scale }
    }

    pub fn total(&self) -> Result<Decimal, Overflow> {
        Ok(Decimal::new(self.units.to_i128().ok_or(Overflow)?, self.scale))
    }

    fn plus(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let units = self.units_at(scale)?.checked_add(other.units_at(scale)?)?;
        Some(Self { units, count: self.count + other.count, scale })
    }

    #[inline]
    fn units_at(&self, scale: u8) -> Option<i256> {
        if scale == self.scale || self.count == 0 {
            return Some(self.units);
        }
        let factor = Decimal::power_of_ten(scale - self.scale)?;
        let narrow = self.units.to_i128().and_then(|units| units.checked_mul(factor));
        narrow.map(i256::from_i128).or_else(|| self.units.checked_mul(i256::from_i128(factor)))
    }
}

/// Each group's [`Sum`]. With many groups the time goes to waiting for memory, so the usual sum is
/// held in a third of the room. It is stored as the list of sums that it stands for.
#[derive(Default)]
pub(super) struct Sums {
    slots: Vec<Slot>,
    wide: Vec<Sum>,
}

#[derive(Clone, Copy)]
enum Slot {
    Narrow {
        units: i64,
        count: u32,
        scale: u8,
    },
    /// Its place among the wide sums.
    Wide(usize),
}

impl Slot {
    const EMPTY: Self = Self::Narrow { units: 0, count: 0, scale: 0 };
}

impl Sums {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&*self.slots) + size_of_val(&*self.wide)
    }

    pub fn grow(&mut self, groups: usize) {
        self.slots.resize(groups, Slot::EMPTY);
    }

    #[inline]
    pub fn get(&self, group: usize) -> Sum {
        match self.slots[group] {
            Slot::Narrow { units, count, scale } => Sum::of(units.into(), scale, count.into()),
            Slot::Wide(place) => self.wide[place],
        }
    }

    pub fn prefetch(&self, groups: &[u32]) {
        prefetch(groups.iter().map(|&group| matches!(self.slots[group as usize], Slot::Wide(_)).into()));
    }

    /// Adds the total of `count` values.
    #[inline(always)]
    pub fn add(&mut self, group: usize, total: Decimal, count: u32) -> Result<(), Overflow> {
        // Whether the group is new is unpredictable, so nothing branches on that alone.
        if let Slot::Narrow { units, count: counted, scale } = self.slots[group]
            && (counted == 0) | (count == 0) | (scale == total.scale)
            && let Some(units) = i64::try_from(total.units).ok().and_then(|more| units.checked_add(more))
            && let Some(count) = counted.checked_add(count)
        {
            self.slots[group] = Slot::Narrow { units, count, scale: scale.max(total.scale) };
            return Ok(());
        }
        self.add_any(group, Sum::of(total.units, total.scale, count.into()))
    }

    #[inline(never)]
    fn add_any(&mut self, group: usize, other: Sum) -> Result<(), Overflow> {
        let sum = self.get(group).plus(other).ok_or(Overflow)?;
        match self.slots[group] {
            Slot::Wide(place) => self.wide[place] = sum,
            Slot::Narrow { .. } => self.slots[group] = self.slot_for(sum),
        }
        Ok(())
    }

    #[inline]
    fn slot_for(&mut self, sum: Sum) -> Slot {
        match (sum.units.to_i128().and_then(|units| units.try_into().ok()), sum.count.try_into()) {
            (Some(units), Ok(count)) => Slot::Narrow { units, count, scale: sum.scale },
            _ => {
                self.wide.push(sum);
                Slot::Wide(self.wide.len() - 1)
            }
        }
    }

    /// The other's groups have the given numbers here.
    pub fn merge(&mut self, other: &Self, groups: &[u32]) -> Result<(), Overflow> {
        for (groups, slots) in groups.chunks(PREFETCHED_MAX).zip(other.slots.chunks(PREFETCHED_MAX)) {
            self.prefetch(groups);
            for (&group, slot) in groups.iter().zip(slots) {
                match *slot {
                    Slot::Narrow { units, count, scale } => {
                        self.add(group as usize, Decimal::new(units.into(), scale), count)?
                    }
                    Slot::Wide(place) => self.add_any(group as usize, other.wide[place])?,
                }
            }
        }
        Ok(())
    }

    /// Adds some rows of a column that has one scale.
    pub fn add_column(
        &mut self,
        units: &Int64Array,
        scale: u8,
        rows: &Rows,
        groups: &[u32],
    ) -> Result<(), Overflow> {
        if self.len() <= groups.len() / 2 {
            let gathered = Gathered::new(units, scale, rows, groups, self.len());
            return (0..self.len()).try_for_each(|group| self.add_gathered(group, &gathered, group));
        }
        let (mut slots, mut their_groups) =
            (Vec::with_capacity(groups.len()), Vec::with_capacity(groups.len()));
        rows.for_each(groups, |row, group| {
            if units.is_valid(row) {
                slots.push(Slot::Narrow { units: units.value(row), count: 1, scale });
                their_groups.push(group as u32);
            }
        });
        self.merge(&Self { slots, wide: Vec::new() }, &their_groups)
    }

    #[inline]
    pub fn add_gathered(&mut self, group: usize, gathered: &Gathered, place: usize) -> Result<(), Overflow> {
        match gathered.sums[place] {
            0 => Ok(()),
            counted => self.add(group, Decimal::new(counted >> 32, gathered.scale), counted as u32),
        }
    }
}

impl Serialize for Sums {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.len()).map(|group| self.get(group)))
    }
}

impl<'de> Deserialize<'de> for Sums {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Sums {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of sums")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut sums: A) -> Result<Self, A::Error> {
        self.slots.reserve_exact(sums.size_hint().unwrap_or(0));
        while let Some(sum) = sums.next_element()? {
            let slot = self.slot_for(sum);
            self.slots.push(slot);
        }
        Ok(self)
    }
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
