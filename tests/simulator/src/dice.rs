//! The one source of chance.

use std::sync::atomic::{AtomicU64, Ordering};

use daybook_engine::Random;
use jiff::SignedDuration;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub struct Dice {
    seed: u64,
    throws: AtomicU64,
}

impl Random for Dice {
    fn next_u64(&self) -> u64 {
        xxh3_64_with_seed(&self.throws.fetch_add(1, Ordering::Relaxed).to_le_bytes(), self.seed)
    }
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { seed, throws: AtomicU64::new(0) }
    }

    pub fn below(&self, limit: usize) -> usize {
        (self.next_u64() % limit as u64) as usize
    }

    pub fn one_in(&self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// The last few are likelier, so that what is done next meets what was just done.
    pub fn pick_recent<'a, T>(&self, choices: &'a [T]) -> Option<&'a T> {
        let reach = choices.len().min(self.pick(&[2, 6, usize::MAX]));
        choices.iter().rev().nth(self.below(reach.max(1)))
    }

    pub fn up_to(&self, longest: SignedDuration) -> SignedDuration {
        SignedDuration::from_micros(self.below(longest.as_micros() as usize + 1) as i64)
    }

    /// Short and long times alike, where an even spread would give only long ones.
    pub fn up_to_one_of(&self, limits: &[SignedDuration]) -> SignedDuration {
        self.up_to(self.pick(limits))
    }
}
