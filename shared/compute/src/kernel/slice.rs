//! Counts the distinct values of a range of partitions, across all the partials of a merge.

use std::{ops::Range, sync::Arc};

use super::{
    Result,
    distinct::{Members, Pair},
    partial::Rest,
};

/// How the values of groups count towards rows, or towards totals.
pub(super) struct Level {
    /// The row or total of each group.
    pub slot_of: Vec<u32>,
    pub slots: usize,
    pub lookback: Option<Lookback>,
}

/// For `retained`: a value counts in a group only if it was also seen in the cohort that it seeks.
pub(super) struct Lookback {
    pub cohort_of: Vec<u32>,
    pub sought_by: Vec<u32>,
    pub cohorts: usize,
}

/// What all the slices of a merge share.
pub(super) struct Shared {
    pub partials: Vec<Rest>,
    /// For each metric with distinct values: its rows, and its totals.
    pub levels: Vec<[Level; 2]>,
}

/// A share of the counting, which needs nothing but its own bytes.
pub struct Slice {
    pub(super) shared: Arc<Shared>,
    pub(super) partitions: Range<usize>,
}

/// What one [`Slice`] adds to the rows and totals.
pub struct Counted {
    pub(super) partitions: Range<usize>,
    pub(super) counts: Vec<[Vec<u64>; 2]>,
}

impl Slice {
    /// The bytes that it needs of each partial, in the order in which they were added.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        self.shared.partials.iter().map(|partial| partial.range(self.partitions.clone())).collect()
    }

    /// Takes the bytes of each of [`Self::ranges`], and verifies them.
    pub fn count(&self, fetched: &[impl AsRef<[u8]>]) -> Result<Counted> {
        let Shared { partials, levels } = &*self.shared;
        assert_eq!(fetched.len(), partials.len(), "there are bytes for each range");
        let mut counters: Vec<_> = levels.iter().map(|levels| levels.each_ref().map(Counter::new)).collect();
        let mut members = Members::default();
        for partition in self.partitions.clone() {
            let verified = partials.iter().zip(fetched);
            let verified = verified
                .map(|(partial, bytes)| partial.verified(bytes.as_ref(), self.partitions.start, partition));
            let mut unread = verified.collect::<Result<Vec<_>>>()?;
            for counters in &mut counters {
                members.clear();
                for (bytes, partial) in unread.iter_mut().zip(partials) {
                    *bytes = members.read(bytes, &partial.groups);
                }
                let pairs = members.sorted();
                counters.iter_mut().for_each(|counter| counter.count(pairs));
            }
        }
        let counts = counters.into_iter().map(|counters| counters.map(|counter| counter.counts));
        Ok(Counted { partitions: self.partitions.clone(), counts: counts.collect() })
    }
}

struct Counter<'a> {
    level: &'a Level,
    counts: Vec<u64>,
    /// The last value counted in each slot, and seen in each cohort, numbered on through the slice.
    last_counted: Vec<u64>,
    last_seen: Vec<u64>,
    values_before: u64,
}

impl<'a> Counter<'a> {
    fn new(level: &'a Level) -> Self {
        let last_seen = vec![0; level.lookback.as_ref().map_or(0, |lookback| lookback.cohorts)];
        Self {
            level,
            counts: vec![0; level.slots],
            last_counted: vec![0; level.slots],
            last_seen,
            values_before: 0,
        }
    }

    /// The pairs of each value lie together, and may repeat.
    fn count(&mut self, pairs: &[Pair]) {
        let first = self.values_before + 1;
        let (slot_of, counts, last_counted) =
            (&self.level.slot_of[..], &mut self.counts[..], &mut self.last_counted[..]);
        let mut count = |pair: &Pair| {
            let (slot, value) = (slot_of[pair.group as usize] as usize, first + u64::from(pair.value));
            counts[slot] += u64::from(std::mem::replace(&mut last_counted[slot], value) != value);
        };
        match &self.level.lookback {
            None => pairs.iter().for_each(count),
            Some(Lookback { cohort_of, sought_by, .. }) => {
                for pairs in pairs.chunk_by(|earlier, later| earlier.value == later.value) {
                    let value = first + u64::from(pairs[0].value);
                    pairs
                        .iter()
                        .for_each(|pair| self.last_seen[cohort_of[pair.group as usize] as usize] = value);
                    let was_seen =
                        |pair: &&Pair| self.last_seen[sought_by[pair.group as usize] as usize] == value;
                    pairs.iter().filter(was_seen).for_each(&mut count);
                }
            }
        }
        self.values_before += pairs.last().map_or(0, |pair| u64::from(pair.value) + 1);
    }
}
