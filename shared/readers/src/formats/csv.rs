//! Text separated by commas, semicolons, tabs or bars.

mod padding;
mod records;

use std::sync::Arc;

use super::{
    Chunk, Format, Opened, Position,
    header::{self, Header, Record},
    record_too_long,
    text::{self, Text},
};
use crate::{
    findings::Findings,
    limits::{HEADER_ROWS_MAX, RECORD_BYTES_MAX},
    plan::Plan,
    problems::{Place, Problem, Problems},
    rows::{FieldBuilder, Rows, Sheet},
    values::time,
};
use padding::Padding;
use records::{Cell, Records};

const DELIMITERS: [(u8, &str); 4] = [(b',', "commas"), (b';', "semicolons"), (b'\t', "tabs"), (b'|', "bars")];
/// The cells that are split before they go to their columns: few enough to stay in the nearest cache.
const PENDING_CELLS_MAX: usize = 2048;
/// A block with more odd records than this is no table with a few notes.
const STRAYS_MAX: usize = 10_000;

struct Csv {
    text: Text,
    dialect: Arc<Dialect>,
}

struct Dialect {
    delimiter: u8,
    delimiter_name: &'static str,
    header: Header,
    padding: Padding,
}

pub(super) fn open(text: Text, head: &[u8], plan: &Plan, findings: &mut Findings) -> Result<Opened, Problem> {
    let whole_lines = match head.len() {
        RECORD_BYTES_MAX => text::last_line_end(head, head.len() - 1),
        length => Some(length),
    };
    let head = &head[..whole_lines.ok_or_else(|| record_too_long().at(Place::Line(1)))?];
    let head = text::validate(head, 0, plan)?;
    let candidates = DELIMITERS.into_iter().rev().filter_map(|delimiter| {
        let (records, ends) = first_records(head, delimiter.0);
        let (index, likelihood) = header::find(&records, plan)?;
        Some((likelihood, delimiter, index, records, ends[index]))
    });
    let best = candidates
        .max_by_key(|(likelihood, ..)| (likelihood.names_the_time, likelihood.names > 1, *likelihood));
    let (_, (delimiter, delimiter_name), index, records, start) = best.ok_or_else(header::no_rows)?;
    if records[index].1.iter().any(|heading| heading.contains('\0')) {
        let remedy = "import CSV, JSON, xlsx or Parquet; for UTF-16 text pass --encoding utf-16le";
        return Err(Problem::new("the file is not UTF-8 text", remedy));
    }
    let header = Header::new(&records[..=index], Place::Line, findings)?;
    let padding = Padding::new(&records[index].1, &records[index + 1..], header.width(), delimiter);
    findings.evidence.has_semicolons = delimiter == b';';
    let dialect = Arc::new(Dialect { delimiter, delimiter_name, header, padding });
    Ok((Box::new(Csv { text, dialect }), start))
}

/// Those that are not blank, and the position after each.
fn first_records(head: &str, delimiter: u8) -> (Vec<Record>, Vec<Position>) {
    let (mut records, mut cells) = (Records::new(head.as_bytes(), delimiter), Vec::new());
    let (mut found, mut ends, mut line) = (Vec::new(), Vec::new(), 1);
    while found.len() < HEADER_ROWS_MAX && records.read(&mut cells) {
        if !are_empty(&cells, head) {
            found.push((line, values(&cells, head)));
            ends.push(Position {
                offset: records.position as u64,
                lines: records.lines,
                ..Position::default()
            });
        }
        cells.clear();
        line = records.lines + 1;
    }
    (found, ends)
}

fn are_empty(cells: &[Cell], text: &str) -> bool {
    cells.iter().all(|cell| cell.slice(text).is_empty())
}

fn values(cells: &[Cell], text: &str) -> Vec<String> {
    cells.iter().map(|cell| cell.value(text).into_owned()).collect()
}

impl Format for Csv {
    fn describe(&self) -> String {
        format!("text separated by {}", self.dialect.delimiter_name)
    }

    fn headings(&self) -> Option<&[String]> {
        Some(&self.dialect.header.headings)
    }

    fn next(&mut self, position: &mut Position, block_bytes: usize) -> Result<Chunk, Problem> {
        // The last chunk is never so small that it could hold only part of a footer.
        let length = block_bytes + (block_bytes / 64).max(1024);
        let mut bytes = self.text.window(position.offset, length)?;
        let (lines, is_last) = (position.lines, bytes.len() < length);
        if !is_last {
            let end = records::cut(&bytes, block_bytes, self.dialect.delimiter);
            bytes.truncate(end.ok_or_else(|| record_too_long().at(Place::Line(lines + 1)))?);
        }
        let line_count = text::count_lines(&bytes);
        position.offset += bytes.len() as u64;
        position.lines += line_count;
        position.is_end = is_last;
        let dialect = self.dialect.clone();
        Ok(Box::new(move |plan, problems| match text::validate(&bytes, lines, plan) {
            Ok(text) => {
                let capacity = (line_count as usize + 1).min(text.len() / dialect.header.width() + 1);
                let mut table = Table::new(&dialect, text, capacity, plan);
                table.read(lines, plan, problems);
                table.finish(is_last)
            }
            Err(problem) => {
                problems.merge(Problems::from_iter([problem]));
                Rows::empty()
            }
        }))
    }
}

/// One chunk on its way into columns.
struct Table<'a> {
    dialect: &'a Dialect,
    text: &'a str,
    builders: Vec<FieldBuilder>,
    lines: Vec<i64>,
    strays: Vec<(i64, Vec<String>)>,
    /// Whole rows of the header's width.
    pending: Vec<Cell>,
}

impl<'a> Table<'a> {
    fn new(dialect: &'a Dialect, text: &'a str, capacity: usize, plan: &Plan) -> Self {
        let (builders, lines) = (dialect.header.builders(capacity, plan), Vec::with_capacity(capacity));
        Self { dialect, text, builders, lines, strays: Vec::new(), pending: Vec::new() }
    }

    fn read(&mut self, lines_before: u64, plan: &Plan, problems: &mut Problems) {
        let plain_width = self.dialect.padding.plain_width();
        let mut records = Records::new(self.text.as_bytes(), self.dialect.delimiter);
        loop {
            let (first_cell, start, lines) = (self.pending.len(), records.position, records.lines);
            if !records.read(&mut self.pending) {
                return self.flush();
            }
            let line = lines_before + lines + 1;
            if records.position - start > RECORD_BYTES_MAX {
                problems.add(Place::Line(line), record_too_long);
                self.pending.truncate(first_cell);
                continue;
            }
            if records.lines > lines + 1 && self.has_swallowed_rows(&self.text[start..records.position], plan)
            {
                let remedy = "remove the quote, or put the value in quotes and double the quotes within it";
                problems.add(Place::Line(line), || Problem::new("a quote runs on over other rows", remedy));
            }
            if Some(self.pending.len() - first_cell) == plain_width || self.fit(first_cell, line, problems) {
                self.lines.push(line as i64);
            }
            if self.pending.len() >= PENDING_CELLS_MAX {
                self.flush();
            }
        }
    }

    /// Drops the record's empty cells at the end if that makes it a row, and else sets it aside.
    fn fit(&mut self, first_cell: usize, line: u64, problems: &mut Problems) -> bool {
        let (cells, width) = (&self.pending[first_cell..], self.dialect.header.width());
        if self.dialect.padding.admits(cells, self.text) {
            self.pending.truncate(first_cell + width);
            return true;
        }
        if !are_empty(cells, self.text) {
            if self.strays.len() < STRAYS_MAX {
                self.strays.push((line as i64, values(cells, self.text)));
            } else {
                problems
                    .add(Place::Line(line), || crate::rows::wrong_width(&values(cells, self.text), width));
            }
        }
        self.pending.truncate(first_cell);
        false
    }

    /// Whether several lines of the record are rows in their own right, joined by two stray quotes.
    fn has_swallowed_rows(&self, record: &str, plan: &Plan) -> bool {
        let Dialect { header, delimiter, .. } = self.dialect;
        let Some(time_index) = header.names.iter().position(|name| *name == plan.time[0]) else {
            return false;
        };
        let rows = record.split(['\n', '\r']).filter(|line| {
            let mut cells = line.split(char::from(*delimiter));
            cells.clone().count() >= header.width()
                && cells.nth(time_index).is_some_and(|cell| time::parse(cell.trim()).is_some())
        });
        rows.count() > 1
    }

    fn flush(&mut self) {
        let (text, width) = (self.text, self.builders.len());
        let has_escapes = self.pending.iter().any(|cell| cell.is_escaped());
        for (index, builder) in self.builders.iter_mut().enumerate() {
            let cells = self.pending.chunks_exact(width).map(|row| row[index]);
            if has_escapes {
                cells.for_each(|cell| builder.values.push(&cell.value(text)));
            } else {
                builder.values.extend(cells.map(|cell| cell.slice(text)));
            }
        }
        self.pending.clear();
    }

    fn finish(self, is_last: bool) -> Rows {
        let fields = self.builders.into_iter().map(FieldBuilder::finish).collect();
        let sheet = Some(Sheet { strays: self.strays, is_last });
        Rows { place: Place::Line, lines: self.lines, fields, sheet }
    }
}
