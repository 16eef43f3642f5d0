//! Single values, as people and their programs write them.

pub(crate) mod currency;
pub(crate) mod guard;
pub(crate) mod label;
pub(crate) mod number;
pub(crate) mod time;
pub(crate) mod zone;

/// The value without its padding.
#[inline]
pub(crate) fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [] => text,
        _ => text.trim_matches(|letter: char| letter.is_whitespace() || matches!(letter, '\0' | '\u{feff}')),
    }
}
