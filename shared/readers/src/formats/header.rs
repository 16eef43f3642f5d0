//! Finding the header among the first rows of a CSV file or a sheet.

use crate::{
    columns,
    findings::Findings,
    limits::NAME_BYTES_MAX,
    plan::Plan,
    problems::{Place, Problem},
    rows::{FieldBuilder, field_names},
    values::{guard, number, time},
};

/// A row's number and its cells.
pub(super) type Record = (u64, Vec<String>);

pub(super) struct Header {
    /// Up to the last column that has a name.
    pub headings: Vec<String>,
    pub names: Vec<String>,
}

/// A row that may be the header. Of two, the greater is the likelier.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Likelihood {
    pub names_the_time: bool,
    is_all_words: bool,
    pub names: usize,
}

/// The likeliest row, and the first of several. The search ends where data begins.
pub(super) fn find(records: &[Record], plan: &Plan) -> Option<(usize, Likelihood)> {
    let mut best: Option<(usize, Likelihood)> = None;
    let mut time_index = None;
    for (index, (_, cells)) in records.iter().enumerate() {
        let names = cells.iter().filter(|cell| !cell.is_empty());
        let is_wide =
            best.is_some_and(|(_, best)| best.is_all_words && names.clone().count() * 2 > best.names);
        if is_wide && time_index.and_then(|at: usize| time::parse(cells.get(at)?)).is_some() {
            break;
        }
        let is_time = |cell: &String| {
            cell.len() <= NAME_BYTES_MAX && columns::field_name(guard::strip(cell)) == plan.time[0]
        };
        let named_at = cells.iter().position(is_time);
        let likelihood = Likelihood {
            names_the_time: named_at.is_some(),
            is_all_words: names.clone().all(|cell| !number::is_number(cell) && !time::is_spelled_time(cell)),
            names: names.count(),
        };
        if likelihood.names > 0 && best.is_none_or(|(_, best)| likelihood > best) {
            (best, time_index) = (Some((index, likelihood)), named_at);
        }
    }
    best
}

impl Header {
    /// Takes the last record as the header, and those above it as titles.
    pub fn new(
        records: &[Record],
        place: fn(u64) -> Place,
        findings: &mut Findings,
    ) -> Result<Self, Problem> {
        let Some(((line, cells), titles)) = records.split_last() else { return Err(no_rows()) };
        for (line, cells) in titles.iter().filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty())) {
            findings.skip(place(*line), "title", cells);
        }
        let width = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let headings: Vec<String> = cells[..width].iter().map(|cell| guard::strip(cell).to_owned()).collect();
        let names = field_names(&headings).map_err(|problem| problem.at(place(*line)))?;
        Ok(Self { headings, names })
    }

    pub fn width(&self) -> usize {
        self.names.len()
    }

    pub fn builders(&self, rows: usize, plan: &Plan) -> Vec<FieldBuilder> {
        let columns = self.headings.iter().zip(&self.names);
        columns.map(|(heading, name)| FieldBuilder::new(heading, name, rows, plan)).collect()
    }
}

pub(super) fn no_rows() -> Problem {
    Problem::new("the file has no header and no rows", "export it again")
}
