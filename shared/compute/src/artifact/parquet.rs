//! The rows as Parquet, with exact decimals. The rest of the document is in the file's metadata.

use std::sync::Arc;

use arrow_array::{ArrayRef, Decimal128Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::DECIMAL128_MAX_PRECISION;
use parquet::{
    arrow::ArrowWriter,
    basic::Compression,
    errors::ParquetError,
    file::{metadata::KeyValue, properties::WriterProperties},
};

use super::Document;
use crate::figures::{Heading, Role};

const DOCUMENT_KEY: &str = "daybook.report";

pub(super) fn render(document: &Document) -> Result<Vec<u8>, ParquetError> {
    let columns = document.columns.iter().map(|heading| (&heading.key, column(document, heading), true));
    let records = RecordBatch::try_from_iter_with_nullable(columns)?;
    let properties = WriterProperties::builder()
        .set_created_by("daybook".to_owned())
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(Some(vec![KeyValue::new(DOCUMENT_KEY.to_owned(), without_rows(document))]));
    let mut writer = ArrowWriter::try_new(Vec::new(), records.schema(), Some(properties.build()))?;
    writer.write(&records)?;
    writer.into_inner()
}

fn column(document: &Document, heading: &Heading) -> ArrayRef {
    let cells = || document.lines().iter().map(|line| line.get(&heading.key));
    let numbers = match heading.role {
        Role::Rank => {
            Some(Arc::new(cells().map(|rank| rank?.parse().ok()).collect::<Int64Array>()) as ArrayRef)
        }
        Role::Metric | Role::Change => decimals(document, heading),
        Role::Dimension | Role::Currency | Role::Detail => None,
    };
    numbers.unwrap_or_else(|| Arc::new(cells().collect::<StringArray>()))
}

/// Nothing if the figures share no scale within 38 digits; they are then kept whole, as text.
fn decimals(document: &Document, heading: &Heading) -> Option<ArrayRef> {
    let scale = document.scale(heading);
    let numbers = document.lines().iter().map(|line| line.number(&heading.key));
    let units = numbers.map(|number| number.map(|number| number.units_at(scale)).transpose());
    let decimals = units.collect::<Result<Decimal128Array, _>>().ok()?;
    decimals.validate_decimal_precision(DECIMAL128_MAX_PRECISION).ok()?;
    Some(Arc::new(decimals.with_precision_and_scale(DECIMAL128_MAX_PRECISION, scale as i8).ok()?))
}

fn without_rows(document: &Document) -> String {
    let Document { tenant, report, period, revision, run, window, digest, completeness, totals, .. } =
        document;
    let facts = serde_json::json!({
        "tenant": tenant, "report": report, "period": period, "revision": revision, "run": run,
        "window": window, "digest": digest, "completeness": completeness, "totals": totals,
    });
    facts.to_string()
}
