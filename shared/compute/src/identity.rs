//! What makes two rows the same event, and what makes them the same content.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128_with_seed};

use daybook_model::event;

use crate::batch::{Batch, Column, Scratch};

const DERIVED_PREFIX: &str = "row-";
const DERIVED_STEM_LENGTH: usize = DERIVED_PREFIX.len() + 32;

/// A digest of each row's values. It ignores the order of the columns, empty values, and zeros
/// that end a fraction, so that `19.9` equals `19.90`.
pub fn content_digests<'a>(
    rows: usize,
    columns: impl IntoIterator<Item = (&'a str, &'a Column)>,
) -> Vec<u128> {
    let mut digests = vec![0u128; rows];
    for (name, column) in columns {
        let seed = xxh3_64(name.as_bytes());
        let values = column.map(|text| match text {
            "" => 0,
            _ => xxh3_128_with_seed(without_trailing_zeros(text).as_bytes(), seed),
        });
        for (digest, value) in digests.iter_mut().zip(values) {
            *digest = digest.wrapping_add(value);
        }
    }
    digests
}

fn without_trailing_zeros(text: &str) -> &str {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_fraction = |(whole, decimals): (&str, &str)| digits(whole.trim_prefix('-')) && digits(decimals);
    if text.ends_with('0') && text.split_once('.').is_some_and(is_fraction) {
        text.trim_end_matches('0').trim_end_matches('.')
    } else {
        text
    }
}

/// The id of a file's row that has none, from its [content digest](content_digests). The ledger
/// then tells equal rows of one file apart by [numbering](numbered_id) them.
pub fn derived_id(content: u128) -> String {
    let mut id = Vec::with_capacity(DERIVED_STEM_LENGTH);
    id.extend(DERIVED_PREFIX.as_bytes());
    id.resize(DERIVED_STEM_LENGTH, 0);
    hex::encode_to_slice(content.to_be_bytes(), &mut id[DERIVED_PREFIX.len()..]).expect("the digits fit");
    String::from_utf8(id).expect("digits are ASCII")
}

/// The id of the row that follows `ordinal` equal ones.
pub fn numbered_id(stem: &str, ordinal: u32) -> String {
    match ordinal {
        0 => stem.to_owned(),
        _ => format!("{stem}-{ordinal}"),
    }
}

/// The stem and ordinal of a derived id.
#[inline]
pub fn split_derived_id(id: &str) -> Option<(&str, u32)> {
    let (stem, suffix) = id.split_at_checked(DERIVED_STEM_LENGTH)?;
    // Letters and digits come at random, so looking at them all beats branching on each.
    if !stem
        .strip_prefix(DERIVED_PREFIX)?
        .bytes()
        .fold(true, |is_hex, byte| is_hex & byte.is_ascii_hexdigit())
    {
        return None;
    }
    match suffix.as_bytes() {
        [] => Some((stem, 0)),
        [b'-', b'1'..=b'9', ..] => Some((stem, suffix[1..].parse().ok()?)),
        _ => None,
    }
}

/// For each row, a hash of its type and id. It leaves out the feed and a derived id's ordinal, so
/// that one look in the index finds every row that has a bearing on this one: its family.
pub fn family_hashes(batch: &Batch) -> Vec<u64> {
    let (Some(types), Some(ids)) = (batch.column(event::TYPE), batch.column(event::ID)) else {
        return vec![0; batch.rows()];
    };
    let mut hashes = types.map(|name| xxh3_64(name.as_bytes()));
    let mut scratch = Scratch::default();
    for (row, hash) in hashes.iter_mut().enumerate() {
        let id = ids.text(row, &mut scratch);
        let stem = split_derived_id(id).map_or(id, |(stem, _)| stem);
        *hash = xxh3_64_with_seed(stem.as_bytes(), *hash);
    }
    hashes
}
