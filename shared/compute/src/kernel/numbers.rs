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
    match expression {
        Expression::Name(field) => match batch.column(field) {
            Some(Column::Number { units, scale }) => Some((units.clone(), *scale)),
            Some(_) => None,
            None => Some((Int64Array::new_null(batch.rows()), 0)),
        },
        Expression::Number(number) => {
            Some((Int64Array::from_value(number.units.try_into().ok()?, batch.rows()), number.scale))
        }
        Expression::Binary(operator @ (Operator::Add | Operator::Subtract), left, right) => {
            let ((left, left_scale), (right, right_scale)) = (uniform(left, batch)?, uniform(right, batch)?);
            let scale = left_scale.max(right_scale);
            let factor = |from: u8| 10i64.checked_pow((scale - from).into());
            let sign = if *operator == Operator::Add { 1 } else { -1 };
            let (left_factor, right_factor) = (factor(left_scale)?, sign * factor(right_scale)?);
            let add = |left: i64, right: i64| {
                left.checked_mul(left_factor)?.checked_add(right.checked_mul(right_factor)?)
            };
            Some((combine(&left, &right, add)?, scale))
        }
        Expression::Binary(Operator::Multiply, left, right) => {
            let ((left, left_scale), (right, right_scale)) = (uniform(left, batch)?, uniform(right, batch)?);
            let scale = Some(left_scale + right_scale).filter(|&scale| scale <= Decimal::SCALE_MAX)?;
            Some((combine(&left, &right, i64::checked_mul)?, scale))
        }
        _ => None,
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
            Some(Column::Coded(coded)) if !self.entries.is_empty() && coded.keys().is_valid(row) => self
                .entries[coded.keys().value(row) as usize]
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
