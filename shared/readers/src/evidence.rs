//! Conventions that only a whole column can settle: the decimal mark, a text guard, the date order.
//!
//! Each block chooses by the evidence so far and records its choices. If the whole file's evidence
//! overturns one, the file is read again with that evidence fixed.

use std::collections::{BTreeMap, BTreeSet};

use daybook_compute::batch::{Column, Scratch};
use daybook_model::{DateOrder, DecimalMark, Mapping, event, quoted};
use serde::{Deserialize, Serialize};

use crate::{
    columns,
    plan::Plan,
    problems::{Place, Problem, excerpt},
    rows::{Field, Rows},
    values::{
        guard,
        number::{self, Hint, Shape},
    },
};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Evidence {
    pub times: TimeEvidence,
    /// By field name.
    pub fields: BTreeMap<String, FieldEvidence>,
    /// The file is separated by semicolons, as is usual where `1.234` is over a thousand.
    pub has_semicolons: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Example {
    pub place: Place,
    pub value: String,
}

impl Example {
    fn blame(&self, heading: &str, problem: Problem) -> Problem {
        problem.at(self.place).in_column(heading).with_value(&self.value)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct TimeEvidence {
    /// The dates whose order is not plain to see.
    pub unordered: u64,
    /// How many of them each of [`DateOrder::ALL`] cannot read.
    pub misfits: [u64; 3],
    pub undotted: bool,
    /// A date that two orders read as different days.
    pub ambiguous: Option<Example>,
    /// Some time has a time of day.
    pub has_clock: bool,
    /// Some time has neither an offset nor a zone.
    pub has_local: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct FieldEvidence {
    pub heading: String,
    /// Orders the columns as the file does.
    pub index: usize,
    pub values: u64,
    pub guarded: u64,
    pub numbers: u64,
    pub negatives: u64,
    /// The numbers that are not plain.
    pub dressed: u64,
    proves_point: bool,
    proves_comma: bool,
    /// The format itself says where the decimal point is.
    is_typed: bool,
    ambiguous: Option<Example>,
    /// The first two.
    pub currency_signs: BTreeSet<String>,
}

/// What a block took a convention to be, where that changed what it stored.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Choice {
    DateOrder(DateOrder),
    SerialDaysAreMidnight(bool),
    Guarded(String, bool),
    Mark(String, Option<DecimalMark>),
}

impl Evidence {
    pub fn merge(&mut self, later: &Self) {
        self.times.merge(&later.times);
        self.has_semicolons |= later.has_semicolons;
        let known = self.fields.len();
        for (name, field) in &later.fields {
            let index = known + field.index;
            let first = || FieldEvidence { heading: field.heading.clone(), index, ..Default::default() };
            self.fields.entry(name.clone()).or_insert_with(first).merge(field);
        }
    }

    pub fn upholds(&self, choice: &Choice, mapping: &Mapping) -> bool {
        match choice {
            Choice::DateOrder(order) => self.times.order(mapping).0 == *order,
            Choice::SerialDaysAreMidnight(midnight) => self.times.has_clock == *midnight,
            Choice::Guarded(name, guarded) => self.is_guarded(name) == *guarded,
            Choice::Mark(name, mark) => self.mark(name, mapping) == *mark,
        }
    }

    pub fn is_guarded(&self, name: &str) -> bool {
        self.fields.get(name).is_some_and(|field| field.guarded > 0 && field.guarded == field.values)
    }

    /// The mark by which the field's numbers are made plain, or none if its values stay as written.
    pub fn mark(&self, name: &str, mapping: &Mapping) -> Option<DecimalMark> {
        let field = self.fields.get(name).filter(|field| field.holds_numbers())?;
        match (mapping.decimal_mark, field.proves_point, field.proves_comma) {
            _ if field.is_typed => (field.dressed == 0 || !field.proves_comma).then_some(DecimalMark::Point),
            (Some(mark), ..) => Some(mark),
            (None, true, true) => None,
            _ => Some(field.proven_mark().or_else(|| self.shared_mark()).unwrap_or(DecimalMark::Point)),
        }
    }

    /// The mark that some columns of numbers prove, if none proves the other.
    fn shared_mark(&self) -> Option<DecimalMark> {
        let written = self.fields.values().filter(|field| field.holds_numbers() && !field.is_typed);
        let mut marks = written.filter_map(FieldEvidence::proven_mark);
        let first = marks.next()?;
        marks.all(|mark| mark == first).then_some(first)
    }

    /// What the whole file leaves open.
    pub fn doubts(&self, plan: &Plan) -> Vec<Problem> {
        let numbers = self.fields.values().filter(|field| field.holds_numbers());
        let has_currencies = self.fields.get(&plan.currency).is_some_and(|field| field.values > 0);
        let mut doubts: Vec<Problem> = numbers.clone().filter_map(|field| self.doubt(field, plan)).collect();
        doubts.extend(numbers.filter(|_| !has_currencies).filter_map(FieldEvidence::mixed_currencies));
        if let (Some(example), (_, false)) = (&self.times.ambiguous, self.times.order(plan.mapping())) {
            let orders = DateOrder::ALL.iter().zip(self.times.misfits).filter(|(_, misfits)| *misfits == 0);
            let flags: Vec<String> = orders.map(|(order, _)| format!("--date-order {order}")).collect();
            let fault = "can be read as different days, and no date in the column settles which";
            let heading = self.fields.get(&plan.time[0]).map_or(event::TIME, |field| &field.heading);
            doubts.push(example.blame(heading, Problem::new(fault, format!("pass {}", flags.join(" or ")))));
        }
        doubts
    }

    fn doubt(&self, field: &FieldEvidence, plan: &Plan) -> Option<Problem> {
        let example = field.ambiguous.as_ref().filter(|_| !field.is_typed)?;
        let fault = match (plan.mapping().decimal_mark, field.proves_point, field.proves_comma) {
            (Some(DecimalMark::Comma), true, false) => {
                let fault = "would be read by a decimal comma, but other values have a decimal point";
                return Some(example.blame(&field.heading, Problem::new(fault, "correct --decimal-mark")));
            }
            (None, true, true) => "is ambiguous, as the column has both decimal points and decimal commas",
            (None, false, false) if self.shared_mark().is_none() && self.may_group(field) => {
                "may have a decimal mark or a thousands mark, and no other value settles which"
            }
            _ => return None,
        };
        Some(example.blame(&field.heading, Problem::new(fault, "pass --decimal-mark . or --decimal-mark ,")))
    }

    /// A program's `1.234` is a fraction, unless the file bears other signs of a decimal comma.
    fn may_group(&self, field: &FieldEvidence) -> bool {
        field.dressed > 0
            || self.has_semicolons
            || self.fields.values().any(|other| other.holds_numbers() && other.proves_comma)
    }
}

impl TimeEvidence {
    pub fn merge(&mut self, later: &Self) {
        self.unordered += later.unordered;
        self.misfits.iter_mut().zip(later.misfits).for_each(|(misfits, more)| *misfits += more);
        self.undotted |= later.undotted;
        self.ambiguous = self.ambiguous.take().or_else(|| later.ambiguous.clone());
        self.has_clock |= later.has_clock;
        self.has_local |= later.has_local;
    }

    /// The order that reads the most dates, and whether it is settled. Dots put the day first.
    pub fn order(&self, mapping: &Mapping) -> (DateOrder, bool) {
        if let Some(order) = mapping.date_order {
            return (order, true);
        }
        let best = (0..self.misfits.len()).min_by_key(|index| self.misfits[*index]).unwrap_or(0);
        let fitting = self.misfits.iter().filter(|misfits| **misfits == 0).count();
        (DateOrder::ALL[best], fitting < 2 || !self.undotted && self.misfits[0] == 0)
    }
}

impl FieldEvidence {
    pub fn gather(rows: &Rows, index: usize, plan: &Plan) -> Self {
        let field @ Field { name, column, .. } = &rows.fields[index];
        let values = columns::count_filled(column) as u64;
        let mut evidence = Self { heading: field.heading.clone(), index, values, ..Self::default() };
        let may_hold_numbers = !plan.is_label(name) && !plan.time.contains(name);
        let may_matter =
            |first: u8| guard::may_begin(first) || may_hold_numbers && !first.is_ascii_lowercase();
        let mut ambiguous = None;
        match column {
            _ if values == 0 || plan.time.contains(name) => {}
            Column::Number { units, scale } if may_hold_numbers && *scale != 3 => {
                evidence.numbers = values;
                evidence.negatives = units.values().iter().filter(|units| **units < 0).count() as u64;
                evidence.proves_point = *scale > 0;
            }
            Column::Coded(_) | Column::Text(_) if !columns::any_begins(column, may_matter) => {}
            _ => columns::tally(column, |text, count| {
                evidence.guarded += if guard::inside(text).is_some() { count } else { 0 };
                if let Some(shape) = may_hold_numbers.then(|| number::shape(text)).flatten() {
                    evidence.count_number(shape, count);
                    if shape.hint == Hint::Ambiguous && ambiguous.is_none() {
                        ambiguous = Some(text.to_owned());
                    }
                }
            }),
        }
        evidence.is_typed = field.is_typed && evidence.numbers > 0;
        evidence.guarded = if rows.sheet.is_some() { evidence.guarded } else { 0 };
        evidence.ambiguous = ambiguous.and_then(|value| {
            let mut scratch = Scratch::default();
            let row = (0..column.len()).find(|row| column.text(*row, &mut scratch) == value)?;
            Some(Example { place: rows.place_of(row), value: excerpt(&value) })
        });
        evidence
    }

    #[inline]
    fn count_number(&mut self, shape: Shape, count: u64) {
        self.numbers += count;
        self.negatives += if shape.is_negative { count } else { 0 };
        self.dressed += if shape.is_plain { 0 } else { count };
        self.proves_point |= shape.hint == Hint::Proves(DecimalMark::Point);
        self.proves_comma |= shape.hint == Hint::Proves(DecimalMark::Comma);
        if let Some(sign) = shape.currency_sign {
            self.note_sign(sign);
        }
    }

    fn note_sign(&mut self, sign: &str) {
        if self.currency_signs.len() < 2 && !self.currency_signs.contains(sign) {
            self.currency_signs.insert(sign.to_owned());
        }
    }

    fn merge(&mut self, later: &Self) {
        self.values += later.values;
        self.guarded += later.guarded;
        self.numbers += later.numbers;
        self.negatives += later.negatives;
        self.dressed += later.dressed;
        self.proves_point |= later.proves_point;
        self.proves_comma |= later.proves_comma;
        self.is_typed |= later.is_typed;
        self.ambiguous = self.ambiguous.take().or_else(|| later.ambiguous.clone());
        later.currency_signs.iter().for_each(|sign| self.note_sign(sign));
    }

    /// Half is enough, so that an `n/a` does not change how the other values are stored.
    pub fn holds_numbers(&self) -> bool {
        self.numbers > 0 && self.numbers * 2 >= self.values
    }

    pub fn has_fractions(&self) -> bool {
        self.proves_point || self.proves_comma || self.ambiguous.is_some()
    }

    /// Whether a mark makes a difference to how these values are stored.
    pub fn depends_on_mark(&self) -> bool {
        self.dressed > 0 || self.ambiguous.is_some()
    }

    pub fn is_changed_by(&self, mark: DecimalMark) -> bool {
        self.dressed > 0 || self.ambiguous.is_some() && mark == DecimalMark::Comma
    }

    fn proven_mark(&self) -> Option<DecimalMark> {
        match (self.proves_point, self.proves_comma) {
            (true, false) => Some(DecimalMark::Point),
            (false, true) => Some(DecimalMark::Comma),
            _ => None,
        }
    }

    fn mixed_currencies(&self) -> Option<Problem> {
        let signs: Vec<String> = self.currency_signs.iter().map(|sign| quoted(sign)).collect();
        let fault = format!("there are amounts in {}, which must not be added", signs.join(" and in "));
        let remedy = "give each row's currency in a column, and name it with --currency-column";
        (signs.len() > 1).then(|| Problem::new(fault, remedy).in_column(&self.heading))
    }
}
