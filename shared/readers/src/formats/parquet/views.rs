//! A dictionary holds a text once, however many rows have it. So texts are read as views of their
//! pages, and measured before any is copied.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch, cast::AsArray};
use arrow_schema::{DataType, FieldRef};

/// The field, with its texts as views of the pages rather than copies.
pub(super) fn with_views(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8 => DataType::Utf8View,
        DataType::Binary => DataType::BinaryView,
        DataType::List(item) => DataType::List(with_views(item)),
        DataType::Map(entry, is_sorted) => DataType::Map(with_views(entry), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// At least how many bytes the values take as text.
fn text_bytes(array: &dyn Array) -> usize {
    let within = |items: &dyn Array, offsets: &[i32]| {
        let (first, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        text_bytes(&items.slice(first, end - first)) + end - first
    };
    match array.data_type() {
        DataType::Utf8View => array.as_string_view().lengths().map(|length| length as usize).sum(),
        DataType::BinaryView => array.as_binary_view().lengths().map(|length| length as usize).sum(),
        DataType::FixedSizeBinary(width) => array.len() * *width as usize,
        DataType::List(_) => within(array.as_list::<i32>().values(), array.as_list::<i32>().offsets()),
        DataType::Map(..) => within(array.as_map().entries(), array.as_map().offsets()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|column| text_bytes(column)).sum(),
        _ => array.len() - array.null_count(),
    }
}

/// The first rows, of about so many bytes as text unless one is larger, with their size; and the rest.
pub(super) fn split(batch: &RecordBatch, bytes_max: usize) -> (RecordBatch, usize, Option<RecordBatch>) {
    let mut rows = batch.num_rows();
    loop {
        let first = batch.slice(0, rows);
        let bytes = first.columns().iter().map(|column| text_bytes(column)).sum();
        if bytes <= bytes_max || rows == 1 {
            return (
                first,
                bytes,
                (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows)),
            );
        }
        rows = (rows / bytes.div_ceil(bytes_max)).max(1);
    }
}
