//! Numbers the combinations of dimensions that occur.

use xxhash_rust::xxh3::xxh3_128;

use super::{
    Question,
    dimension::{Codes, Dimension},
    numbering::Numbering,
    prefetch,
};
use crate::texts::Texts;

/// The place in a key of the window's lag. The question's dimensions follow it.
pub(super) const LAG: usize = 0;
/// How many keys are copied out at a time to be changed.
const CHUNK_KEYS: usize = 4096;

const UNSEEN: u32 = u32::MAX;

/// Lists of codes of one length, each with a number. The same keys in the same order get the same.
pub(super) struct Keys {
    width: usize,
    codes: Vec<u32>,
    /// The numbers of the keys that have a [short cut](Self::short_cut).
    by_code: Vec<u32>,
    others: Numbering,
    numbers_of_others: Vec<u32>,
}

impl Keys {
    pub fn new(width: usize) -> Self {
        let (codes, by_code, others, numbers_of_others) = Default::default();
        Self { width, codes, by_code, others, numbers_of_others }
    }

    pub fn len(&self) -> usize {
        self.codes.len() / self.width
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

    /// With one dimension, most keys have the window and currency of the first, and then the
    /// dimension's code tells them apart without another hash table.
    #[inline]
    fn short_cut(&self, key: &[u32]) -> Option<usize> {
        let &[lag, code, currency] = key else { return None };
        let is_usual =
            self.codes.first_chunk().is_none_or(|&[first, _, last]| (first, last) == (lag, currency));
        is_usual.then_some(code as usize)
    }

    pub fn find(&self, key: &[u32]) -> Option<u32> {
        match self.short_cut(key) {
            Some(code) => self.by_code.get(code).copied().filter(|number| *number != UNSEEN),
            None => Some(self.numbers_of_others[self.others.find(packed(key))? as usize]),
        }
    }

    /// Takes the codes of one key after another.
    pub fn number(&mut self, codes: &[u32]) -> Vec<u32> {
        let (width, keys) = (self.width, codes.chunks_exact(self.width));
        prefetch(
            keys.clone()
                .filter_map(|key| self.by_code.get(self.short_cut(key)?))
                .map(|&number| number.into()),
        );
        let (mut numbers, mut count) = (vec![UNSEEN; keys.len()], self.len() as u32);
        let mut add = |known: &mut Vec<u32>, key: &[u32]| {
            known.extend(key);
            count += 1;
            count - 1
        };
        let (mut places, mut others) = (Vec::new(), Vec::new());
        for (place, key) in keys.enumerate() {
            let Some(code) = self.short_cut(key) else {
                places.push(place);
                others.push(packed(key));
                continue;
            };
            self.by_code.resize(self.by_code.len().max(code + 1), UNSEEN);
            if self.by_code[code] == UNSEEN {
                self.by_code[code] = add(&mut self.codes, key);
            }
            numbers[place] = self.by_code[code];
        }
        let others = self.others.number_new(&others, |new| {
            self.numbers_of_others.push(add(&mut self.codes, &codes[places[new] * width..][..width]))
        });
        for (place, other) in places.into_iter().zip(others) {
            numbers[place] = self.numbers_of_others[other as usize];
        }
        numbers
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
        let codes: Vec<Vec<u32>> = dimensions.map(|(dimension, values)| dimension.adopt(values)).collect();
        self.keys.number_changed(keys, |key| {
            key.iter_mut().zip(&codes).for_each(|(code, codes)| *code = codes[*code as usize]);
        })
    }

    /// The values of each dimension and the codes of every key, as [`Self::adopt`] takes them.
    pub fn into_parts(self) -> (Vec<Texts>, Vec<u32>) {
        (self.dimensions.into_iter().map(Dimension::into_values).collect(), self.keys.codes)
    }
}
