//! The 128-bit key that stands for a value. A whole number or a short text is its own key, which is
//! quicker than hashing and smaller when staged. Anything longer is hashed.

use xxhash_rust::xxh3::xxh3_128;

use crate::batch::{Column, Scratch};

/// The key of a missing value.
pub(super) const EMPTY: u128 = 0;
/// The lowest byte of a whole number's key. No text starts with it.
const WHOLE_NUMBER: u128 = 0xff;
const WHOLE_NUMBER_DIGITS_MAX: usize = 18;

/// The key of each row. It depends on the text alone, not on how the column holds it.
pub(super) fn of_column(column: &Column) -> Vec<u128> {
    let mut keys: Vec<u128> = match column {
        Column::Coded(_) => return column.map(of_text),
        Column::Number { units, scale } => {
            units.values().iter().map(|&units| of_number(units, *scale)).collect()
        }
        Column::Text(texts) => {
            let bytes = texts.value_data();
            let key = |ends: &[i32]| of_start(&bytes[ends[0] as usize..], (ends[1] - ends[0]) as usize);
            texts.value_offsets().windows(2).map(key).collect()
        }
    };
    if let Some(present) = column.as_array().nulls() {
        (!present.inner()).set_indices().for_each(|row| keys[row] = EMPTY);
    }
    keys
}

pub(super) fn of_text(text: &str) -> u128 {
    of_start(text.as_bytes(), text.len())
}

#[inline]
fn of_number(units: i64, scale: u8) -> u128 {
    if scale == 0 && (1..10i64.pow(WHOLE_NUMBER_DIGITS_MAX as u32)).contains(&units) {
        return (units as u128) << 8 | WHOLE_NUMBER;
    }
    of_text(Scratch::default().write(units, scale))
}

/// The key of the text in the first `length` bytes.
#[inline(always)]
fn of_start(bytes: &[u8], length: usize) -> u128 {
    match &bytes[..length] {
        text @ [b'1'..=b'9', ..]
            if length <= WHOLE_NUMBER_DIGITS_MAX && text.iter().all(u8::is_ascii_digit) =>
        {
            let number = text.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0'));
            u128::from(number) << 8 | WHOLE_NUMBER
        }
        // A closing zero byte would be lost among the key's own.
        [] | [.., 1..=u8::MAX] if length <= size_of::<u128>() => little_endian(bytes, length),
        text => xxh3_128(text),
    }
}

/// The first `width` bytes, at most 16, as a number. It is quickest when more bytes follow.
#[inline(always)]
pub(super) fn little_endian(bytes: &[u8], width: usize) -> u128 {
    static MASKS: [u128; 17] = {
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
