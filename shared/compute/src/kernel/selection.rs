//! Which rows of a batch each metric takes.

use std::collections::BTreeSet;

use daybook_model::{Aggregate, Condition, Measure, event};

use super::{Question, dimension::Codes};
use crate::batch::{Batch, Column};

/// Rows of a batch, in ascending order.
#[derive(Clone)]
pub(super) enum Rows {
    All,
    Only(Vec<u32>),
}

impl Rows {
    pub fn chosen(answers: &[bool]) -> Self {
        let count = answers.iter().map(|&answer| u32::from(answer)).sum::<u32>() as usize;
        if count == answers.len() {
            return Self::All;
        }
        // Every row is written and only the chosen are kept, since a branch here is unpredictable.
        let (mut rows, mut kept) = (vec![0; count + 1], 0);
        for (row, &answer) in answers.iter().enumerate() {
            rows[kept] = row as u32;
            kept += usize::from(answer);
        }
        rows.truncate(count);
        Self::Only(rows)
    }

    pub fn count(&self, batch: &Batch) -> usize {
        match self {
            Self::All => batch.rows(),
            Self::Only(rows) => rows.len(),
        }
    }

    /// Visits the chosen rows with their groups, of which there is one for every row of the batch.
    #[inline(always)]
    pub fn for_each(&self, groups: &[u32], mut visit: impl FnMut(usize, usize)) {
        match self {
            Self::All => {
                for (row, &group) in groups.iter().enumerate() {
                    visit(row, group as usize);
                }
            }
            Self::Only(rows) => {
                for &row in rows {
                    visit(row as usize, groups[row as usize] as usize);
                }
            }
        }
    }

    /// Like [`Self::for_each`], but from the last row to the first, and until a visit fails.
    #[inline]
    pub fn try_backwards<E>(
        &self,
        groups: &[u32],
        mut visit: impl FnMut(usize, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut visit = |row: usize| visit(row, groups[row] as usize);
        match self {
            Self::All => (0..groups.len()).rev().try_for_each(visit),
            Self::Only(rows) => rows.iter().rev().try_for_each(|&row| visit(row as usize)),
        }
    }
}

/// A yes or no for each row.
#[derive(Clone)]
enum Mask {
    Same(bool),
    Each(Vec<bool>),
}

impl Mask {
    fn of(column: Option<&Column>, holds: impl Fn(&str) -> bool) -> Self {
        let Some(column) = column else {
            return Self::Same(holds(""));
        };
        if let Some(entries) = column.dictionary().filter(|entries| entries.len() <= column.len()) {
            let gap = column.has_gaps().then_some("");
            let mut answers = entries.chain(gap).map(&holds);
            if let Some(first) = answers.next().filter(|&first| answers.all(|answer| answer == first)) {
                return Self::Same(first);
            }
        }
        Self::Each(column.map(holds))
    }

    /// Joins two masks. `decisive` is the answer that wins: false for "and", true for "or".
    fn join(self, other: &Self, decisive: bool) -> Self {
        match (self, other) {
            (Self::Same(answer), _) | (_, &Self::Same(answer)) if answer == decisive => Self::Same(decisive),
            (Self::Same(_), other) => other.clone(),
            (mask, Self::Same(_)) => mask,
            (Self::Each(mut answers), Self::Each(others)) => {
                for (answer, &other) in answers.iter_mut().zip(others) {
                    *answer = if decisive { *answer | other } else { *answer & other };
                }
                Self::Each(answers)
            }
        }
    }

    fn and(self, other: &Self) -> Self {
        self.join(other, false)
    }

    fn or(self, other: &Self) -> Self {
        self.join(other, true)
    }

    fn rows(&self) -> Rows {
        match self {
            Self::Same(true) => Rows::All,
            Self::Same(false) => Rows::Only(Vec::new()),
            Self::Each(answers) => Rows::chosen(answers),
        }
    }
}

/// The rows that one or more metrics take.
struct Selector {
    measure: Measure,
    conditions: Vec<(String, Condition)>,
    lags: BTreeSet<u32>,
}

pub(super) struct Selectors {
    overall: Vec<(String, Condition)>,
    different: Vec<Selector>,
    /// For each measure of the question, its place in `different`.
    places: Vec<usize>,
}

pub(super) struct Selected<'a> {
    /// The rows that at least one metric takes.
    pub any: Rows,
    each: Vec<Rows>,
    places: &'a [usize],
}

impl Selected<'_> {
    /// The rows of each measure of the question.
    pub fn by_measure(&self) -> impl Iterator<Item = &Rows> {
        self.places.iter().map(|&place| &self.each[place])
    }
}

impl Selectors {
    pub fn new(question: &Question) -> Self {
        let (mut different, mut places) = (Vec::<Selector>::new(), Vec::new());
        for (_, measure) in question.measures() {
            let mut conditions: Vec<_> = measure.filter.0.clone().into_iter().collect();
            if let Aggregate::Count(Some(field)) = &measure.aggregate {
                conditions.push((field.clone(), Condition { values: [String::new()].into(), negated: true }));
            }
            if measure.events.is_empty() {
                conditions.push((event::INCREMENT.to_owned(), Condition::one_of([""])));
            }
            let lags = question.lags_of(measure);
            let known = different.iter().position(|known| {
                known.measure.events == measure.events && known.conditions == conditions && known.lags == lags
            });
            places.push(known.unwrap_or_else(|| {
                different.push(Selector { measure: measure.clone(), conditions, lags });
                different.len() - 1
            }));
        }
        Self { overall: question.filter.0.clone().into_iter().collect(), different, places }
    }

    /// Every field that has a say in which rows are taken.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        let conditions = self.different.iter().flat_map(|selector| &selector.conditions).chain(&self.overall);
        conditions.map(|(field, _)| field.as_str()).chain([event::TYPE])
    }

    /// `lags` says in which window each row lies. Without it, time plays no part.
    pub fn select(&self, batch: &Batch, lags: Option<&Codes>) -> Selected<'_> {
        let narrow = |mask: Mask, (field, condition): &(String, Condition)| {
            mask.and(&Mask::of(batch.column(field), |text| condition.matches(Some(text))))
        };
        let overall = self.overall.iter().fold(Mask::Same(true), narrow);
        let mask = |selector: &Selector| {
            let typed = Mask::of(batch.column(event::TYPE), |name| selector.measure.takes(name));
            let timely = match lags {
                None => Mask::Same(true),
                Some(Codes::Same(lag)) => Mask::Same(selector.lags.contains(lag)),
                Some(Codes::Each(lags)) => selector.lags.iter().fold(Mask::Same(false), |timely, wanted| {
                    timely.or(&Mask::Each(lags.iter().map(|lag| lag == wanted).collect()))
                }),
            };
            selector.conditions.iter().fold(typed.and(&timely).and(&overall), narrow)
        };
        let masks: Vec<Mask> = self.different.iter().map(mask).collect();
        let any = masks.iter().fold(Mask::Same(false), Mask::or).rows();
        Selected { any, each: masks.iter().map(Mask::rows).collect(), places: &self.places }
    }
}
