//! The sizes and counts that a Parquet file claims. The library allocates by them on trust, and a failed
//! allocation ends the process, so each is checked before the library sees it.

use parquet::{
    basic::Encoding, column::page::Page, file::metadata::ParquetMetaData, schema::types::ColumnDescriptor,
};

/// Thrift's mark for the next field, if that is a 32-bit integer or a list.
const NEXT_INTEGER: u8 = 0x15;
const NEXT_LIST: u8 = 0x19;
/// What a value counts as at least, even if it is stored in no bytes.
const VALUE_BYTES_MIN: u64 = 4;
/// Enough of a page's header, or of the footer, to hold what is read from it here.
pub(super) const OPENING_BYTES: u64 = 16;

/// What the file says that it takes in memory.
pub(super) fn unpacked_bytes(metadata: &ParquetMetaData) -> u64 {
    let sizes = metadata.row_groups().iter().flat_map(|group| {
        group.columns().iter().map(|chunk| {
            let values = (chunk.num_values() as u64).max(group.num_rows() as u64);
            let value_bytes = VALUE_BYTES_MIN.max(chunk.column_descr().type_length().max(0) as u64);
            values.saturating_mul(value_bytes).max(chunk.uncompressed_size() as u64)
        })
    });
    sizes.fold(0, u64::saturating_add)
}

/// The number of columns and groups, with which the footer begins after its version.
pub(super) fn schema_nodes(mut footer: &[u8]) -> Option<u64> {
    field(&mut footer, NEXT_INTEGER)?;
    let (list, mut rest) = footer.strip_prefix(&[NEXT_LIST])?.split_first()?;
    if list >> 4 == 15 { varint(&mut rest) } else { Some(u64::from(list >> 4)) }
}

/// The unpacked size, with which a page's header begins after its type.
pub(super) fn page_bytes(mut header: &[u8]) -> Option<u64> {
    field(&mut header, NEXT_INTEGER)?;
    field(&mut header, NEXT_INTEGER).map(|zigzag| zigzag / 2)
}

/// Whether the counts within a page agree with its header and its length.
pub(super) fn is_plausible(page: &Page, column: &ColumnDescriptor) -> bool {
    let count = u64::from(page.num_values());
    let streams_of_lengths = match page.encoding() {
        _ if page.is_dictionary_page() => return count <= 8 * page.buffer().len() as u64,
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => return true,
    };
    values_of(page, column).is_some_and(|mut values| {
        values.is_empty() || (0..streams_of_lengths).all(|_| pass_deltas(&mut values, count).is_some())
    })
}

/// What follows the levels.
fn values_of<'a>(page: &'a Page, column: &ColumnDescriptor) -> Option<&'a [u8]> {
    let mut bytes = &page.buffer()[..];
    match *page {
        Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
            bytes.get(def_levels_byte_len as usize + rep_levels_byte_len as usize..)
        }
        Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
            let levels =
                [(column.max_rep_level(), rep_level_encoding), (column.max_def_level(), def_level_encoding)];
            for (_, encoding) in levels.into_iter().filter(|(highest, _)| *highest > 0) {
                // The other encoding of levels had gone out of use before deltas came.
                let (length, rest) = bytes.split_first_chunk().filter(|_| encoding == Encoding::RLE)?;
                bytes = rest.get(u32::from_le_bytes(*length) as usize..)?;
            }
            Some(bytes)
        }
        Page::DictionaryPage { .. } => None,
    }
}

/// Goes past one `DELTA_BINARY_PACKED` stream, unless it is broken or has too many values.
fn pass_deltas(bytes: &mut &[u8], count_max: u64) -> Option<()> {
    let (block_values, parts) = (varint(bytes)?, varint(bytes)?);
    let (count, _first) = (varint(bytes).filter(|count| *count <= count_max)?, varint(bytes)?);
    let part_values = block_values.checked_div(parts).filter(|values| *values > 0)?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        varint(bytes)?;
        for bit_width in bytes.split_off(..parts as usize)? {
            if left > 0 {
                let length = part_values.checked_mul(u64::from(*bit_width))? / 8;
                *bytes = bytes.get(length as usize..).unwrap_or_default();
                left = left.saturating_sub(part_values);
            }
        }
    }
    Some(())
}

fn field(bytes: &mut &[u8], mark: u8) -> Option<u64> {
    *bytes = bytes.strip_prefix(&[mark])?;
    varint(bytes)
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    const BYTES_MAX: usize = 10;
    let last = bytes.iter().take(BYTES_MAX).position(|byte| *byte < 0x80)?;
    Some(bytes.split_off(..=last)?.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}
