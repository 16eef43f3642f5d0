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

/// A value was seen in a group.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Sighting<Key> {
    key: Key,
    group: u32,
}

/// A list that is never moved as it grows.
#[derive(Clone, Default)]
struct Blocks<Key: Copy> {
    open: Vec<Sighting<Key>>,
    full: Vec<Vec<Sighting<Key>>>,
}

impl<Key: Copy + Into<u128>> Blocks<Key> {
    #[inline(always)]
    fn push(&mut self, key: Key, group: u32) {
        if self.open.len() == self.open.capacity() {
            self.make_room();
        }
        self.open.push(Sighting { key, group });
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
        let cache_lines =
            self.full.iter().flat_map(|block| block.iter().step_by(64 / size_of::<Sighting<Key>>()));
        prefetch(cache_lines.map(|sighting| sighting.group.into()));
        members.add(blocks.map(|block| block.iter().map(|&Sighting { key, group }| (key.into(), group))));
    }
}

#[derive(Clone, Default)]
struct Partition {
    /// Most keys fit half the room, and a scan's time goes into moving them.
    narrow: Blocks<u64>,
    wide: Blocks<u128>,
    /// How many sightings were left when repeats were last removed.
    tidy_length: usize,
}

impl Partition {
    #[inline(always)]
    fn push(&mut self, key: u128, group: u32) {
        match u64::try_from(key) {
            Ok(key) => self.narrow.push(key, group),
            Err(_) => self.wide.push(key, group),
        }
    }

    fn len(&self) -> usize {
        self.narrow.len() + self.wide.len()
    }

    fn move_to(&mut self, members: &mut Members) {
        let Self { narrow, wide, .. } = std::mem::take(self);
        members.clear();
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
        rows.for_each(
            groups,
            #[inline(always)]
            |row, group| {
                if keys[row] != key::EMPTY {
                    partitions[partition_of(keys[row])].push(keys[row], group as u32);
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
