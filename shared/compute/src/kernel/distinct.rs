//! Exact distinct values. Each value becomes a 128-bit key, and the keys are spread over partitions
//! that are worked on one at a time, so that the work stays in the processor's cache and a merge
//! stays within its memory.

mod key;
mod members;

use daybook_model::{Aggregate, Measure};

pub(super) use members::{Members, Pair, Sorter};

use super::selection::Rows;
use crate::batch::Column;

pub(super) const PARTITIONS: usize = 256;
/// A partition's table is visited only when this many rows wait for it.
const WAITING_ROWS_MAX: usize = 4096;

/// The field whose distinct values a measure needs.
pub(super) fn field(measure: &Measure) -> Option<&str> {
    match &measure.aggregate {
        Aggregate::Distinct(field) | Aggregate::Retained { field, .. } => Some(field),
        _ => None,
    }
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Waiting {
    key: u128,
    group: u32,
}

/// The groups in which each value of one metric was seen.
pub(super) struct Values {
    waiting: Vec<Vec<Waiting>>,
    partitions: Vec<Members>,
}

impl Values {
    pub fn new() -> Self {
        let partitions = std::iter::repeat_with(Members::default).take(PARTITIONS).collect();
        Self { waiting: vec![Vec::new(); PARTITIONS], partitions }
    }

    pub fn add(&mut self, column: &Column, rows: &Rows, groups: &[u32], sorter: &mut Sorter) {
        let waiting = &mut self.waiting[..PARTITIONS];
        key::for_each(column, rows, groups, |key, group| {
            waiting[key::partition(key)].push(Waiting { key, group: group as u32 });
        });
        for partition in 0..PARTITIONS {
            if self.waiting[partition].len() >= WAITING_ROWS_MAX {
                self.members(partition).tidy(sorter);
            }
        }
    }

    /// A partition, with every row that waited for it.
    pub fn members(&mut self, partition: usize) -> &mut Members {
        let members = &mut self.partitions[partition];
        members.extend(self.waiting[partition].drain(..).map(|waiting| (waiting.key, waiting.group)));
        members
    }

    /// Writes a partition out and frees it.
    pub fn write(&mut self, partition: usize, sorter: &mut Sorter, bytes: &mut Vec<u8>) {
        std::mem::take(self.members(partition)).write(sorter, bytes);
        self.waiting[partition] = Vec::new();
    }
}
