//! Small files that stand for gigabytes.

use std::{
    io::{Cursor, Write},
    sync::Arc,
};

use arrow_array::{ArrayRef, BinaryViewArray, RecordBatch, StringArray};
use daybook_compute::{
    batch::{Batch, Column},
    segment,
};
use flate2::write::GzEncoder;
use parquet::{
    arrow::ArrowWriter,
    basic::{Compression, Encoding},
    file::{
        properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder},
        writer::SerializedFileWriter,
    },
    schema::parser::parse_message_type,
};
use sha2::{Digest, Sha256};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

pub const MEGABYTE: usize = 1 << 20;
/// Just within the limit of a value.
const LONG_TEXT_BYTES: usize = 60_000;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A megabyte that packs to about a thousandth, or with `is_noisy` to a two-hundredth.
pub fn megabyte(is_noisy: bool) -> Vec<u8> {
    let mut bytes: Vec<u8> =
        (0..if is_noisy { 128u8 } else { 0 }).flat_map(|seed| Sha256::digest([seed])).collect();
    bytes.resize(MEGABYTE, b' ');
    bytes
}

/// Four gigabytes of rows that are each sound.
pub fn gzipped_rows() -> Vec<u8> {
    let rows = format!("2025-06-11,{}\n", "x".repeat(LONG_TEXT_BYTES)).repeat(17);
    [gzip(b"time,note\n"), gzip(rows.as_bytes()).repeat(4000)].concat()
}

fn archive(parts: &[(&str, &[u8])], copies_of_the_last: usize) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in parts {
        archive
            .start_file(*name, SimpleFileOptions::default().compression_method(CompressionMethod::Deflated))
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    let last = parts[parts.len() - 1].0;
    (0..copies_of_the_last).for_each(|copy| archive.deep_copy_file(last, &format!("{last}{copy}")).unwrap());
    archive.finish().unwrap().into_inner()
}

/// With so many megabytes of shared texts.
pub fn swollen_workbook(megabytes: usize, is_noisy: bool) -> Vec<u8> {
    archive(&[("xl/sharedStrings.xml", &megabyte(is_noisy))], megabytes - 1)
}

/// A sound workbook, whose every row has the same long text.
pub fn workbook_of_one_text() -> Vec<u8> {
    const SCHEMA: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |kind, target| {
        format!(
            r#"<Relationships><Relationship Id="a" Type="{SCHEMA}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let book = format!(
        r#"<workbook xmlns:r="{SCHEMA}"><sheets><sheet name="a" sheetId="1" r:id="a"/></sheets></workbook>"#
    );
    let texts = ["time", "note", "2025-06-11", &"x".repeat(LONG_TEXT_BYTES)]
        .map(|text| format!("<si><t>{text}</t></si>"));
    let row =
        |first: u8| format!(r#"<row><c t="s"><v>{first}</v></c><c t="s"><v>{}</v></c></row>"#, first + 1);
    let sheet = format!("<worksheet><sheetData>{}{}</sheetData></worksheet>", row(0), row(2).repeat(50_000));
    let parts = [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", book),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/a.xml")),
        ("xl/sharedStrings.xml", format!("<sst>{}</sst>", texts.concat())),
        ("xl/worksheets/a.xml", sheet),
    ];
    archive(&parts.each_ref().map(|(name, text)| (*name, text.as_bytes())), 0)
}

/// Each row has this note, which the column holds only once.
fn parquet(note: &[u8], rows: usize, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let notes = BinaryViewArray::from(vec![note]);
    let notes =
        BinaryViewArray::new(vec![notes.views()[0]; rows].into(), notes.data_buffers().to_vec(), None);
    let times = StringArray::from(vec!["2025-06-11"; rows]);
    let batch =
        RecordBatch::try_from_iter([("time", Arc::new(times) as ArrayRef), ("note", Arc::new(notes))]);
    let batch = batch.unwrap();
    let properties = properties.set_statistics_enabled(EnabledStatistics::None).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// One value of so many bytes.
pub fn parquet_of_one_value(bytes: usize) -> Vec<u8> {
    parquet(
        &vec![b'x'; bytes],
        1,
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())),
    )
}

/// Each row's long text is stored as all of the one before.
pub fn parquet_of_shared_prefixes(rows: usize) -> Vec<u8> {
    let properties = WriterProperties::builder().set_dictionary_enabled(false);
    parquet(&[b'x'; LONG_TEXT_BYTES], rows, properties.set_encoding(Encoding::DELTA_BYTE_ARRAY))
}

/// Its last page says that it unpacks to a megabyte, and unpacks to a thousand.
pub fn parquet_of_an_understated_page() -> Vec<u8> {
    let noise: Vec<u8> =
        (0..MEGABYTE as u32 / 32).flat_map(|seed| Sha256::digest(seed.to_le_bytes())).collect();
    let properties = WriterProperties::builder().set_dictionary_enabled(false);
    let mut file = parquet(&noise, 1, properties.set_compression(Compression::GZIP(Default::default())));
    let member = gzip(&megabyte(false));
    let is_gzip = |start: &[u8]| start == &member[..4];
    let page = file[..1000].windows(4).rposition(is_gzip).unwrap();
    let members = member.repeat(MEGABYTE / member.len());
    file[page..page + members.len()].copy_from_slice(&members);
    file
}

/// Every row has the one long text of a dictionary.
pub fn parquet_of_one_text(rows: usize) -> Vec<u8> {
    let mut batch = Batch::new(rows);
    batch.set("time", Column::integers(vec![1_749_600_000_000_000; rows]));
    batch.set("note", Column::constant(&"x".repeat(LONG_TEXT_BYTES), rows));
    segment::encode(String::new(), &[batch]).1.into()
}

/// The library goes as deep in writing it, so that gets a large stack.
pub fn nested_parquet(depth: usize) -> Vec<u8> {
    let write = move || {
        let schema = format!(
            "message m {{ {} required int32 time; {} }}",
            "required group g {".repeat(depth),
            "}".repeat(depth)
        );
        let schema = Arc::new(parse_message_type(&schema).unwrap());
        SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap().into_inner().unwrap()
    };
    std::thread::Builder::new().stack_size(256 * MEGABYTE).spawn(write).unwrap().join().unwrap()
}
