//! The index of ids: for each family hash, the minutes in which its rows may be. It is only a
//! hint, and since it names times rather than files, rewriting and merging segments leave it true.
//!
//! A run is a file of sorted little-endian entries, followed by a directory of equal buckets.
//! A look-up reads one slot of the directory and one bucket, however large the run is.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;
use daybook_model::{Version, Window, event};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Origin,
    hashed::{HashRange, Hashed, records},
};
use crate::{
    batch::{Batch, Scratch},
    identity::family_hashes,
};

const ENTRY_BYTES: u64 = size_of::<IndexEntry>() as u64;
const SLOT_BYTES: u64 = size_of::<Slot>() as u64;
const BUCKET_ENTRIES: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct IndexEntry {
    pub family: u64,
    /// Since the epoch.
    pub minute: i32,
}

impl Hashed for IndexEntry {
    #[inline]
    fn hash(&self) -> u64 {
        self.family
    }
}

/// One entry for each row.
pub fn index_entries(batch: &Batch) -> impl Iterator<Item = IndexEntry> {
    let rows = family_hashes(batch).into_iter().zip(batch.times());
    rows.map(|(family, &time)| IndexEntry { family, minute: minute(time) })
}

/// The oldest and the newest batch that the rows' ids name. A generated id is `{batch}-{place}`, and
/// any other id stands for the oldest batch of all.
pub fn batches_named(batches: &[Batch]) -> [Origin; 2] {
    let (mut named, mut scratch) = (None::<[Origin; 2]>, Scratch::default());
    // No stem is `None` and not "": comparing empty texts takes some processors over 100 ns.
    let mut last_stem = None::<Option<String>>;
    for ids in batches.iter().filter_map(|batch| batch.column(event::ID)) {
        for row in 0..ids.len() {
            let halves = ids.text(row, &mut scratch).split_at_checked(Origin::TEXT_BYTES);
            let stem = halves.filter(|(_, rest)| rest.starts_with('-')).map(|(stem, _)| stem);
            if last_stem.as_ref().map(Option::as_deref) != Some(stem) {
                let batch = stem.and_then(Origin::parse).unwrap_or_default().max(Origin::default());
                named =
                    Some(named.map_or([batch; 2], |[oldest, newest]| [oldest.min(batch), newest.max(batch)]));
                last_stem = Some(stem.map(str::to_owned));
            }
        }
    }
    named.unwrap_or_default()
}

pub(super) fn minute(microsecond: i64) -> i32 {
    microsecond.div_euclid(60_000_000).clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

pub(super) fn minutes(window: Window) -> std::ops::RangeInclusive<i32> {
    let Range { start, end } = window.microseconds();
    minute(start)..=minute(end - 1)
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slot {
    start: u32,
    end: u32,
    checksum: u64,
}

/// What a manifest says of one run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexRun {
    pub key: String,
    format: Version<1>,
    pub range: HashRange,
    pub entries: u64,
    /// No id in it [names](batches_named) a later batch, so new generated ids need no look-up.
    pub newest_batch: Origin,
    bucket_bits: u8,
}

#[derive(Debug, thiserror::Error)]
#[error("index {0} is damaged: it fails its checksum")]
pub struct IndexDamaged(String);

impl IndexRun {
    /// Writes sorted entries that all lie in `range`.
    pub fn encode(
        key: String,
        range: HashRange,
        entries: &[IndexEntry],
        newest_batch: Origin,
    ) -> (Self, Bytes) {
        let bucket_bits = (entries.len() / BUCKET_ENTRIES).max(1).ilog2() as u8;
        let mut bytes = Vec::with_capacity(size_of_val(entries) + (size_of::<Slot>() << bucket_bits));
        bytes.extend_from_slice(bytemuck::cast_slice(entries));
        let mut start = 0;
        for bucket in 0..1 << bucket_bits {
            let in_bucket = |entry: &&IndexEntry| range.bucket(entry.family, bucket_bits) == bucket;
            let end = start + entries[start..].iter().take_while(in_bucket).count();
            let checksum = xxh3_64_with_seed(bytemuck::cast_slice(&entries[start..end]), bucket as u64);
            bytes.extend_from_slice(bytemuck::bytes_of(&Slot {
                start: start as u32,
                end: end as u32,
                checksum,
            }));
            start = end;
        }
        let entries = entries.len() as u64;
        (Self { key, format: Version, range, entries, newest_batch, bucket_bits }, bytes.into())
    }

    pub fn all_buckets(&self) -> Vec<usize> {
        (0..1 << self.bucket_bits).collect()
    }

    /// The buckets that may hold the families of these sorted entries.
    pub fn buckets_for(&self, wanted: &[IndexEntry]) -> Vec<usize> {
        let mut buckets = Vec::new();
        for entry in self.range.of(wanted) {
            let bucket = self.range.bucket(entry.family, self.bucket_bits);
            if buckets.last() != Some(&bucket) {
                buckets.push(bucket);
            }
        }
        buckets
    }

    /// Where the buckets' slots are.
    pub fn slot_ranges(&self, buckets: &[usize]) -> Vec<Range<u64>> {
        let start = |bucket: usize| self.entries * ENTRY_BYTES + bucket as u64 * SLOT_BYTES;
        buckets.iter().map(|&bucket| start(bucket)..start(bucket + 1)).collect()
    }

    /// Where the buckets' entries are, according to their slots.
    pub fn entry_ranges(&self, slots: &[Bytes]) -> Result<Vec<Range<u64>>, IndexDamaged> {
        let mut reached = 0;
        let range = |slot: &Bytes| {
            let Slot { start, end, .. } = bytemuck::pod_read_unaligned(slot);
            let in_order = [std::mem::replace(&mut reached, end), start, end].is_sorted();
            let range = u64::from(start) * ENTRY_BYTES..u64::from(end) * ENTRY_BYTES;
            (in_order && u64::from(end) <= self.entries).then_some(range).ok_or_else(|| self.damaged())
        };
        slots.iter().map(range).collect()
    }

    pub fn verify(&self, buckets: &[usize], slots: &[Bytes], entries: &[Bytes]) -> Result<(), IndexDamaged> {
        let is_whole = |((&bucket, slot), entries): ((&usize, &Bytes), &Bytes)| {
            bytemuck::pod_read_unaligned::<Slot>(slot).checksum == xxh3_64_with_seed(entries, bucket as u64)
        };
        buckets.iter().zip(slots).zip(entries).all(is_whole).ok_or_else(|| self.damaged())
    }

    pub fn size(&self) -> u64 {
        self.entries * ENTRY_BYTES + (SLOT_BYTES << self.bucket_bits)
    }

    /// Verifies every bucket of the whole file.
    pub fn verify_file(&self, file: &Bytes) -> Result<(), IndexDamaged> {
        if file.len() as u64 != self.size() {
            return Err(self.damaged());
        }
        let parts = |ranges: Vec<Range<u64>>| -> Vec<Bytes> {
            ranges.into_iter().map(|range| file.slice(range.start as usize..range.end as usize)).collect()
        };
        let buckets = self.all_buckets();
        let slots = parts(self.slot_ranges(&buckets));
        self.verify(&buckets, &slots, &parts(self.entry_ranges(&slots)?))
    }

    /// The entries of ascending buckets whose families are among the sorted `wanted`.
    pub fn matches(&self, buckets: &[Bytes], wanted: &[IndexEntry]) -> Vec<IndexEntry> {
        let mut wanted = self.range.of(wanted).iter().map(Hashed::hash).peekable();
        let is_wanted = |entry: &IndexEntry| {
            while wanted.next_if(|&family| family < entry.family).is_some() {}
            wanted.peek() == Some(&entry.hash())
        };
        buckets.iter().flat_map(|bucket| records(bucket)).filter(is_wanted).collect()
    }

    fn damaged(&self) -> IndexDamaged {
        IndexDamaged(self.key.clone())
    }
}
