//! Workbooks and Parquet files.

use std::sync::Arc;

use arrow_array::{types::Int32Type, *};
use arrow_schema::{DataType, Field};
use bytes::Bytes;
use parquet::{
    arrow::ArrowWriter,
    basic::{Compression, Encoding},
    file::{
        metadata::{ColumnChunkMetaDataBuilder, ParquetMetaDataReader, ParquetMetaDataWriter},
        properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion},
    },
};
use proptest::prelude::*;
use rust_xlsxwriter::{Format, Workbook};

use crate::{blocks::read_in_steps, support::*};

/// A sheet of notes, and then the named sheets with a title, the amounts and a total.
fn workbook(sheets: &[&str], amounts: &[f64]) -> Vec<u8> {
    let mut book = Workbook::new();
    book.add_worksheet().write(0, 0, "Read me").unwrap();
    let moment = Format::new().set_num_format("yyyy-mm-dd hh:mm");
    for name in sheets {
        let sheet = book.add_worksheet().set_name(*name).unwrap();
        sheet.write(1, 1, "June").unwrap().write_row(2, 1, ["ID", "Time", "Amount", "Code"]).unwrap();
        for (row, amount) in (3..).zip(amounts) {
            sheet.write(row, 1, 1_100_108_628_127_860.0 + f64::from(row)).unwrap();
            sheet.write_with_format(row, 2, 46184.0 + f64::from(row - 3) / 1440.0, &moment).unwrap();
            sheet.write(row, 3, *amount).unwrap().write(row, 4, "007").unwrap();
        }
        let last = amounts.len() as u32 + 4;
        sheet.write(last, 1, "Total").unwrap().write(last, 3, amounts.iter().sum::<f64>()).unwrap();
    }
    book.save_to_buffer().unwrap()
}

#[test]
fn a_workbook_gives_what_excel_shows() {
    let read = read(workbook(&["Sales"], &[0.1 + 0.2, 1.234]), "decimal_mark = ','");
    let expected = [
        "amount=0.3 code=007 id=1100108628127863 time=2026-06-11T00:00:00Z type=event",
        "amount=1.234 code=007 id=1100108628127864 time=2026-06-11T00:01:00Z type=event",
    ];
    assert_eq!(read.events(), expected);
    assert_eq!(
        read.summary.adjustments(),
        ["skipped row 2 (title): `June`", "skipped row 7 (total): `Total, 1.534`"]
    );
}

#[test]
fn of_two_sheets_with_events_neither_is_passed_over() {
    let book = workbook(&["June", "July"], &[1.0]);
    assert_refused(
        &book,
        "",
        "the sheets `June`, `July` all have the time column; import one at a time with --sheet",
    );
    assert_eq!(read(&book, "sheet = 'july'").summary.format, "xlsx, sheet `July`");
    assert_refused(&book, "sheet = 'Jule'", "unknown sheet `Jule`");
    assert_refused(&book[..book.len() / 2], "", "not a readable xlsx workbook");
}

fn parquet(columns: Vec<(&str, ArrayRef)>, compression: Compression) -> Vec<u8> {
    written(
        columns,
        WriterProperties::builder().set_compression(compression).set_max_row_group_row_count(Some(50)),
    )
}

fn written(columns: Vec<(&str, ArrayRef)>, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn typed_parquet(compression: Compression) -> Vec<u8> {
    let country = (
        Arc::new(Field::new("country", DataType::Utf8, true)),
        Arc::new(StringArray::from(vec!["DE  "])) as _,
    );
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("id", Arc::new(Int64Array::from(vec![7]))),
        ("time", Arc::new(TimestampMillisecondArray::from(vec![1_781_141_400_250]).with_timezone("UTC"))),
        ("amount", Arc::new(Decimal128Array::from(vec![-1990]).with_precision_and_scale(20, 2).unwrap())),
        ("fee", Arc::new(Float32Array::from(vec![0.1]))),
        ("due", Arc::new(Date32Array::from(vec![20_615]))),
        ("buyer", Arc::new(StructArray::from(vec![country]))),
        ("items", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])]))),
        ("note", Arc::new(StringArray::new_null(1))),
    ];
    parquet(columns, compression)
}

#[test]
fn parquet_types_become_their_exact_text() {
    let expected = r#"amount=-19.90 buyer.country=DE due=2026-06-11 fee=0.1 id=7 items=["1",null] time=2026-06-11T01:30:00.25Z type=event"#;
    let (zstd, gzip) = (Compression::ZSTD(Default::default()), Compression::GZIP(Default::default()));
    for compression in [Compression::SNAPPY, zstd, gzip, Compression::LZ4, Compression::LZ4_RAW] {
        assert_eq!(read(typed_parquet(compression), "").events(), [expected]);
    }
}

/// The file with a footer that says something else of each of its columns.
fn restated(
    file: Vec<u8>,
    change: impl Fn(ColumnChunkMetaDataBuilder) -> ColumnChunkMetaDataBuilder,
) -> Vec<u8> {
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&Bytes::from(file.clone())).unwrap();
    let groups = metadata.row_groups().iter().map(|group| {
        let columns =
            group.columns().iter().map(|column| change(column.clone().into_builder()).build().unwrap());
        group.clone().into_builder().set_column_metadata(columns.collect()).build().unwrap()
    });
    let changed = metadata.clone().into_builder().set_row_groups(groups.collect()).build();
    let mut file = file;
    ParquetMetaDataWriter::new(&mut file, &changed).finish().unwrap();
    file
}

#[test]
fn plain_lz4_blocks_are_read_under_the_older_name_too() {
    let file =
        restated(typed_parquet(Compression::LZ4_RAW), |column| column.set_compression(Compression::LZ4));
    assert_eq!(read(file, "").events(), read(typed_parquet(Compression::SNAPPY), "").events());
}

#[test]
fn gzipped_pages_of_either_version_keep_their_gaps_and_shared_prefixes() {
    let note =
        |row: usize| (!row.is_multiple_of(3)).then(|| format!("{}{row}", "ab".repeat(row * row % 700)));
    let columns = || -> Vec<(&str, ArrayRef)> {
        vec![
            ("time", Arc::new(StringArray::from(vec!["2026-06-11"; 400]))),
            ("note", Arc::new(StringArray::from_iter((0..400).map(note)))),
            ("none", Arc::new(StringArray::new_null(400))),
        ]
    };
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let properties =
            WriterProperties::builder().set_writer_version(version).set_dictionary_enabled(false);
        let gzipped = properties.set_compression(Compression::GZIP(Default::default()));
        let file = written(columns(), gzipped.set_encoding(Encoding::DELTA_BYTE_ARRAY));
        let expected: Vec<_> = (0..400).map(|row| note(row).unwrap_or_default()).collect();
        assert_eq!(read(file, "").column("note"), expected);
    }
}

#[test]
fn a_compression_that_is_not_read_is_named() {
    let brotli = Compression::BROTLI(Default::default());
    let file = restated(typed_parquet(Compression::SNAPPY), |column| column.set_compression(brotli));
    assert_refused(file, "", "compressed with Brotli, which Daybook does not read; export it with Snappy");
}

/// Writes over the bytes that begin at the first `mark`.
#[track_caller]
fn overwritten(file: &[u8], mark: &[u8], with: &[u8]) -> Vec<u8> {
    let (at, mut file) = (memchr::memmem::find(file, mark).unwrap(), file.to_vec());
    file[at..at + with.len()].copy_from_slice(with);
    file
}

#[test]
fn a_page_that_claims_more_than_memory_holds_is_refused() {
    const HUGE: [u8; 8] = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x3f];
    const LARGEST_INTEGER: [u8; 5] = [0xfe, 0xff, 0xff, 0xff, 0x0f];
    let times = (0..300).map(|row| format!("2026-06-11T00:00:{:02}.{}Z", row % 60, row * row));
    let times = || vec![("time", Arc::new(StringArray::from_iter(times.clone().map(Some))) as ArrayRef)];
    let mut plain = WriterProperties::builder().set_dictionary_enabled(false);
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        plain = plain.set_writer_version(version);
        for encoding in [Encoding::DELTA_LENGTH_BYTE_ARRAY, Encoding::DELTA_BYTE_ARRAY] {
            let file = written(times(), plain.clone().set_encoding(encoding));
            assert_eq!(read(&file, "").summary.events, 300);
            // Blocks of 128 values in 4 parts, and then the count.
            let streams: Vec<_> = memchr::memmem::find_iter(&file, &[0x80, 1, 4, 0xac, 2]).collect();
            assert_eq!(streams.len(), if encoding == Encoding::DELTA_BYTE_ARRAY { 2 } else { 1 });
            for at in streams {
                let mut file = file.clone();
                file[at + 3..][..HUGE.len()].copy_from_slice(&HUGE);
                assert_refused(file, "", "a page claims more values than it can have");
            }
        }
    }
    let file = written(times(), WriterProperties::builder().set_compression(Compression::SNAPPY));
    let too_long = [&b"PAR1\x15\x04\x15"[..], &LARGEST_INTEGER].concat();
    assert_refused(overwritten(&file, b"PAR1", &too_long), "", "a page to over 256 MB");
    // The dictionary's count of 300, its encoding and its order become a larger count and the encoding.
    let too_many = [0x4c, 0x15, 0xfe, 0xff, 0x7f, 0x15, 0];
    assert_refused(overwritten(&file, &[0x4c, 0x15, 0xd8, 4], &too_many), "", "claims more values");
}

#[test]
fn a_footer_that_claims_too_much_or_too_little_is_refused() {
    let file = || typed_parquet(Compression::SNAPPY);
    assert_refused(
        restated(file(), |column| column.set_num_values(1 << 40)),
        "",
        "unpacks to over 400 times",
    );
    assert_refused(restated(file(), |column| column.set_num_values(0)), "", "claims more values");
    let cut_short = restated(file(), |column| column.set_total_compressed_size(0));
    assert_refused(cut_short, "", "not as many rows as its footer says");
    let endless = [b"PAR1\x15\x02\x19\xfc\xff\xff\x03", &7u32.to_le_bytes()[..], b"PAR1"].concat();
    assert_refused(endless, "", "more than 256 fields");
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn amounts_come_back_however_the_file_is_cut(cents in prop::collection::vec(-10i64.pow(12)..10i64.pow(12), 130..200)) {
        let amounts: Vec<f64> = cents.iter().map(|cents| *cents as f64 / 100.0).collect();
        let expected: Vec<String> =
            cents.iter().map(|cents| daybook_model::Decimal::new((*cents).into(), 2).normalized().to_string()).collect();
        let times = Arc::new(Date32Array::from(vec![20_615; cents.len()]));
        let columns: Vec<(&str, ArrayRef)> = vec![("time", times), ("amount", Arc::new(Float64Array::from(amounts.clone())))];
        for file in [workbook(&["Sales"], &amounts), parquet(columns, Compression::SNAPPY)] {
            prop_assert_eq!(&read_in_steps(&file, 1000).0.column("amount"), &expected);
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_damaged_parquet_file_is_read_or_refused(changes in prop::collection::vec(any::<(usize, u8)>(), 1..4)) {
        let mut file = typed_parquet(Compression::UNCOMPRESSED);
        let length = file.len();
        changes.into_iter().for_each(|(at, byte)| file[at % length] = byte);
        match try_read(file, request("")) {
            Ok(read) => prop_assert_eq!(read.events().len() as u64, read.summary.events),
            Err(refusal) => prop_assert!(refusal.count > 0 && refusal.unreadable.is_none()),
        }
    }
}
