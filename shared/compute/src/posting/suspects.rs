//! Most rows are new and need no closer look. A suspect is one whose family may have other rows.

use std::collections::BTreeSet;

use daybook_model::Window;

use super::index::{IndexEntry, minutes};

const FILTER_BITS_MAX: u64 = 1 << 28;

/// What the index says of one range of hashes.
#[derive(Default)]
pub struct Survey {
    families: Vec<u64>,
    /// Those that have rows in several minutes.
    roaming: Vec<u64>,
    minutes: foldhash::HashSet<i32>,
}

impl Survey {
    /// Takes the sorted entries of `incoming` rows, those of stored rows that need a look anyway,
    /// and what the index holds for either. Also gives the entries that the index lacks.
    pub fn of(
        incoming: &[IndexEntry],
        scoped: &[IndexEntry],
        mut known: Vec<IndexEntry>,
    ) -> (Self, Vec<IndexEntry>) {
        let mut survey = Self::default();
        survey.suspect(scoped);
        known.sort();
        survey.suspect(&known);

        let mut fresh = Vec::with_capacity(incoming.len());
        let mut known = known.as_slice();
        for entries in incoming.chunk_by(|a, b| a.family == b.family) {
            let family = entries[0].family;
            known = &known[known.iter().take_while(|entry| entry.family < family).count()..];
            let stored = &known[..known.iter().take_while(|entry| entry.family == family).count()];
            if entries.len() + stored.len() == 1 {
                fresh.push(entries[0]);
                continue;
            }
            survey.suspect(entries);
            survey.roaming.extend(stored.first().filter(|stored| **stored != entries[0]).map(|_| family));
            let distinct = entries.chunk_by(PartialEq::eq).map(|equal| equal[0]);
            fresh.extend(distinct.filter(|entry| stored.binary_search(entry).is_err()));
        }
        (survey, fresh)
    }

    fn suspect(&mut self, entries: &[IndexEntry]) {
        self.families.extend(entries.iter().map(|entry| entry.family));
        self.minutes.extend(entries.iter().map(|entry| entry.minute));
        let moves = entries.array_windows().filter(|[a, b]| a.family == b.family && a != b);
        self.roaming.extend(moves.map(|[entry, _]| entry.family));
    }
}

/// It may suspect a row without cause, which only costs a look.
pub struct Suspects {
    families: Filter,
    roaming: Filter,
    minutes: BTreeSet<i32>,
}

impl Suspects {
    pub fn among(rows: u64) -> Self {
        Self { families: Filter::among(rows), roaming: Filter::among(rows), minutes: BTreeSet::new() }
    }

    pub fn add(&mut self, survey: Survey) {
        self.families.add(survey.families);
        self.roaming.add(survey.roaming);
        self.minutes.extend(survey.minutes);
    }

    #[inline]
    pub fn includes(&self, family: u64) -> bool {
        self.families.includes(family)
    }

    /// Whether a suspect's family may have rows in several minutes.
    #[inline]
    pub fn may_roam(&self, family: u64) -> bool {
        self.roaming.includes(family)
    }

    pub fn may_be_in(&self, window: Window) -> bool {
        self.minutes.range(minutes(window)).next().is_some()
    }
}

/// A set of families in bounded memory, which takes some others for its own.
struct Filter {
    bit_count: u64,
    bits: Vec<u64>,
}

impl Filter {
    fn among(rows: u64) -> Self {
        Self { bit_count: (rows * 16).clamp(1 << 16, FILTER_BITS_MAX).next_power_of_two(), bits: Vec::new() }
    }

    fn add(&mut self, families: Vec<u64>) {
        if !families.is_empty() {
            self.bits.resize((self.bit_count / 64) as usize, 0);
        }
        for family in families {
            let bit = self.bit(family);
            self.bits[bit / 64] |= 1 << (bit % 64);
        }
    }

    #[inline]
    fn includes(&self, family: u64) -> bool {
        let bit = self.bit(family);
        self.bits.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1)
    }

    /// Surveys come in the order of hashes, so taking the first bits fills the filter in order.
    #[inline]
    fn bit(&self, family: u64) -> usize {
        (family >> (64 - self.bit_count.ilog2())) as usize
    }
}
