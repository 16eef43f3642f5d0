//! Which times of a day last changed in which version.

use std::collections::BTreeMap;

use daybook_model::{Window, instant};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const HOUR_MICROSECONDS: i64 = 3600 * 1_000_000;

/// Somewhere in `span`, an event began or ceased to count at `version`, or control totals were given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "(i64, i64, u64)", from = "(i64, i64, u64)")]
pub struct Change {
    pub span: Window,
    pub version: u64,
}

impl Change {
    /// A day keeps at most one change for each hour, the shortest period. That bounds the list, and
    /// a change never makes another hour's report look stale.
    pub(super) fn record_in(self, changes: &mut Vec<Self>, day_start: Timestamp) {
        let origin = day_start.as_microsecond();
        let mut hours = BTreeMap::<i64, Self>::new();
        for change in changes.drain(..).chain([self]) {
            let (start, end, version) = change.into();
            let hour_of = |time: i64| (time - origin).div_euclid(HOUR_MICROSECONDS);
            for hour in hour_of(start)..=hour_of(end - 1) {
                let hour_start = origin + hour * HOUR_MICROSECONDS;
                let part =
                    Self::from((start.max(hour_start), end.min(hour_start + HOUR_MICROSECONDS), version));
                hours.entry(hour).and_modify(|earlier| *earlier = earlier.join(part)).or_insert(part);
            }
        }
        let hours: Vec<(i64, Self)> = hours.into_iter().collect();
        let runs = hours.chunk_by(|(hour, change), (next_hour, next)| {
            hour + 1 == *next_hour && change.version == next.version
        });
        changes.extend(runs.map(|run| run[0].1.join(run[run.len() - 1].1)));
    }

    fn join(self, other: Self) -> Self {
        Self { span: self.span.union(&other.span), version: self.version.max(other.version) }
    }
}

impl From<Change> for (i64, i64, u64) {
    fn from(Change { span, version }: Change) -> Self {
        (span.start.as_microsecond(), span.end.as_microsecond(), version)
    }
}

impl From<(i64, i64, u64)> for Change {
    fn from((start, end, version): (i64, i64, u64)) -> Self {
        Self { span: Window { start: instant(start), end: instant(end) }, version }
    }
}
