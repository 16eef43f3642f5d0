use std::{fmt, str::FromStr};

use daybook_model::{parse_clock_time, quoted};
use jiff::civil::Time;

use crate::{Error, Kind};

const USUAL_RUNS: u32 = 100;
const RUNS_MAX: u32 = 1000;
const SPELLS_MAX: usize = 24;

/// How many runs a backfill may have open at once, by the tenant's local time of day.
/// `100,02:00-08:00=10` allows ten from 02:00 until 08:00, and a hundred otherwise.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Budget {
    usual: u32,
    spells: Vec<Spell>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Spell {
    from: Time,
    until: Time,
    runs: u32,
}

impl Spell {
    fn parse(text: &str) -> Option<Self> {
        let (times, runs) = text.split_once('=')?;
        let (from, until) = times.split_once('-')?;
        let (from, until) = (parse_clock_time(from.trim()).ok()?, parse_clock_time(until.trim()).ok()?);
        let runs = runs.trim().parse().ok().filter(|runs| *runs <= RUNS_MAX)?;
        (from != until).then_some(Self { from, until, runs })
    }

    fn holds(&self, time: Time) -> bool {
        let crosses_midnight = self.until < self.from;
        if crosses_midnight {
            self.from <= time || time < self.until
        } else {
            self.from <= time && time < self.until
        }
    }
}

impl Budget {
    pub(super) fn at(&self, time: Time) -> usize {
        self.spells.iter().find(|spell| spell.holds(time)).map_or(self.usual, |spell| spell.runs) as usize
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(',');
        let usual = parts.next()?.trim().parse().ok().filter(|runs| *runs <= RUNS_MAX)?;
        let spells: Vec<Spell> = parts.take(SPELLS_MAX + 1).map(Spell::parse).collect::<Option<_>>()?;
        let ever_runs = usual > 0 || spells.iter().any(|spell| spell.runs > 0);
        (ever_runs && spells.len() <= SPELLS_MAX).then_some(Self { usual, spells })
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self { usual: USUAL_RUNS, spells: Vec::new() }
    }
}

impl FromStr for Budget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).ok_or_else(|| {
            Kind::Invalid.because(format!(
                "{} is not a budget; write the runs allowed at once, up to {RUNS_MAX}, as in `100` or `100,02:00-08:00=10`",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.usual)?;
        self.spells.iter().try_for_each(|Spell { from, until, runs }| {
            write!(formatter, ",{}-{}={runs}", from.strftime("%H:%M"), until.strftime("%H:%M"))
        })
    }
}

daybook_model::stored_as_text!(Budget);

impl utoipa::PartialSchema for Budget {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        String::schema()
    }
}

impl utoipa::ToSchema for Budget {}

#[cfg(test)]
mod tests {
    use jiff::civil::time;

    use super::*;

    #[test]
    fn a_spell_may_cross_midnight() {
        let budget: Budget = "50, 22:00-06:00=0, 12:00-13:00=200".parse().unwrap();
        assert_eq!(
            [21, 22, 5, 6, 12, 13].map(|hour| budget.at(time(hour, 0, 0, 0))),
            [50, 0, 0, 50, 200, 50]
        );
        assert_eq!(budget.to_string(), "50,22:00-06:00=0,12:00-13:00=200");
    }

    #[test]
    fn a_budget_that_is_malformed_too_large_or_never_runs_is_refused() {
        for text in ["", "ten", "1001", "0", "0,01:00-02:00=0", "5,01:00=3", "5,01:00-01:00=3"] {
            assert_eq!(text.parse::<Budget>().unwrap_err().kind, Kind::Invalid, "{text}");
        }
    }
}
