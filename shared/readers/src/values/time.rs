//! Dates and times as they are written. What the text leaves open, the column settles.

use daybook_model::{DateOrder, MONTH_NAMES};
use jiff::civil::{Date, date};

use super::{
    guard,
    zone::{offset_seconds, two_digits},
};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;
/// The spreadsheet serial number of 1970-01-01.
const SERIAL_EPOCH: i64 = 25_569;
/// Anything earlier is a placeholder or a slip.
const YEAR_MIN: i32 = 1900;

const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct WrittenTime<'a> {
    pub day: WrittenDay,
    /// Microseconds since midnight.
    pub clock: Option<i64>,
    pub suffix: Suffix<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WrittenDay {
    /// Days since 1970-01-01.
    Known(i32),
    /// The same, from a spreadsheet's serial number, in which midnight looks like no time at all.
    Serial(i32),
    Unordered(UnorderedDay),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Suffix<'a> {
    None,
    Offset(i32),
    Zone(&'a str),
}

/// A date such as `03/04/2026`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct UnorderedDay {
    parts: [i32; 3],
    pub is_dotted: bool,
}

impl UnorderedDay {
    pub fn read(self, order: DateOrder) -> Option<i32> {
        let [first, second, third] = self.parts;
        match order {
            DateOrder::Dmy => day_number(full_year(third), second, first),
            DateOrder::Mdy => day_number(full_year(third), first, second),
            DateOrder::Ymd => day_number(full_year(first), second, third),
        }
    }
}

/// As POSIX reads a year of two digits.
fn full_year(year: i32) -> i32 {
    match year {
        0..69 => year + 2000,
        69..100 => year + 1900,
        _ => year,
    }
}

#[inline]
fn day_number(year: i32, month: i32, day: i32) -> Option<i32> {
    let date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    (year >= YEAR_MIN).then(|| (date.duration_since(EPOCH).as_secs() / 86_400) as i32)
}

const EPOCH: Date = date(1970, 1, 1);

pub(crate) fn parse(text: &str) -> Option<WrittenTime<'_>> {
    let text = guard::strip(text);
    let (whole, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    match rest.as_bytes() {
        [] => number(whole, ""),
        [b'.' | b',', fraction @ ..] if fraction.iter().all(u8::is_ascii_digit) => number(whole, &rest[1..]),
        _ => Scanner(text).date_and_time(),
    }
}

/// Whether the text is a date that could not as well be an amount.
pub(crate) fn is_spelled_time(text: &str) -> bool {
    Scanner(guard::strip(text)).date_and_time().is_some() && !super::number::is_number(text)
}

pub(crate) fn is_clock_alone(text: &str) -> bool {
    let mut scanner = Scanner(text);
    text.contains(':') && scanner.clock().is_some() && scanner.suffix().is_some()
}

/// Whether the text begins as a date does, with numbers and a mark between them.
pub(crate) fn is_cut_short(text: &str) -> bool {
    let rest = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
    rest.len() < text.len() && rest.starts_with(['-', '/', '.', '年'])
}

/// Reads the commonest form by position: `2026-06-11T09:30:00`, a fraction, and an offset.
/// Gives the local time in microseconds since the epoch, and the offset in seconds.
#[inline]
pub(crate) fn parse_iso(text: &str) -> Option<(i64, Option<i32>)> {
    let (fixed, mut rest) = text.as_bytes().split_first_chunk::<19>()?;
    let [c, d, y, z, b'-', m, n, b'-', e, f, b'T' | b' ', h, i, b':', o, p, b':', s, t] = *fixed else {
        return None;
    };
    let year = two_digits([c, d])? * 100 + two_digits([y, z])?;
    let day = day_number(year, two_digits([m, n])?, two_digits([e, f])?)?;
    let (hour, minute, second) = (two_digits([h, i])?, two_digits([o, p])?, two_digits([s, t])?);
    if hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let mut local = i64::from(day) * DAY + i64::from(hour * 3600 + minute * 60 + second) * SECOND;
    if let [b'.', after @ ..] = rest {
        let (fraction, suffix) =
            after.split_at(after.iter().take_while(|byte| byte.is_ascii_digit()).count());
        local += scaled_fraction(fraction, 6).filter(|_| !fraction.is_empty())?;
        rest = suffix;
    }
    match *rest {
        [] => Some((local, None)),
        [b'Z'] => Some((local, Some(0))),
        [sign @ (b'+' | b'-'), h, i, b':', m, n] => {
            let (hours, minutes) = (two_digits([h, i])?, two_digits([m, n])?);
            let seconds = (hours < 24 && minutes < 60).then_some(hours * 3600 + minutes * 60)?;
            Some((local, Some(if sign == b'-' { -seconds } else { seconds })))
        }
        _ => None,
    }
}

/// The first `places` digits of a fraction, as a whole number. Cutting never moves a time to the next day.
#[inline]
fn scaled_fraction(digits: &[u8], places: usize) -> Option<i64> {
    let kept = &digits[..digits.len().min(places)];
    let value = kept.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'));
    Some(value * 10i64.checked_pow((places - kept.len()) as u32)?)
}

/// Any time from 1973 on has another count of digits in each unit, so the count tells the unit.
fn number(whole: &str, fraction: &str) -> Option<WrittenTime<'static>> {
    let value: i64 = whole.parse().ok()?;
    let is_compact =
        fraction.bytes().all(|digit| digit == b'0') && (whole.starts_with("19") || whole.starts_with("20"));
    let fraction = fraction.as_bytes();
    let instant = match whole.len() {
        5 if value >= SERIAL_EPOCH => {
            const PLACES: i64 = 10i64.pow(12);
            let seconds = (scaled_fraction(fraction, 12)? * 86_400 + PLACES / 2) / PLACES;
            let clock = fraction.iter().any(|digit| *digit != b'0').then_some(seconds * SECOND);
            let day = WrittenDay::Serial((value - SERIAL_EPOCH) as i32);
            return Some(WrittenTime { day, clock, suffix: Suffix::None });
        }
        8 | 12 | 14 if is_compact => {
            let WrittenTime { day, clock, .. } = Scanner(whole).date_and_time()?;
            return Some(WrittenTime { day, clock, suffix: Suffix::None });
        }
        9 | 10 => value * SECOND + scaled_fraction(fraction, 6)?,
        12 | 13 => value * 1000 + scaled_fraction(fraction, 3)?,
        15 | 16 => value,
        18 | 19 => value / 1000,
        _ => return None,
    };
    let day = WrittenDay::Known((instant / DAY) as i32);
    Some(WrittenTime { day, clock: Some(instant % DAY), suffix: Suffix::Offset(0) })
}

/// The text that is still to be read.
struct Scanner<'a>(&'a str);

#[derive(Clone, Copy)]
enum DatePart {
    Number { value: i32, digits: usize },
    Month(i32),
}

impl<'a> Scanner<'a> {
    fn date_and_time(mut self) -> Option<WrittenTime<'a>> {
        if self.name_among(&WEEKDAYS).is_some() {
            self.skip(&[',', '.', ' ']);
        }
        let day = self.day()?;
        self.skip(&['日', '일', '.', ',', ' ', '\u{a0}', '_', 'T', 't']);
        self.eat(&["at ", "- "]);
        if self.0.is_empty() {
            return Some(WrittenTime { day, clock: None, suffix: Suffix::None });
        }
        Some(WrittenTime { day, clock: Some(self.clock()?), suffix: self.suffix()? })
    }

    fn day(&mut self) -> Option<WrittenDay> {
        use DatePart::{Month, Number};
        if self.count_digits() >= 8 {
            return day_number(self.number(4)?, self.number(2)?, self.number(2)?).map(WrittenDay::Known);
        }
        let first = self.date_part()?;
        let separator = self.0.chars().next()?;
        self.skip(&['-', '/', '.', ' ', '年', '년']);
        let second = self.date_part()?;
        self.skip(&['-', '/', '.', ' ', ',', '月', '월']);
        let (year, month, day) = match (first, second, self.date_part()?) {
            (
                Number { value: year, digits: 4 },
                Number { value: month, digits: 1 | 2 } | Month(month),
                Number { value: day, digits: 1 | 2 },
            ) => (year, month, day),
            (Number { value: day, digits: 1 | 2 }, Month(month), Number { value: year, digits: 2 | 4 })
            | (Month(month), Number { value: day, digits: 1 | 2 }, Number { value: year, digits: 2 | 4 }) => {
                (full_year(year), month, day)
            }
            (
                Number { value: first, digits: 1 | 2 },
                Number { value: second, digits: 1 | 2 },
                Number { value: third, digits: 2 | 4 },
            ) if separator != ' ' => {
                let day = UnorderedDay { parts: [first, second, third], is_dotted: separator == '.' };
                let is_date = DateOrder::ALL.into_iter().any(|order| day.read(order).is_some());
                return is_date.then_some(WrittenDay::Unordered(day));
            }
            _ => return None,
        };
        day_number(year, month, day).map(WrittenDay::Known)
    }

    fn date_part(&mut self) -> Option<DatePart> {
        match self.count_digits() {
            0 => self.name_among(&MONTH_NAMES).map(|index| DatePart::Month(index as i32 + 1)),
            digits @ 1..=4 => {
                let value = self.number(digits)?;
                self.eat(&["st", "nd", "rd", "th"]);
                Some(DatePart::Number { value, digits })
            }
            _ => None,
        }
    }

    fn clock(&mut self) -> Option<i64> {
        let leading_half = self.half_of_day();
        let (hour, minute, second) = match self.count_digits() {
            6 => (self.number(2)?, self.number(2)?, self.number(2)?),
            4 => (self.number(2)?, self.number(2)?, 0),
            digits @ (1 | 2) => {
                let hour = self.number(digits)?;
                let minute = self.clock_part(&[":", ".", "时", "時", "点"])?;
                (hour, minute, self.clock_part(&[":", ".", "分"]).unwrap_or(0))
            }
            _ => return None,
        };
        let mut fraction = 0;
        if self.eat(&[".", ","]) {
            let (digits, rest) = self.0.split_at(self.count_digits());
            (fraction, self.0) = (scaled_fraction(digits.as_bytes(), 6)?, rest);
        }
        self.eat(&["秒", "分"]);
        let hour = match leading_half.or_else(|| self.half_of_day()) {
            Some(start) if hour <= 12 => hour % 12 + start,
            Some(0) => return None,
            _ => hour,
        };
        // A leap second stays in its minute, and 24:00 is the next midnight.
        let clock = i64::from(hour * 3600 + minute * 60 + second.min(59)) * SECOND + fraction;
        (minute < 60 && second <= 60 && clock <= DAY).then_some(clock)
    }

    fn clock_part(&mut self, separators: &[&str]) -> Option<i32> {
        let mut ahead = Self(self.0);
        let digits = ahead.eat(separators).then(|| ahead.count_digits()).filter(|digits| *digits <= 2)?;
        // One digit at the very end is more likely a row cut short than a minute.
        let value =
            ahead.number(digits).filter(|_| digits == 2 || !ahead.0.is_empty() || self.0.len() > 2)?;
        *self = ahead;
        Some(value)
    }

    /// The hour at which the half begins.
    fn half_of_day(&mut self) -> Option<i32> {
        const SPACES: [char; 3] = [' ', '\u{a0}', '\u{202f}'];
        let mut ahead = Self(self.0);
        ahead.skip(&SPACES);
        let morning = ahead.eat(&["AM", "am", "a.m.", "A.M.", "上午", "午前", "오전"]);
        let afternoon = !morning && ahead.eat(&["PM", "pm", "p.m.", "P.M.", "下午", "午後", "오후"]);
        if !(morning || afternoon) || ahead.0.starts_with(char::is_alphabetic) {
            return None;
        }
        ahead.skip(&SPACES);
        *self = ahead;
        Some(if morning { 0 } else { 12 })
    }

    /// An offset wins over a name that follows it, as in `+08:00[Asia/Shanghai]` or `+0000 UTC`.
    fn suffix(self) -> Option<Suffix<'a>> {
        let rest = self.0.trim_start();
        if rest.is_empty() {
            return Some(Suffix::None);
        }
        let first_word = rest.split([' ', '[']).next().filter(|word| word.contains(['+', '-', 'Z']));
        match offset_seconds(rest).or_else(|| offset_seconds(first_word?)) {
            Some(seconds) => Some(Suffix::Offset(seconds)),
            None => {
                let name = rest.trim_matches(['[', ']', '(', ')']);
                name.starts_with(|letter: char| letter.is_ascii_alphabetic()).then_some(Suffix::Zone(name))
            }
        }
    }

    fn count_digits(&self) -> usize {
        self.0.bytes().take_while(u8::is_ascii_digit).count()
    }

    /// The caller has counted that there are so many digits.
    fn number(&mut self, digits: usize) -> Option<i32> {
        let (number, rest) = self.0.split_at_checked(digits).filter(|_| digits > 0)?;
        self.0 = rest;
        Some(number.bytes().fold(0, |value, digit| value * 10 + i32::from(digit - b'0')))
    }

    /// The place of the name that the next word spells, or begins with three letters or more.
    fn name_among(&mut self, names: &[&str]) -> Option<usize> {
        let (word, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_alphabetic).count());
        let begins =
            |name: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        let index = if word.len() >= 3 { names.iter().position(begins)? } else { return None };
        self.0 = rest;
        Some(index)
    }

    fn skip(&mut self, letters: &[char]) {
        self.0 = self.0.trim_start_matches(letters);
    }

    #[inline]
    fn eat(&mut self, options: &[&str]) -> bool {
        let rest = options.iter().find_map(|option| self.0.strip_prefix(option));
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }
}
