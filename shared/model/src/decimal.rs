//! Exact decimal arithmetic. Nothing rounds but division, and overflow is an error.
//!
//! `rust_decimal` drops decimals when a sum outgrows its 96 bits, which would make a total depend on
//! the order of its shards. So amounts are whole numbers of 128 bits with a scale.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    str::FromStr,
};

use ethnum::I256;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// So many digits always fit a `u64`.
const SHORT_DIGITS_MAX: usize = 19;

const POWERS_OF_TEN: [i128; Decimal::SCALE_MAX as usize + 1] = {
    let mut powers = [1; _];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// `units / 10^scale`. It compares by value, so 19.9 equals 19.90, and prints with its scale.
#[derive(Debug, Clone, Copy, Default)]
pub struct Decimal {
    pub units: i128,
    /// At most [`Decimal::SCALE_MAX`].
    pub scale: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the result has more than 38 digits, so it cannot be kept exactly")]
pub struct Overflow;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NotDecimal {
    #[error("not a number")]
    Malformed,
    #[error("too many digits to keep exactly")]
    TooLong,
}

impl Decimal {
    pub const ZERO: Self = Self::new(0, 0);
    pub const ONE: Self = Self::new(1, 0);
    pub const SCALE_MAX: u8 = 38;

    pub const fn new(units: i128, scale: u8) -> Self {
        Self { units, scale }
    }

    #[inline]
    pub fn power_of_ten(exponent: u8) -> Option<i128> {
        POWERS_OF_TEN.get(usize::from(exponent)).copied()
    }

    /// Reads an optional sign, digits with at most one point, and an optional exponent.
    #[inline]
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, NotDecimal> {
        let text = text.as_ref();
        Self::parse_short(text).map_or_else(|| Self::parse_any(text), Ok)
    }

    /// The usual amount, which needs no check for overflow.
    #[inline]
    fn parse_short(text: &[u8]) -> Option<Self> {
        let (is_negative, digits) = split_sign(text);
        if digits.len() > SHORT_DIGITS_MAX || matches!(digits, b"" | b".") {
            return None;
        }
        let (mut units, mut scale) = (0u64, None);
        for (place, &byte) in digits.iter().enumerate() {
            match byte {
                b'0'..=b'9' => units = units * 10 + u64::from(byte - b'0'),
                b'.' if scale.is_none() => scale = Some((digits.len() - place - 1) as u8),
                _ => return None,
            }
        }
        let units = i128::from(units);
        Some(Self::new(if is_negative { -units } else { units }, scale.unwrap_or(0)))
    }

    #[cold]
    fn parse_any(text: &[u8]) -> Result<Self, NotDecimal> {
        let text = str::from_utf8(text).map_err(|_| NotDecimal::Malformed)?;
        let Some((mantissa, exponent)) = text.split_once(['e', 'E']) else {
            return Self::parse_long(text.as_bytes());
        };
        let exponent_digits = split_sign(exponent.as_bytes()).1;
        if exponent_digits.is_empty() || !exponent_digits.iter().all(u8::is_ascii_digit) {
            return Err(NotDecimal::Malformed);
        }
        // The library would accept a looser mantissa, and round a longer one.
        let mantissa = Self::parse_long(mantissa.as_bytes())?;
        rust_decimal::Decimal::try_from_i128_with_scale(mantissa.units, mantissa.scale.into())
            .and_then(|_fits| rust_decimal::Decimal::from_scientific(text))
            .map(Self::from)
            .map_err(|_| NotDecimal::TooLong)
    }

    fn parse_long(text: &[u8]) -> Result<Self, NotDecimal> {
        let (is_negative, digits) = split_sign(text);
        let mut parts = digits.splitn(2, |&byte| byte == b'.');
        let (whole, fraction) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let digits = || whole.iter().chain(fraction);
        if digits().next().is_none() || !digits().all(u8::is_ascii_digit) {
            return Err(NotDecimal::Malformed);
        }
        let sign = if is_negative { -1 } else { 1 };
        let append =
            |units: i128, digit: &u8| units.checked_mul(10)?.checked_add(sign * i128::from(digit - b'0'));
        match digits().try_fold(0, append) {
            Some(units) if fraction.len() <= Self::SCALE_MAX.into() => {
                Ok(Self::new(units, fraction.len() as u8))
            }
            _ => Err(NotDecimal::TooLong),
        }
    }

    pub fn is_zero(self) -> bool {
        self.units == 0
    }

    pub fn is_negative(self) -> bool {
        self.units < 0
    }

    /// The same value without trailing zeros after the point.
    pub fn normalized(mut self) -> Self {
        while self.scale > 0 && self.units % 10 == 0 {
            self = Self::new(self.units / 10, self.scale - 1);
        }
        self
    }

    /// The value in units of a scale that is no smaller than its own.
    #[inline]
    pub fn units_at(self, scale: u8) -> Result<i128, Overflow> {
        if scale == self.scale {
            return Ok(self.units);
        }
        let factor = scale.checked_sub(self.scale).and_then(Self::power_of_ten);
        factor.and_then(|factor| self.units.checked_mul(factor)).ok_or(Overflow)
    }

    /// The sum, with the larger of the two scales.
    #[inline]
    pub fn checked_add(self, other: Self) -> Result<Self, Overflow> {
        let scale = self.scale.max(other.scale);
        let units = self.units_at(scale)?.checked_add(other.units_at(scale)?).ok_or(Overflow)?;
        Ok(Self::new(units, scale))
    }

    #[inline]
    pub fn checked_sub(self, other: Self) -> Result<Self, Overflow> {
        self.checked_add(other.checked_neg()?)
    }

    #[inline]
    pub fn checked_neg(self) -> Result<Self, Overflow> {
        Ok(Self::new(self.units.checked_neg().ok_or(Overflow)?, self.scale))
    }

    #[inline]
    pub fn checked_abs(self) -> Result<Self, Overflow> {
        Ok(Self::new(self.units.checked_abs().ok_or(Overflow)?, self.scale))
    }

    /// The product, with the two scales added. Where that does not fit, it has no trailing zeros.
    #[inline]
    pub fn checked_mul(self, other: Self) -> Result<Self, Overflow> {
        let scale = self.scale.saturating_add(other.scale);
        match self.units.checked_mul(other.units) {
            Some(units) if scale <= Self::SCALE_MAX => Ok(Self::new(units, scale)),
            _ => Self::narrowed(I256::new(self.units) * other.units, scale),
        }
    }

    #[cold]
    fn narrowed(mut units: I256, mut scale: u8) -> Result<Self, Overflow> {
        while scale > 0 && units % 10 == 0 {
            (units, scale) = (units / 10, scale - 1);
        }
        let units = i128::try_from(units).ok().filter(|_| scale <= Self::SCALE_MAX).ok_or(Overflow)?;
        Ok(Self::new(units, scale))
    }

    /// The quotient with exactly `decimals` places, halves rounded away from zero. `None` is by zero.
    pub fn div_rounded(self, divisor: Self, decimals: u8) -> Result<Option<Self>, Overflow> {
        if divisor.is_zero() {
            return Ok(None);
        }
        if decimals > Self::SCALE_MAX {
            return Err(Overflow);
        }
        let shift = i32::from(decimals) + i32::from(divisor.scale) - i32::from(self.scale);
        let dividend = widened(self.units, shift.max(0).unsigned_abs())?;
        let divisor = widened(divisor.units, shift.min(0).unsigned_abs())?;
        let (quotient, remainder) = dividend.div_rem(divisor);
        let away = if remainder.abs() * 2 >= divisor.abs() {
            dividend.signum() * divisor.signum()
        } else {
            I256::ZERO
        };
        Ok(Some(Self::new((quotient + away).try_into().map_err(|_| Overflow)?, decimals)))
    }
}

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// `units * 10^exponent`, which fits for any exponent up to the largest scale.
fn widened(units: i128, exponent: u32) -> Result<I256, Overflow> {
    I256::new(10).checked_pow(exponent).and_then(|factor| factor.checked_mul(units.into())).ok_or(Overflow)
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        match (self.units_at(scale), other.units_at(scale)) {
            (Ok(ours), Ok(theirs)) => ours.cmp(&theirs),
            // What outgrows the common scale is the further from zero.
            (Err(Overflow), _) => self.units.cmp(&0),
            (_, Err(Overflow)) => 0.cmp(&other.units),
        }
    }
}

impl PartialOrd for Decimal {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl Hash for Decimal {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self { units, scale } = self.normalized();
        (units, scale).hash(hasher);
    }
}

impl From<i64> for Decimal {
    fn from(whole: i64) -> Self {
        Self::new(whole.into(), 0)
    }
}

impl From<u64> for Decimal {
    fn from(whole: u64) -> Self {
        Self::new(whole.into(), 0)
    }
}

impl From<rust_decimal::Decimal> for Decimal {
    fn from(decimal: rust_decimal::Decimal) -> Self {
        Self::new(decimal.mantissa(), decimal.scale() as u8)
    }
}

impl FromStr for Decimal {
    type Err = NotDecimal;

    fn from_str(text: &str) -> Result<Self, NotDecimal> {
        Self::parse(text)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // Room for any scale, a point and a zero before it.
        let mut text = [b'.'; u8::MAX as usize + 2];
        let (mut start, mut rest, mut digits) = (text.len(), self.units.unsigned_abs(), 0);
        while rest > 0 || digits <= usize::from(self.scale) {
            start -= 1 + usize::from(digits > 0 && digits == usize::from(self.scale));
            // Dividing 64 bits is several times quicker.
            let tens = u64::try_from(rest).map_or_else(|_| rest / 10, |narrow| (narrow / 10).into());
            text[start] = b'0' + (rest - tens * 10) as u8;
            (rest, digits) = (tens, digits + 1);
        }
        formatter.pad_integral(
            !self.is_negative(),
            "",
            str::from_utf8(&text[start..]).map_err(|_| fmt::Error)?,
        )
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A fraction must be a string: serde would hand over a number as a float, with its digits lost.
impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DecimalVisitor)
    }
}

struct DecimalVisitor;

impl de::Visitor<'_> for DecimalVisitor {
    type Value = Decimal;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a number in quotes, such as \"19.90\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Decimal, E> {
        Decimal::parse(text).map_err(|error| E::custom(format!("{}: {error}", crate::quoted(text))))
    }

    fn visit_i64<E: de::Error>(self, whole: i64) -> Result<Decimal, E> {
        Ok(whole.into())
    }

    fn visit_u64<E: de::Error>(self, whole: u64) -> Result<Decimal, E> {
        Ok(whole.into())
    }
}

impl utoipa::PartialSchema for Decimal {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        String::schema()
    }
}

impl utoipa::ToSchema for Decimal {}
