//! Written times as instants, once each row's tenant and zone are known.

use daybook_compute::batch::{Batch, Column};
use daybook_model::{event, instant, quoted};
use foldhash::HashMap;
use jiff::{civil::DateTime, tz::Offset};

use super::{
    Origin,
    times::{Moment, Moments, USUAL_ZONE, Zones},
};
use crate::{
    evidence::Choice,
    findings::Findings,
    plan::Plan,
    problems::Problem,
    rows::Rows,
    values::{
        time::{self, DAY, SECOND},
        zone::{self, Occurs, WrittenZone},
    },
};

#[derive(Clone, Copy)]
enum Fault {
    Unread(Moment),
    Zone(u32),
    Ahead,
}

/// Each row's time, and the rows that were given the time of their arrival.
pub(super) struct Instants {
    times: Vec<i64>,
    untimed: Vec<usize>,
}

impl Instants {
    pub fn resolve(
        mut moments: Moments,
        rows: &Rows,
        recipients: Option<&[u32]>,
        origin: Origin,
        plan: &Plan,
        findings: &mut Findings,
    ) -> Self {
        let column_zones = plan.timezone.as_ref().and_then(|name| rows.field(name)).map(|field| {
            field.column.map(|name| if name.is_empty() { USUAL_ZONE } else { moments.zones.number(name) })
        });
        let now = plan.request.now.as_microsecond();
        let mut clocks = Clocks { plan, zones: &moments.zones, steady: HashMap::default(), latest: None };
        let mut instants = Self { times: Vec::with_capacity(rows.len()), untimed: Vec::new() };
        let mut has_serial_days = false;
        for (row, &moment) in moments.rows.iter().enumerate() {
            let recipient = || recipients.map_or(0, |recipients| recipients[row]);
            let row_zone = || column_zones.as_ref().map_or(USUAL_ZONE, |zones| zones[row]);
            has_serial_days |= matches!(moment, Moment::Day(_, true));
            let time = match moment {
                Moment::Instant(time) => Ok(time),
                Moment::Local(local, USUAL_ZONE) => clocks.instant(local, row_zone(), recipient(), findings),
                Moment::Local(local, zone) => clocks.instant(local, zone, recipient(), findings),
                Moment::Day(day, true) if moments.serial_days_are_midnight => {
                    clocks.instant(i64::from(day) * DAY, row_zone(), recipient(), findings)
                }
                Moment::Day(day, _) => Ok(clocks.day_start(day, recipient())),
                Moment::Missing if matches!(origin, Origin::Request) => {
                    instants.untimed.push(row);
                    Ok(now)
                }
                _ => Err(Fault::Unread(moment)),
            };
            let time = time.and_then(|time| if time > now + DAY { Err(Fault::Ahead) } else { Ok(time) });
            instants.times.push(time.unwrap_or_else(|fault| {
                findings.problems.add(rows.place_of(row), || fault.describe(rows, row, &moments.zones, plan));
                now
            }));
        }
        if has_serial_days {
            findings.choices.insert(Choice::SerialDaysAreMidnight(moments.serial_days_are_midnight));
        }
        instants
    }

    pub fn add_to(self, batch: &mut Batch) {
        if !self.untimed.is_empty() {
            let mut marks = vec![""; self.times.len()];
            self.untimed.into_iter().for_each(|row| marks[row] = "1");
            batch.set(event::UNTIMED, marks.into_iter().collect());
        }
        batch.set(event::TIME, Column::integers(self.times));
    }
}

impl Fault {
    fn describe(self, rows: &Rows, row: usize, zones: &Zones, plan: &Plan) -> Problem {
        let parts: Vec<String> =
            plan.time.iter().filter_map(|name| Some(rows.field(name)?.text(row))).collect();
        let text = parts.join(" ");
        let problem = match self {
            Self::Ahead => Problem::new("is more than a day ahead", "correct it, or the clock that wrote it"),
            Self::Zone(number) => {
                let name = zones.get(number).map(|(name, _)| name).or(plan.mapping().timezone.as_ref());
                let name = quoted(name.map_or("", String::as_str));
                let remedy = "write an offset, or name a zone that uses it, as in --timezone America/Chicago";
                Problem::new(
                    format!("is in the zone {name}, which is unknown or has several meanings"),
                    remedy,
                )
            }
            Self::Unread(Moment::Missing) => {
                Problem::new("the time is missing", "fill it in, or remove the row if it is not an event")
            }
            Self::Unread(Moment::OutOfOrder(order)) => Problem::new(
                format!("is not a date in the column's order, {order}"),
                "correct it, or pass the right --date-order",
            ),
            Self::Unread(_) if time::is_clock_alone(&text) => Problem::new(
                "has no date",
                "pass --time-column twice: for the date, then for the time of day",
            ),
            Self::Unread(_) => Problem::new("is not a time", "write it like 2026-06-11T09:30:00+08:00"),
        };
        problem.in_column(&rows.field_or_empty(&plan.time[0]).heading).with_value(text.trim())
    }
}

/// A local day for one recipient in one zone, or with no zone for the start of its business day.
type LocalDay = (i32, u32, Option<u32>);

/// Turns local times into instants, and looks at a zone's rules only once a day.
struct Clocks<'a> {
    plan: &'a Plan,
    zones: &'a Zones,
    /// What to add to a local time, unless the clocks change on that day.
    steady: HashMap<LocalDay, Option<i64>>,
    latest: Option<(LocalDay, Option<i64>)>,
}

impl Clocks<'_> {
    fn instant(
        &mut self,
        local: i64,
        zone: u32,
        recipient: u32,
        findings: &mut Findings,
    ) -> Result<i64, Fault> {
        let day = local.div_euclid(DAY);
        let steady = self.remember((day as i32, recipient, Some(zone)), |clocks| {
            let first = clocks.offset(day * DAY, zone, recipient)?;
            let last = clocks.offset((day + 1) * DAY - 1, zone, recipient)?;
            (first.1 == Occurs::Once && last == first).then_some(-i64::from(first.0) * SECOND)
        });
        if let Some(shift) = steady {
            return Ok(local + shift);
        }
        let (seconds, occurs) = self.offset(local, zone, recipient).ok_or(Fault::Zone(zone))?;
        findings.repeated_times += u64::from(occurs == Occurs::Twice);
        findings.skipped_times += u64::from(occurs == Occurs::Never);
        Ok(local - i64::from(seconds) * SECOND)
    }

    fn day_start(&mut self, day: i32, recipient: u32) -> i64 {
        let start = self.remember((day, recipient, None), |clocks| {
            let date = civil(i64::from(day) * DAY).date();
            Some(clocks.plan.recipient(recipient).calendar.day_start(date).as_microsecond())
        });
        start.unwrap_or_default()
    }

    #[inline]
    fn remember(&mut self, key: LocalDay, work_out: impl FnOnce(&Self) -> Option<i64>) -> Option<i64> {
        match self.latest {
            Some((latest, known)) if latest == key => known,
            _ => {
                let known = self.steady.get(&key).copied().unwrap_or_else(|| work_out(self));
                self.steady.insert(key, known);
                self.latest = Some((key, known));
                known
            }
        }
    }

    fn offset(&self, local: i64, zone: u32, recipient: u32) -> Option<(i32, Occurs)> {
        let local = civil(local);
        let home = match &self.plan.zone {
            Some(WrittenZone::Named(zone)) => zone.rules(),
            _ => self.plan.recipient(recipient).calendar.zone_of(local).rules(),
        };
        match (self.zones.get(zone), &self.plan.zone) {
            (Some((_, own)), _) => own.as_ref()?.offset_at(local, home),
            (None, Some(usual)) => usual.offset_at(local, home),
            (None, None) => Some(zone::offset_in(home, local)),
        }
    }
}

fn civil(local: i64) -> DateTime {
    Offset::UTC.to_datetime(instant(local))
}
