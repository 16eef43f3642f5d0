use std::fmt::{Display, Write};

use serde::{Deserialize, Serialize};

/// A list of texts in two allocations, however many there are.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Texts {
    joined: String,
    ends: Vec<usize>,
}

impl Texts {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn memory_bytes(&self) -> usize {
        self.joined.capacity() + self.ends.capacity() * size_of::<usize>()
    }

    pub fn text_bytes(&self) -> usize {
        self.joined.len()
    }

    pub fn clear(&mut self) {
        self.joined.clear();
        self.ends.clear();
    }

    #[inline]
    pub fn get(&self, place: usize) -> &str {
        let start = place.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.joined[start..self.ends[place]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|place| self.get(place))
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        self.joined.push_str(text);
        self.ends.push(self.joined.len());
    }

    pub fn push_written(&mut self, value: impl Display) {
        write!(self.joined, "{value}").expect("writing to memory cannot fail");
        self.ends.push(self.joined.len());
    }
}
