//! Exact distinct values. Their keys are spread over partitions that are worked on one at a time,
//! so that the work stays in the processor's cache and a merge stays within its memory.

mod members;

use daybook_model::{Aggregate, Measure};

pub(super) use members::{Members, Pair};

use super::{key, prefetch, selection::Rows};
use crate::batch::Column;

pub(super) const PARTITIONS: usize = 256;
/// Repeats are not worth removing from a partition with fewer sightings than this.
const UNTIDY_SIGHTINGS_MIN: usize = 32_768;
/// Small enough that an open block for every partition fits the processor's cache.
const BLOCK_SIGHTINGS: usize = 128;

/// The field whose distinct values a measure needs.
pub(super) fn field(measure: &Measure) -> Option<&str> {
    match &measure.aggregate {
        Aggregate::Distinct(field) | Aggregate::Retained { field, .. } => Some(field),
        _ => None,
    }
}

/// This is part of the staged format, so it must not vary between processes.
#[inline]
fn partition_of(key: u128) -> usize {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (key as u64 ^ ((key >> 64) as u64).wrapping_mul(ODD).rotate_left(32)).wrapping_mul(ODD);
    (mixed >> (u64::BITS - PARTITIONS.ilog2())) as usize
}

/// A value was seen in a group. A scan's time and memory go into these, so those of a batch take
/// the least room that they fit.
trait Sighting: Copy {
    fn key_and_group(self) -> (u128, u32);
}

/// A key of up to seven bytes, above one of the first 256 groups.
#[derive(Clone, Copy, Default)]
struct Packed(u64);

#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Apart<Key> {
    key: Key,
    group: u32,
}

impl Packed {
    fn holds(keys: &[u128], groups: &[u32]) -> bool {
        groups.iter().fold(0, |all, group| all | group) <= u32::from(u8::MAX)
            && keys.iter().fold(0, |all, key| all | key) <= u128::from(u64::MAX >> u8::BITS)
    }
}

impl Sighting for Packed {
    #[inline]
    fn key_and_group(self) -> (u128, u32) {
        ((self.0 >> u8::BITS).into(), (self.0 as u8).into())
    }
}

impl<Key: Copy + Into<u128>> Sighting for Apart<Key> {
    #[inline]
    fn key_and_group(self) -> (u128, u32) {
        let Self { key, group } = self;
        (key.into(), group)
    }
}

/// A list that is never moved as it grows.
#[derive(Clone, Default)]
struct Blocks<S> {
    open: Vec<S>,
    full: Vec<Vec<S>>,
}

impl<S: Sighting> Blocks<S> {
    #[inline(always)]
    fn push(&mut self, sighting: S) {
        if self.open.len() == self.open.capacity() {
            self.make_room();
        }
        self.open.push(sighting);
    }

    #[cold]
    fn make_room(&mut self) {
        if !self.open.is_empty() {
            self.full.push(self.open.clone());
            self.open.clear();
        }
        self.open.reserve_exact(BLOCK_SIGHTINGS);
    }

    fn len(&self) -> usize {
        self.full.len() * BLOCK_SIGHTINGS + self.open.len()
    }

    fn move_to(self, members: &mut Members) {
        let blocks = self.full.iter().chain([&self.open]);
        let cache_lines = self.full.iter().flat_map(|block| block.iter().step_by(64 / size_of::<S>()));
        prefetch(cache_lines.map(|sighting| sighting.key_and_group().1.into()));
        members.add(blocks.map(|block| block.iter().map(|sighting| sighting.key_and_group())));
    }
}

#[derive(Clone, Default)]
struct Partition {
    packed: Blocks<Packed>,
    narrow: Blocks<Apart<u64>>,
    wide: Blocks<Apart<u128>>,
    /// How many sightings were left when repeats were last removed.
    tidy_length: usize,
}

impl Partition {
    #[inline(always)]
    fn push(&mut self, key: u128, group: u32) {
        match u64::try_from(key) {
            Ok(key) => self.narrow.push(Apart { key, group }),
            Err(_) => self.wide.push(Apart { key, group }),
        }
    }

    fn len(&self) -> usize {
        self.packed.len() + self.narrow.len() + self.wide.len()
    }

    fn move_to(&mut self, members: &mut Members) {
        let Self { packed, narrow, wide, .. } = std::mem::take(self);
        members.clear();
        packed.move_to(members);
        narrow.move_to(members);
        wide.move_to(members);
    }

    /// Removes repeats once the sightings have doubled, so that memory follows what is distinct.
    fn tidy(&mut self, members: &mut Members) {
        if self.len() >= UNTIDY_SIGHTINGS_MIN.max(2 * self.tidy_length) {
            self.move_to(members);
            members.remove_repeats();
            members.iter().for_each(|(key, group)| self.push(key, group));
            self.tidy_length = self.len();
        }
    }
}

/// The groups in which each value of one metric was seen. Its methods borrow [`Members`] to work in.
pub(super) struct Values(Vec<Partition>);

impl Values {
    pub fn new() -> Self {
        Self(vec![Partition::default(); PARTITIONS])
    }

    pub fn add(&mut self, column: &Column, rows: &Rows, groups: &[u32], members: &mut Members) {
        let (keys, partitions) = (key::of_column(column), &mut self.0[..PARTITIONS]);
        // For the whole batch, since a choice for each row could be unpredictable.
        let is_packed = Packed::holds(&keys, groups);
        rows.for_each(
            groups,
            #[inline(always)]
            |row, group| {
                let (key, partition) = (keys[row], &mut partitions[partition_of(keys[row])]);
                match key {
                    key::EMPTY => {}
                    _ if is_packed => partition.packed.push(Packed((key as u64) << u8::BITS | group as u64)),
                    _ => partition.push(key, group as u32),
                }
            },
        );
        partitions.iter_mut().for_each(|partition| partition.tidy(members));
    }

    /// Like [`Members::read`], into one partition.
    pub fn read<'a>(
        &mut self,
        partition: usize,
        bytes: &'a [u8],
        groups: &[u32],
        members: &mut Members,
    ) -> &'a [u8] {
        let partition = &mut self.0[partition];
        members.clear();
        let rest = members.read(bytes, groups);
        members.iter().for_each(|(key, group)| partition.push(key, group));
        partition.tidy(members);
        rest
    }

    /// Writes a partition out and frees it.
    pub fn write(&mut self, partition: usize, bytes: &mut Vec<u8>, members: &mut Members) {
        self.0[partition].move_to(members);
        members.write(bytes);
    }
}
