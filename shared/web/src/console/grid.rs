//! A report's rows as a table that sorts and pages.

use askama::Template;
use daybook_compute::figures::{Heading, Role, Row, TARGET_AVATAR};
use daybook_engine::OfficialReport;
use serde::Deserialize;

use super::{visit::Visit, words};

const PAGE_ROWS: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Arrangement {
    /// A column's key. Without one, the rows keep the report's order.
    sort: String,
    order: String,
    /// From 1.
    page: usize,
}

struct Column {
    label: String,
    is_number: bool,
    link: String,
    /// As `aria-sort` names it.
    order: &'static str,
}

struct Cell {
    text: String,
    is_number: bool,
    link: Option<String>,
}

#[derive(Template)]
#[template(path = "parts/grid.html")]
pub(super) struct Grid {
    columns: Vec<Column>,
    rows: Vec<Vec<Cell>>,
    totals: Vec<Vec<Cell>>,
    place: String,
    previous: Option<String>,
    next: Option<String>,
}

impl Arrangement {
    fn is_descending(&self) -> bool {
        self.order == "descending"
    }

    fn rows_before(&self) -> usize {
        self.page.saturating_sub(1).saturating_mul(PAGE_ROWS)
    }

    /// What asks the API for this page.
    pub fn parameters(&self) -> [(&'static str, String); 4] {
        [
            ("sort", self.sort.clone()),
            ("order", self.order.clone()),
            ("offset", self.rows_before().to_string()),
            ("limit", PAGE_ROWS.to_string()),
        ]
    }

    fn column(&self, visit: &Visit, heading: &Heading) -> Column {
        let name = |is_descending| if is_descending { "descending" } else { "ascending" };
        let is_sorted = heading.key == self.sort;
        let next = if is_sorted {
            !self.is_descending()
        } else {
            matches!(heading.role, Role::Metric | Role::Change)
        };
        let unit = heading.unit.as_ref().map_or_default(|unit| format!(" ({unit})"));
        Column {
            label: words::title(heading.label()) + &unit,
            is_number: heading.role.is_number(),
            link: visit.here_with(&[("sort", &heading.key), ("order", name(next)), ("page", "")]) + "#rows",
            order: if is_sorted { name(self.is_descending()) } else { "none" },
        }
    }
}

fn cell(row: Row, heading: &Heading) -> Cell {
    let text = match (heading.role, row.get(&heading.key)) {
        (Role::Dimension, None) => "(none)".to_owned(),
        (_, None) => words::NO_VALUE.to_owned(),
        (Role::Change, _) => row.number(&heading.key).map_or_default(words::signed),
        (Role::Metric, Some(text)) => words::number(text),
        (_, Some(text)) => text.to_owned(),
    };
    Cell { text, is_number: heading.role.is_number(), link: None }
}

impl Grid {
    /// `drill_down` gives the address of the events behind a row.
    pub fn new(
        visit: &Visit,
        OfficialReport { document, row_count, .. }: &OfficialReport,
        wanted: &Arrangement,
        drill_down: impl Fn(Row) -> Option<String>,
    ) -> Self {
        let has_values = |heading: &Heading| document.rows.iter().any(|row| row.get(&heading.key).is_some());
        let is_shown = |heading: &&Heading| {
            heading.role != Role::Detail || (heading.key != TARGET_AVATAR && has_values(heading))
        };
        let headings: Vec<&Heading> = document.columns.iter().filter(is_shown).collect();
        let named = headings.iter().position(|heading| heading.role == Role::Dimension);
        let line = |row: Row| {
            let mut cells: Vec<Cell> = headings.iter().map(|heading| cell(row, heading)).collect();
            if let Some(cell) = cells.get_mut(named.unwrap_or(0)) {
                cell.link = drill_down(row);
            }
            cells
        };
        let total = |row: Row| {
            let cell = |(place, heading): (usize, &&Heading)| match heading.role {
                Role::Metric | Role::Change | Role::Currency => cell(row, heading),
                _ => Cell {
                    text: if Some(place) == named { "Total" } else { "" }.to_owned(),
                    is_number: false,
                    link: None,
                },
            };
            headings.iter().enumerate().map(cell).collect::<Vec<_>>()
        };
        let (page, pages) = (wanted.page.max(1), row_count.div_ceil(PAGE_ROWS).max(1));
        let first = wanted.rows_before().min(*row_count);
        let to_page = |page: usize| visit.here_with(&[("page", &page.to_string())]) + "#rows";
        Self {
            columns: headings.iter().map(|heading| wanted.column(visit, heading)).collect(),
            rows: document.rows.iter().map(line).collect(),
            totals: document.totals.iter().filter(|_| named.is_some()).map(total).collect(),
            place: format!(
                "Rows {} to {} of {}",
                words::number(first + 1),
                words::number(first + document.rows.len()),
                words::number(row_count)
            ),
            previous: (page > 1).then(|| to_page(pages.min(page - 1))),
            next: (page < pages).then(|| to_page(page + 1)),
        }
    }
}
