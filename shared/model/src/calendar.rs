//! A tenant's business days and the periods made of them.
//!
//! A window ends where the next one starts because both ask [`Calendar::day_start`], and that
//! function never decreases. Nothing adds 24 hours.

mod convention;
mod period;
mod schedule;
mod zone;

use std::ops::RangeInclusive;

use jiff::{
    SignedDuration, Span, Timestamp,
    civil::{Date, DateTime, Weekday},
    tz::Offset,
};
use serde::{Deserialize, Serialize};

pub use convention::{Convention, WeekStart, parse_clock_time};
use period::{FIRST_DAY, LAST_DAY, Label, months_in};
pub use period::{Period, PeriodKind};
pub use schedule::{Moment, Revisions, Schedule, Times};
pub use zone::{Zone, zone_rules_version};

use crate::{Invalid, Window, quoted};

pub const MONTH_NAMES: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

const CHANGES_MAX: usize = 200;
const HOUR: SignedDuration = SignedDuration::from_hours(1);
const NANOSECOND: SignedDuration = SignedDuration::from_nanos(1);

/// One tenant's history of zones, day starts and week starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calendar {
    first: Convention,
    changes: Vec<Change>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Change {
    /// This day starts by the old convention and ends by the new, so it is longer or shorter.
    day: Date,
    day_start: Timestamp,
    /// Hours follow the new zone from this instant of that day.
    from: Timestamp,
    convention: Convention,
}

impl Calendar {
    pub fn new(convention: Convention) -> Self {
        Self { first: convention, changes: Vec::new() }
    }

    /// Days from midnight and weeks from Monday.
    pub fn in_zone(name: &str) -> Result<Self, Invalid> {
        Ok(Self::new(Convention::new(Zone::named(name)?)))
    }

    /// The convention last asked for, which may not be in force yet.
    pub fn current(&self) -> &Convention {
        self.latest(|_| true)
    }

    /// The day on which the current convention takes over, unless it has always applied.
    pub fn last_changed_on(&self) -> Option<Date> {
        self.changes.last().map(|change| change.day)
    }

    pub fn convention_at(&self, instant: Timestamp) -> &Convention {
        self.latest(|change| change.from <= instant)
    }

    pub fn zone_at(&self, instant: Timestamp) -> &Zone {
        &self.convention_at(instant).timezone
    }

    /// The zone of a time that is written without one. Around a change of zone it is the old one,
    /// unless the time lies after the change in both, so a change never moves what went before it.
    pub fn zone_of(&self, local: DateTime) -> &Zone {
        let mut zone = &self.first.timezone;
        for Change { from, convention, .. } in &self.changes {
            if zone.instant(local).min(convention.timezone.instant(local)) >= *from {
                zone = &convention.timezone;
            }
        }
        zone
    }

    fn latest(&self, applies: impl Fn(&Change) -> bool) -> &Convention {
        self.changes.iter().rfind(|change| applies(change)).map_or(&self.first, |change| &change.convention)
    }

    /// Goes over to another convention as early as it can while every period that has ended by
    /// `fixed_until` keeps its label and its window. A change that has not begun by then is dropped.
    pub fn changed(&self, to: Convention, fixed_until: Timestamp) -> Result<Self, Invalid> {
        let mut calendar = self.clone();
        calendar.changes.retain(|change| change.from <= fixed_until);
        if *calendar.current() == to {
            return Ok(calendar);
        }
        if calendar.changes.len() >= CHANGES_MAX {
            return Err(Invalid(format!("a tenant's calendar can change at most {CHANGES_MAX} times")));
        }
        let mut day = calendar.day_of(fixed_until);
        let mut from = calendar.full_hour_from(fixed_until);
        if start_by(&to, add_days(day, 1)) <= from {
            day = add_days(day, 1);
            from = calendar.full_hour_from(calendar.day_start(day)).max(from);
        }
        let day_start = calendar.day_start(day);
        calendar.changes.push(Change { day, day_start, from, convention: to });
        Ok(calendar)
    }

    fn full_hour_from(&self, instant: Timestamp) -> Timestamp {
        let hour = self.window(&self.period_of(PeriodKind::Hour, instant));
        if hour.start == instant { hour.start } else { hour.end }
    }

    pub fn day_start(&self, day: Date) -> Timestamp {
        match self.changes.iter().rfind(|change| change.day <= day) {
            None => start_by(&self.first, day),
            Some(change) if change.day == day => change.day_start,
            // A move across the date line can leave a day empty, but never makes one run backwards.
            Some(change) => start_by(&change.convention, day).max(change.from),
        }
    }

    pub fn day_window(&self, day: Date) -> Window {
        Window { start: self.day_start(day), end: self.day_start(add_days(day, 1)) }
    }

    pub fn day_of(&self, instant: Timestamp) -> Date {
        // The local date is a few days off at most.
        let mut day = self.offset_at(instant).to_datetime(instant).date().clamp(FIRST_DAY, LAST_DAY);
        while day > FIRST_DAY && instant < self.day_start(day) {
            day = add_days(day, -1);
        }
        while day < LAST_DAY && instant >= self.day_start(add_days(day, 1)) {
            day = add_days(day, 1);
        }
        day
    }

    fn offset_at(&self, instant: Timestamp) -> Offset {
        self.zone_at(instant).rules().to_offset(instant)
    }

    pub fn period_of(&self, kind: PeriodKind, instant: Timestamp) -> Period {
        if kind != PeriodKind::Hour {
            return self.period_on(kind, self.day_of(instant));
        }
        let utc_midnight = |day: Date| Zone::utc().instant(day.into());
        let instant = instant.clamp(utc_midnight(add_days(FIRST_DAY, 1)), utc_midnight(LAST_DAY));
        Period::hour(instant, self.offset_at(instant))
    }

    /// The period that holds a business day, or that day's first hour.
    pub fn period_on(&self, kind: PeriodKind, day: Date) -> Period {
        let day = day.clamp(FIRST_DAY, LAST_DAY);
        match kind {
            PeriodKind::Hour => self.period_of(kind, self.day_start(day)),
            PeriodKind::Day => Period::day(day),
            PeriodKind::Week => {
                let next_thursday = add_days(day, day.weekday().until(Weekday::Thursday).into());
                let has_begun = self.week_start(next_thursday) <= day;
                Period(Label::Week(add_days(next_thursday, if has_begun { 0 } else { -7 })))
            }
            _ => Period::months(kind, day),
        }
    }

    /// A new week start applies only where neither the old nor the new boundary can have passed.
    fn week_start(&self, thursday: Date) -> Date {
        let WeekStart(weekday) = self.latest(|change| change.day <= add_days(thursday, -7)).week_starts;
        add_days(thursday, -i64::from(Weekday::Thursday.since(weekday)))
    }

    /// The first and last business day of a period.
    pub fn days(&self, period: &Period) -> RangeInclusive<Date> {
        let (first, end) = match period.0 {
            Label::Hour(..) => {
                let Window { start, end } = self.window(period);
                return self.day_of(start)..=self.day_of(shifted(end, -NANOSECOND).max(start));
            }
            Label::Day(day) => return day..=day,
            Label::Week(thursday) => (self.week_start(thursday), self.week_start(add_days(thursday, 7))),
            Label::Months(kind, first) => (first, first.saturating_add(Span::new().months(months_in(kind)))),
        };
        first..=add_days(end, -1)
    }

    pub fn window(&self, period: &Period) -> Window {
        if let Label::Hour(start, offset) = period.0 {
            return self.hour_window(start, offset);
        }
        let (first, last) = self.days(period).into_inner();
        Window { start: self.day_start(first), end: self.day_start(add_days(last, 1)) }
    }

    /// The part of the hour in which the offset applied: Lord Howe moves its clocks by half an hour.
    fn hour_window(&self, start: Timestamp, offset: Offset) -> Window {
        let end = shifted(start, HOUR);
        let transition = |zone: &Zone| zone.rules().following(start).next().map(|next| next.timestamp());
        let transitions = [self.zone_at(start), self.zone_at(end)].into_iter().filter_map(transition);
        let moves = self.changes.iter().map(|change| change.from);
        let mut cuts: Vec<_> = transitions.chain(moves).filter(|cut| start < *cut && *cut < end).collect();
        cuts.extend([start, end]);
        cuts.sort_unstable();
        let parts = cuts.windows(2).map(|pair| Window { start: pair[0], end: pair[1] });
        let own_parts = parts.filter(|part| self.offset_at(part.start) == offset);
        own_parts.reduce(|all, part| all.union(&part)).unwrap_or(Window { start, end: start })
    }

    pub fn next(&self, period: &Period) -> Period {
        match period.0 {
            Label::Hour(..) => self.period_of(PeriodKind::Hour, self.window(period).end),
            _ => self.period_on(period.kind(), add_days(*self.days(period).end(), 1)),
        }
    }

    pub fn previous(&self, period: &Period) -> Period {
        match period.0 {
            Label::Hour(..) => {
                self.period_of(PeriodKind::Hour, shifted(self.window(period).start, -NANOSECOND))
            }
            _ => self.period_on(period.kind(), add_days(*self.days(period).start(), -1)),
        }
    }

    /// The period `lag` periods before. Hours count as they elapse, whatever the clocks did.
    pub fn earlier(&self, period: &Period, lag: u32) -> Period {
        let back = -i64::from(lag);
        let day = match period.0 {
            Label::Hour(..) if lag == 1 => return self.previous(period),
            Label::Hour(..) => {
                let start = shifted(self.window(period).start, SignedDuration::from_hours(back));
                return self.period_of(PeriodKind::Hour, start);
            }
            Label::Day(day) => add_days(day, back),
            Label::Week(thursday) => add_days(thursday, 7 * back),
            Label::Months(kind, first) => {
                let months = Span::new().try_months(back * i64::from(months_in(kind)));
                months.map_or(FIRST_DAY, |months| first.saturating_add(months))
            }
        };
        self.period_on(period.kind(), day)
    }

    /// The periods that overlap a window, in order.
    pub fn periods(&self, kind: PeriodKind, window: Window) -> impl Iterator<Item = Period> {
        let first = (window.start < window.end).then(|| self.period_of(kind, window.start));
        let later = move |period: &Period| Some(self.next(period)).filter(|next| next != period);
        std::iter::successors(first, later).take_while(move |period| self.window(period).start < window.end)
    }

    /// Reads a period's label, or any date or time in it.
    pub fn parse_period(&self, kind: PeriodKind, text: &str) -> Result<Period, Invalid> {
        let period = self.parse_any_period(text)?;
        match period.0 {
            _ if period.kind() == kind => Ok(period),
            Label::Hour(..) => Ok(self.period_of(kind, self.window(&period).start)),
            Label::Day(day) if kind != PeriodKind::Hour => Ok(self.period_on(kind, day)),
            _ => {
                let example = self.period_on(kind, *self.days(&period).start());
                Err(Invalid(format!("{} is not one {kind}; name one, such as {example}", quoted(text))))
            }
        }
    }

    /// The window of a label of any kind.
    pub fn parse_window(&self, text: &str) -> Result<Window, Invalid> {
        Ok(self.window(&self.parse_any_period(text)?))
    }

    /// A time stands for the tenant's hour that holds it.
    fn parse_any_period(&self, text: &str) -> Result<Period, Invalid> {
        let text = text.trim();
        let label = text.parse::<Period>();
        let is_ours = |period: &Period| period.kind() != PeriodKind::Hour || !self.window(period).is_empty();
        if label.as_ref().is_ok_and(is_ours) || !text.contains(['T', 't', ' ']) {
            return label;
        }
        let instant = match (text.parse::<Timestamp>(), text.parse::<DateTime>()) {
            (Ok(instant), _) => instant,
            (_, Ok(local)) => {
                let zone = self.zone_of(local);
                zone.rules().to_ambiguous_timestamp(local).unambiguous().map_err(|_| {
                    let example = self.period_of(PeriodKind::Hour, zone.instant(local));
                    Invalid(format!("clocks in {zone} change at {text}; add the offset, as in {example}"))
                })?
            }
            _ => return label,
        };
        Ok(self.period_of(PeriodKind::Hour, instant))
    }
}

fn start_by(convention: &Convention, day: Date) -> Timestamp {
    convention.timezone.instant(day.to_datetime(convention.day_starts))
}

fn add_days(day: Date, days: i64) -> Date {
    day.saturating_add(SignedDuration::from_hours(24 * days))
}

fn shifted(instant: Timestamp, by: SignedDuration) -> Timestamp {
    instant.checked_add(by).unwrap_or(if by.is_negative() { Timestamp::MIN } else { Timestamp::MAX })
}
