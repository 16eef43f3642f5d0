//! Turns the values of a dimension into small numbers.

use std::{ops::Range, sync::Arc};

use arrow_array::StringArray;
use daybook_model::{Calendar, PeriodKind, instant};

use super::{key, numbering::Numbering};
use crate::{
    batch::{Column, Scratch},
    texts::Texts,
};

/// The code of a missing value.
pub(super) const MISSING: u32 = 0;

/// The kind of period that a dimension such as `time.hour` stands for.
pub(crate) fn period_kind(dimension: &str) -> Option<PeriodKind> {
    dimension.strip_prefix("time.")?.parse().ok()
}

/// A number for each row.
pub(super) enum Codes {
    Same(u32),
    Each(Vec<u32>),
}

impl Codes {
    #[inline]
    pub fn get(&self, row: usize) -> u32 {
        match self {
            Self::Same(code) => *code,
            Self::Each(codes) => codes[row],
        }
    }
}

/// When the rows of a batch took place, in microseconds.
#[derive(Clone, Copy)]
pub(super) enum Times<'a> {
    /// So close together that this instant stands for them all.
    Alike(i64),
    Each(&'a [i64]),
}

impl Times<'_> {
    pub fn map(self, mut code: impl FnMut(i64) -> u32) -> Codes {
        match self {
            Self::Alike(time) => Codes::Same(code(time)),
            Self::Each(times) => Codes::Each(times.iter().map(|&time| code(time)).collect()),
        }
    }
}

/// The values of one dimension, numbered as they were first seen.
pub(super) struct Dimension {
    values: Texts,
    /// It lacks [adopted](Self::adopt) values until it is next needed.
    numbering: Numbering,
    /// The last dictionary seen, which the batches of a segment share, and its entries' codes.
    dictionary: Option<(Arc<StringArray>, Vec<u32>)>,
    /// The periods seen so far in order of time, with their codes.
    periods: Vec<(Range<i64>, u32)>,
}

impl Dimension {
    pub fn new() -> Self {
        let (values, numbering) = Default::default();
        let mut dimension = Self { values, numbering, dictionary: None, periods: Vec::new() };
        dimension.code("");
        dimension
    }

    pub fn values(&self) -> &Texts {
        &self.values
    }

    pub fn into_values(self) -> Texts {
        self.values
    }

    pub fn code(&mut self, text: &str) -> u32 {
        self.number(&[key::of_text(text)], |_, values| values.push(text))[0]
    }

    /// The codes for all the values of another dimension. The first to come keep theirs without being
    /// hashed, as often no others follow.
    pub fn adopt(&mut self, values: &Texts) -> Vec<u32> {
        if self.values.len() > 1 {
            return self.codes_of_texts(values);
        }
        self.values = values.clone();
        (0..values.len() as u32).collect()
    }

    /// `push` is given the place in `keys` of each one that is new.
    fn number(&mut self, keys: &[u128], mut push: impl FnMut(usize, &mut Texts)) -> Vec<u32> {
        let adopted = self.numbering.keys().len()..self.values.len();
        let adopted: Vec<u128> = adopted.map(|code| key::of_text(self.values.get(code))).collect();
        self.numbering.number(&adopted, &mut Vec::new());
        self.numbering.number_new(keys, |place| push(place, &mut self.values))
    }

    pub fn codes_of_texts(&mut self, texts: &Texts) -> Vec<u32> {
        let keys: Vec<u128> = texts.iter().map(key::of_text).collect();
        self.number(&keys, |place, values| values.push(texts.get(place)))
    }

    fn codes_row_by_row(&mut self, column: &Column) -> Vec<u32> {
        let mut scratch = Scratch::default();
        self.number(&key::of_column(column), |row, values| values.push(column.text(row, &mut scratch)))
    }

    pub fn codes_of_column(&mut self, column: Option<&Column>) -> Codes {
        let (column, coded) = match column {
            None => return Codes::Same(MISSING),
            Some(column @ Column::Coded(coded)) => (column, coded),
            Some(column) => return Codes::Each(self.codes_row_by_row(column)),
        };
        let entries = coded.entries();
        let known = self.dictionary.take().filter(|(known, _)| Arc::ptr_eq(known, entries));
        let (dictionary, codes) = known.unwrap_or_else(|| {
            (entries.clone(), self.codes_row_by_row(&Column::Text(StringArray::clone(entries))))
        });
        let by_row = match codes[..] {
            [only] if !column.has_gaps() => Codes::Same(only),
            _ => Codes::Each(Column::look_up(coded, &codes, MISSING)),
        };
        self.dictionary = Some((dictionary, codes));
        by_row
    }

    /// The code of the label of each row's period.
    pub fn codes_of_times(&mut self, times: Times, calendar: &Calendar, kind: PeriodKind) -> Codes {
        let mut last = (0..0, MISSING);
        times.map(|time| {
            if !last.0.contains(&time) {
                last = self.period_at(time, calendar, kind);
            }
            last.1
        })
    }

    fn period_at(&mut self, time: i64, calendar: &Calendar, kind: PeriodKind) -> (Range<i64>, u32) {
        let place = self.periods.partition_point(|(window, _)| window.end <= time);
        if self.periods.get(place).is_none_or(|(window, _)| time < window.start) {
            let period = calendar.period_of(kind, instant(time));
            let code = self.code(&period.to_string());
            self.periods.insert(place, (calendar.window(&period).microseconds(), code));
        }
        self.periods[place].clone()
    }
}
