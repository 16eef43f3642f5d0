//! Rows and totals as a table for people.

use daybook_compute::{
    artifact::ZonedWindow,
    figures::{self, Heading, Role, Row},
};
use daybook_model::Zone;
use jiff::Timestamp;

use crate::table::Table;

/// Without dimensions the rows would only repeat the totals, so those stand alone.
pub fn table(columns: &[Heading], rows: &figures::Table, totals: &figures::Table) -> Table {
    let is_used = |heading: &&Heading| {
        heading.role != Role::Detail || rows.iter().any(|row| row.get(&heading.key).is_some())
    };
    let columns: Vec<&Heading> = columns.iter().filter(is_used).collect();
    let mut table = columns
        .iter()
        .fold(Table::default(), |table, heading| table.column(&label(heading), heading.role.is_number()));
    let first_dimension = columns.iter().position(|heading| heading.role == Role::Dimension);
    if first_dimension.is_some() && !rows.is_empty() {
        rows.iter().for_each(|row| table.row(columns.iter().map(|heading| cell(row, heading))));
        table.rule();
    }
    for total in totals.iter() {
        table.row(columns.iter().enumerate().map(|(place, heading)| match heading.role {
            Role::Dimension if Some(place) == first_dimension => "total",
            Role::Dimension | Role::Rank | Role::Detail => "",
            _ => cell(total, heading),
        }));
    }
    table
}

fn label(heading: &Heading) -> String {
    heading
        .unit
        .as_ref()
        .map_or_else(|| heading.label().to_owned(), |unit| format!("{} ({unit})", heading.label()))
}

fn cell<'a>(row: Row<'a>, heading: &Heading) -> &'a str {
    row.get(&heading.key).unwrap_or(if heading.role == Role::Detail { "" } else { "null" })
}

/// In the tenant's own time.
pub fn window(window: &ZonedWindow) -> String {
    let zone = Zone::named(&window.timezone).unwrap_or_else(|_| Zone::utc());
    let local = |instant: Timestamp| zone.rules().to_datetime(instant).strftime("%Y-%m-%d %H:%M").to_string();
    format!("{} to {} {}", local(window.start), local(window.end), zone.name())
}
