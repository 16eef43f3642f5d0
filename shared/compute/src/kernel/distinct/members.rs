//! One partition of distinct values, in memory and as bytes.
//!
//! The bytes hold each value once: a [`Header`], the keys, the groups of one value after another,
//! and a bit for each of those groups that is set where the next value begins.

use std::hash::BuildHasher;

use bytemuck::{Pod, Zeroable};
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::key::little_endian;

/// Repeats are not worth removing from fewer pairs than this.
const UNTIDY_PAIRS_MIN: usize = 32_768;

/// A value, by its number in the partition, was seen in a group.
#[derive(Clone, Copy, Default)]
pub(in crate::kernel) struct Pair {
    pub value: u32,
    pub group: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    values: [u8; 4],
    pairs: [u8; 4],
    key_bytes: u8,
    group_bytes: u8,
}

#[derive(Default)]
pub(in crate::kernel) struct Members {
    /// In the order in which they were first seen, so that the bytes do not depend on `hasher`.
    keys: Vec<u128>,
    index: HashTable<u32>,
    hasher: RandomState,
    pairs: Vec<Pair>,
    /// How many pairs were left when repeats were last removed.
    tidy_pairs: usize,
}

impl Members {
    pub fn clear(&mut self) {
        self.keys.clear();
        self.index.clear();
        self.pairs.clear();
    }

    fn reserve(&mut self, values: usize) {
        let more = values.saturating_sub(self.keys.len());
        self.keys.reserve(more);
        self.index.reserve(more, |&value| self.hasher.hash_one(self.keys[value as usize]));
    }

    #[inline]
    fn number(&mut self, key: u128) -> u32 {
        let hash = self.hasher.hash_one(key);
        if let Some(&value) = self.index.find(hash, |&value| self.keys[value as usize] == key) {
            return value;
        }
        let value = self.keys.len() as u32;
        self.keys.push(key);
        self.index.insert_unique(hash, value, |&value| self.hasher.hash_one(self.keys[value as usize]));
        value
    }

    pub fn extend(&mut self, seen: impl ExactSizeIterator<Item = (u128, u32)>) {
        self.reserve(seen.len());
        let mut pairs = std::mem::take(&mut self.pairs);
        pairs.extend(seen.map(|(key, group)| Pair { value: self.number(key), group }));
        self.pairs = pairs;
    }

    /// Removes repeats once the pairs have doubled, so that memory follows what is distinct.
    pub fn tidy(&mut self, sorter: &mut Sorter) {
        if self.pairs.len() >= UNTIDY_PAIRS_MIN.max(2 * self.tidy_pairs) {
            let unique = sorter.unique(self);
            self.pairs.clear();
            self.pairs.extend_from_slice(unique);
            self.tidy_pairs = unique.len();
        }
    }

    pub fn write(self, sorter: &mut Sorter, bytes: &mut Vec<u8>) {
        let pairs = sorter.unique(&self);
        let width = |all_bits: u128| (u128::BITS - all_bits.leading_zeros()).div_ceil(8).max(1) as usize;
        let key_bytes = width(self.keys.iter().fold(0, |all, key| all | key));
        let group_bytes = width(pairs.iter().fold(0, |all, pair| all | pair.group).into());
        bytes.extend_from_slice(bytemuck::bytes_of(&Header {
            values: (self.keys.len() as u32).to_le_bytes(),
            pairs: (pairs.len() as u32).to_le_bytes(),
            key_bytes: key_bytes as u8,
            group_bytes: group_bytes as u8,
        }));
        write_narrowed(bytes, self.keys.iter().map(|key| key.to_le_bytes()), key_bytes);
        write_narrowed(bytes, pairs.iter().map(|pair| pair.group.to_le_bytes()), group_bytes);
        let mut previous = 0;
        bytes.extend(pairs.chunks(8).map(|pairs| {
            pairs.iter().enumerate().fold(0, |steps, (bit, pair)| {
                steps | u8::from(pair.value != std::mem::replace(&mut previous, pair.value)) << bit
            })
        }));
    }

    /// Adds what [`Self::write`] wrote at the start of verified `bytes`, and gives the rest of them.
    /// `groups` has the number here of each group there.
    pub fn read<'a>(&mut self, bytes: &'a [u8], groups: &[u32]) -> &'a [u8] {
        let (header, keys) = bytes.split_at(size_of::<Header>());
        let header: &Header = bytemuck::from_bytes(header);
        let [values, pairs] = [header.values, header.pairs].map(|count| u32::from_le_bytes(count) as usize);
        let (key_bytes, group_bytes) = (usize::from(header.key_bytes), usize::from(header.group_bytes));
        let their_groups = &keys[values * key_bytes..];
        let (steps, rest) = their_groups[pairs * group_bytes..].split_at(pairs.div_ceil(8));

        self.reserve(values);
        let numbers: Vec<u32> = (0..values)
            .map(|place| self.number(little_endian(&keys[place * key_bytes..], key_bytes)))
            .collect();
        let mut value = 0;
        self.pairs.extend((0..pairs).map(|place| {
            value += usize::from(steps[place / 8] >> (place % 8) & 1);
            let group = little_endian(&their_groups[place * group_bytes..], group_bytes);
            Pair { value: numbers[value], group: groups[group as usize] }
        }));
        rest
    }
}

/// Writes the first `width` bytes of each number.
fn write_narrowed<const BYTES: usize>(
    bytes: &mut Vec<u8>,
    numbers: impl ExactSizeIterator<Item = [u8; BYTES]>,
    width: usize,
) {
    let (start, length) = (bytes.len(), numbers.len() * width);
    bytes.resize(start + length + BYTES, 0);
    let room = &mut bytes[start..];
    // A copy of fixed size is far quicker, and the next number overwrites the excess.
    numbers.enumerate().for_each(|(place, number)| room[place * width..][..BYTES].copy_from_slice(&number));
    bytes.truncate(start + length);
}

/// Room to bring the pairs of each value together, which is reused from partition to partition.
#[derive(Default)]
pub(in crate::kernel) struct Sorter {
    places: Vec<u32>,
    sorted: Vec<Pair>,
    /// For each group, the last value seen in it, counted on through all the calls.
    last_seen: Vec<u64>,
    values_seen: u64,
}

impl Sorter {
    /// The pairs in order of their values, repeats included.
    pub fn sort(&mut self, members: &Members) -> &mut [Pair] {
        self.places.clear();
        self.places.resize(members.keys.len(), 0);
        let places = &mut self.places[..];
        members.pairs.iter().for_each(|pair| places[pair.value as usize] += 1);
        places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        self.sorted.resize(members.pairs.len(), Pair::default());
        let sorted = &mut self.sorted[..];
        for pair in &members.pairs {
            let place = &mut places[pair.value as usize];
            sorted[*place as usize] = *pair;
            *place += 1;
        }
        sorted
    }

    /// The pairs in order of their values, each once.
    fn unique(&mut self, members: &Members) -> &[Pair] {
        let groups = self.sort(members).iter().map(|pair| pair.group as usize + 1).max().unwrap_or(0);
        self.last_seen.resize(groups.max(self.last_seen.len()), 0);
        let (sorted, last_seen, mut kept) = (&mut self.sorted[..], &mut self.last_seen[..], 0);
        for place in 0..sorted.len() {
            let pair = sorted[place];
            let value = self.values_seen + u64::from(pair.value) + 1;
            sorted[kept] = pair;
            kept += usize::from(std::mem::replace(&mut last_seen[pair.group as usize], value) != value);
        }
        self.values_seen += members.keys.len() as u64;
        &sorted[..kept]
    }
}
