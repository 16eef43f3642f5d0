//! When a period's run starts, and when its report is due.

use std::{fmt, str::FromStr};

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil::Time};
use serde::{Deserialize, Serialize};

use super::{NANOSECOND, add_days, shifted};
use crate::{
    Calendar, Invalid, Period, PeriodKind, Zone,
    names::{choose, stored_as_text},
    parse_clock_time, quoted,
};

const OFFSET_DAYS_MAX: i64 = 366;

/// What reports and rankings have in common: when they are made, and made again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    pub period: PeriodKind,
    pub start_at: Option<Moment>,
    pub due_at: Option<Moment>,
    /// A label or a date as written. [`Calendar::first_period`] says what it means to a tenant.
    pub since: Option<Period>,
    /// A run waits until these are sealed through its window's end.
    pub feeds: Vec<String>,
    pub revisions: Revisions,
    pub revise_within_days: Option<u32>,
    /// How long a replaced revision's artifacts are kept. Without it, for good.
    pub keep_replaced_days: Option<u32>,
}

impl Schedule {
    pub fn every(period: PeriodKind) -> Self {
        Self {
            period,
            start_at: None,
            due_at: None,
            since: None,
            feeds: Vec::new(),
            revisions: Revisions::Auto,
            revise_within_days: None,
            keep_replaced_days: None,
        }
    }
}

/// Whether late facts revise a published report by themselves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Revisions {
    Auto,
    Manual,
}

impl FromStr for Revisions {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        choose("choice", text, &[("auto", Self::Auto), ("manual", Self::Manual)])
    }
}

/// An instant that follows from the end of a window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// The first time that the tenant's clocks show this.
    At(Time),
    After(SignedDuration),
}

impl Moment {
    fn following(self, instant: Timestamp, zone: &Zone) -> Timestamp {
        let time = match self {
            Self::At(time) => time,
            Self::After(offset) => return shifted(instant, offset),
        };
        let today = zone.rules().to_datetime(instant).date();
        let occurrences = (-1..=2).flat_map(|days| {
            let local = add_days(today, days).to_datetime(time);
            [Some(zone.instant(local)), zone.rules().to_ambiguous_timestamp(local).later().ok()]
        });
        occurrences.flatten().find(|occurrence| *occurrence >= instant).unwrap_or(instant)
    }
}

impl FromStr for Moment {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let moment = match text.trim().strip_prefix('+') {
            None => parse_clock_time(text).ok().map(Self::At),
            Some(offset) => (offset.parse::<Span>().ok())
                .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
                .filter(|offset| !offset.is_negative() && offset.as_hours() <= 24 * OFFSET_DAYS_MAX)
                .map(Self::After),
        };
        moment.ok_or_else(|| {
            Invalid(format!(
                "{} is neither a time such as \"02:00\" nor an offset such as \"+2h\", of up to {OFFSET_DAYS_MAX} days",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::At(time) => write!(formatter, "{}", time.strftime("%H:%M")),
            Self::After(offset) => write!(formatter, "+{offset:#}"),
        }
    }
}

stored_as_text!(Moment);

/// `start_at` is never before the window's end, and `due_at` never before `start_at`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Times {
    pub start_at: Timestamp,
    pub due_at: Timestamp,
}

impl Calendar {
    pub fn times(&self, period: &Period, schedule: &Schedule) -> Times {
        let end = self.window(period).end;
        let convention = self.convention_at(shifted(end, -NANOSECOND));
        let is_hourly = period.kind() == PeriodKind::Hour;
        let [usual_start, usual_due] =
            if is_hourly { [5, 30] } else { [2 * 60, 8 * 60] }.map(SignedDuration::from_mins);
        let after_end = |given: Option<Moment>, usual: SignedDuration| {
            let usual = if is_hourly {
                Moment::After(usual)
            } else {
                Moment::At(convention.day_starts.wrapping_add(usual))
            };
            given.unwrap_or(usual).following(end, &convention.timezone)
        };
        let start_at = after_end(schedule.start_at, usual_start);
        let due_at = after_end(schedule.due_at, usual_due);
        // A default gives way to what was written, so that no run is late before it may start.
        let (start_at, due_at) = match (schedule.start_at, schedule.due_at) {
            _ if start_at < due_at => (start_at, due_at),
            (_, None) => (start_at, shifted(start_at, usual_due - usual_start)),
            (Some(_), Some(due @ Moment::At(_))) => (start_at, due.following(start_at, &convention.timezone)),
            (_, Some(_)) => (end, due_at),
        };
        Times { start_at, due_at }
    }

    /// The first scheduled period of a report that the tenant got at `got_at`.
    pub fn first_period(&self, schedule: &Schedule, got_at: Timestamp) -> Period {
        match schedule.since {
            None => self.period_of(schedule.period, got_at),
            Some(since) if since.kind() == schedule.period && since.kind() != PeriodKind::Hour => since,
            Some(since) => self.period_of(schedule.period, self.window(&since).start),
        }
    }
}
