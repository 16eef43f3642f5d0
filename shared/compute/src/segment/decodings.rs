//! Reads what [`encodings`](super::encodings) wrote, straight into a batch's columns. The library's
//! decoders, which check each code, would double the time of a scan.
//!
//! Only bytes that have passed their checksum come here. Nothing comes back if they are cut short.

use std::borrow::Cow;

use arrow_buffer::{BooleanBufferBuilder, bit_chunk_iterator::UnalignedBitChunk};

use super::encodings::RUN_CODES;
use crate::varint::{read_signed, read_unsigned};

/// Holds eight values of any width, and the excess of reading the last.
const WINDOW_BYTES: usize = 80;

enum Run<'a> {
    Same(u32),
    /// These bytes begin with the codes' bits.
    Packed(&'a [u8]),
}

/// Gives each run of an `RLE` hybrid to `take`, with its number of codes.
fn read_runs(mut page: &[u8], width: usize, mut left: usize, mut take: impl FnMut(Run, usize)) -> Option<()> {
    while left > 0 {
        let header = read_unsigned(&mut page)? as usize;
        let (run, count) = if header & 1 == 0 {
            let bytes = page.split_off(..width.div_ceil(8))?;
            (Run::Same(bytes.iter().rfold(0, |code, byte| code << 8 | u32::from(*byte))), header / 2)
        } else {
            let (packed, eights) = (page, header / 2);
            page = page.get(eights * width..)?;
            (Run::Packed(packed), 8 * eights)
        };
        take(run, count.min(left));
        left = left.saturating_sub(count);
    }
    Some(())
}

/// So many codes, which follow their width.
pub(super) fn read_codes(page: &[u8], count: usize, codes: &mut Vec<i32>) -> Option<()> {
    let (&width, runs) = page.split_first()?;
    read_runs(runs, width.into(), count, |run, count| match run {
        Run::Same(code) => codes.extend(std::iter::repeat_n(code as i32, count)),
        Run::Packed(bytes) if width <= 8 && count <= RUN_CODES => {
            unpack_narrow(bytes, width.into(), count, codes)
        }
        Run::Packed(bytes) => unpack(bytes, width.into(), count, codes, |code| code as i32),
    })
}

/// Goes past Parquet's definition levels for so many rows, and gives how many of them have a value.
pub(super) fn read_presence(
    page: &mut &[u8],
    rows: usize,
    present: &mut BooleanBufferBuilder,
) -> Option<usize> {
    let length = u32::from_le_bytes(page.split_off(..4)?.try_into().ok()?);
    let before = present.len();
    read_runs(page.split_off(..length as usize)?, 1, rows, |run, count| match run {
        Run::Same(level) => present.append_n(count, level == 1),
        Run::Packed(bits) => present.append_packed_range(0..count, bits),
    })?;
    Some(UnalignedBitChunk::new(present.as_slice(), before, rows).count_ones())
}

/// Goes past one `DELTA_BINARY_PACKED` stream.
pub(super) fn read_integers(page: &mut &[u8], values: &mut Vec<i64>) -> Option<()> {
    let mut size = || read_unsigned(page).map(|size| size as usize);
    let (block_deltas, parts, count) = (size()?, size()?, size()?);
    let (part_deltas, mut value) = (block_deltas.checked_div(parts)?, read_signed(page)?);
    values.extend((count > 0).then_some(value));
    let mut left = count.saturating_sub(1);
    while left > 0 {
        let least = read_signed(page)?;
        for &width in page.split_off(..parts)? {
            let (width, deltas) = (usize::from(width), left.min(part_deltas));
            let mut running = value;
            unpack(page, width, deltas, values, move |excess| {
                running = running.wrapping_add(least.wrapping_add(excess as i64));
                running
            });
            *page = page.get(part_deltas / 8 * width..)?;
            (value, left) = (*values.last()?, left - deltas);
        }
    }
    Some(())
}

/// Appends what `read` makes of each of so many values of `width` bits.
fn unpack<T: Copy + Default>(
    bytes: &[u8],
    width: usize,
    count: usize,
    values: &mut Vec<T>,
    read: impl FnMut(u64) -> T,
) {
    let (start, bytes) = (values.len(), padded(bytes, count, width));
    values.resize(start + count.next_multiple_of(8), T::default());
    let room = values[start..].as_chunks_mut().0;
    // The usual widths get loops of their own, in which every shift is a constant.
    macro_rules! by_width {
        ($($usual:literal)*) => {
            match width {
                $($usual => unpack_eights(&bytes, $usual, room, read),)*
                _ => unpack_eights(&bytes, width, room, read),
            }
        };
    }
    by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
    values.truncate(start + count);
}

/// Eight values begin and end at whole bytes.
#[inline(always)]
fn unpack_eights<T>(bytes: &[u8], width: usize, room: &mut [[T; 8]], mut read: impl FnMut(u64) -> T) {
    let mask = u64::MAX.checked_shr(64 - width as u32).unwrap_or(0);
    for (number, eight) in room.iter_mut().enumerate() {
        let window = &bytes[number * width..][..WINDOW_BYTES];
        for (place, value) in eight.iter_mut().enumerate() {
            let (byte, shift) = (place * width / 8, place * width % 8);
            let word = u128::from_le_bytes(*window[byte..].first_chunk().expect("the window is wide"));
            *value = read((word >> shift) as u64 & mask);
        }
    }
}

/// Codes of up to eight bits. Each eight fill a word, and moving their halves apart three times gives
/// each a byte. These loops are simple enough to be vectorised.
fn unpack_narrow(bytes: &[u8], width: usize, count: usize, codes: &mut Vec<i32>) {
    let mut words = [0; RUN_CODES / 8];
    let (bytes, words) = (padded(bytes, count, width), &mut words[..count.div_ceil(8)]);
    for (number, word) in words.iter_mut().enumerate() {
        *word = u64::from_le_bytes(*bytes[number * width..].first_chunk().expect("they are padded"));
    }
    for (half, starts) in [(4, 1), (2, 0x1_0000_0001), (1, 0x1_0001_0001_0001)] {
        let (shift, lower) = (half * width, starts * ((1 << (half * width)) - 1));
        words.iter_mut().for_each(|word| *word = (*word & lower) | ((*word >> shift) & lower) << (8 * half));
    }
    words.iter_mut().for_each(|word| *word = word.to_le());
    codes.extend(bytemuck::cast_slice::<u64, u8>(words)[..count].iter().map(|&code| i32::from(code)));
}

/// Reads are of a fixed size, which is quickest, so the last goes past the values.
fn padded(bytes: &[u8], count: usize, width: usize) -> Cow<'_, [u8]> {
    let (mut bytes, length) = (Cow::Borrowed(bytes), count.div_ceil(8) * width + WINDOW_BYTES);
    if bytes.len() < length {
        bytes.to_mut().resize(length, 0);
    }
    bytes
}
