//! Tables whose columns line up on a terminal, whatever script they hold.

use std::{
    fmt::{self, Display, Formatter},
    iter::repeat_n,
};

use unicode_width::UnicodeWidthStr;

use crate::output::harmless;

const GAP_WIDTH: usize = 2;
/// No [`harmless`] text has it.
const CELL_END: char = '\0';

#[derive(Default)]
pub struct Table {
    columns: Vec<Column>,
    lines: Vec<Line>,
}

enum Line {
    /// Each ends with [`CELL_END`].
    Cells(String),
    Rule,
}

#[derive(Default)]
struct Column {
    heading: String,
    holds_numbers: bool,
    /// Of the text, or of the numbers up to their point.
    width: usize,
    fraction_width: usize,
}

impl Column {
    fn split<'a>(&self, cell: &'a str) -> (&'a str, &'a str) {
        cell.split_at(cell.find('.').filter(|_| self.holds_numbers).unwrap_or(cell.len()))
    }

    fn full_width(&self) -> usize {
        self.heading.width().max(self.width + self.fraction_width)
    }

    fn pad(&self, line: &mut String, text: &str, trailing: usize) {
        let spare = self.full_width().saturating_sub(text.width());
        let leading = if self.holds_numbers { spare.saturating_sub(trailing) } else { 0 };
        line.extend(repeat_n(' ', leading));
        line.push_str(text);
        line.extend(repeat_n(' ', spare - leading + GAP_WIDTH));
    }
}

impl Table {
    pub fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        headings.into_iter().fold(Self::default(), |table, heading| table.column(heading, false))
    }

    /// Numbers line up on their decimal point.
    pub fn column(mut self, heading: &str, holds_numbers: bool) -> Self {
        self.columns.push(Column {
            heading: harmless(heading).into_owned(),
            holds_numbers,
            ..Column::default()
        });
        self
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut line = String::new();
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            let cell = harmless(cell.as_ref());
            line.push_str(&cell);
            line.push(CELL_END);
            let (whole, fraction) = column.split(&cell);
            column.width = column.width.max(whole.width());
            column.fraction_width = column.fraction_width.max(fraction.width());
        }
        self.lines.push(Line::Cells(line));
    }

    pub fn rule(&mut self) {
        self.lines.push(Line::Rule);
    }
}

impl Display for Table {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        let mut text = String::new();
        self.columns.iter().for_each(|column| column.pad(&mut text, &column.heading, 0));
        writeln!(formatter, "{}", text.trim_end())?;
        for line in [&Line::Rule].into_iter().chain(&self.lines) {
            text.clear();
            match line {
                Line::Rule => self
                    .columns
                    .iter()
                    .for_each(|column| column.pad(&mut text, &"-".repeat(column.full_width()), 0)),
                Line::Cells(cells) => {
                    for (column, cell) in self.columns.iter().zip(cells.split_terminator(CELL_END)) {
                        column.pad(&mut text, cell, column.fraction_width - column.split(cell).1.width());
                    }
                }
            }
            writeln!(formatter, "{}", text.trim_end())?;
        }
        Ok(())
    }
}

/// An absent value is an empty cell.
pub fn cell(value: Option<impl Display>) -> String {
    value.map_or_default(|value| value.to_string())
}

pub fn instant(instant: jiff::Timestamp) -> String {
    instant.strftime("%Y-%m-%d %H:%M:%SZ").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_with_chinese_text_and_mixed_scales() {
        let mut table = Table::new(["渠道"]).column("实收", true).column("note", false);
        table.row(["微信小程序", "1200.5", "a\nb"]);
        table.row(["web", "-3.25", ""]);
        table.rule();
        table.row(["total", "7", "v1.2"]);
        let expected = "\
渠道           实收  note
----------  -------  ----
微信小程序  1200.5   a\\nb
web           -3.25
----------  -------  ----
total          7     v1.2
";
        assert_eq!(table.to_string(), expected);
    }
}
