//! Segments give back what was written, or say that they are damaged.

use arrow_array::{
    ArrayRef, RecordBatch, StringArray,
    cast::AsArray,
    types::{Decimal128Type, TimestampMicrosecondType},
};
use arrow_schema::DataType;
use bytes::Bytes;
use daybook_compute::{
    batch::{Batch, Column},
    segment::{Columns, Damaged, Segment, SegmentData, encode},
};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::{batch, coded, payment, payments};

fn read(segment: &Segment, file: &Bytes) -> Result<Vec<Batch>, Damaged> {
    SegmentData::from_file(segment, file, &Columns::All)?.batches()?.collect()
}

/// Our encoder and decoder could agree on a mistake.
fn read_by_the_library(file: &Bytes) -> Vec<Batch> {
    let column = |array: &ArrayRef| match array.data_type() {
        DataType::Utf8 => Column::Text(array.as_string().clone()),
        DataType::Int64 => Column::Number { units: array.as_primitive().clone(), scale: 0 },
        DataType::Decimal128(_, scale) => Column::Number {
            units: array.as_primitive::<Decimal128Type>().unary(|units| units as i64),
            scale: *scale as u8,
        },
        _ => Column::integers(array.as_primitive::<TimestampMicrosecondType>().values().to_vec()),
    };
    let to_batch = |records: RecordBatch| {
        let mut batch = Batch::new(records.num_rows());
        let fields = records.schema_ref().fields().iter().zip(records.columns());
        fields.for_each(|(field, array)| batch.set(field.name(), column(array)));
        batch
    };
    ParquetRecordBatchReader::try_new(file.clone(), 5000).unwrap().map(Result::unwrap).map(to_batch).collect()
}

fn texts(batches: &[Batch], name: &str) -> Vec<String> {
    let texts = |batch: &Batch| {
        batch.column(name).map_or(vec![String::new(); batch.rows()], |column| column.map(str::to_owned))
    };
    batches.iter().flat_map(texts).collect()
}

/// A column of the kind that `shape` stands for, in one of the forms that can hold it.
fn column(random: &mut StdRng, rows: usize, shape: u32) -> Column {
    let (gaps, spread) =
        ([0.0, 0.0, 0.2, 1.0][random.random_range(0..4)], 10i64.pow(random.random_range(0..18)));
    let text = |_| match (random.random_bool(gaps), random.random_range(-spread..spread), shape) {
        (true, ..) => String::new(),
        (_, number, 0) => number.to_string(),
        (_, number, 1) => format!("{}.{:02}", number / 100, number.rem_euclid(100)),
        (_, number, 2) => format!("渠道{}", number % 300),
        (_, number, _) => format!("id-{number}"),
    };
    let texts: Vec<String> = (0..rows).map(text).collect();
    let present = texts.iter().map(|text| Some(text.as_str()).filter(|text| !text.is_empty()));
    match random.random_range(0..10) {
        0 => Column::Text(present.collect::<StringArray>()),
        1 => coded(present),
        _ => texts.iter().collect(),
    }
}

#[test]
fn every_value_comes_back_as_it_was_written() {
    const NAMES: [&str; 4] = ["count", "amount", "channel", "user"];
    for seed in 0..60 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut batches = Vec::new();
        for _ in 0..random.random_range(1..4) {
            let rows = random.random_range(1..if seed % 15 == 0 { 20_000 } else { 600 });
            let mut batch = Batch::new(rows);
            batch.set(
                "time",
                Column::integers((0..rows).map(|_| random.random_range(-1 << 50..1 << 55)).collect()),
            );
            for (name, shape) in NAMES.into_iter().zip(0..) {
                batch.set(name, column(random, rows, shape));
            }
            if random.random_bool(0.2) {
                batch.remove(NAMES[random.random_range(0..NAMES.len())]);
            }
            batches.push(batch);
        }
        let (segment, file) = encode("key".into(), &batches);
        let again = read(&segment, &file).unwrap();
        let by_the_library = read_by_the_library(&file);
        for name in NAMES.into_iter().chain(["time"]) {
            assert!(texts(&again, name) == texts(&batches, name), "seed {seed}, column {name}");
            assert!(texts(&by_the_library, name) == texts(&batches, name), "seed {seed}, column {name}");
        }
    }
}

#[test]
fn a_flipped_or_missing_byte_never_gives_a_wrong_value() {
    const MAGIC_BYTES: usize = 4;
    let (segment, file) = encode("t/1/day.parquet".into(), &[batch(&payments(&["1.50", "", "2.25"]))]);
    for place in MAGIC_BYTES..file.len() {
        let mut flipped = file.to_vec();
        flipped[place] ^= 4;
        for damaged in [flipped.into(), file.slice(..place)] {
            let error = read(&segment, &damaged).unwrap_err().to_string();
            assert!(error.starts_with("segment t/1/day.parquet is damaged: "), "{error}");
        }
    }
}

#[test]
fn a_value_that_no_row_has_is_not_stored() {
    let events = ["ours", "theirs"].map(|shop| payment(1, "1").with("shop", shop));
    let (_, file) = encode("key".into(), &[batch(&events).take([0])]);
    assert!(!file.windows(6).any(|bytes| bytes == b"theirs"));
}

#[test]
fn codes_of_every_width_come_back() {
    let random = &mut StdRng::seed_from_u64(0);
    for (bits, rows) in (0..17).flat_map(|bits| [1, 7, 505, 1 << bits].map(|rows| (bits, rows))) {
        let values: Vec<String> =
            (0..rows).map(|_| format!("v{}", random.random_range(0..1 << bits))).collect();
        let mut labels = batch(&[payment(1, "")]).take(vec![0; rows]);
        labels.set("label", coded(values.iter().map(|value| Some(value.as_str()))));
        let (segment, file) = encode("key".into(), &[labels]);
        assert!(texts(&read(&segment, &file).unwrap(), "label") == values, "{rows} of {bits} bits");
    }
}

#[test]
fn integers_of_every_width_come_back() {
    let random = &mut StdRng::seed_from_u64(0);
    for (bits, rows) in (0..63).flat_map(|bits| [2, 9, 129, 2100].map(|rows| (bits, rows))) {
        let mut numbers = batch(&[payment(1, "")]).take(vec![0; rows]);
        numbers.set(
            "n",
            Column::integers((0..rows).map(|_| random.random_range(-1 << bits..1 << bits)).collect()),
        );
        let batches = [numbers];
        let (segment, file) = encode("key".into(), &batches);
        assert!(texts(&read(&segment, &file).unwrap(), "n") == texts(&batches, "n"), "{rows} of {bits} bits");
    }
}
