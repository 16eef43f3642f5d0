//! The sizes and counts that a Parquet file claims. The library allocates by them on trust, and a failed
//! allocation ends the process, so each is checked before the library sees it.

use daybook_compute::varint::{read_signed, read_unsigned};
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
    if list >> 4 == 15 { read_unsigned(&mut rest) } else { Some(u64::from(list >> 4)) }
}

/// The unpacked size, with which a page's header begins after its type.
pub(super) fn page_bytes(mut header: &[u8]) -> Option<u64> {
    field(&mut header, NEXT_INTEGER)?;
    field(&mut header, NEXT_INTEGER).map(|zigzag| zigzag / 2)
}

/// What a page takes once each text has the prefix that it shares with the one before. Nothing comes
/// back if the counts within the page disagree with its header or its length.
pub(super) fn expanded_bytes(page: &Page, column: &ColumnDescriptor) -> Option<u64> {
    let (count, bytes) = (u64::from(page.num_values()), page.buffer().len() as u64);
    let has_prefixes = match page.encoding() {
        _ if page.is_dictionary_page() => return (count <= 8 * bytes).then_some(bytes),
        Encoding::DELTA_LENGTH_BYTE_ARRAY => false,
        Encoding::DELTA_BYTE_ARRAY => true,
        _ => return Some(bytes),
    };
    let mut values = values_of(page, column)?;
    if values.is_empty() {
        return Some(bytes);
    }
    let prefixes = if has_prefixes { sum_of_lengths(&mut values, count)? } else { 0 };
    sum_of_lengths(&mut values, count).map(|_| bytes + prefixes)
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

/// Reads one `DELTA_BINARY_PACKED` stream, unless it is broken or has too many values.
fn sum_of_lengths(bytes: &mut &[u8], count_max: u64) -> Option<u64> {
    let (block_values, parts) = (read_unsigned(bytes)?, read_unsigned(bytes)?);
    let (count, mut length) = (read_unsigned(bytes).filter(|count| *count <= count_max)?, signed(bytes)?);
    let part_values = block_values.checked_div(parts).filter(|values| *values > 0)?;
    let (mut left, mut sum) = (count.saturating_sub(1), u64::from(length));
    while left > 0 {
        let least_delta = signed(bytes)?;
        for &bit_width in bytes.split_off(..parts as usize)? {
            if left == 0 {
                break;
            }
            for place in 0..left.min(part_values) {
                length = length.wrapping_add(least_delta).wrapping_add(packed(bytes, place, bit_width)?);
                sum += u64::from(length);
            }
            let part_bytes = part_values.checked_mul(bit_width.into())? / 8;
            *bytes = bytes.get(part_bytes as usize..).unwrap_or_default();
            left = left.saturating_sub(part_values);
        }
    }
    Some(sum)
}

/// One of the numbers that stand side by side, each in so many bits.
fn packed(bytes: &[u8], place: u64, bit_width: u8) -> Option<u32> {
    let (bit, mask) = (place * u64::from(bit_width), u64::from(u32::MAX) >> 32u8.checked_sub(bit_width)?);
    let window = bytes.get(bit as usize / 8..)?.iter().take(5);
    Some(((window.rfold(0, |value, byte| value << 8 | u64::from(*byte)) >> (bit % 8)) & mask) as u32)
}

/// In two's complement, so that wrapping sums come out right.
fn signed(bytes: &mut &[u8]) -> Option<u32> {
    read_signed(bytes).map(|number| number as u32)
}

fn field(bytes: &mut &[u8], mark: u8) -> Option<u64> {
    *bytes = bytes.strip_prefix(&[mark])?;
    read_unsigned(bytes)
}
