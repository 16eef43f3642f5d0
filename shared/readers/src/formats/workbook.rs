//! Excel workbooks, read a row at a time.

use std::{
    collections::VecDeque,
    io::{self, Read},
    sync::Arc,
};

use calamine::{DataRef, ExcelDateTime, Reader as _, SheetType, SheetVisible, Xlsx, XlsxCellReader};
use daybook_model::{Decimal, quoted, unknown};
use self_cell::{MutBorrow, self_cell};

use super::{
    Chunk, Format, Opened, Position,
    header::{self, Header, Record},
    text::{inflated_bytes_max, too_inflated},
    without_panics,
};
use crate::{
    findings::Findings,
    limits::{HEADER_ROWS_MAX, RECORD_BYTES_MAX, UNPACKED_BYTES_MAX},
    plan::Plan,
    problems::{Place, Problem},
    rows::{FieldBuilder, Rows, Sheet},
    source::{Cursor, Input},
    values::trim,
};

/// Excel's own limit.
const COLUMNS_MAX: u32 = 16_384;
/// These stay with the last chunk, so that a footer is never split.
const TAIL_ROWS: usize = 100;

type Cells<'a> = XlsxCellReader<'a, Cursor>;

self_cell!(
    struct OpenSheet {
        owner: MutBorrow<Xlsx<Cursor>>,
        #[not_covariant]
        dependent: Cells,
    }
);

struct Workbook {
    name: String,
    header: Arc<Header>,
    sheet: OpenSheet,
    rows: RowReader,
    ahead: VecDeque<Row>,
    /// How much more text its cells may have. A shared text counts for each cell that has it.
    allowance: u64,
}

#[derive(Default)]
struct Row {
    number: u64,
    cells: Vec<String>,
    /// The columns whose cells are fractions or dates.
    typed: Vec<usize>,
    bytes: usize,
}

pub(super) fn open(input: &Input, plan: &Plan, findings: &mut Findings) -> Result<Opened, Problem> {
    check_unpacked_size(input)?;
    let mut book = guarded(|| Xlsx::new(input.cursor(0)).map_err(damaged))?;
    let (name, above) = guarded(|| choose_sheet(&mut book, plan))?;
    let header = Arc::new(Header::new(&above, Place::Row, findings)?);
    let start = Position { lines: above.last().map_or(0, |(number, _)| *number), ..Position::default() };
    let sheet =
        OpenSheet::try_new(MutBorrow::new(book), |book| book.borrow_mut().worksheet_cells_reader(&name));
    let (sheet, rows, ahead) = (sheet.map_err(damaged)?, RowReader::default(), VecDeque::new());
    let allowance = inflated_bytes_max(input.size());
    Ok((Box::new(Workbook { name, header, sheet, rows, ahead, allowance }), start))
}

fn guarded<T>(read: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    without_panics(read, |cause| damaged(cause))
}

fn damaged(cause: impl std::fmt::Display) -> Problem {
    Problem {
        remedy: "save it as xlsx or CSV; unpack a zip archive first".into(),
        ..Problem::damaged("xlsx workbook", cause)
    }
}

/// Unpacks every part once, as the sizes that an archive states may be false.
fn check_unpacked_size(input: &Input) -> Result<(), Problem> {
    let mut archive = zip::ZipArchive::new(input.cursor(0)).map_err(damaged)?;
    let (mut allowed, mut allowed_in_memory) = (inflated_bytes_max(input.size()), UNPACKED_BYTES_MAX);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let is_streamed = part.name_raw().starts_with(b"xl/worksheets/");
        let limit = if is_streamed { allowed } else { allowed.min(allowed_in_memory) };
        let size = io::copy(&mut part.take(limit + 1), &mut io::sink()).map_err(damaged)?;
        allowed = allowed.checked_sub(size).ok_or_else(too_inflated)?;
        allowed_in_memory =
            allowed_in_memory.checked_sub(if is_streamed { 0 } else { size }).ok_or_else(|| {
                Problem::new(format!("its texts take over {} MB", UNPACKED_BYTES_MAX >> 20), "save it as CSV")
            })?;
    }
    Ok(())
}

/// The sheet with the data, and its rows down to the header.
fn choose_sheet(book: &mut Xlsx<Cursor>, plan: &Plan) -> Result<(String, Vec<Record>), Problem> {
    let sheets = book.sheets_metadata().to_vec();
    let wanted = plan.mapping().sheet.as_ref();
    let is_candidate = |sheet: &&calamine::Sheet| match wanted {
        Some(name) => sheet.name.to_lowercase() == name.to_lowercase(),
        None => sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible,
    };
    if let Some(name) = wanted.filter(|_| !sheets.iter().any(|sheet| is_candidate(&sheet))) {
        let names = sheets.iter().map(|sheet| &sheet.name);
        return Err(Problem::new(unknown("sheet", name, names).to_string(), "correct --sheet"));
    }
    let mut found = Vec::new();
    for sheet in sheets.iter().filter(is_candidate) {
        let (mut cells, mut rows) =
            (book.worksheet_cells_reader(&sheet.name).map_err(damaged)?, RowReader::default());
        let first_rows = std::iter::from_fn(|| rows.next(&mut cells).transpose()).take(HEADER_ROWS_MAX);
        let mut records: Vec<Record> =
            first_rows.map(|row| row.map(|row| (row.number, row.cells))).collect::<Result<_, _>>()?;
        if let Some((index, likelihood)) = header::find(&records, plan) {
            records.truncate(index + 1);
            found.push((likelihood, sheet.name.clone(), records));
        }
    }
    let timed = found.iter().filter(|(likelihood, ..)| likelihood.names_the_time);
    let timed: Vec<String> = timed.map(|(_, name, _)| quoted(name)).collect();
    if timed.len() > 1 {
        let fault = format!("the sheets {} all have the time column", timed.join(", "));
        return Err(Problem::new(fault, "import one at a time with --sheet"));
    }
    let best = found.into_iter().rev().max_by_key(|(likelihood, ..)| *likelihood);
    best.map(|(_, name, records)| (name, records)).ok_or_else(header::no_rows)
}

impl Format for Workbook {
    fn describe(&self) -> String {
        format!("xlsx, sheet {}", quoted(&self.name))
    }

    fn headings(&self) -> Option<&[String]> {
        Some(&self.header.headings)
    }

    fn next(&mut self, position: &mut Position, block_bytes: usize) -> Result<Chunk, Problem> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while bytes < block_bytes && !position.is_end {
            match self.sheet.with_dependent_mut(|_, cells| guarded(|| self.rows.next(cells)))? {
                Some(row) if row.number <= position.lines => {}
                Some(row) => self.ahead.push_back(row),
                None => position.is_end = true,
            }
            let ready = self.ahead.len().saturating_sub(if position.is_end { 0 } else { TAIL_ROWS });
            for row in self.ahead.drain(..ready) {
                bytes += row.bytes + self.header.width();
                rows.push(row);
            }
        }
        self.allowance = self.allowance.checked_sub(bytes as u64).ok_or_else(too_inflated)?;
        position.lines = rows.last().map_or(position.lines, |row| row.number);
        let (header, is_last) = (self.header.clone(), position.is_end);
        Ok(Box::new(move |plan, _| to_columns(rows, &header, is_last, plan)))
    }
}

fn to_columns(rows: Vec<Row>, header: &Header, is_last: bool, plan: &Plan) -> Rows {
    let mut builders = header.builders(rows.len(), plan);
    let (mut lines, mut strays) = (Vec::new(), Vec::new());
    for Row { number, cells, typed, .. } in rows {
        if cells.len() > header.width() {
            strays.push((number as i64, cells));
            continue;
        }
        lines.push(number as i64);
        typed.into_iter().for_each(|index| builders[index].is_typed = true);
        for (index, builder) in builders.iter_mut().enumerate() {
            builder.values.push(cells.get(index).map_or("", String::as_str));
        }
    }
    let fields = builders.into_iter().map(FieldBuilder::finish).collect();
    Rows { place: Place::Row, lines, fields, sheet: Some(Sheet { strays, is_last }) }
}

/// Gathers a sheet's cells into the rows that are not empty.
#[derive(Default)]
struct RowReader {
    begun: Row,
    is_drained: bool,
}

impl RowReader {
    fn next(&mut self, cells: &mut Cells) -> Result<Option<Row>, Problem> {
        while !self.is_drained {
            let Some(cell) = cells.next_cell().map_err(damaged)? else { break };
            let ((row, column), (text, is_typed)) = (cell.get_position(), cell_text(cell.get_value()));
            let number = u64::from(row) + 1;
            if text.is_empty() {
                continue;
            }
            if column >= COLUMNS_MAX || number < self.begun.number {
                return Err(damaged("a cell is out of place").at(Place::Row(number)));
            }
            let next = Row { number, ..Row::default() };
            let finished = (number > self.begun.number).then(|| std::mem::replace(&mut self.begun, next));
            self.begun.set(column as usize, text, is_typed)?;
            if let Some(row) = finished.filter(|row| !row.cells.is_empty()) {
                return Ok(Some(row));
            }
        }
        self.is_drained = true;
        Ok(Some(std::mem::take(&mut self.begun)).filter(|row| !row.cells.is_empty()))
    }
}

impl Row {
    fn set(&mut self, column: usize, text: String, is_typed: bool) -> Result<(), Problem> {
        self.bytes += text.len() + (column + 1).saturating_sub(self.cells.len()) * 4;
        if self.bytes > RECORD_BYTES_MAX {
            return Err(super::record_too_long().at(Place::Row(self.number)));
        }
        self.cells.resize(self.cells.len().max(column + 1), String::new());
        self.cells[column] = text;
        self.typed.extend(is_typed.then_some(column));
        Ok(())
    }
}

fn cell_text(value: &DataRef) -> (String, bool) {
    match value {
        DataRef::Empty => (String::new(), false),
        DataRef::SharedString(text) => (trim(text).to_owned(), false),
        DataRef::String(text) | DataRef::DurationIso(text) => (trim(text).to_owned(), false),
        DataRef::DateTimeIso(text) => (text.trim_end_matches("T00:00:00").to_owned(), true),
        DataRef::Bool(truth) => (truth.to_string(), false),
        DataRef::Error(error) => (error.to_string(), false),
        DataRef::Int(number) => (number.to_string(), false),
        DataRef::Float(number) => (float_text(*number), number.fract() != 0.0),
        DataRef::DateTime(moment) => (moment_text(moment), true),
    }
}

/// A fraction has the 15 digits that Excel shows, so that the sum of 0.1 and 0.2 is 0.3.
fn float_text(number: f64) -> String {
    const DIGITS: usize = 15;
    let shortest = number.to_string();
    if shortest.len() <= DIGITS || number.fract() == 0.0 {
        return shortest;
    }
    let rounded = Decimal::parse(format!("{number:.*e}", DIGITS - 1));
    rounded.map_or(shortest, |rounded| rounded.normalized().to_string())
}

fn moment_text(moment: &ExcelDateTime) -> String {
    if moment.is_duration() && moment.as_f64() >= 1.0 {
        return float_text(moment.as_f64());
    }
    let (year, month, day, hour, minute, second, millisecond) = moment.to_ymd_hms_milli();
    let clock = match millisecond {
        0 => format!("{hour:02}:{minute:02}:{second:02}"),
        _ => format!("{hour:02}:{minute:02}:{second:02}.{millisecond:03}"),
    };
    match clock.as_str() {
        _ if moment.as_f64() < 1.0 => clock,
        "00:00:00" => format!("{year:04}-{month:02}-{day:02}"),
        _ => format!("{year:04}-{month:02}-{day:02} {clock}"),
    }
}
