use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The instants `[start, end)`.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema,
)]
pub struct Window {
    #[schema(value_type = String, format = DateTime)]
    pub start: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub end: Timestamp,
}

impl Window {
    pub const ALL_TIME: Self = Self { start: Timestamp::MIN, end: Timestamp::MAX };

    /// The smallest window that holds two event times, given in microseconds since the epoch.
    pub fn spanning(first: i64, last: i64) -> Self {
        Self { start: instant(first), end: instant(last.saturating_add(1)) }
    }

    /// The window in microseconds since the epoch, which is how event times are stored.
    pub fn microseconds(&self) -> std::ops::Range<i64> {
        self.start.as_microsecond()..self.end.as_microsecond()
    }

    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The smallest window that covers both.
    pub fn union(&self, other: &Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// An event time as an instant, held to the range that instants have.
pub fn instant(microseconds: i64) -> Timestamp {
    let limit = if microseconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_microsecond(microseconds).unwrap_or(limit)
}
