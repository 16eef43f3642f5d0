//! Marks that exports put before a value, so that a spreadsheet leaves it alone.

#[inline]
pub(crate) fn may_begin(first: u8) -> bool {
    matches!(first, b'`' | b'\'' | b'=')
}

/// The value within a guard, if the text looks as if it has one.
#[inline]
pub(crate) fn inside(text: &str) -> Option<&str> {
    match text.as_bytes() {
        [b'`', ..] => Some(&text[1..]),
        [b'\'', .., b'\''] => Some(&text[1..text.len() - 1]),
        [b'\'', ..] => Some(&text[1..]),
        [b'=', b'"', .., b'"'] => Some(&text[2..text.len() - 1]),
        _ => None,
    }
    .map(super::trim)
}

#[inline]
pub(crate) fn strip(text: &str) -> &str {
    if text.bytes().next().is_some_and(may_begin) { inside(text).unwrap_or(text) } else { text }
}

/// Strips only what cannot be part of the text, as the apostrophe of `'s-Hertogenbosch` is.
pub(crate) fn strip_if_sure(text: &str) -> &str {
    let is_sure = |value: &&str| text.starts_with('=') || value.bytes().all(|byte| byte.is_ascii_digit());
    inside(text).filter(is_sure).unwrap_or(text)
}
