//! The kernel's one hash table.

use std::{hash::BuildHasher, hint::select_unpredictable};

use foldhash::quality::RandomState;

use super::{PREFETCHED_MAX, prefetch};

const FREE: u32 = 0;
/// A sparse table seldom has to look at a second slot, which is the only unpredictable branch.
const SLOTS_PER_KEY_MIN: usize = 4;
/// A table with more slots than this does not stay in the processor's cache.
const CACHED_SLOTS_MAX: usize = 1 << 17;

/// Numbers keys from zero in the order in which they are first seen, so no result depends on the
/// random hasher. Unlike a general table it takes many keys at once and does not branch on whether
/// one is new, which lets the processor work on several at a time.
#[derive(Default)]
pub(crate) struct Numbering {
    keys: Vec<u128>,
    /// A key's number plus one, at its hash or in the next free slot. The length is a power of two.
    slots: Vec<u32>,
    hasher: RandomState,
}

impl Numbering {
    pub fn keys(&self) -> &[u128] {
        &self.keys
    }

    /// Forgets every key. It keeps its room, since the next use will need about as much.
    pub fn clear(&mut self) {
        self.keys.clear();
        self.slots.fill(FREE);
    }

    pub fn find(&self, key: u128) -> Option<u32> {
        let last = self.slots.len().checked_sub(1)?;
        let first = self.first_slots(&[key]).next()? as usize;
        let mut numbers = (first..).map_while(|slot| self.slots[slot & last].checked_sub(1));
        numbers.find(|&number| self.keys[number as usize] == key)
    }

    /// Appends the number of each key.
    pub fn number(&mut self, keys: &[u128], numbers: &mut Vec<u32>) {
        for keys in keys.chunks(PREFETCHED_MAX) {
            let (mut count, first) = (self.keys.len(), numbers.len());
            self.make_room(count + keys.len());
            self.keys.resize(count + keys.len(), 0);
            // Each key's first slot waits where its number will go.
            numbers.extend(self.first_slots(keys));
            let (known, slots, numbers) = (&mut self.keys[..], &mut self.slots[..], &mut numbers[first..]);
            if slots.len() > CACHED_SLOTS_MAX {
                let found: Vec<u32> =
                    numbers.iter().map(|&slot| slots[slot as usize].saturating_sub(1)).collect();
                prefetch(found.iter().map(|&number| known[number as usize] as u64));
            }
            for (&key, result) in keys.iter().zip(numbers) {
                known[count] = key;
                let mut slot = *result as usize;
                loop {
                    let is_free = slots[slot] == FREE;
                    let number = select_unpredictable(is_free, count as u32, slots[slot].wrapping_sub(1));
                    if known[number as usize] == key {
                        (slots[slot], *result) = (number + 1, number);
                        count += usize::from(is_free);
                        break;
                    }
                    slot = (slot + 1) & (slots.len() - 1);
                }
            }
            self.keys.truncate(count);
        }
    }

    fn first_slots(&self, keys: &[u128]) -> impl Iterator<Item = u32> {
        let (hasher, last) = (self.hasher.clone(), (self.slots.len() - 1) as u32);
        keys.iter().map(move |key| hasher.hash_one(key) as u32 & last)
    }

    fn make_room(&mut self, keys: usize) {
        if keys * SLOTS_PER_KEY_MIN <= self.slots.len() {
            return;
        }
        self.slots = vec![FREE; (keys * SLOTS_PER_KEY_MIN).next_power_of_two()];
        let mut numbers = 1..;
        for keys in self.keys.chunks(PREFETCHED_MAX) {
            let first_slots: Vec<u32> = self.first_slots(keys).collect();
            let slots = &mut self.slots[..];
            prefetch(first_slots.iter().map(|&slot| slots[slot as usize].into()));
            for (first_slot, number) in first_slots.into_iter().zip(&mut numbers) {
                let mut slot = first_slot as usize;
                while slots[slot] != FREE {
                    slot = (slot + 1) & (slots.len() - 1);
                }
                slots[slot] = number;
            }
        }
    }

    /// The number of each key. `on_new` is told the place in `keys` of each one that is new.
    pub fn number_new(&mut self, keys: &[u128], mut on_new: impl FnMut(usize)) -> Vec<u32> {
        let (mut numbers, mut unused) = (Vec::with_capacity(keys.len()), self.keys.len());
        self.number(keys, &mut numbers);
        if unused < self.keys.len() {
            for (place, &number) in numbers.iter().enumerate() {
                if number as usize == unused {
                    on_new(place);
                    unused += 1;
                }
            }
        }
        numbers
    }
}
