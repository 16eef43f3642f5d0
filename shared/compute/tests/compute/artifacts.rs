//! Each artifact is opened with a reader that had no part in writing it.

use std::io::Cursor;

use arrow_array::{cast::AsArray, types::Decimal128Type};
use calamine::{Data, Reader, Xlsx};
use daybook_compute::{
    artifact::{Completeness, Document, Format, ZonedWindow},
    figures::Figures,
};
use daybook_reference::Event;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::support::{Case, DAY, payment};

fn document(case: &Case, events: &[Event]) -> Document {
    let (figures, window) = (case.figures(events, 2).unwrap(), case.calendar.window(&case.period));
    let digest = figures.digest(&window);
    let Figures { columns, rows, totals } = figures;
    Document {
        tenant: "acme".into(),
        report: "销售".into(),
        name: Some("销售日报".into()),
        period: DAY.into(),
        revision: 2,
        run: "run".into(),
        window: ZonedWindow { start: window.start, end: window.end, timezone: "Asia/Shanghai".into() },
        definition_version: 1,
        watermark: 7,
        events: events.len() as u64,
        digest,
        completeness: Completeness::Sealed,
        columns,
        rows,
        totals,
    }
}

const SALES: [(&str, &str); 6] = [
    ("007", "1"),
    ("1100108628127863", "0.125"),
    ("=1+1", "-42.00"),
    ("a;=1", "3"),
    ("张三, \"A\"", "12345678901234567890.12"),
    ("", "5"),
];

fn awkward() -> Document {
    let events = SALES.map(|(channel, amount)| payment(amount, amount).with("channel", channel));
    let mut document = document(&Case::report(DAY, &["channel"], &["gross"]), &events);
    (document.columns[1].name, document.columns[1].unit) = (Some("实收".into()), Some("元".into()));
    document
}

fn ranking() -> Document {
    let case = Case::new("UTC", DAY, "[rankings.it]\nmetric = 'gross'\ntarget = 'user'\ntop = 5");
    document(&case, &[payment(1, "2.50").with("user", "ann").with("currency", "EUR")])
}

fn empty(by: &[&str]) -> Document {
    document(&Case::report(DAY, by, &["gross", "least"]), &[])
}

fn csv_text(document: &Document) -> String {
    String::from_utf8(document.render(Format::Csv).unwrap().into()).unwrap()
}

#[test]
fn every_format_has_the_same_bytes_when_made_again_from_the_json() {
    for document in [awkward(), ranking(), empty(&[]), empty(&["channel"])] {
        let again: Document = serde_json::from_slice(&document.render(Format::Json).unwrap()).unwrap();
        assert_eq!(again, document);
        for format in Format::ALL {
            assert_eq!(again.render(format).unwrap(), document.render(format).unwrap(), "{format}");
        }
    }
}

#[test]
fn csv_keeps_text_as_text_and_amounts_as_numbers() {
    let text = csv_text(&awkward());
    assert!(text.starts_with("\u{feff}channel,gross\r\n"));
    let lines: Vec<(String, String)> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    let channels = ["007\t", "1100108628127863\t", "'=1+1", "a;=1", "张三, \"A\"", ""];
    let expected =
        channels.iter().zip(SALES).map(|(channel, (_, amount))| (channel.to_string(), amount.to_owned()));
    assert_eq!(lines, Vec::from_iter(expected));
}

#[test]
fn csv_of_a_day_without_events_has_a_line_only_if_there_are_no_dimensions() {
    assert_eq!(csv_text(&empty(&[])), "\u{feff}gross,least\r\n0,\r\n");
    assert_eq!(csv_text(&empty(&["channel"])), "\u{feff}channel,gross,least\r\n");
}

#[test]
fn the_workbook_has_its_facts_exact_numbers_plain_texts_and_a_total() {
    let mut workbook = Xlsx::new(Cursor::new(awkward().render(Format::Xlsx).unwrap())).unwrap();
    assert!(workbook.worksheet_formula("Report").unwrap().is_empty());
    let sheet = workbook.worksheet_range("Report").unwrap();
    let rows: Vec<&[Data]> = sheet.rows().collect();
    let text = |text: &str| Data::String(text.to_owned());
    assert_eq!(rows[0][0], text("acme · 销售日报 · 2026-06-11"));
    assert_eq!(rows[1][0], text("From 2026-06-11 08:00 until 2026-06-12 08:00, Asia/Shanghai"));
    assert!(rows[2][0].to_string().starts_with("Revision 2, from 6 events; sealed"));
    let expected = [
        [text("channel"), text("实收 (元)")],
        [text("007"), Data::Float(1.0)],
        [text("1100108628127863"), Data::Float(0.125)],
        [text("=1+1"), Data::Float(-42.0)],
        [text("a;=1"), Data::Float(3.0)],
        [text("张三, \"A\""), text("12345678901234567890.12")],
        [Data::Empty, Data::Float(5.0)],
        [text("Total"), text("12345678901234567857.245")],
    ];
    assert_eq!(rows[5..], expected);
}

#[test]
fn parquet_has_exact_decimals() {
    let file = awkward().render(Format::Parquet).unwrap();
    let records = ParquetRecordBatchReader::try_new(file, 100).unwrap().next().unwrap().unwrap();
    let channels = records["channel"].as_string::<i32>();
    assert_eq!(
        Vec::from_iter(channels.iter().map(Option::unwrap_or_default)),
        SALES.map(|(channel, _)| channel)
    );
    let gross = records["gross"].as_primitive::<Decimal128Type>();
    assert_eq!([2, 4].map(|row| gross.value_as_string(row)), ["-42.000", "12345678901234567890.120"]);
}

#[test]
fn file_names_are_safe() {
    let document = Document { tenant: "../a\"b".into(), period: "2025-11-02T01-04:00".into(), ..awkward() };
    assert_eq!(document.file_name(Format::Xlsx), "___a_b-销售-2025-11-02T01-04_00-r2.xlsx");
}
