//! The two Parquet encodings that segments use. The library's encoders take a value at a time and
//! copy each page several times, which made writing the largest part of an import.

use crate::varint::{write_signed, write_unsigned};

/// Codes are written in runs of this many, each either one repeated code or packed bits.
pub(super) const RUN_CODES: usize = 504;
/// Long blocks are quicker to read, but their last part is padded, which would swell a short page.
const LONG_BLOCK: Block = Block { deltas: 1024, parts: 4 };
const SHORT_BLOCK: Block = Block { deltas: 128, parts: 4 };

struct Block {
    deltas: usize,
    parts: usize,
}

/// The `RLE` hybrid of codes that fit `width` bits.
pub(super) fn write_codes(page: &mut Vec<u8>, codes: &[u32], width: u32) {
    for run in codes.chunks(RUN_CODES) {
        if run.iter().fold(0, |differences, code| differences | (code ^ run[0])) == 0 {
            write_unsigned(page, (run.len() as u64) << 1);
            page.extend(&run[0].to_le_bytes()[..width.div_ceil(8) as usize]);
        } else {
            let padded = run.len().next_multiple_of(8);
            write_unsigned(page, (padded as u64 / 8) << 1 | 1);
            pack(page, run, padded, width, u64::from);
        }
    }
}

/// `DELTA_BINARY_PACKED`.
pub(super) fn write_integers(page: &mut Vec<u8>, values: &[i64]) {
    let block = if values.len() > 2 * LONG_BLOCK.deltas { LONG_BLOCK } else { SHORT_BLOCK };
    [block.deltas, block.parts, values.len()]
        .into_iter()
        .for_each(|count| write_unsigned(page, count as u64));
    write_signed(page, values.first().copied().unwrap_or(0));
    let (part_deltas, mut deltas) = (block.deltas / block.parts, Vec::new());
    for (later, earlier) in
        values.get(1..).unwrap_or_default().chunks(block.deltas).zip(values.chunks(block.deltas))
    {
        deltas.clear();
        deltas.extend(later.iter().zip(earlier).map(|(later, earlier)| later.wrapping_sub(*earlier)));
        let least = deltas.iter().copied().min().unwrap_or(0);
        let excess = |delta: i64| delta.wrapping_sub(least) as u64;
        write_signed(page, least);
        let widths = page.len();
        page.resize(widths + block.parts, 0);
        for (place, part) in deltas.chunks(part_deltas).enumerate() {
            let width = part.iter().fold(0u64, |all, &delta| all | excess(delta)).bit_width();
            page[widths + place] = width as u8;
            pack(page, part, part_deltas, width, excess);
        }
    }
}

/// Writes `width` bits of each value, lowest first, and zeros up to `count` values.
fn pack<T: Copy>(page: &mut Vec<u8>, values: &[T], count: usize, width: u32, bits: impl Fn(T) -> u64) {
    let (start, length) = (page.len(), count / 8 * width as usize);
    page.resize(start + length + size_of::<u128>(), 0);
    let room = &mut page[start..];
    // Each write is of a fixed size, which is quickest, and the next overwrites its excess.
    let mut write = |place: usize, word: u128| room[place..][..16].copy_from_slice(&word.to_le_bytes());
    match width {
        0 => {}
        1..=16 => {
            let join = |values: &[T]| values.iter().rev().fold(0, |word, &value| word << width | bits(value));
            let word = |(low, high)| u128::from(join(high)) << (4 * width) | u128::from(join(low));
            let (eights, rest) = values.as_chunks::<8>();
            for (place, eight) in eights.iter().enumerate() {
                write(place * width as usize, word(eight.split_at(4)));
            }
            write(eights.len() * width as usize, word(rest.split_at(rest.len().min(4))));
        }
        _ => {
            let (mut word, mut filled, mut place) = (0u128, 0, 0);
            for &value in values {
                word |= u128::from(bits(value)) << (filled % 64);
                write(place, word);
                filled += width;
                let is_full = filled >= 64;
                word = if is_full { word >> 64 } else { word };
                place += 8 * usize::from(is_full);
                filled %= 64;
            }
        }
    }
    page.truncate(start + length);
}
