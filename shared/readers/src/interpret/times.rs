//! The time column as it is written.

use daybook_compute::batch::Scratch;
use daybook_model::DateOrder;
use foldhash::HashMap;

use super::Origin;
use crate::{
    evidence::{Choice, Example, TimeEvidence},
    findings::Findings,
    plan::Plan,
    problems::excerpt,
    rows::Rows,
    values::{
        guard,
        time::{self, DAY, SECOND, Suffix, UnorderedDay, WrittenDay, WrittenTime},
        zone::WrittenZone,
    },
};

/// The zone of a time that names none.
pub(super) const USUAL_ZONE: u32 = 0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Moment {
    Instant(i64),
    /// Microseconds on a local clock, and the number of the zone.
    Local(i64, u32),
    /// A date alone, and whether it is from a spreadsheet, where midnight looks the same.
    Day(i32, bool),
    Missing,
    Malformed,
    /// The column's date order does not read it.
    OutOfOrder(DateOrder),
}

pub(super) struct Moments {
    pub rows: Vec<Moment>,
    pub zones: Zones,
    pub serial_days_are_midnight: bool,
}

impl Moments {
    pub fn is_timeless(&self, row: usize) -> bool {
        matches!(self.rows[row], Moment::Missing | Moment::Malformed)
    }
}

/// The different zones that a block names, numbered from 1.
#[derive(Default)]
pub(super) struct Zones {
    numbers: HashMap<String, u32>,
    written: Vec<(String, Option<WrittenZone>)>,
}

impl Zones {
    pub fn number(&mut self, name: &str) -> u32 {
        /// Looking up a name that is no zone is slow, and there are only so many zones.
        const KNOWN_MAX: usize = 1000;
        if let Some(number) = self.numbers.get(name) {
            return *number;
        }
        let zone = (self.written.len() < KNOWN_MAX).then(|| WrittenZone::parse(name).ok()).flatten();
        self.written.push((name.to_owned(), zone));
        self.numbers.insert(name.to_owned(), self.written.len() as u32);
        self.written.len() as u32
    }

    pub fn get(&self, number: u32) -> Option<&(String, Option<WrittenZone>)> {
        self.written.get(number.checked_sub(1)? as usize)
    }
}

pub(super) fn read(rows: &Rows, origin: Origin, plan: &Plan, findings: &mut Findings) -> Moments {
    let Origin::File(prior) = origin else { return Pass::new(rows, None, plan).run().0 };
    let guess = prior.with(&findings.evidence).times.order(plan.mapping()).0;
    let (mut moments, own) = Pass::new(rows, Some(guess), plan).run();
    findings.evidence.times = own;
    let known = prior.with(&findings.evidence);
    let order = known.times.order(plan.mapping()).0;
    if findings.evidence.times.unordered > 0 {
        findings.choices.insert(Choice::DateOrder(order));
        if order != guess {
            moments = Pass::new(rows, Some(order), plan).run().0;
        }
    }
    moments.serial_days_are_midnight = known.times.has_clock;
    moments
}

/// One reading of the time column, by one date order. A request has none.
struct Pass<'a> {
    rows: &'a Rows,
    plan: &'a Plan,
    order: Option<DateOrder>,
    is_typed: bool,
    evidence: TimeEvidence,
    zones: Zones,
}

impl<'a> Pass<'a> {
    fn new(rows: &'a Rows, order: Option<DateOrder>, plan: &'a Plan) -> Self {
        let is_typed = rows.sheet.is_some() && rows.field(&plan.time[0]).is_some_and(|field| field.is_typed);
        Self { rows, plan, order, is_typed, evidence: TimeEvidence::default(), zones: Zones::default() }
    }

    fn run(mut self) -> (Moments, TimeEvidence) {
        let (rows, mut scratch) = (self.rows, <[Scratch; 2]>::default());
        let dates = &rows.field_or_empty(&self.plan.time[0]).column;
        let clocks = self.plan.time.get(1).map(|name| rows.field_or_empty(name));
        let mut joined = String::new();
        let moments = (0..rows.len()).map(|row| {
            let [date_scratch, clock_scratch] = &mut scratch;
            let date = dates.text(row, date_scratch);
            let Some(clocks) = &clocks else { return self.moment(date, row) };
            let (date, clock) = (guard::strip(date), guard::strip(clocks.column.text(row, clock_scratch)));
            joined.clear();
            joined.extend([date, if clock.is_empty() { "" } else { " " }, clock]);
            self.moment(&joined, row)
        });
        let rows = moments.collect();
        (Moments { rows, zones: self.zones, serial_days_are_midnight: false }, self.evidence)
    }

    #[inline]
    fn moment(&mut self, text: &str, row: usize) -> Moment {
        let text = guard::strip(text);
        match time::parse_iso(text) {
            Some((local, offset)) => self.timed(local, offset.map_or(Suffix::None, Suffix::Offset)),
            None if text.is_empty() => Moment::Missing,
            None => time::parse(text).map_or(Moment::Malformed, |written| self.settle(written, text, row)),
        }
    }

    fn settle(&mut self, WrittenTime { day, clock, suffix }: WrittenTime, text: &str, row: usize) -> Moment {
        let (day, is_serial) = match (day, self.order) {
            (WrittenDay::Known(day), _) => (day, self.is_typed),
            (_, None) => return Moment::Malformed,
            (WrittenDay::Serial(day), _) => (day, true),
            (WrittenDay::Unordered(day), Some(order)) => {
                self.weigh(day, text, row);
                let Some(day) = day.read(order) else { return Moment::OutOfOrder(order) };
                (day, false)
            }
        };
        clock.map_or(Moment::Day(day, is_serial), |clock| self.timed(i64::from(day) * DAY + clock, suffix))
    }

    #[inline]
    fn timed(&mut self, local: i64, suffix: Suffix) -> Moment {
        self.evidence.has_clock = true;
        match suffix {
            Suffix::Offset(seconds) => Moment::Instant(local - i64::from(seconds) * SECOND),
            Suffix::Zone(name) => Moment::Local(local, self.zones.number(name)),
            Suffix::None => {
                self.evidence.has_local = true;
                Moment::Local(local, USUAL_ZONE)
            }
        }
    }

    fn weigh(&mut self, day: UnorderedDay, text: &str, row: usize) {
        // `31/01/23` could be a day of 2031, but that has not come yet.
        let tomorrow = self.plan.request.now.as_microsecond() / DAY + 1;
        let is_possible = |order, day: &i32| order != DateOrder::Ymd || i64::from(*day) <= tomorrow;
        let readings = DateOrder::ALL.map(|order| day.read(order).filter(|day| is_possible(order, day)));
        let evidence = &mut self.evidence;
        evidence.unordered += 1;
        evidence.undotted |= !day.is_dotted;
        evidence
            .misfits
            .iter_mut()
            .zip(readings)
            .for_each(|(misfits, day)| *misfits += u64::from(day.is_none()));
        if evidence.ambiguous.is_none() && readings.iter().flatten().min() != readings.iter().flatten().max()
        {
            evidence.ambiguous = Some(Example { place: self.rows.place_of(row), value: excerpt(text) });
        }
    }
}
