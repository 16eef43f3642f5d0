//! Whole numbers as Parquet and Thrift write them: seven bits to a byte, and signed ones in zigzag order.

const BYTES_MAX: usize = 10;

pub fn read_unsigned(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(BYTES_MAX).position(|byte| *byte < 0x80)?;
    Some(bytes.split_off(..=last)?.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

pub fn read_signed(bytes: &mut &[u8]) -> Option<i64> {
    read_unsigned(bytes).map(|zigzag| ((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()) as i64)
}

pub(crate) fn write_unsigned(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

pub(crate) fn write_signed(bytes: &mut Vec<u8>, number: i64) {
    write_unsigned(bytes, (number << 1 ^ number >> 63) as u64);
}
