//! Numbers the combinations of dimensions that occur.

use xxhash_rust::xxh3::xxh3_128;

use super::{
    Question,
    dimension::{Codes, Dimension},
    numbering::Numbering,
};
use crate::texts::Texts;

/// The place in a key of the window's lag. The question's dimensions follow it.
pub(super) const LAG: usize = 0;
/// How many keys are copied out at a time to be changed.
const CHUNK_KEYS: usize = 4096;

/// Lists of codes of one length, numbered as they were first seen.
pub(super) struct Keys {
    width: usize,
    codes: Vec<u32>,
    numbering: Numbering,
}

impl Keys {
    pub fn new(width: usize) -> Self {
        Self { width, codes: Vec::new(), numbering: Numbering::default() }
    }

    pub fn len(&self) -> usize {
        self.numbering.keys().len()
    }

    pub fn get(&self, number: u32) -> &[u32] {
        &self.codes[number as usize * self.width..][..self.width]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        self.codes.chunks_exact(self.width)
    }

    /// The codes of one key after another.
    pub fn codes(&self) -> &[u32] {
        &self.codes
    }

    pub fn find(&self, key: &[u32]) -> Option<u32> {
        self.numbering.find(packed(key))
    }

    /// Takes the codes of one key after another.
    pub fn number(&mut self, codes: &[u32]) -> Vec<u32> {
        let keys: Vec<u128> = codes.chunks_exact(self.width).map(packed).collect();
        self.numbering
            .number_new(&keys, |place| self.codes.extend(&codes[place * self.width..][..self.width]))
    }

    /// Numbers each key in `codes` as `change` leaves it.
    pub fn number_changed(&mut self, codes: &[u32], change: impl Fn(&mut [u32])) -> Vec<u32> {
        let mut numbers = Vec::with_capacity(codes.len() / self.width);
        for codes in codes.chunks(CHUNK_KEYS * self.width) {
            let mut changed = codes.to_vec();
            changed.chunks_exact_mut(self.width).for_each(&change);
            numbers.extend(self.number(&changed));
        }
        numbers
    }
}

#[inline]
fn packed(key: &[u32]) -> u128 {
    match key.len() {
        ..=4 => key.iter().fold(0, |packed, &code| packed << 32 | u128::from(code)),
        _ => xxh3_128(bytemuck::cast_slice(key)),
    }
}

/// A group is the events of one window that agree in every dimension.
pub(super) struct Groups {
    pub dimensions: Vec<Dimension>,
    pub keys: Keys,
}

impl Groups {
    pub fn new(question: &Question) -> Self {
        let width = 1 + question.dimensions().count();
        let dimensions = std::iter::repeat_with(Dimension::new).take(width).collect();
        Self { dimensions, keys: Keys::new(width) }
    }

    pub fn lag_code(&mut self, lag: u32) -> u32 {
        self.dimensions[LAG].code(&lag.to_string())
    }

    /// The group of each row, given its code in each dimension.
    pub fn assign(&mut self, rows: usize, codes: &[Codes]) -> Vec<u32> {
        let first: Vec<u32> = codes.iter().map(|codes| codes.get(0)).collect();
        let mut keys = first.repeat(rows);
        for (place, codes) in codes.iter().enumerate() {
            if let Codes::Each(codes) = codes {
                keys.chunks_exact_mut(first.len()).zip(codes).for_each(|(key, &code)| key[place] = code);
            }
        }
        self.keys.number(&keys)
    }

    /// Takes in the groups of a partial, and gives each one's number here.
    pub fn adopt(&mut self, values: &[Texts], keys: &[u32]) -> Vec<u32> {
        let dimensions = self.dimensions.iter_mut().zip(values);
        let codes: Vec<Vec<u32>> =
            dimensions.map(|(dimension, values)| dimension.codes_of_texts(values)).collect();
        self.keys.number_changed(keys, |key| {
            key.iter_mut().zip(&codes).for_each(|(code, codes)| *code = codes[*code as usize]);
        })
    }

    /// The values of each dimension and the codes of every key, as [`Self::adopt`] takes them.
    pub fn into_parts(self) -> (Vec<Texts>, Vec<u32>) {
        (self.dimensions.into_iter().map(Dimension::into_values).collect(), self.keys.codes)
    }
}
