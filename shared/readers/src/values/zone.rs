//! Zones as they are written beside a time, and the offset that one gives a local time.

use daybook_model::{Invalid, Zone};
use jiff::{
    civil::DateTime,
    tz::{AmbiguousOffset, TimeZone},
};

/// Abbreviations that mean one thing in practice, with their minutes east of UTC.
const ABBREVIATIONS: [(&str, i32); 32] = [
    ("HST", -600),
    ("AKST", -540),
    ("AKDT", -480),
    ("PST", -480),
    ("PDT", -420),
    ("MST", -420),
    ("MDT", -360),
    ("CDT", -300),
    ("EST", -300),
    ("EDT", -240),
    ("BRT", -180),
    ("WET", 0),
    ("WEST", 60),
    ("BST", 60),
    ("CET", 60),
    ("MEZ", 60),
    ("CEST", 120),
    ("MESZ", 120),
    ("EET", 120),
    ("SAST", 120),
    ("EEST", 180),
    ("MSK", 180),
    ("WIB", 420),
    ("HKT", 480),
    ("SGT", 480),
    ("AWST", 480),
    ("JST", 540),
    ("KST", 540),
    ("AEST", 600),
    ("AEDT", 660),
    ("NZST", 720),
    ("NZDT", 780),
];

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum WrittenZone {
    /// Seconds east of UTC.
    Offset(i32),
    Named(Zone),
    Abbreviation(String),
}

/// How a local time stands to the clock changes of its zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occurs {
    Once,
    Twice,
    Never,
}

impl WrittenZone {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        if let Some(seconds) = offset_seconds(text) {
            return Ok(Self::Offset(seconds));
        }
        if (3..=4).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_uppercase()) {
            return Ok(Self::Abbreviation(text.to_owned()));
        }
        Zone::named(text).map(Self::Named)
    }

    /// The offset in a field name such as `created_utc` or `time_(gmt+8)`.
    pub fn in_heading(name: &str) -> Option<Self> {
        let start = name.rfind("utc").or_else(|| name.rfind("gmt"))?;
        let rest = &name[start + 3..];
        if rest.starts_with(char::is_alphabetic) {
            return None;
        }
        let offset = rest.trim_start_matches('_').trim_end_matches([')', ']']);
        Some(Self::Offset(offset_seconds(offset).unwrap_or(0)))
    }

    /// The offset in seconds. `home` says what an abbreviation such as `CST` means here.
    pub fn offset_at(&self, local: DateTime, home: &TimeZone) -> Option<(i32, Occurs)> {
        match self {
            Self::Offset(seconds) => Some((*seconds, Occurs::Once)),
            Self::Named(zone) => Some(offset_in(zone.rules(), local)),
            Self::Abbreviation(name) => {
                let candidates = home.to_ambiguous_timestamp(local);
                let instants = [candidates.earlier(), candidates.later()].into_iter().flatten();
                let mut uses = instants.map(|instant| home.to_offset_info(instant));
                let at_home =
                    uses.find(|info| info.abbreviation() == name).map(|info| info.offset().seconds());
                let usual = || Some(ABBREVIATIONS.iter().find(|(known, _)| known == name)?.1 * 60);
                Some((at_home.or_else(usual)?, Occurs::Once))
            }
        }
    }
}

/// The offset before a change gives the first of two times, and moves a skipped time forward.
pub(crate) fn offset_in(zone: &TimeZone, local: DateTime) -> (i32, Occurs) {
    match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => (offset.seconds(), Occurs::Once),
        AmbiguousOffset::Fold { before, .. } => (before.seconds(), Occurs::Twice),
        AmbiguousOffset::Gap { before, .. } => (before.seconds(), Occurs::Never),
    }
}

/// Reads `Z`, `UTC`, `+08:00`, `-0530`, `+08` and `GMT+8`.
pub(crate) fn offset_seconds(text: &str) -> Option<i32> {
    let is_universal = |start: &str| start.eq_ignore_ascii_case("utc") || start.eq_ignore_ascii_case("gmt");
    let signed = match text.split_at_checked(3) {
        Some((start, "")) if is_universal(start) => return Some(0),
        Some((start, rest)) if is_universal(start) => rest.trim_start(),
        _ if text.eq_ignore_ascii_case("z") => return Some(0),
        _ => text,
    };
    let (sign, digits) = match signed.as_bytes() {
        [b'+', digits @ ..] => (1, digits),
        [b'-', digits @ ..] => (-1, digits),
        _ => return None,
    };
    let (hours, minutes) = match *digits {
        [h] => ([b'0', h], *b"00"),
        [h, i] => ([h, i], *b"00"),
        [h, b':', m, n] => ([b'0', h], [m, n]),
        [h, i, m, n] | [h, i, b':', m, n] => ([h, i], [m, n]),
        _ => return None,
    };
    let (hours, minutes) = (two_digits(hours)?, two_digits(minutes)?);
    (hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
}

#[inline]
pub(crate) fn two_digits([tens, ones]: [u8; 2]) -> Option<i32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| i32::from(tens) * 10 + i32::from(ones))
}
