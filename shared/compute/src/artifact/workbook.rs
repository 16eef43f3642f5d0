//! The report as an Excel workbook, streamed so that memory follows the size of the file.

use std::{
    io,
    sync::{Arc, Mutex},
};

use daybook_model::{Decimal, Zone};
use jiff::Timestamp;
use rust_xlsxwriter::{
    DocProperties, ExcelDateTime, Format, FormatAlign, FormatBorder, Workbook, Worksheet, XlsxError,
};

use super::{Completeness, Document};
use crate::figures::{Heading, Row};

const SHEET_ROWS_MAX: u32 = 1_048_576;
/// The title, three lines of facts and a blank one come before the headings.
const HEADINGS_ROW: u32 = 5;
const LINES_PER_SHEET: usize = (SHEET_ROWS_MAX - HEADINGS_ROW - 1) as usize;
/// Excel's numbers are exact to this many digits. Longer ones are written as text.
const EXACT_DIGITS_MAX: u32 = 15;
const FORMAT_DECIMALS_MAX: u8 = 30;
const ROWS_MEASURED_MAX: usize = 1000;
const COLUMN_WIDTHS: std::ops::RangeInclusive<usize> = 10..=60;

pub(super) fn render(document: &Document) -> Result<Vec<u8>, XlsxError> {
    write(document, LINES_PER_SHEET)
}

fn write(document: &Document, lines_per_sheet: usize) -> Result<Vec<u8>, XlsxError> {
    let (mut workbook, file) = (Workbook::new(), SharedFile::default());
    // Left alone, this is the present time, and the bytes would differ from one making to the next.
    let created = ExcelDateTime::from_timestamp(document.window.end.as_second().max(0))?;
    workbook.set_properties(&DocProperties::new().set_title(title(document)).set_creation_datetime(&created));
    workbook.save_to_writer_start(file.clone())?;

    let styles: Vec<Style> = document.columns.iter().map(|heading| Style::of(document, heading)).collect();
    let rows = document.rows.iter().filter(|_| document.has_dimensions()).map(|row| (row, false));
    let mut lines = rows.chain(document.totals.iter().map(|total| (total, true))).peekable();
    for number in 1.. {
        let sheet = workbook.add_worksheet_with_streaming()?;
        start_sheet(sheet, document, number)?;
        for ((line, is_total), row) in lines.by_ref().take(lines_per_sheet).zip(HEADINGS_ROW + 1..) {
            write_line(sheet, row, document, &styles, line, is_total)?;
        }
        if lines.peek().is_none() {
            break;
        }
    }
    workbook.save_to_writer_finish()?;
    Ok(std::mem::take(&mut file.0.lock().expect("no writer panicked")))
}

fn title(document: &Document) -> String {
    let name = document.name.as_ref().unwrap_or(&document.report);
    format!("{} · {name} · {}", document.tenant, document.period)
}

fn label(heading: &Heading) -> String {
    match &heading.unit {
        Some(unit) => format!("{} ({unit})", heading.label()),
        None => heading.label().to_owned(),
    }
}

fn start_sheet(sheet: &mut Worksheet, document: &Document, number: u32) -> Result<(), XlsxError> {
    sheet.set_name(if number == 1 { "Report".to_owned() } else { format!("Report, part {number}") })?;
    sheet.set_freeze_panes(HEADINGS_ROW + 1, 0)?;
    sheet.set_repeat_rows(HEADINGS_ROW, HEADINGS_ROW)?.set_landscape().set_print_fit_to_pages(1, 0);
    for (heading, column) in document.columns.iter().zip(0..) {
        sheet.set_column_width(column, width(document, heading) as f64)?;
    }

    sheet.write_string_with_format(0, 0, title(document), &Format::new().set_bold().set_font_size(14))?;
    let quiet = Format::new().set_font_color(0x59_5959);
    for (fact, row) in facts(document).into_iter().zip(1..) {
        sheet.write_string_with_format(row, 0, fact, &quiet)?;
    }
    let plain =
        Format::new().set_bold().set_background_color(0xEE_F1F5).set_border_bottom(FormatBorder::Thin);
    let over_numbers = plain.clone().set_align(FormatAlign::Right);
    for (heading, column) in document.columns.iter().zip(0..) {
        let format = if heading.role.is_number() { &over_numbers } else { &plain };
        sheet.write_string_with_format(HEADINGS_ROW, column, label(heading), format)?;
    }
    Ok(())
}

fn facts(document: &Document) -> [String; 3] {
    let Document { window, revision, events, digest, run, .. } = document;
    let zone = Zone::named(&window.timezone).unwrap_or_else(|_| Zone::utc());
    let local = |time: Timestamp| zone.rules().to_datetime(time).strftime("%Y-%m-%d %H:%M").to_string();
    let completeness = match document.completeness {
        Completeness::Sealed => "sealed: every feed has stated that it is complete",
        Completeness::Unvouched => "unvouched: no feed has stated that it is complete",
    };
    [
        format!("From {} until {}, {}", local(window.start), local(window.end), zone.name()),
        format!("Revision {revision}, from {events} events; {completeness}"),
        format!("Run {run}; digest {digest}"),
    ]
}

/// Wide enough for the heading, the totals and the first rows. Chinese text takes two places.
fn width(document: &Document, heading: &Heading) -> usize {
    let places =
        |text: &str| text.chars().map(|letter| if letter.len_utf8() > 2 { 2 } else { 1 }).sum::<usize>();
    let lines = document.totals.iter().chain(document.rows.iter().take(ROWS_MEASURED_MAX));
    let widest = lines.filter_map(|line| line.get(&heading.key)).map(places).max().unwrap_or(0);
    let with_separators = if heading.role.is_number() { widest + widest / 3 } else { widest };
    (with_separators.max(places(&label(heading))) + 3).clamp(*COLUMN_WIDTHS.start(), *COLUMN_WIDTHS.end())
}

/// How the cells of one column look.
struct Style {
    row: Format,
    total: Format,
}

impl Style {
    fn of(document: &Document, heading: &Heading) -> Self {
        let row = if heading.role.is_number() {
            let decimals = "0".repeat(document.scale(heading).min(FORMAT_DECIMALS_MAX).into());
            let point = if decimals.is_empty() { "" } else { "." };
            Format::new().set_num_format(format!("#,##0{point}{decimals}")).set_align(FormatAlign::Right)
        } else {
            // Text stays text even when someone edits the cell.
            Format::new().set_num_format("@")
        };
        Self { total: row.clone().set_bold().set_border_top(FormatBorder::Thin), row }
    }
}

fn write_line(
    sheet: &mut Worksheet,
    row: u32,
    document: &Document,
    styles: &[Style],
    line: Row,
    is_total: bool,
) -> Result<(), XlsxError> {
    for ((heading, style), column) in document.columns.iter().zip(styles).zip(0..) {
        let format = if is_total { &style.total } else { &style.row };
        let text = line.get(&heading.key);
        let text = text.or((is_total && column == 0 && document.has_dimensions()).then_some("Total"));
        match (text, text.filter(|_| heading.role.is_number()).and_then(exact_number)) {
            (_, Some(number)) => sheet.write_number_with_format(row, column, number, format)?,
            (Some(text), None) => sheet.write_string_with_format(row, column, text, format)?,
            (None, None) => sheet.write_blank(row, column, format)?,
        };
    }
    Ok(())
}

/// The figure as one of Excel's numbers, if that gives the same digits back.
fn exact_number(text: &str) -> Option<f64> {
    let units = Decimal::parse(text).ok()?.normalized().units;
    (units.unsigned_abs() < 10u128.pow(EXACT_DIGITS_MAX)).then(|| text.parse().ok())?
}

/// The workbook keeps the writer that it is given, so the bytes are shared with it.
#[derive(Clone, Default)]
struct SharedFile(Arc<Mutex<Vec<u8>>>);

impl io::Write for SharedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().expect("no writer panicked").write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use calamine::{Reader, Xlsx};
    use serde_json::json;

    use super::*;

    #[test]
    fn rows_that_do_not_fit_continue_on_another_sheet() {
        let rows: Vec<_> = (0..7).map(|number| json!({"sku": format!("s{number}"), "orders": "1"})).collect();
        let document = json!({
            "tenant": "acme", "report": "sales", "period": "2026-06-11", "revision": 1, "run": "run",
            "window": {"start": "2026-06-11T00:00Z", "end": "2026-06-12T00:00Z", "timezone": "UTC"},
            "definition_version": 1, "watermark": 1, "events": 7, "digest": "", "completeness": "sealed",
            "columns": [{"key": "sku", "role": "dimension"}, {"key": "orders", "role": "metric"}],
            "rows": rows, "totals": [{"orders": "7"}],
        });
        let file = write(&serde_json::from_value(document).unwrap(), 4).unwrap();
        let sheets = Xlsx::new(io::Cursor::new(file)).unwrap().worksheets();
        let first_cells = sheets.iter().map(|(name, sheet)| {
            let cells: Vec<_> =
                sheet.rows().skip(HEADINGS_ROW as usize).map(|row| row[0].to_string()).collect();
            format!("{name}: {}", cells.join(" "))
        });
        assert_eq!(
            Vec::from_iter(first_cells),
            ["Report: sku s0 s1 s2 s3", "Report, part 2: sku s4 s5 s6 Total"]
        );
    }
}
