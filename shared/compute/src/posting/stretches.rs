//! Nearly every family keeps to one minute. When segments are read in order of time its claims are soon
//! complete, and need not wait for those of all the others.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{
    Claim, Hashed, Partitioned,
    index::{minute, minutes},
};
use crate::segment::Segment;

/// Time, cut where some segments start. The stretches are numbered in order.
pub struct Stretches {
    first_minutes: Vec<i32>,
}

impl Stretches {
    /// The number for families that have rows in several minutes. It follows every stretch.
    const ROAMING: usize = usize::MAX - 1;
    pub const END: usize = usize::MAX;

    /// Takes segments in the order of their starts, and leaves `rows_min` rows between two cuts.
    pub fn of<'a>(segments: impl Iterator<Item = &'a Segment>, rows_min: u64) -> Self {
        let (mut first_minutes, mut rows) = (Vec::new(), 0);
        for segment in segments {
            if rows >= rows_min {
                first_minutes.push(*minutes(segment.span).start());
                rows = 0;
            }
            rows += segment.rows;
        }
        Self { first_minutes }
    }

    /// Every stretch before this one is complete without the segment, and without those that follow it.
    pub fn first_of(&self, segment: &Segment) -> usize {
        self.at(*minutes(segment.span).start())
    }

    /// The claims of each stretch, grouped by hash.
    pub fn divide(
        &self,
        batches: &[Vec<Claim>],
        may_roam: impl Fn(u64) -> bool,
    ) -> Vec<(usize, (Partitioned, Bytes))> {
        let stretch_of =
            |claim: &Claim| if may_roam(claim.hash()) { Self::ROAMING } else { self.at(minute(claim.time)) };
        let mut parts = BTreeMap::<usize, Vec<&[u8]>>::new();
        for claims in batches {
            let (stretches, mut start): (Vec<usize>, _) = (claims.iter().map(stretch_of).collect(), 0);
            for run in stretches.chunk_by(PartialEq::eq) {
                parts.entry(run[0]).or_default().push(bytemuck::cast_slice(&claims[start..][..run.len()]));
                start += run.len();
            }
        }
        parts.into_iter().map(|(stretch, parts)| (stretch, Partitioned::group::<Claim>(&parts))).collect()
    }

    fn at(&self, minute: i32) -> usize {
        self.first_minutes.partition_point(|first| *first <= minute)
    }
}
