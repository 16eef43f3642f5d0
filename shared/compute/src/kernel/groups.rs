//! Numbers the combinations of dimensions that occur.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{
    Question,
    dimension::{Codes, Dimension},
};
use crate::texts::Texts;

/// Keys that fit this many bits are looked up in a plain array.
const DENSE_BITS_MAX: u32 = 22;

/// The place in a key of the window's lag. The question's dimensions follow it.
pub(super) const LAG: usize = 0;

/// Lists of codes of one length, numbered as they were first seen.
pub(super) struct Keys {
    width: usize,
    codes: Vec<u32>,
    index: HashTable<u32>,
    hasher: RandomState,
}

impl Keys {
    pub fn new(width: usize) -> Self {
        Self { width, codes: Vec::new(), index: HashTable::new(), hasher: RandomState::default() }
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn get(&self, number: u32) -> &[u32] {
        &self.codes[number as usize * self.width..][..self.width]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        self.codes.chunks_exact(self.width)
    }

    pub fn find(&self, key: &[u32]) -> Option<u32> {
        self.index.find(self.hasher.hash_one(key), |&number| self.get(number) == key).copied()
    }

    pub fn number(&mut self, key: &[u32]) -> u32 {
        let known = |number: &u32| &self.codes[*number as usize * self.width..][..self.width];
        let hash = |key: &[u32]| self.hasher.hash_one(key);
        let unused = self.index.len() as u32;
        let entry = self.index.entry(hash(key), |number| known(number) == key, |number| hash(known(number)));
        let number = *entry.or_insert(unused).get();
        if number == unused {
            self.codes.extend_from_slice(key);
        }
        number
    }

    /// Numbers each of `keys` as `change` leaves it.
    pub fn number_changed(&mut self, keys: &Keys, change: impl Fn(&mut [u32])) -> Vec<u32> {
        let mut changed = vec![0; self.width];
        let number = |key| {
            changed.copy_from_slice(key);
            change(&mut changed);
            self.number(&changed)
        };
        keys.iter().map(number).collect()
    }
}

/// A group is the events of one window that agree in every dimension.
pub(super) struct Groups {
    pub dimensions: Vec<Dimension>,
    pub keys: Keys,
    /// Each known group's number plus one, at its codes packed into `bits` bits each.
    dense: Vec<u32>,
    bits: Vec<u32>,
}

impl Groups {
    pub fn new(question: &Question) -> Self {
        let width = 1 + question.dimensions().count();
        let dimensions = std::iter::repeat_with(Dimension::new).take(width).collect();
        Self { dimensions, keys: Keys::new(width), dense: Vec::new(), bits: Vec::new() }
    }

    pub fn lag_code(&mut self, lag: u32) -> u32 {
        self.dimensions[LAG].code(&lag.to_string())
    }

    /// The group of each row, given its code in each dimension.
    pub fn assign(&mut self, rows: usize, codes: &[Codes]) -> Vec<u32> {
        let mut key = vec![0; codes.len()];
        let mut look_up = |keys: &mut Keys, row: usize| {
            key.iter_mut().zip(codes).for_each(|(code, codes)| *code = codes.get(row));
            keys.number(&key)
        };
        let Some(mut groups) = self.pack(rows, codes) else {
            return (0..rows).map(|row| look_up(&mut self.keys, row)).collect();
        };
        let dense = &mut self.dense[..];
        for (row, group) in groups.iter_mut().enumerate() {
            let known = &mut dense[*group as usize];
            if *known == 0 {
                *known = look_up(&mut self.keys, row) + 1;
            }
            *group = *known - 1;
        }
        groups
    }

    /// Each row's place in `dense`, unless the dimensions have too many values for that.
    fn pack(&mut self, rows: usize, codes: &[Codes]) -> Option<Vec<u32>> {
        let needed = |dimension: &Dimension| dimension.values().len().next_power_of_two().ilog2();
        let bits: Vec<u32> = self.dimensions.iter().map(needed).collect();
        let total = Some(bits.iter().sum::<u32>()).filter(|&total| total <= DENSE_BITS_MAX)?;
        if bits != self.bits {
            (self.dense, self.bits) = (vec![0; 1 << total], bits);
        }
        let (mut constant, mut varying, mut shift) = (0, Vec::new(), 0);
        for (codes, bits) in codes.iter().zip(&self.bits) {
            match codes {
                Codes::Same(code) => constant |= code << shift,
                Codes::Each(codes) => varying.push((codes, shift)),
            }
            shift += bits;
        }
        let mut places = vec![constant; rows];
        for (codes, shift) in varying {
            places.iter_mut().zip(codes).for_each(|(place, code)| *place |= code << shift);
        }
        Some(places)
    }

    /// Takes in the groups of a partial, and gives each one's number here.
    pub fn adopt(&mut self, values: &[Texts], keys: &[u32]) -> Vec<u32> {
        let recode = |(dimension, values): (&mut Dimension, &Texts)| -> Vec<u32> {
            values.iter().map(|text| dimension.code(text)).collect()
        };
        let codes: Vec<Vec<u32>> = self.dimensions.iter_mut().zip(values).map(recode).collect();
        let mut key = Vec::new();
        let number = |theirs: &[u32]| {
            key.clear();
            key.extend(theirs.iter().zip(&codes).map(|(&code, codes)| codes[code as usize]));
            self.keys.number(&key)
        };
        keys.chunks_exact(codes.len()).map(number).collect()
    }

    /// The values of each dimension and the codes of every key, as [`Self::adopt`] takes them.
    pub fn into_parts(self) -> (Vec<Texts>, Vec<u32>) {
        (self.dimensions.into_iter().map(Dimension::into_values).collect(), self.keys.codes)
    }
}
