//! Nearly every family keeps to one minute. When segments are read in order of time its claims are soon
//! complete, and need not wait for those of all the others.

use std::collections::BTreeMap;

use bytes::Bytes;
use daybook_model::Window;

use super::{
    Claim, Hashed, Partitioned,
    index::{minute, minutes},
};

/// A cut through more would only spill their claims in smaller pieces.
const CROSSING_SEGMENTS_MAX: u64 = 4;

/// Time, cut where some segments start. The stretches are numbered in order.
pub struct Stretches {
    first_minutes: Vec<i32>,
}

impl Stretches {
    /// The number for families that have rows in several minutes. It follows every stretch.
    const ROAMING: usize = usize::MAX - 1;
    pub const END: usize = usize::MAX;

    /// Takes the span and rows of each segment, in the order of their starts, and the rows of a full one.
    pub fn of(segments: impl Iterator<Item = (Window, u64)>, full_rows: u64) -> Self {
        let (mut first_minutes, mut rows_since_cut, mut crossing) =
            (Vec::new(), 0, Vec::<(Window, u64)>::new());
        for (span, rows) in segments {
            if rows_since_cut >= full_rows / 2 {
                crossing.retain(|(earlier, _)| earlier.end > span.start);
                if crossing.iter().map(|(_, rows)| rows).sum::<u64>() <= CROSSING_SEGMENTS_MAX * full_rows {
                    first_minutes.push(*minutes(span).start());
                    rows_since_cut = 0;
                }
            }
            rows_since_cut += rows;
            crossing.push((span, rows));
        }
        first_minutes.dedup();
        Self { first_minutes }
    }

    /// Every stretch before this one is complete without a segment of that span, and those that follow it.
    pub fn first_of(&self, span: Window) -> usize {
        self.at(*minutes(span).start())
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

#[test]
fn time_is_cut_between_segments_in_order_and_not_beneath_a_file_in_no_order() {
    let hours = |start: i64, end: i64| {
        let [start, end] = [start, end].map(|hour| daybook_model::instant(hour * 3_600_000_000));
        (Window { start, end }, 100)
    };
    let in_order = || (0..4).map(|hour| hours(hour, hour + 1));
    assert_eq!(Stretches::of(in_order(), 100).first_minutes, [60, 120, 180]);
    let shuffled = Stretches::of([hours(0, 3); 10].into_iter().chain(in_order()), 100);
    assert_eq!(shuffled.first_minutes, [0, 180]);
}
