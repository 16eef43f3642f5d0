//! What is wrong with an input, where, and what to do about it.

use std::fmt;

use daybook_model::quoted;
use serde::{Deserialize, Serialize};

const PROBLEMS_SHOWN_MAX: usize = 20;
const EXCERPT_CHARACTERS_MAX: usize = 100;

/// Counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Line(u64),
    /// In a workbook or a Parquet file.
    Row(u64),
    /// In JSON that has several events on a line.
    Event(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(formatter, "line {number}"),
            Self::Row(number) => write!(formatter, "row {number}"),
            Self::Event(number) => write!(formatter, "event {number}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub place: Option<Place>,
    pub column: Option<String>,
    pub value: Option<String>,
    /// With a value, this continues the sentence that the value begins.
    pub fault: String,
    pub remedy: String,
}

impl Problem {
    pub(crate) fn new(fault: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { place: None, column: None, value: None, fault: fault.into(), remedy: remedy.into() }
    }

    pub(crate) fn damaged(what: &str, cause: impl fmt::Display) -> Self {
        Self::new(format!("this is not a readable {what} ({cause})"), "download or export it again")
    }

    pub(crate) fn at(self, place: Place) -> Self {
        Self { place: Some(place), ..self }
    }

    pub(crate) fn in_column(self, heading: &str) -> Self {
        Self { column: Some(excerpt(heading)), ..self }
    }

    pub(crate) fn with_value(self, value: &str) -> Self {
        Self { value: (!value.is_empty()).then(|| excerpt(value)), ..self }
    }
}

pub(crate) fn excerpt(text: &str) -> String {
    text.chars().take(EXCERPT_CHARACTERS_MAX).collect()
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.place, self.column.as_deref().map(quoted)) {
            (Some(place), Some(column)) => write!(formatter, "{place}, column {column}: ")?,
            (Some(place), None) => write!(formatter, "{place}: ")?,
            (None, Some(column)) => write!(formatter, "column {column}: ")?,
            (None, None) => {}
        }
        if let Some(value) = &self.value {
            write!(formatter, "{} ", quoted(value))?;
        }
        write!(formatter, "{}; {}", self.fault, self.remedy)
    }
}

/// The earliest problems, and the count of all.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Problems {
    first: Vec<Problem>,
    count: u64,
    /// Kept only for a caller that leaves the faulty rows out and takes the rest.
    #[serde(skip)]
    pub every_place: Option<Vec<Place>>,
}

impl Problems {
    pub fn keeping_every_place() -> Self {
        Self { every_place: Some(Vec::new()), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Describes the problem only if it will be shown, since a file may have millions.
    pub fn add(&mut self, place: Place, describe: impl FnOnce() -> Problem) {
        self.count += 1;
        self.every_place.iter_mut().for_each(|places| places.push(place));
        self.keep(Some(place), || describe().at(place));
    }

    pub fn merge(&mut self, later: Self) {
        self.count += later.count;
        later.first.into_iter().for_each(|problem| self.keep(problem.place, || problem));
    }

    fn keep(&mut self, place: Option<Place>, describe: impl FnOnce() -> Problem) {
        let rank = self.first.partition_point(|problem| problem.place <= place);
        if rank < PROBLEMS_SHOWN_MAX {
            self.first.insert(rank, describe());
            self.first.truncate(PROBLEMS_SHOWN_MAX);
        }
    }

    pub fn refuse(self, file: &str) -> Refusal {
        Refusal { file: file.to_owned(), problems: self.first, count: self.count, unreadable: None }
    }
}

impl FromIterator<Problem> for Problems {
    fn from_iter<All: IntoIterator<Item = Problem>>(all: All) -> Self {
        let mut problems = Self::default();
        for problem in all {
            problems.count += 1;
            problems.keep(problem.place, || problem);
        }
        problems
    }
}

/// Why nothing of an input was taken.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub file: String,
    /// The first of `count` problems.
    pub problems: Vec<Problem>,
    pub count: u64,
    /// The failure of the [`Source`](crate::Source), if that and not the content is the cause.
    pub unreadable: Option<String>,
}

impl Refusal {
    pub(crate) fn of(file: &str, problem: Problem) -> Self {
        Problems::from_iter([problem]).refuse(file)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, problems, count, unreadable } = self;
        match (unreadable, problems.as_slice()) {
            (Some(cause), _) => write!(formatter, "cannot read {file}: {cause}"),
            (None, [only]) => write!(formatter, "{file}: {only}"),
            (None, _) => {
                write!(formatter, "{file} has {count} problems")?;
                if *count > problems.len() as u64 {
                    write!(formatter, "; the first {}", problems.len())?;
                }
                formatter.write_str(":")?;
                problems.iter().try_for_each(|problem| write!(formatter, "\n  {problem}"))
            }
        }
    }
}

impl std::error::Error for Refusal {}
