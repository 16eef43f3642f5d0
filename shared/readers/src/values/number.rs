//! Numbers as people dress them: `1,234.50`, `-39,99`, `¥28.16`, `($33.62)`, `1.5E3`.

use std::{borrow::Cow, fmt::Write};

use daybook_model::{Decimal, DecimalMark};
use unicode_normalization::UnicodeNormalization;

use super::{currency, guard};

/// What one number says of its column's decimal mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hint {
    /// It has no mark.
    Nothing,
    Proves(DecimalMark),
    /// It is one number by a decimal point and another by a decimal comma.
    Ambiguous,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub hint: Hint,
    /// It is written as a program would write it.
    pub is_plain: bool,
    pub is_negative: bool,
    pub currency_sign: Option<&'static str>,
}

/// How the text is written, if it is a number by either decimal mark.
#[inline]
pub(crate) fn shape(text: &str) -> Option<Shape> {
    if !may_be_number(text) {
        return None;
    }
    plain_shape(text).or_else(|| dressed_shape(text))
}

pub(crate) fn is_number(text: &str) -> bool {
    shape(text).is_some()
}

/// Appends the number as a program would write it, or the text as it is if it is none by that mark.
pub(crate) fn write_plain(text: &str, mark: DecimalMark, plain: &mut String) {
    let start = plain.len();
    let stays = !may_be_number(text)
        || plain_shape(text).is_some_and(|shape| mark == DecimalMark::Point || shape.hint == Hint::Nothing);
    if stays || write_undressed(text, mark, plain).is_none() {
        plain.truncate(start);
        plain.push_str(text);
    }
}

/// Turns most words away by their first letters.
#[inline]
fn may_be_number(text: &str) -> bool {
    const DRESSED_BYTES_MAX: usize = 80;
    match text.as_bytes() {
        [] | [b'a'..=b'z', ..] => false,
        [b'A'..=b'Z', rest @ ..] => {
            matches!(rest, [b'$', ..] | [_, b'$' | 0xC2, ..] | [_, _, b' ' | 0xC2, ..])
        }
        _ => text.len() <= DRESSED_BYTES_MAX,
    }
}

/// `007`, `+49` and `12E3` are plain too, and so stay as they are: they may well be codes.
#[inline]
fn plain_shape(text: &str) -> Option<Shape> {
    let unsigned = text.trim_prefix(['-', '+']).as_bytes();
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_digits = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    let hint = match &unsigned[whole..] {
        [] if whole > 0 => Hint::Nothing,
        [b'e' | b'E', exponent @ ..] if whole > 0 && is_digits(exponent) => Hint::Nothing,
        [b'.', fraction @ ..] if is_digits(fraction) => {
            let may_group = fraction.len() == 3 && (1..=3).contains(&whole) && unsigned[0] != b'0';
            if may_group { Hint::Ambiguous } else { Hint::Proves(DecimalMark::Point) }
        }
        _ => return None,
    };
    Some(Shape { hint, is_plain: true, is_negative: text.starts_with('-'), currency_sign: None })
}

fn dressed_shape(text: &str) -> Option<Shape> {
    let text = narrow(text);
    let Undressed { digits, is_negative, currency_sign } = undress(&text)?;
    let hint = match (Parts::split(digits, DecimalMark::Point), Parts::split(digits, DecimalMark::Comma)) {
        (None, None) => return None,
        (Some(_), None) => Hint::Proves(DecimalMark::Point),
        (None, Some(_)) => Hint::Proves(DecimalMark::Comma),
        _ if !digits.contains(['.', ',']) => Hint::Nothing,
        _ if currency_sign.is_some_and(currency::implies_decimal_point) => Hint::Proves(DecimalMark::Point),
        _ => Hint::Ambiguous,
    };
    Some(Shape { hint, is_plain: false, is_negative, currency_sign })
}

fn write_undressed(text: &str, mark: DecimalMark, plain: &mut String) -> Option<()> {
    let text = narrow(text);
    let Undressed { digits, is_negative, .. } = undress(&text)?;
    let Parts { whole, fraction, exponent } = Parts::split(digits, mark)?;
    let start = plain.len();
    if is_negative && whole.bytes().chain(fraction.bytes()).any(|byte| matches!(byte, b'1'..=b'9')) {
        plain.push('-');
    }
    plain.extend(whole.chars().filter(char::is_ascii_digit));
    if whole.is_empty() {
        plain.push('0');
    }
    if !fraction.is_empty() {
        plain.push('.');
        plain.push_str(fraction);
    }
    if !exponent.is_empty() {
        plain.push_str(exponent);
        let number = Decimal::parse(&plain[start..]).ok()?;
        plain.truncate(start);
        write!(plain, "{number}").ok()?;
    }
    Some(())
}

/// Full-width forms, the typographic minus and no-break spaces, as their ordinary kin.
fn narrow(text: &str) -> Cow<'_, str> {
    let is_wide =
        |letter| matches!(letter, '\u{ff01}'..='\u{ffe6}' | '\u{a0}' | '\u{2009}' | '\u{202f}' | '−');
    if text.is_ascii() || !text.contains(is_wide) {
        return text.into();
    }
    text.nfkc().map(|letter| if letter == '−' { '-' } else { letter }).collect::<String>().into()
}

struct Undressed<'a> {
    digits: &'a str,
    is_negative: bool,
    currency_sign: Option<&'static str>,
}

/// Takes off one sign and one currency, in whichever order they enclose the digits.
fn undress(text: &str) -> Option<Undressed<'_>> {
    const LAYERS_MAX: usize = 3;
    let is_bare = |edge: char| edge.is_ascii_digit() || edge == '.' || edge == ',';
    let (mut rest, mut negative, mut currency_sign) = (guard::strip(text), None, None);
    for _ in 0..LAYERS_MAX {
        let (starts_bare, ends_bare) = (rest.starts_with(is_bare), rest.ends_with(is_bare));
        if starts_bare && ends_bare {
            return Some(Undressed { digits: rest, is_negative: negative == Some(true), currency_sign });
        }
        let bracketed = || rest.strip_circumfix('(', ')');
        let minus = rest.strip_prefix('-').or_else(|| rest.strip_suffix('-')).or_else(bracketed);
        let signed = minus.map(|inner| (true, inner)).or(rest.strip_prefix('+').map(|inner| (false, inner)));
        if let Some((is_negative, inner)) = signed.filter(|_| negative.is_none()) {
            (negative, rest) = (Some(is_negative), inner.trim_ascii());
        } else if currency_sign.is_none() {
            let leading = if starts_bare { None } else { currency::strip_prefix(rest) };
            let (sign, inner) = leading.or_else(|| currency::strip_suffix(rest))?;
            (currency_sign, rest) = (Some(sign), inner.trim_ascii());
        }
    }
    None
}

struct Parts<'a> {
    /// With whatever groups its thousands.
    whole: &'a str,
    fraction: &'a str,
    /// With its `E`.
    exponent: &'a str,
}

impl<'a> Parts<'a> {
    fn split(digits: &'a str, mark: DecimalMark) -> Option<Self> {
        let (decimal, grouping) = match mark {
            DecimalMark::Point => (b'.', ','),
            DecimalMark::Comma => (b',', '.'),
        };
        let before = |stop: &dyn Fn(u8) -> bool, text: &'a str| {
            text.split_at(text.bytes().position(stop).unwrap_or(text.len()))
        };
        let (mantissa, exponent) = before(&|byte| byte == b'e' || byte == b'E', digits);
        let (whole, marked) = before(&|byte| byte == decimal, mantissa);
        let fraction = marked.get(1..).unwrap_or_default();
        let power = exponent.get(1..).map(|power| power.trim_prefix(['-', '+']));
        let is_whole = is_digits(whole)
            || whole.is_empty() && !fraction.is_empty()
            || exponent.is_empty() && is_grouped(whole, grouping);
        let is_sound = is_whole && (marked.is_empty() || is_digits(fraction)) && power.is_none_or(is_digits);
        is_sound.then_some(Self { whole, fraction, exponent })
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// In threes, or in India's twos before a last three.
fn is_grouped(whole: &str, grouping: char) -> bool {
    let Some(separator) = whole.chars().find(|letter| !letter.is_ascii_digit()) else { return false };
    let mut groups = whole.split(separator);
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return false };
    let has_size = |size: usize| move |group: &str| group.len() == size && is_digits(group);
    [grouping, ' ', '\'', '’'].contains(&separator)
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && has_size(3)(last)
        && (groups.clone().all(has_size(3)) || separator == ',' && first.len() < 3 && groups.all(has_size(2)))
}
