//! Calendar labels. A label means the same to every tenant; its window is the tenant's own.

use std::{fmt, str::FromStr};

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, ISOWeekDate, Weekday, date},
    fmt::temporal::Pieces,
    tz::Offset,
};

use crate::{
    Invalid,
    names::{choose, stored_as_text},
    quoted,
};

/// Days are held to this range, so that no arithmetic on them or their neighbours can fail.
pub(super) const FIRST_DAY: Date = date(1, 1, 1);
pub(super) const LAST_DAY: Date = date(9997, 12, 31);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(rename_all = "lowercase")]
pub enum PeriodKind {
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

const KINDS: [(&str, PeriodKind); 6] = [
    ("hour", PeriodKind::Hour),
    ("day", PeriodKind::Day),
    ("week", PeriodKind::Week),
    ("month", PeriodKind::Month),
    ("quarter", PeriodKind::Quarter),
    ("year", PeriodKind::Year),
];

impl PeriodKind {
    pub(super) fn example(self) -> &'static str {
        match self {
            Self::Hour => "2026-06-11T09+08:00",
            Self::Day => "2026-06-11",
            Self::Week => "2026-W24",
            Self::Month => "2026-06",
            Self::Quarter => "2026-Q2",
            Self::Year => "2026",
        }
    }
}

impl FromStr for PeriodKind {
    type Err = Invalid;

    /// Also takes `daily`, `monthly` and the like.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let noun = text.replace("daily", "day");
        choose("period", noun.trim_end_matches("ly"), &KINDS).or_else(|_| choose("period", text, &KINDS))
    }
}

impl fmt::Display for PeriodKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(KINDS[*self as usize].0)
    }
}

stored_as_text!(PeriodKind);

/// Periods of one kind compare in order of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Period(pub(super) Label);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Label {
    /// The instant at which a clock with this offset shows the full hour.
    Hour(Timestamp, Offset),
    Day(Date),
    /// The week's Thursday. As in ISO 8601 it gives the number, on whichever day the week starts.
    Week(Date),
    /// A month, a quarter or a year, by its first day.
    Months(PeriodKind, Date),
}

impl Period {
    pub fn day(day: Date) -> Self {
        Self(Label::Day(day.clamp(FIRST_DAY, LAST_DAY)))
    }

    pub(super) fn hour(instant: Timestamp, offset: Offset) -> Self {
        let clock = offset.to_datetime(instant).time();
        let past = SignedDuration::new(
            i64::from(clock.minute()) * 60 + i64::from(clock.second()),
            clock.subsec_nanosecond(),
        );
        Self(Label::Hour(super::shifted(instant, -past), offset))
    }

    pub(super) fn months(kind: PeriodKind, day: Date) -> Self {
        let day = day.clamp(FIRST_DAY, LAST_DAY);
        let first_month = day.month() - (day.month() - 1) % months_in(kind);
        Self(Label::Months(kind, date(day.year(), first_month, 1)))
    }

    pub fn kind(&self) -> PeriodKind {
        match self.0 {
            Label::Hour(..) => PeriodKind::Hour,
            Label::Day(_) => PeriodKind::Day,
            Label::Week(_) => PeriodKind::Week,
            Label::Months(kind, _) => kind,
        }
    }

    fn parse_hour(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        let offset = match pieces.offset()? {
            jiff::fmt::temporal::PiecesOffset::Numeric(numeric) => numeric.offset(),
            _ => Offset::UTC,
        };
        let day = Some(pieces.date()).filter(|day| (FIRST_DAY..=LAST_DAY).contains(day))?;
        let time = pieces.time().filter(|time| time.minute() == 0 && time.second() == 0)?;
        Some(Self::hour(offset.to_timestamp(day.to_datetime(time)).ok()?, offset))
    }

    fn parse_days(text: &str) -> Option<Self> {
        let parts: Vec<&str> = text.splitn(3, '-').collect();
        let year = Some(parts[0]).filter(|year| year.len() == 4)?.parse().ok()?;
        let on =
            |month, day| Date::new(year, month, day).ok().filter(|day| (FIRST_DAY..=LAST_DAY).contains(day));
        Some(match parts[1..] {
            [] => Self::months(PeriodKind::Year, on(1, 1)?),
            [month, day] => Self::day(on(month.parse().ok()?, day.parse().ok()?)?),
            [week] if week.starts_with(['W', 'w']) => {
                let week = ISOWeekDate::new(on(1, 1)?.year(), week[1..].parse().ok()?, Weekday::Thursday);
                Self(Label::Week(week.ok()?.date()))
            }
            [quarter] if quarter.starts_with(['Q', 'q']) => {
                Self::months(PeriodKind::Quarter, on(quarter[1..].parse::<i8>().ok()?.checked_mul(3)?, 1)?)
            }
            _ => Self::months(PeriodKind::Month, on(parts[1].parse().ok()?, 1)?),
        })
    }
}

pub(super) fn months_in(kind: PeriodKind) -> i8 {
    match kind {
        PeriodKind::Year => 12,
        PeriodKind::Quarter => 3,
        _ => 1,
    }
}

impl FromStr for Period {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::parse_days(text.trim()).or_else(|| Self::parse_hour(text.trim())).ok_or_else(|| {
            let examples = KINDS.map(|(_, kind)| kind.example()).join(", ");
            Invalid(format!("{} is not a date or a period; write one like {examples}", quoted(text)))
        })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let label = match self.0 {
            Label::Hour(start, offset) => {
                let local = start.to_zoned_datetime(offset.to_time_zone());
                local.strftime("%Y-%m-%dT%H%:z").to_string()
            }
            Label::Day(day) => day.to_string(),
            Label::Week(thursday) => thursday.strftime("%G-W%V").to_string(),
            Label::Months(PeriodKind::Year, first) => first.strftime("%Y").to_string(),
            Label::Months(PeriodKind::Quarter, first) => first.strftime("%Y-Q%q").to_string(),
            Label::Months(_, first) => first.strftime("%Y-%m").to_string(),
        };
        formatter.pad(&label)
    }
}

stored_as_text!(Period);

impl utoipa::PartialSchema for Period {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        String::schema()
    }
}

impl utoipa::ToSchema for Period {}
