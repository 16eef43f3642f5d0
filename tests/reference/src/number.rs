use std::{cmp::Ordering, fmt};

use num_bigint::{BigInt, Sign};

/// `units / 10^scale`, of any size.
#[derive(Debug, Clone, Default)]
pub struct Number {
    units: BigInt,
    pub scale: u32,
}

impl Number {
    pub fn whole(count: usize) -> Self {
        Self { units: count.into(), scale: 0 }
    }

    /// Reads a sign and digits with at most one point.
    pub fn parse(text: &str) -> Option<Self> {
        let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
        let joined = format!("{whole}{decimals}");
        let mut digits = whole.trim_prefix(['+', '-']).chars().chain(decimals.chars());
        let units = joined.parse().ok().filter(|_| digits.all(|digit| digit.is_ascii_digit()))?;
        Some(Self { units, scale: decimals.len() as u32 })
    }

    fn units_times_ten_to(&self, power: u32) -> BigInt {
        &self.units * BigInt::from(10).pow(power)
    }

    pub fn plus(&self, other: &Self) -> Self {
        let scale = self.scale.max(other.scale);
        let units =
            self.units_times_ten_to(scale - self.scale) + other.units_times_ten_to(scale - other.scale);
        Self { units, scale }
    }

    pub fn negated(&self) -> Self {
        Self { units: -&self.units, scale: self.scale }
    }

    pub fn abs(&self) -> Self {
        Self { units: self.units.magnitude().clone().into(), scale: self.scale }
    }

    pub fn times(&self, other: &Self) -> Self {
        Self { units: &self.units * &other.units, scale: self.scale + other.scale }
    }

    /// Rounds halves away from zero.
    pub fn over(&self, divisor: &Self, decimals: u8) -> Option<Self> {
        let above = self.abs().units_times_ten_to(divisor.scale + u32::from(decimals));
        let below = divisor.abs().units_times_ten_to(self.scale);
        let units = (above * 2u8 + &below).checked_div(&(below * 2u8))?;
        let is_negative = self.units.sign() * divisor.units.sign() == Sign::Minus;
        Some(Self { units: if is_negative { -units } else { units }, scale: decimals.into() })
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        self.plus(&other.negated()).units.cmp(&BigInt::ZERO)
    }

    /// Whether Daybook has room for it.
    pub fn fits(&self) -> bool {
        i128::try_from(&self.units).is_ok() && self.scale <= 38
    }
}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let scale = self.scale as usize;
        let digits = format!("{:0>width$}", self.units.magnitude().to_string(), width = scale + 1);
        let (whole, decimals) = digits.split_at(digits.len() - scale);
        let sign = if self.units.sign() == Sign::Minus { "-" } else { "" };
        write!(formatter, "{sign}{whole}{}{decimals}", if scale > 0 { "." } else { "" })
    }
}
