//! A rollup is one measure's tallies by some dimensions. It stands in for its events in any question
//! about them all that splits and filters by those dimensions alone.

use std::sync::Arc;

use bytes::Bytes;
use daybook_model::{Filter, event};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Error, Merge, Result, Scan,
    dimension::{Codes, Dimension, MISSING},
    groups::LAG,
    numbers::overflow,
    scan::NO_WINDOW,
    tally::Tally,
};
use crate::{binary, figures::Figures, texts::Texts};

const FORMAT: u8 = 1;

#[derive(Serialize, Deserialize)]
pub struct Rollup {
    /// Field names, in the order of a key's codes. The first place is the window's, and has none.
    fields: Vec<String>,
    values: Vec<Texts>,
    keys: Vec<u32>,
    tally: Tally,
    /// The distinct values, if the measure has any.
    partitions: Vec<Vec<u8>>,
}

impl Rollup {
    pub fn group_count(&self) -> usize {
        self.keys.len() / self.fields.len()
    }

    pub fn memory_bytes(&self) -> usize {
        let texts: usize = self.values.iter().map(Texts::memory_bytes).sum();
        let distinct: usize = self.partitions.iter().map(Vec::capacity).sum();
        size_of::<Self>() + texts + distinct + size_of_val(&*self.keys) + self.tally.memory_bytes()
    }

    pub fn dimensions(&self) -> &[String] {
        &self.fields[LAG + 1..]
    }

    pub fn encode(&self) -> Bytes {
        let mut bytes = binary::encode(FORMAT, self);
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes.into()
    }

    /// Nothing, if the bytes are damaged or another release wrote them.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (checked, checksum) = bytes.split_last_chunk()?;
        (xxh3_64(checked).to_le_bytes() == *checksum).then(|| binary::decode(FORMAT, checked))?
    }

    fn keys(&self) -> impl Iterator<Item = &[u32]> {
        self.keys.chunks_exact(self.fields.len())
    }

    fn place_of(&self, dimension: &str) -> Option<usize> {
        let wanted = event::field_name(dimension);
        self.fields.iter().position(|field| *field == wanted)
    }

    /// Whether each group meets every condition. A dimension that it lacks is missing in them all.
    fn meets(&self, filter: &Filter) -> Vec<bool> {
        let mut meets = vec![true; self.group_count()];
        for (dimension, condition) in &filter.0 {
            match self.place_of(dimension) {
                None if condition.matches(None) => {}
                None => meets.fill(false),
                Some(place) => {
                    let by_code: Vec<bool> =
                        self.values[place].iter().map(|text| condition.matches(Some(text))).collect();
                    meets
                        .iter_mut()
                        .zip(self.keys())
                        .for_each(|(meets, key)| *meets &= by_code[key[place] as usize]);
                }
            }
        }
        meets
    }
}

impl Scan {
    /// The result of a question that has one measure, one window and no filter.
    pub fn into_rollup(self) -> Rollup {
        let fields = [""].into_iter().chain(self.question.dimensions());
        let fields = fields.map(|name| event::field_name(name).into_owned()).collect();
        let (mut head, partitions) = self.into_parts();
        let tally = head.tallies.pop().expect("the question has a measure");
        Rollup { fields, values: head.values, keys: head.keys, tally, partitions }
    }

    pub fn group_count(&self) -> usize {
        self.state.groups.keys.len()
    }

    /// Adds a rollup of the measure that has this place among the question's, from within its window.
    pub fn add_rollup(&mut self, measure: usize, rollup: &Rollup) -> Result<()> {
        if !self.state.tallies[measure].is_like(&rollup.tally) {
            return Err(Error::Staged { partial: measure, cause: "it answers another question" });
        }
        let groups = self.groups_for(rollup);
        self.state.grow();
        let (metric, _) = self.question.measures().nth(measure).expect("each tally has a measure");
        self.state.tallies[measure].merge(&rollup.tally, &groups).map_err(overflow(metric))?;
        if let Some(values) = &mut self.values[measure] {
            for (partition, bytes) in rollup.partitions.iter().enumerate() {
                values.read(partition, bytes, &groups, &mut self.members);
            }
        }
        Ok(())
    }

    /// The group here of each of the rollup's. Those that the filter rejects go to one in no window.
    fn groups_for(&mut self, rollup: &Rollup) -> Vec<u32> {
        let meets = rollup.meets(&self.question.filter);
        let kept: Vec<&[u32]> =
            rollup.keys().zip(&meets).filter_map(|(key, meets)| meets.then_some(key)).collect();
        let groups = &mut self.state.groups;
        let mut codes = vec![Codes::Same(groups.lag_code(0))];
        for (name, dimension) in self.question.dimensions().zip(&mut groups.dimensions[LAG + 1..]) {
            codes.push(rollup.place_of(name).map_or(Codes::Same(MISSING), |place| {
                recode(&rollup.values[place], kept.iter().map(|key| key[place] as usize), dimension)
            }));
        }
        let numbers = if kept.is_empty() { Vec::new() } else { groups.assign(kept.len(), &codes) };
        if kept.len() == meets.len() {
            return numbers;
        }
        codes.fill_with(|| Codes::Same(MISSING));
        codes[LAG] = Codes::Same(groups.lag_code(NO_WINDOW));
        let (rejected, mut numbers) = (groups.assign(1, &codes)[0], numbers.into_iter());
        meets.into_iter().map(|meets| meets.then(|| numbers.next()).flatten().unwrap_or(rejected)).collect()
    }

    /// The figures, if this scan has seen all of the events.
    pub fn figures(self) -> Result<Figures> {
        let question = Arc::clone(&self.question);
        if self.values.iter().any(Option::is_some) {
            return super::figures(question, &[self.finish()]);
        }
        Merge::of(self.state, question).finish()
    }
}

/// The dimension's own codes for some of these values. Only the fewer of the two are looked up.
fn recode(values: &Texts, wanted: impl ExactSizeIterator<Item = usize>, dimension: &mut Dimension) -> Codes {
    if values.len() <= wanted.len() + 1 {
        let codes = dimension.adopt(values);
        return Codes::Each(wanted.map(|place| codes[place]).collect());
    }
    let mut texts = Texts::default();
    wanted.for_each(|place| texts.push(values.get(place)));
    Codes::Each(dimension.codes_of_texts(&texts))
}
