use std::str::FromStr;

use super::{Binding, Expression, Operator};
use crate::{Decimal, Invalid, quoted, unknown};

const OPERANDS_MAX: usize = 200;
const NESTING_MAX: usize = 32;
const OPERATORS: [Operator; 4] = [Operator::Add, Operator::Subtract, Operator::Multiply, Operator::Divide];

impl FromStr for Expression {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut parser = Parser { rest: text, operands: 0, nesting: 0 };
        let expression = parser.chain(Binding::Sum)?;
        if parser.rest.trim().is_empty() {
            return Ok(expression);
        }
        Err(parser.expected("one of + - * /"))
    }
}

fn continues_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '.')
}

/// Whether the name needs no backticks.
pub(super) fn is_bare_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_alphabetic() || first == '_') && name.chars().all(continues_name)
}

struct Parser<'a> {
    rest: &'a str,
    operands: usize,
    nesting: usize,
}

impl Parser<'_> {
    /// Parts joined from the left by the operators of one binding.
    fn chain(&mut self, binding: Binding) -> Result<Expression, Invalid> {
        if binding == Binding::Operand {
            return self.operand();
        }
        let mut left = self.chain(binding.tighter())?;
        while let Some(operator) = OPERATORS
            .into_iter()
            .find(|operator| operator.binding() == binding && self.take(operator.symbol()))
        {
            left = Expression::Binary(operator, left.into(), self.chain(binding.tighter())?.into());
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression, Invalid> {
        self.operands += 1;
        self.nesting += 1;
        if self.operands > OPERANDS_MAX || self.nesting > NESTING_MAX {
            return Err(Invalid(format!(
                "an expression may have at most {OPERANDS_MAX} parts, nested at most {NESTING_MAX} deep"
            )));
        }
        let operand = if self.take('-') {
            Expression::Negate(self.operand()?.into())
        } else if self.take('(') {
            let inner = self.chain(Binding::Sum)?;
            self.close()?;
            inner
        } else if self.take('`') {
            Expression::Name(self.quoted_name()?)
        } else {
            self.word()?
        };
        self.nesting -= 1;
        Ok(operand)
    }

    /// A number, a name or a call.
    fn word(&mut self) -> Result<Expression, Invalid> {
        let length = self.rest.find(|next| !continues_name(next)).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(length);
        let name = is_bare_name(word).then(|| Expression::Name(word.to_owned()));
        let operand = name.or_else(|| Decimal::parse(word).ok().map(Expression::Number));
        let operand = operand.ok_or_else(|| self.expected("a name or a number"))?;
        self.rest = rest;
        if is_bare_name(word) && self.take('(') { self.call(word) } else { Ok(operand) }
    }

    fn call(&mut self, function: &str) -> Result<Expression, Invalid> {
        let call = match function.to_lowercase().as_str() {
            "abs" => Expression::Abs(self.chain(Binding::Sum)?.into()),
            "coalesce" => {
                let mut choices = vec![self.chain(Binding::Sum)?];
                while self.take(',') {
                    choices.push(self.chain(Binding::Sum)?);
                }
                Expression::Coalesce(choices)
            }
            _ => {
                let unknown = unknown("function", function, ["abs", "coalesce"]);
                return Err(Invalid(format!("{unknown} (a name with parentheses goes in backticks)")));
            }
        };
        self.close()?;
        Ok(call)
    }

    /// Reads on from an opening backtick. Two backticks in a row stand for one.
    fn quoted_name(&mut self) -> Result<String, Invalid> {
        let mut name = String::new();
        while let Some((part, rest)) = self.rest.split_once('`') {
            name.push_str(part);
            let Some(rest) = rest.strip_prefix('`') else {
                self.rest = rest;
                return if name.is_empty() {
                    Err(self.expected("a name between the backticks"))
                } else {
                    Ok(name)
                };
            };
            name.push('`');
            self.rest = rest;
        }
        Err(Invalid("a backtick is not closed".into()))
    }

    fn close(&mut self) -> Result<(), Invalid> {
        if self.take(')') { Ok(()) } else { Err(self.expected("`)`")) }
    }

    fn take(&mut self, symbol: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> Invalid {
        Invalid(match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => {
                format!("expected {what} at {} (a name with spaces or signs goes in backticks)", quoted(rest))
            }
        })
    }
}
