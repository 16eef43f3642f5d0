//! A report's rows as a table that sorts and pages.

use askama::Template;
use daybook_compute::{
    artifact::Document,
    figures::{Heading, Role, Row, TARGET_AVATAR},
};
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

    /// Rows without a value come last in either order.
    fn order_of(&self, document: &Document) -> Vec<usize> {
        let mut places: Vec<usize> = (0..document.rows.len()).collect();
        let Some(heading) = document.columns.iter().find(|heading| heading.key == self.sort) else {
            return places;
        };
        let value = |row| {
            let number = heading.role.is_number().then(|| Row::number(row, &heading.key));
            (number, Row::get(row, &heading.key))
        };
        let values: Vec<_> = document.rows.iter().map(value).collect();
        places.sort_by(|first, second| {
            let (first, second) = (&values[*first], &values[*second]);
            let order = if self.is_descending() { second.cmp(first) } else { first.cmp(second) };
            first.1.is_none().cmp(&second.1.is_none()).then(order)
        });
        places
    }

    fn column(&self, visit: &Visit, heading: &Heading) -> Column {
        let name = |is_descending| if is_descending { "descending" } else { "ascending" };
        let is_sorted = heading.key == self.sort;
        let next = if is_sorted {
            !self.is_descending()
        } else {
            matches!(heading.role, Role::Metric | Role::Change)
        };
        let unit = heading.unit.as_ref().map(|unit| format!(" ({unit})")).unwrap_or_default();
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
        (Role::Change, _) => row.number(&heading.key).map(words::signed).unwrap_or_default(),
        (Role::Metric, Some(text)) => words::number(text),
        (_, Some(text)) => text.to_owned(),
    };
    Cell { text, is_number: heading.role.is_number(), link: None }
}

impl Grid {
    /// `drill_down` gives the address of the events behind a row.
    pub fn new(
        visit: &Visit,
        document: &Document,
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
        let count = document.rows.len();
        let pages = count.div_ceil(PAGE_ROWS).max(1);
        let page = wanted.page.clamp(1, pages);
        let (first, last) = ((page - 1) * PAGE_ROWS, count.min(page * PAGE_ROWS));
        let to_page = |page: usize| visit.here_with(&[("page", &page.to_string())]) + "#rows";
        Self {
            columns: headings.iter().map(|heading| wanted.column(visit, heading)).collect(),
            rows: wanted.order_of(document)[first..last]
                .iter()
                .map(|place| line(document.rows.row(*place)))
                .collect(),
            totals: document.totals.iter().filter(|_| named.is_some()).map(total).collect(),
            place: format!(
                "Rows {} to {} of {}",
                words::number(first + 1),
                words::number(last),
                words::number(count)
            ),
            previous: (page > 1).then(|| to_page(page - 1)),
            next: (page < pages).then(|| to_page(page + 1)),
        }
    }
}
