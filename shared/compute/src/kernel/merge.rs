use std::{ops::Range, sync::Arc};

use super::{
    Counted, Question, Result, Slice, Summary,
    dimension::{MISSING, period_kind},
    distinct::{self, PARTITIONS},
    groups::{Keys, LAG},
    numbers::overflow,
    partial::{Rest, State},
    question::lookback,
    rows::{self, Sheet},
    slice::{Level, Lookback, Shared},
    tally::Tally,
};
use crate::figures::Figures;

/// Turns partials into figures: add every head, then count every slice, then finish.
pub struct Merge {
    question: Arc<Question>,
    state: State,
    partials: Vec<Rest>,
    /// Known once every head has been added.
    totals: Option<Totals>,
    counted: [bool; PARTITIONS],
}

/// A total's key is that of its groups with every dimension but the currency missing.
struct Totals {
    keys: Keys,
    of_group: Vec<u32>,
    tallies: Vec<Tally>,
}

impl Merge {
    pub fn new(question: Arc<Question>) -> Self {
        Self::of(State::new(&question), question)
    }

    pub(super) fn of(state: State, question: Arc<Question>) -> Self {
        Self { question, state, partials: Vec::new(), totals: None, counted: [false; PARTITIONS] }
    }

    /// Verifies and adds the first [`Summary::head_size`] bytes of a partial.
    pub fn add_head(&mut self, summary: &Summary, head: &[u8]) -> Result<()> {
        assert!(self.totals.is_none(), "every head is added before the slices are made");
        let rest = self.state.add_head(&self.question, summary, head)?;
        if self.distinct_places().next().is_some() {
            self.partials.push(rest);
        }
        Ok(())
    }

    /// Shares out the counting of distinct values: at least `count_min` slices where there is
    /// work for them, of at most `bytes_max` bytes each unless a single partition is larger.
    pub fn slices(&mut self, bytes_max: u64, count_min: usize) -> Vec<Slice> {
        /// Less than this is not worth another request and another processor.
        const SLICE_BYTES_MIN: u64 = 256 << 10;
        let totals = self.take_totals();
        let partials = std::mem::take(&mut self.partials);
        let size = |partitions: Range<usize>| -> u64 {
            partials
                .iter()
                .map(|partial| partial.range(partitions.clone()))
                .map(|range| range.end - range.start)
                .sum()
        };
        let mut shares: Vec<Range<usize>> = Vec::new();
        if partials.is_empty() {
            self.counted.fill(true);
        } else {
            let all = size(0..PARTITIONS);
            let count =
                all.div_ceil(bytes_max.max(1)).max((count_min as u64).min(all / SLICE_BYTES_MIN)).max(1);
            let width = PARTITIONS.div_ceil(count as usize);
            for partition in 0..PARTITIONS {
                match shares.last_mut() {
                    Some(last) if last.len() < width && size(last.start..partition + 1) <= bytes_max => {
                        last.end += 1
                    }
                    _ => shares.push(partition..partition + 1),
                }
            }
        }
        let lookbacks: Vec<_> = self.distinct_places().map(|(_, lookback)| lookback).collect();
        let levels = lookbacks.into_iter().map(|lookback| self.levels(&totals, lookback)).collect();
        self.totals = Some(totals);
        let shared = Arc::new(Shared { partials, levels });
        shares.into_iter().map(|partitions| Slice { shared: shared.clone(), partitions }).collect()
    }

    pub fn absorb(&mut self, counted: Counted) {
        let marks = &mut self.counted[counted.partitions];
        assert!(!marks.contains(&true), "each slice is absorbed once");
        marks.fill(true);
        let places: Vec<_> = self.distinct_places().map(|(place, _)| place).collect();
        let totals = self.totals.as_mut().expect("the slices were made");
        for (place, counts) in places.into_iter().zip(counted.counts) {
            for (tally, more) in
                [&mut self.state.tallies[place], &mut totals.tallies[place]].into_iter().zip(counts)
            {
                if let Tally::Count(counts) = tally {
                    counts.iter_mut().zip(more).for_each(|(count, more)| *count += more);
                }
            }
        }
    }

    pub fn finish(mut self) -> Result<Figures> {
        let uncounted = self.distinct_places().next().is_some() && self.counted.contains(&false);
        assert!(!uncounted, "every slice is absorbed before the figures are read");
        let mut totals = self.take_totals();
        let tallies = totals.tallies.iter_mut().zip(&self.state.tallies);
        for ((total, tally), (metric, measure)) in tallies.zip(self.question.measures()) {
            // Distinct values are counted anew for each total, since rows share them.
            if distinct::field(measure).is_none() {
                total.merge(tally, &totals.of_group).map_err(overflow(metric))?;
            }
        }
        let State { groups, tallies, .. } = self.state;
        let rows = Sheet { keys: &groups.keys, tallies: &tallies };
        rows::figures(
            &self.question,
            groups.dimensions,
            rows,
            Sheet { keys: &totals.keys, tallies: &totals.tallies },
        )
    }

    /// The place of each measure with distinct values, and how far back it looks.
    fn distinct_places(&self) -> impl Iterator<Item = (usize, Option<u32>)> {
        let measures = self.question.measures().map(|(_, measure)| measure).enumerate();
        measures
            .filter(|(_, measure)| distinct::field(measure).is_some())
            .map(|(place, measure)| (place, lookback(measure)))
    }

    fn take_totals(&mut self) -> Totals {
        if let Some(totals) = self.totals.take() {
            return totals;
        }
        let groups = &mut self.state.groups;
        let (now, before) = (groups.lag_code(0), self.question.compare.map(|lag| groups.lag_code(lag)));
        let width = groups.dimensions.len();
        // What vanished since the earlier period gets a row, so that changes add up to their total.
        if !self.question.dimensions().any(|name| period_kind(name).is_some()) {
            carry_over(&mut groups.keys, before, now);
        }
        let mut keys = Keys::new(width);
        let of_group = keys.number_changed(groups.keys.codes(), |key| key[LAG + 1..width - 1].fill(MISSING));
        carry_over(&mut keys, before, now);
        if keys.iter().all(|key| key[LAG] != now) {
            let mut key = vec![MISSING; width];
            key[LAG] = now;
            keys.number(&key);
        }
        self.state.grow();
        let mut tallies: Vec<_> = self.question.measures().map(|(_, measure)| Tally::new(measure)).collect();
        tallies.iter_mut().for_each(|tally| tally.grow(keys.len()));
        Totals { keys, of_group, tallies }
    }

    fn levels(&mut self, totals: &Totals, lookback: Option<u32>) -> [Level; 2] {
        let groups = self.state.groups.keys.len();
        let mut lookback =
            |is_ignored: &dyn Fn(&str) -> bool| lookback.map(|lag| self.lookback(lag, is_ignored));
        let rows = lookback(&|name| period_kind(name).is_some());
        let in_totals = lookback(&|name| name != daybook_model::event::CURRENCY);
        [
            Level { slot_of: (0..groups as u32).collect(), slots: groups, lookback: rows },
            Level { slot_of: totals.of_group.clone(), slots: totals.keys.len(), lookback: in_totals },
        ]
    }

    /// A cohort is the groups of one window that agree in every dimension that is not ignored.
    fn lookback(&mut self, lag: u32, is_ignored: &dyn Fn(&str) -> bool) -> Lookback {
        let groups = &mut self.state.groups;
        let lags: Vec<Option<u32>> =
            groups.dimensions[LAG].values().iter().map(|text| text.parse().ok()).collect();
        let earlier = |own: Option<u32>| own.map_or(MISSING, |own| groups.lag_code(own.saturating_add(lag)));
        let earlier: Vec<u32> = lags.into_iter().map(earlier).collect();
        let ignored: Vec<usize> = self
            .question
            .dimensions()
            .zip(LAG + 1..)
            .filter(|(name, _)| is_ignored(name))
            .map(|(_, place)| place)
            .collect();
        let blank = |key: &mut [u32]| ignored.iter().for_each(|&place| key[place] = MISSING);
        let mut cohorts = Keys::new(groups.dimensions.len());
        let cohort_of = cohorts.number_changed(groups.keys.codes(), blank);
        let sought_by = cohorts.number_changed(groups.keys.codes(), |key| {
            blank(key);
            key[LAG] = earlier[key[LAG] as usize];
        });
        Lookback { cohort_of, sought_by, cohorts: cohorts.len() }
    }
}

/// Gives each key of the window `before` its like in the window `now`.
fn carry_over(keys: &mut Keys, before: Option<u32>, now: u32) {
    let earlier: Vec<u32> = keys.iter().filter(|key| Some(key[LAG]) == before).flatten().copied().collect();
    keys.number_changed(&earlier, |key| key[LAG] = now);
}
