//! Arithmetic over an event's fields, or in a formula over other metrics.

mod parse;

use std::fmt;

use crate::{Decimal, Overflow, names::stored_as_text};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Expression {
    Number(Decimal),
    Name(String),
    Negate(Box<Self>),
    Abs(Box<Self>),
    /// The first that is not null.
    Coalesce(Vec<Self>),
    Binary(Operator, Box<Self>, Box<Self>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Operator {
    /// A division is rounded to `decimals`, and is null when it is by zero.
    #[inline]
    pub fn apply(self, left: Decimal, right: Decimal, decimals: u8) -> Result<Option<Decimal>, Overflow> {
        match self {
            Self::Add => left.checked_add(right).map(Some),
            Self::Subtract => left.checked_sub(right).map(Some),
            Self::Multiply => left.checked_mul(right).map(Some),
            Self::Divide => left.div_rounded(right, decimals),
        }
    }

    fn symbol(self) -> char {
        match self {
            Self::Add => '+',
            Self::Subtract => '-',
            Self::Multiply => '*',
            Self::Divide => '/',
        }
    }

    fn binding(self) -> Binding {
        match self {
            Self::Add | Self::Subtract => Binding::Sum,
            Self::Multiply | Self::Divide => Binding::Product,
        }
    }
}

/// How tightly a part holds together, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Sum,
    Product,
    Operand,
}

impl Binding {
    fn tighter(self) -> Self {
        if self == Self::Sum { Self::Product } else { Self::Operand }
    }
}

impl Expression {
    /// The fields or metrics that it reads, each once, as they first appear.
    pub fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        let mut unread = vec![self];
        while let Some(part) = unread.pop() {
            match part {
                Self::Name(name) if !names.contains(&name.as_str()) => names.push(name.as_str()),
                Self::Name(_) | Self::Number(_) => {}
                Self::Negate(operand) | Self::Abs(operand) => unread.push(operand),
                Self::Coalesce(choices) => unread.extend(choices.iter().rev()),
                Self::Binary(_, left, right) => unread.extend([&**right, &**left]),
            }
        }
        names
    }

    /// Null if any part is null, except within `coalesce`.
    pub fn evaluate(
        &self,
        decimals: u8,
        value_of: &impl Fn(&str) -> Option<Decimal>,
    ) -> Result<Option<Decimal>, Overflow> {
        let evaluate = |part: &Self| part.evaluate(decimals, value_of);
        match self {
            Self::Number(number) => Ok(Some(*number)),
            Self::Name(name) => Ok(value_of(name)),
            Self::Negate(operand) => evaluate(operand)?.map(Decimal::checked_neg).transpose(),
            Self::Abs(operand) => evaluate(operand)?.map(Decimal::checked_abs).transpose(),
            Self::Coalesce(choices) => {
                choices.iter().find_map(|choice| evaluate(choice).transpose()).transpose()
            }
            Self::Binary(operator, left, right) => match (evaluate(left)?, evaluate(right)?) {
                (Some(left), Some(right)) => operator.apply(left, right, decimals),
                _ => Ok(None),
            },
        }
    }

    /// Its text, in parentheses if it would otherwise fall apart in that place.
    fn within(&self, place: Binding) -> String {
        match self {
            Self::Binary(operator, ..) if operator.binding() < place => format!("({self})"),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => write!(formatter, "{number}"),
            Self::Name(name) if parse::is_bare_name(name) => formatter.write_str(name),
            Self::Name(name) => write!(formatter, "`{}`", name.replace('`', "``")),
            Self::Negate(operand) => write!(formatter, "-{}", operand.within(Binding::Operand)),
            Self::Abs(operand) => write!(formatter, "abs({operand})"),
            Self::Coalesce(choices) => {
                let choices: Vec<String> = choices.iter().map(Self::to_string).collect();
                write!(formatter, "coalesce({})", choices.join(", "))
            }
            Self::Binary(operator, left, right) => {
                let (left, right) =
                    (left.within(operator.binding()), right.within(operator.binding().tighter()));
                write!(formatter, "{left} {} {right}", operator.symbol())
            }
        }
    }
}

stored_as_text!(Expression);
