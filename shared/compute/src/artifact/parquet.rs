//! The rows as Parquet, with exact decimals. The rest of the document is in the file's metadata.
//!
//! It is written a column at a time, since the library's writer of Arrow arrays, which knows every
//! type, would add a tenth to the API's function.

use std::sync::Arc;

use arrow_schema::DECIMAL128_MAX_PRECISION;
use parquet::{
    basic::{Compression, LogicalType, Repetition, Type as Physical},
    data_type::{ByteArrayType, DataType, FixedLenByteArrayType, Int64Type},
    errors::Result,
    file::{
        metadata::KeyValue,
        properties::WriterProperties,
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::types::Type,
};

use super::Document;
use crate::figures::{Heading, Role};

const DOCUMENT_KEY: &str = "daybook.report";

enum Values {
    Ranks,
    Decimals { units: Vec<Option<i128>>, scale: u8 },
    Texts,
}

pub(super) fn render(document: &Document) -> Result<Vec<u8>> {
    let columns: Vec<_> =
        document.columns.iter().map(|heading| (&heading.key, values(document, heading))).collect();
    let fields = columns.iter().map(|(key, values)| field(key, values).map(Arc::new));
    let schema = Type::group_type_builder("report").with_fields(fields.collect::<Result<_>>()?).build()?;
    let properties = WriterProperties::builder()
        .set_created_by("daybook".to_owned())
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(Some(vec![KeyValue::new(DOCUMENT_KEY.to_owned(), without_rows(document))]));
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))?;
    let mut group = file.next_row_group()?;
    for (key, values) in columns {
        let column = group.next_column()?.expect("the schema has each column");
        let cells = document.lines().iter().map(|line| line.get(key));
        match values {
            Values::Ranks => write::<Int64Type>(column, cells.map(|rank| rank?.parse().ok())),
            Values::Texts => write::<ByteArrayType>(column, cells.map(|text| Some(text?.into()))),
            Values::Decimals { units, .. } => {
                let bytes = units.into_iter().map(|units| Some(units?.to_be_bytes().to_vec().into()));
                write::<FixedLenByteArrayType>(column, bytes)
            }
        }?;
    }
    group.close()?;
    file.into_inner()
}

fn values(document: &Document, heading: &Heading) -> Values {
    match heading.role {
        Role::Rank => Values::Ranks,
        Role::Metric | Role::Change => decimals(document, heading).unwrap_or(Values::Texts),
        Role::Dimension | Role::Currency | Role::Detail => Values::Texts,
    }
}

/// Nothing if the figures share no scale within 38 digits; they are then kept whole, as text.
fn decimals(document: &Document, heading: &Heading) -> Option<Values> {
    let scale = document.scale(heading);
    let numbers = document.lines().iter().map(|line| line.number(&heading.key));
    let units = numbers.map(|number| number.map(|number| number.units_at(scale)).transpose());
    let units: Vec<_> = units.collect::<Result<_, _>>().ok()?;
    let fits = |units: &i128| units.unsigned_abs() < 10u128.pow(DECIMAL128_MAX_PRECISION.into());
    (scale <= DECIMAL128_MAX_PRECISION && units.iter().flatten().all(fits))
        .then_some(Values::Decimals { units, scale })
}

fn field(key: &str, values: &Values) -> Result<Type> {
    let of = |physical| Type::primitive_type_builder(key, physical).with_repetition(Repetition::OPTIONAL);
    match *values {
        Values::Ranks => of(Physical::INT64),
        Values::Texts => of(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String)),
        Values::Decimals { scale, .. } => {
            let (scale, precision) = (scale.into(), DECIMAL128_MAX_PRECISION.into());
            of(Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(size_of::<i128>() as i32)
                .with_logical_type(Some(LogicalType::decimal(scale, precision)))
                .with_scale(scale)
                .with_precision(precision)
        }
    }
    .build()
}

fn write<T: DataType>(
    mut column: SerializedColumnWriter,
    cells: impl Iterator<Item = Option<T::T>>,
) -> Result<()> {
    let mut presence = Vec::new();
    let values: Vec<_> = cells.inspect(|cell| presence.push(i16::from(cell.is_some()))).flatten().collect();
    column.typed::<T>().write_batch(&values, Some(&presence), None)?;
    column.close()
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
