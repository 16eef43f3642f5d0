//! The value of an expression in each row of a batch.

use arrow_array::{Array, Int64Array};
use arrow_buffer::NullBuffer;
use daybook_model::{Decimal, Expression, Metric, NotDecimal, Operator, Overflow, event};

use super::{Error, Result};
use crate::batch::{Batch, Column, Scratch};

pub(super) fn overflow(metric: &Metric) -> impl Fn(Overflow) -> Error {
    |_| Error::Overflow { metric: metric.name.clone() }
}

/// The expression's value in every row at once, if all are small numbers of one scale. This is only
/// a quicker way to the values that [`Numbers`] gives.
pub(super) fn uniform(expression: &Expression, batch: &Batch) -> Option<(Int64Array, u8)> {
    let Small { units, scale, least_scale } = Small::of(expression, batch)?;
    (least_scale == scale).then_some((units, scale))
}

/// Numbers held at one scale, although some rows may have as few decimals as `least_scale`.
struct Small {
    units: Int64Array,
    scale: u8,
    least_scale: u8,
}

impl Small {
    fn of(expression: &Expression, batch: &Batch) -> Option<Self> {
        let alike = |units, scale| Self { units, scale, least_scale: scale };
        let part = |part: &Expression| Self::of(part, batch);
        match expression {
            Expression::Name(field) => match batch.column(field) {
                Some(Column::Number { units, scale }) => Some(alike(units.clone(), *scale)),
                Some(_) => None,
                None => Some(alike(Int64Array::new_null(batch.rows()), 0)),
            },
            Expression::Number(number) => {
                Some(alike(Int64Array::from_value(number.units.try_into().ok()?, batch.rows()), number.scale))
            }
            Expression::Negate(operand) => part(operand)?.map(i64::checked_neg),
            Expression::Abs(operand) => part(operand)?.map(i64::checked_abs),
            Expression::Coalesce(choices) => {
                choices.iter().map(part).reduce(|first, next| first?.or(next?))?
            }
            Expression::Binary(Operator::Add, left, right) => part(left)?.plus(part(right)?),
            Expression::Binary(Operator::Subtract, left, right) => {
                part(left)?.plus(part(right)?.map(i64::checked_neg)?)
            }
            Expression::Binary(Operator::Multiply, left, right) => part(left)?.times(&part(right)?),
            Expression::Binary(Operator::Divide, ..) => None,
        }
    }

    fn map(self, apply: impl Fn(i64) -> Option<i64>) -> Option<Self> {
        Some(Self { units: combine(&self.units, &self.units, |units, _| apply(units))?, ..self })
    }

    fn units_at(self, scale: u8) -> Option<Int64Array> {
        match 10i64.checked_pow((scale - self.scale).into())? {
            1 => Some(self.units),
            factor => Some(self.map(|units| units.checked_mul(factor))?.units),
        }
    }

    fn plus(self, other: Self) -> Option<Self> {
        let (scale, least_scale) = (self.scale.max(other.scale), self.least_scale.max(other.least_scale));
        let units = combine(&self.units_at(scale)?, &other.units_at(scale)?, i64::checked_add)?;
        Some(Self { units, scale, least_scale })
    }

    fn times(&self, other: &Self) -> Option<Self> {
        let scale = Some(self.scale + other.scale).filter(|&scale| scale <= Decimal::SCALE_MAX)?;
        let units = combine(&self.units, &other.units, i64::checked_mul)?;
        Some(Self { units, scale, least_scale: self.least_scale + other.least_scale })
    }

    fn or(self, other: Self) -> Option<Self> {
        if self.units.null_count() == 0 {
            return Some(self);
        }
        let (scale, least_scale) = (self.scale.max(other.scale), self.least_scale.min(other.least_scale));
        let (first, next) = (self.units_at(scale)?, other.units_at(scale)?);
        let units = first.iter().zip(&next).map(|(first, next)| first.or(next)).collect();
        Some(Self { units, scale, least_scale })
    }
}

fn combine(
    left: &Int64Array,
    right: &Int64Array,
    apply: impl Fn(i64, i64) -> Option<i64>,
) -> Option<Int64Array> {
    let mut fits = true;
    let units = left.values().iter().zip(right.values()).map(|(&left, &right)| {
        let result = apply(left, right);
        fits &= result.is_some();
        result.unwrap_or(0)
    });
    let units = Int64Array::new(units.collect(), NullBuffer::union(left.nulls(), right.nulls()));
    fits.then_some(units)
}

/// Works an expression out row by row, so that only rows which a metric takes must hold numbers.
pub(super) struct Numbers<'a> {
    metric: &'a Metric,
    expression: &'a Expression,
    batch: &'a Batch,
    fields: Vec<Field<'a>>,
}

struct Field<'a> {
    name: &'a str,
    column: Option<&'a Column>,
    /// The entries of the column's dictionary, if it has one that is worth reading whole.
    entries: Vec<Result<Decimal, NotDecimal>>,
    /// Its value in the row being worked out.
    value: Option<Decimal>,
}

impl Field<'_> {
    #[inline]
    fn read(&self, row: usize) -> Result<Option<Decimal>, ()> {
        match self.column {
            None => Ok(None),
            Some(Column::Number { units, scale }) => {
                Ok(units.is_valid(row).then(|| Decimal::new(units.value(row).into(), *scale)))
            }
            Some(Column::Coded(coded)) if !self.entries.is_empty() && coded.codes().is_valid(row) => self
                .entries[coded.codes().value(row) as usize]
                .as_ref()
                .map(|&value| Some(value))
                .map_err(drop),
            Some(column) => match column.text(row, &mut Scratch::default()) {
                "" => Ok(None),
                text => Decimal::parse(text).map(Some).map_err(drop),
            },
        }
    }
}

impl<'a> Numbers<'a> {
    pub fn new(metric: &'a Metric, expression: &'a Expression, batch: &'a Batch) -> Self {
        let field = |name| {
            let column = batch.column(name);
            let dictionary =
                column.and_then(Column::dictionary).filter(|entries| entries.len() <= batch.rows());
            let entries = dictionary.into_iter().flatten().map(Decimal::parse).collect();
            Field { name, column, entries, value: None }
        };
        Self { metric, expression, batch, fields: expression.names().into_iter().map(field).collect() }
    }

    #[inline]
    pub fn get(&mut self, row: usize) -> Result<Option<Decimal>> {
        if let Expression::Name(name) = self.expression {
            return self.fields[0].read(row).map_err(|()| not_number(self.batch, name, row));
        }
        for field in &mut self.fields {
            field.value = field.read(row).map_err(|()| not_number(self.batch, field.name, row))?;
        }
        let value_of = |name: &str| self.fields.iter().find(|field| field.name == name)?.value;
        self.expression.evaluate(self.metric.decimals, &value_of).map_err(overflow(self.metric))
    }
}

#[cold]
fn not_number(batch: &Batch, field: &str, row: usize) -> Error {
    let name = |_| format!("`{}` event {:?}", batch.text(event::TYPE, row), batch.text(event::ID, row));
    let event = batch.column(event::TYPE).and(batch.column(event::ID)).map(name);
    Error::NotNumber { event, field: field.to_owned(), value: batch.text(field, row) }
}
