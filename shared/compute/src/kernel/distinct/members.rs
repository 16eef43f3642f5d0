//! One partition of distinct values, in memory and as bytes.
//!
//! The bytes hold each value once: a [`Header`], the keys, the groups of one value after another,
//! and a bit for each of those groups that is set where the next value begins.

use bytemuck::{Pod, Zeroable};

use crate::kernel::{key::little_endian, numbering::Numbering};

/// A value, by its number in the partition, was seen in a group.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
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

/// One is used for partition after partition, so that its memory stays in the processor's cache.
#[derive(Default)]
pub(in crate::kernel) struct Members {
    numbering: Numbering,
    /// The two halves of each pair.
    values: Vec<u32>,
    groups: Vec<u32>,
    sorted: Vec<Pair>,
    /// For each group, the last value seen in it, counted on through all the partitions.
    last_seen: Vec<u64>,
    values_before: u64,
    spare_keys: Vec<u128>,
    spare_numbers: Vec<u32>,
}

impl Members {
    pub fn clear(&mut self) {
        self.values_before += self.numbering.keys().len() as u64;
        self.numbering.clear();
        self.values.clear();
        self.groups.clear();
    }

    /// Takes blocks of keys with their groups.
    pub fn add(&mut self, blocks: impl Iterator<Item = impl Iterator<Item = (u128, u32)> + Clone>) {
        self.spare_keys.clear();
        for block in blocks {
            self.spare_keys.extend(block.clone().map(|(key, _)| key));
            self.groups.extend(block.map(|(_, group)| group));
        }
        self.numbering.number(&self.spare_keys, &mut self.values);
    }

    pub fn iter(&self) -> impl Iterator<Item = (u128, u32)> {
        let keys = self.values.iter().map(|&value| self.numbering.keys()[value as usize]);
        keys.zip(self.groups.iter().copied())
    }

    /// The pairs in order of their values, repeats included.
    pub fn sorted(&mut self) -> &[Pair] {
        self.spare_numbers.clear();
        self.spare_numbers.resize(self.numbering.keys().len(), 0);
        self.sorted.resize(self.values.len(), Pair::default());
        let (places, sorted) = (&mut self.spare_numbers[..], &mut self.sorted[..]);
        self.values.iter().for_each(|&value| places[value as usize] += 1);
        places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        for (&value, &group) in self.values.iter().zip(&self.groups) {
            let place = &mut places[value as usize];
            sorted[*place as usize] = Pair { value, group };
            *place += 1;
        }
        sorted
    }

    /// Leaves each pair once, in order of their values.
    pub fn remove_repeats(&mut self) {
        self.sorted();
        let groups = self.groups.iter().copied().max().map_or(0, |last| last as usize + 1);
        self.last_seen.resize(groups.max(self.last_seen.len()), 0);
        let (last_seen, first, mut kept) = (&mut self.last_seen[..], self.values_before + 1, 0);
        let (values, groups) = (&mut self.values[..], &mut self.groups[..]);
        for &Pair { value, group } in &self.sorted {
            (values[kept], groups[kept]) = (value, group);
            let value = first + u64::from(value);
            kept += usize::from(std::mem::replace(&mut last_seen[group as usize], value) != value);
        }
        self.values.truncate(kept);
        self.groups.truncate(kept);
    }

    pub fn write(&mut self, bytes: &mut Vec<u8>) {
        self.remove_repeats();
        let (keys, values, groups) = (self.numbering.keys(), &self.values, &self.groups);
        let width = |all_bits: u128| all_bits.bit_width().div_ceil(8).max(1) as usize;
        let key_bytes = width(keys.iter().fold(0, |all, key| all | key));
        let group_bytes = width(groups.iter().fold(0, |all, group| all | group).into());
        let length = keys.len() * key_bytes + groups.len() * group_bytes + groups.len().div_ceil(8);
        bytes.reserve(size_of::<Header>() + length + size_of::<u128>());
        bytes.extend_from_slice(bytemuck::bytes_of(&Header {
            values: (keys.len() as u32).to_le_bytes(),
            pairs: (groups.len() as u32).to_le_bytes(),
            key_bytes: key_bytes as u8,
            group_bytes: group_bytes as u8,
        }));
        write_narrowed(bytes, keys.iter().map(|key| key.to_le_bytes()), key_bytes);
        write_narrowed(bytes, groups.iter().map(|group| group.to_le_bytes()), group_bytes);
        let mut previous = 0;
        bytes.extend(values.chunks(8).map(|values| {
            let steps = values.iter().map(|&value| (value - std::mem::replace(&mut previous, value)) as u8);
            steps.enumerate().fold(0, |byte, (bit, step)| byte | step << bit)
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

        self.spare_keys.clear();
        self.spare_keys.extend((0..values).map(|place| little_endian(&keys[place * key_bytes..], key_bytes)));
        self.spare_numbers.clear();
        self.numbering.number(&self.spare_keys, &mut self.spare_numbers);
        let (numbers, mut value) = (&self.spare_numbers[..], 0);
        self.values.extend((0..pairs).map(move |place| {
            value += usize::from(steps[place / 8] >> (place % 8) & 1);
            numbers[value]
        }));
        let group = |place| groups[little_endian(&their_groups[place * group_bytes..], group_bytes) as usize];
        match group_bytes {
            1 => self.groups.extend(their_groups[..pairs].iter().map(|&group| groups[usize::from(group)])),
            _ => self.groups.extend((0..pairs).map(group)),
        }
        rest
    }
}

/// Writes the first `width` bytes of each number.
fn write_narrowed<const BYTES: usize>(
    bytes: &mut Vec<u8>,
    numbers: impl ExactSizeIterator<Item = [u8; BYTES]>,
    width: usize,
) {
    if width == 1 {
        return bytes.extend(numbers.map(|number| number[0]));
    }
    let (start, length) = (bytes.len(), numbers.len() * width);
    bytes.resize(start + length + BYTES, 0);
    let room = &mut bytes[start..];
    // A copy of fixed size is far quicker, and the next number overwrites the excess.
    numbers.enumerate().for_each(|(place, number)| room[place * width..][..BYTES].copy_from_slice(&number));
    bytes.truncate(start + length);
}
