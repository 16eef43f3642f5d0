//! A value's key. A whole number or a short text is its own key, which is quicker than hashing and
//! smaller when staged. Anything longer is hashed to 128 bits.

use arrow_array::Array;
use xxhash_rust::xxh3::xxh3_128;

use super::PARTITIONS;
use crate::{
    batch::{Column, Scratch},
    kernel::selection::Rows,
};

/// The key's lowest byte is a short text's length, or this.
const WHOLE_NUMBER: u128 = 16;
const SHORT_TEXT_BYTES_MAX: usize = 15;
const WHOLE_NUMBER_DIGITS_MAX: usize = 18;

/// Visits the key and group of each of the rows that has a value.
#[inline]
pub(super) fn for_each(column: &Column, rows: &Rows, groups: &[u32], mut visit: impl FnMut(u128, usize)) {
    match column {
        Column::Text(texts) => {
            let (offsets, bytes) = (texts.value_offsets(), texts.value_data());
            rows.for_each(groups, |row, group| {
                let (start, end) = (offsets[row] as usize, offsets[row + 1] as usize);
                if start < end && texts.is_valid(row) {
                    visit(of_text(&bytes[start..], end - start), group);
                }
            });
        }
        Column::Number { units, scale } => rows.for_each(groups, |row, group| {
            if units.is_valid(row) {
                visit(of_number(units.value(row), *scale), group);
            }
        }),
        Column::Coded(_) => {
            let keys = column.map(|text| of_text(text.as_bytes(), text.len()));
            rows.for_each(groups, |row, group| {
                if keys[row] != 0 {
                    visit(keys[row], group);
                }
            });
        }
    }
}

/// This is part of the staged format, so it must not vary between processes.
#[inline]
pub(super) fn partition(key: u128) -> usize {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (key as u64 ^ ((key >> 64) as u64).wrapping_mul(ODD).rotate_left(32)).wrapping_mul(ODD);
    (mixed >> (u64::BITS - PARTITIONS.ilog2())) as usize
}

#[inline]
fn of_number(units: i64, scale: u8) -> u128 {
    if scale == 0 && (1..10i64.pow(WHOLE_NUMBER_DIGITS_MAX as u32)).contains(&units) {
        return (units as u128) << 8 | WHOLE_NUMBER;
    }
    let mut scratch = Scratch::default();
    let text = scratch.write(units, scale);
    of_text(text.as_bytes(), text.len())
}

/// The key of the first `length` bytes. That of the empty text is zero.
#[inline]
fn of_text(bytes: &[u8], length: usize) -> u128 {
    let text = &bytes[..length];
    if let [b'1'..=b'9', ..] = text
        && length <= WHOLE_NUMBER_DIGITS_MAX
        && text.iter().all(u8::is_ascii_digit)
    {
        let number = text.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0'));
        return u128::from(number) << 8 | WHOLE_NUMBER;
    }
    match length {
        ..=SHORT_TEXT_BYTES_MAX => little_endian(bytes, length) << 8 | length as u128,
        _ => xxh3_128(text),
    }
}

/// The first `width` bytes, at most 16, as a number. It is quickest when more bytes follow.
#[inline]
pub(super) fn little_endian(bytes: &[u8], width: usize) -> u128 {
    const MASKS: [u128; 17] = {
        let (mut masks, mut width) = ([u128::MAX; 17], 0);
        while width < 16 {
            masks[width] = (1 << (8 * width)) - 1;
            width += 1;
        }
        masks
    };
    match bytes.first_chunk() {
        Some(chunk) => u128::from_le_bytes(*chunk) & MASKS[width],
        None => bytes[..width].iter().rev().fold(0, |number, &byte| number << 8 | u128::from(byte)),
    }
}
