//! Carrying out fates on the rows of one segment.

use std::collections::BTreeMap;

use daybook_model::{Window, event};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::{Fate, Mark, Place, Stamp};
use crate::{
    batch::{Batch, Column, ColumnBuilder, Scratch},
    identity::{numbered_id, split_derived_id},
    kernel::Numbering,
    segment::{Damaged, SegmentData},
};

/// Zones and most day starts fall on a quarter of an hour.
const SLOT_MICROSECONDS: i64 = 15 * 60 * 1_000_000;

/// What happens to each row of one segment.
#[derive(Debug, Clone)]
pub struct Fates {
    rows: Vec<Option<Fate>>,
    ordinals: BTreeMap<u32, u32>,
}

/// The rows that take a segment's place, or join it if it is retired.
#[derive(Default)]
pub struct Rewritten {
    pub live: Vec<Batch>,
    pub retired: Vec<Batch>,
    /// Where rows went live or ceased to be.
    pub changed: Vec<Window>,
}

impl Fates {
    pub fn of(rows: u64) -> Self {
        Self { rows: vec![None; rows as usize], ordinals: BTreeMap::new() }
    }

    pub fn set(&mut self, row: u32, fate: Fate) {
        self.rows[row as usize] = Some(fate);
    }

    pub fn renumber(&mut self, row: u32, ordinal: u32) {
        self.ordinals.insert(row, ordinal);
    }

    pub fn drop_every_row(&self) -> bool {
        self.rows.iter().all(|fate| *fate == Some(Fate::Drop))
    }

    /// Removal marks get `stamp`.
    pub fn apply(&self, data: &SegmentData, place: Place, stamp: Stamp) -> Result<Rewritten, Damaged> {
        let mut rewritten = Rewritten::default();
        let mut changed_times = Vec::new();
        let mut first = 0;
        for batch in data.batches()? {
            let mut batch = batch?;
            renumber(&mut batch, first, &self.ordinals);
            let fates = &self.rows[first as usize..][..batch.rows()];
            first += batch.rows() as u32;
            let rows = |wanted: &[Option<Fate>]| {
                batch.take((0..).zip(fates).filter(|(_, fate)| wanted.contains(fate)).map(|(row, _)| row))
            };

            let live = rows(if place == Place::Retired { &[Some(Fate::Revive)] } else { &[None] });
            let retired = rows(&[Some(Fate::Retire), Some(Fate::Remove)]);
            changed_times.extend(if place == Place::Live { retired.times() } else { live.times() });
            rewritten.live.push(live);
            rewritten.retired.extend([retired, removal_marks(&rows(&[Some(Fate::Remove)]), stamp)]);
        }
        rewritten.changed = busy_spans(changed_times);
        Ok(rewritten)
    }
}

fn removal_marks(rows: &Batch, stamp: Stamp) -> Batch {
    let mut marks = Batch::new(rows.rows());
    let kept = [event::FEED, event::TYPE, event::ID, event::TIME];
    for (name, column) in rows.columns().filter(|(name, _)| kept.contains(name)) {
        marks.set(name, column.clone());
    }
    marks.set(event::MARK, Column::constant(Mark::Removal.name(), rows.rows()));
    marks.set(event::STAMP, Column::constant(&stamp.to_string(), rows.rows()));
    marks
}

/// Numbers the derived ids of equal rows, in order. Says whether there are any derived ids.
pub fn number_equal_rows(batches: &mut [Batch]) -> bool {
    let (mut numbering, mut counts) = (Numbering::default(), Vec::new());
    for batch in batches {
        let Some(ids) = batch.column(event::ID) else { continue };
        let mut scratch = Scratch::default();
        if !(0..ids.len()).any(|row| split_derived_id(ids.text(row, &mut scratch)).is_some()) {
            continue;
        }
        let hashes = |name| batch.map(name, |text| xxh3_64(text.as_bytes()));
        let (mut derived, mut keys) = (Vec::new(), Vec::new());
        for (row, (feed, kind)) in hashes(event::FEED).into_iter().zip(hashes(event::TYPE)).enumerate() {
            if let Some((stem, ordinal)) = split_derived_id(ids.text(row, &mut scratch)) {
                derived.push((row as u32, ordinal));
                keys.push(xxh3_128_with_seed(stem.as_bytes(), feed.rotate_left(1) ^ kind));
            }
        }
        let mut ordinals = BTreeMap::new();
        for ((row, was), number) in derived.into_iter().zip(numbering.number_new(&keys, |_| counts.push(0))) {
            let count = &mut counts[number as usize];
            if *count != was {
                ordinals.insert(row, *count);
            }
            *count += 1;
        }
        renumber(batch, 0, &ordinals);
    }
    !counts.is_empty()
}

/// Gives derived ids the ordinals that their rows have, counted from `first`.
fn renumber(batch: &mut Batch, first: u32, ordinals: &BTreeMap<u32, u32>) {
    if ordinals.range(first..first + batch.rows() as u32).next().is_none() {
        return;
    }
    let Some(ids) = batch.column(event::ID) else { return };
    let (mut numbered, mut scratch) = (ColumnBuilder::for_unique_values(batch.rows()), Scratch::default());
    for row in 0..batch.rows() {
        let id = ids.text(row, &mut scratch);
        match ordinals.get(&(first + row as u32)).zip(split_derived_id(id)) {
            Some((ordinal, (stem, _))) => numbered.push(&numbered_id(stem, *ordinal)),
            None => numbered.push(id),
        }
    }
    batch.set(event::ID, numbered.finish());
}

/// Windows that hold all of the times, and no quarter of an hour without one.
pub fn busy_spans(times: impl IntoIterator<Item = i64>) -> Vec<Window> {
    let mut slots = foldhash::HashMap::<i64, (i64, i64)>::default();
    let mut times = times.into_iter().peekable();
    while let Some(&time) = times.peek() {
        let slot = time.div_euclid(SLOT_MICROSECONDS);
        let (first, last) = slots.entry(slot).or_insert((time, time));
        while let Some(time) = times.next_if(|time| time.div_euclid(SLOT_MICROSECONDS) == slot) {
            (*first, *last) = (time.min(*first), time.max(*last));
        }
    }
    let mut slots: Vec<_> = slots.into_iter().collect();
    slots.sort_unstable();
    let runs = slots.chunk_by(|(earlier, _), (later, _)| earlier + 1 == *later);
    runs.map(|run| Window::spanning(run[0].1.0, run[run.len() - 1].1.1)).collect()
}
