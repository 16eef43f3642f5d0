use std::{fmt, str::FromStr};

use jiff::civil::{Time, Weekday};
use serde::{Deserialize, Serialize};

use crate::{
    Invalid, Zone,
    names::{choose, stored_as_text},
    quoted,
};

/// How a tenant cuts time into days and weeks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Convention {
    pub timezone: Zone,
    pub day_starts: Time,
    pub week_starts: WeekStart,
}

impl Convention {
    pub fn new(timezone: Zone) -> Self {
        Self { timezone, day_starts: Time::midnight(), week_starts: WeekStart::default() }
    }
}

impl fmt::Display for Convention {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { timezone, day_starts, week_starts } = self;
        write!(formatter, "{timezone}, days from {}, weeks from {week_starts}", day_starts.strftime("%H:%M"))
    }
}

/// Reads a time of day such as `04:00` or `4:00`.
pub fn parse_clock_time(text: &str) -> Result<Time, Invalid> {
    let time = Time::strptime("%H:%M", text.trim()).or_else(|_| Time::strptime("%H:%M:00", text.trim()));
    time.map_err(|_| Invalid(format!("{} is not a time of day from 00:00 to 23:59", quoted(text))))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WeekStart(pub Weekday);

const WEEKDAYS: [(&str, Weekday); 7] = [
    ("monday", Weekday::Monday),
    ("tuesday", Weekday::Tuesday),
    ("wednesday", Weekday::Wednesday),
    ("thursday", Weekday::Thursday),
    ("friday", Weekday::Friday),
    ("saturday", Weekday::Saturday),
    ("sunday", Weekday::Sunday),
];

impl Default for WeekStart {
    fn default() -> Self {
        Self(Weekday::Monday)
    }
}

impl FromStr for WeekStart {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        choose("day of the week", text, &WEEKDAYS).map(Self)
    }
}

impl fmt::Display for WeekStart {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(WEEKDAYS[self.0.to_monday_zero_offset() as usize].0)
    }
}

stored_as_text!(WeekStart);
