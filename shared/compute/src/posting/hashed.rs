//! Fixed-size records arranged by hash, so that any number can be worked on a range at a time.

use std::ops::Range;

use bytemuck::Pod;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

const PARTITION_BITS: u8 = 8;

pub trait Hashed: Pod + Send + Sync {
    fn hash(&self) -> u64;
}

/// The hashes whose first `depth` bits are `prefix`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HashRange {
    depth: u8,
    prefix: u64,
}

impl HashRange {
    pub const ALL: Self = Self { depth: 0, prefix: 0 };

    /// Equal ranges with about `bytes_max` of `bytes` each, as far as partitions can be divided.
    pub fn dividing(bytes: u64, bytes_max: u64) -> Vec<Self> {
        let mut ranges = vec![Self::ALL];
        while bytes >> ranges[0].depth > bytes_max && ranges[0].depth < PARTITION_BITS {
            ranges = ranges.iter().flat_map(Self::quarters).collect();
        }
        ranges
    }

    pub fn quarters(&self) -> [Self; 4] {
        [0, 1, 2, 3].map(|quarter| Self { depth: self.depth + 2, prefix: self.prefix << 2 | quarter })
    }

    /// The records, sorted by hash, that lie in this range.
    pub fn of<'a, T: Hashed>(&self, records: &'a [T]) -> &'a [T] {
        let prefix = |record: &T| first_bits(record.hash(), self.depth);
        let start = records.partition_point(|record| prefix(record) < self.prefix);
        &records[start..records.partition_point(|record| prefix(record) <= self.prefix)]
    }

    /// In which of this range's 2^`bits` equal buckets a hash lies.
    pub(super) fn bucket(&self, hash: u64, bits: u8) -> usize {
        first_bits(hash << self.depth, bits) as usize
    }
}

fn first_bits(hash: u64, bits: u8) -> u64 {
    hash.checked_shr(64 - u32::from(bits)).unwrap_or(0)
}

/// Where each partition ends in a run of records that are grouped by the first bits of their hash.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Partitioned {
    ends: Vec<u64>,
}

impl Partitioned {
    /// Groups the records in `parts`.
    pub fn group<T: Hashed>(parts: &[impl AsRef<[u8]>]) -> (Self, Bytes) {
        let (records, ends) = scatter::<T>(parts, HashRange::ALL, PARTITION_BITS);
        let ends = ends.into_iter().map(|end| (end * size_of::<T>()) as u64).collect();
        (Self { ends }, Bytes::from_owner(AsBytes(records)))
    }

    /// Where each partition of a range from [`HashRange::dividing`] is, by its number.
    pub fn partitions_of(&self, range: HashRange) -> impl Iterator<Item = (usize, Range<u64>)> {
        let width = 1 << (PARTITION_BITS - range.depth);
        let first = range.prefix as usize * width;
        let bytes = |number: usize| self.bytes_of(HashRange { depth: PARTITION_BITS, prefix: number as u64 });
        (first..first + width).map(move |number| (number, bytes(number)))
    }

    /// The bytes that hold a range from [`HashRange::dividing`].
    pub fn bytes_of(&self, range: HashRange) -> Range<u64> {
        let width = 1 << (PARTITION_BITS - range.depth);
        let first = range.prefix as usize * width;
        first.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[first + width - 1]
    }
}

/// The records in `parts`, which all lie in `range`, sorted by hash and then by `order`.
pub fn sorted<T: Hashed, Order: Ord>(
    parts: &[Bytes],
    range: HashRange,
    order: impl Fn(&T) -> Order,
) -> Vec<T> {
    // Hashes are uniform, so one counting pass leaves only a handful in each bucket to compare.
    let count = parts.iter().map(|part| part.len() / size_of::<T>()).sum::<usize>();
    let (mut records, ends) = scatter::<T>(parts, range, (count / 8).max(1).ilog2().min(16) as u8);
    let mut start = 0;
    for end in ends {
        records[start..end]
            .sort_unstable_by(|a, b| a.hash().cmp(&b.hash()).then_with(|| order(a).cmp(&order(b))));
        start = end;
    }
    records
}

/// A counting sort into 2^`bits` buckets. Also gives where each bucket ends.
fn scatter<T: Hashed>(parts: &[impl AsRef<[u8]>], range: HashRange, bits: u8) -> (Vec<T>, Vec<usize>) {
    let all = || parts.iter().flat_map(|part| records::<T>(part.as_ref()));
    let mut next = vec![0; 1 << bits];
    all().for_each(|record| next[range.bucket(record.hash(), bits)] += 1);
    let mut count = 0;
    for slot in &mut next {
        count += std::mem::replace(slot, count);
    }
    let mut scattered = vec![T::zeroed(); count];
    all().for_each(|record| {
        let slot = &mut next[range.bucket(record.hash(), bits)];
        scattered[*slot] = record;
        *slot += 1;
    });
    (scattered, next)
}

pub(super) fn records<T: Pod>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

struct AsBytes<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for AsBytes<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}
