//! Increments as events: the type is the metric's code, and each dimension is a field.

use std::collections::BTreeMap;

use daybook_compute::batch::{Batch, Column};
use daybook_model::{Calendar, Catalogue, Decimal, Invalid, Metric, PeriodKind, event, quoted};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Label, Number};
use crate::{Engine, IdempotencyKey, Kind, Receipt, Result, Tenant};

const INCREMENTS_MAX: usize = 10_000;
pub(super) const VALUE_BYTES_MAX: usize = 512;
/// As for any event.
const AHEAD_MAX: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Increment {
    #[schema(example = "orders_taken")]
    pub metric_code: String,
    /// Give one increment all of its dimensions: two increments count twice.
    pub dimension_values: Option<BTreeMap<String, Label>>,
    /// 1 by default. A negative one decrements.
    pub delta: Option<Number>,
    /// A ratio takes this and `denominator`, and no `delta`.
    pub numerator: Option<Number>,
    pub denominator: Option<Number>,
    /// A date, or an instant with its offset. By default, now.
    pub date: Option<String>,
}

/// The fields of some increments, each with a place for every row.
struct Fields<'a> {
    rows: usize,
    columns: BTreeMap<&'a str, Vec<String>>,
}

impl<'a> Fields<'a> {
    fn set(&mut self, name: &'a str, row: usize, value: String) -> Result<(), Invalid> {
        let place = &mut self.columns.entry(name).or_insert_with(|| vec![String::new(); self.rows])[row];
        match std::mem::replace(place, value).is_empty() {
            true => Ok(()),
            false => Err(Invalid(format!("dimension `{name}` is given twice"))),
        }
    }

    fn add(&mut self, row: usize, increment: &Increment, catalogue: &'a Catalogue) -> Result<(), Invalid> {
        for (field, number) in increment.numbers(catalogue.metric(&increment.metric_code)?)? {
            self.set(field, row, number.to_string())?;
        }
        for (name, Label(value)) in increment.dimension_values.iter().flatten() {
            let dimension = catalogue.dimension(name)?;
            if value.len() > VALUE_BYTES_MAX {
                return Err(Invalid(format!("the value of `{dimension}` has over {VALUE_BYTES_MAX} bytes")));
            }
            let is_currency = dimension.eq_ignore_ascii_case(event::CURRENCY);
            self.set(dimension, row, if is_currency { value.trim().to_uppercase() } else { value.clone() })?;
        }
        Ok(())
    }
}

impl Increment {
    fn numbers(&self, metric: &Metric) -> Result<Vec<(&'static str, Decimal)>, Invalid> {
        let name = &metric.name;
        match (metric.increment_fields(), self.delta, self.numerator, self.denominator) {
            ([], ..) if metric.measure().is_none() => {
                Err(Invalid(format!("`{name}` is a formula; increment the metrics that it names")))
            }
            ([], ..) => Err(Invalid(format!(
                "`{name}` is worked out from events, and takes no increments; send those to /api/events"
            ))),
            ([field], delta, None, None) => Ok(vec![(field, delta.map_or(Decimal::ONE, |delta| delta.0))]),
            ([_], ..) => Err(Invalid(format!("`{name}` is no ratio, so it takes `delta` alone"))),
            ([above, below], None, Some(numerator), Some(denominator)) => {
                Ok(vec![(above, numerator.0), (below, denominator.0)])
            }
            _ => Err(Invalid(format!(
                "`{name}` is a ratio, so it takes `numerator` and `denominator`, and no `delta`"
            ))),
        }
    }
}

/// Today's date means now, and any other day's its start.
fn time_of(date: Option<&str>, calendar: &Calendar, now: Timestamp) -> Result<Timestamp, Invalid> {
    let Some(date) = date.map(str::trim).filter(|date| !date.is_empty()) else { return Ok(now) };
    let time = match date.parse() {
        Ok(instant) => instant,
        Err(_) => {
            let day = calendar.window(&calendar.parse_period(PeriodKind::Day, date)?);
            if (day.start..day.end).contains(&now) { now } else { day.start }
        }
    };
    if time.duration_since(now) > AHEAD_MAX {
        return Err(Invalid(format!("{} is more than a day ahead", quoted(date))));
    }
    let day = calendar.day_window(calendar.day_of(time));
    (day.start..day.end)
        .contains(&time)
        .then_some(time)
        .ok_or_else(|| Invalid(format!("{} is in no business day", quoted(date))))
}

impl Engine {
    /// Counts all of the increments or none. `date` is for those that have none of their own.
    pub async fn increment(
        &self,
        tenant: &Tenant,
        increments: &[Increment],
        date: Option<&str>,
        key: Option<&IdempotencyKey>,
    ) -> Result<Receipt> {
        let rows = increments.len();
        if rows > INCREMENTS_MAX {
            return Err(Kind::Invalid.because(format!("a batch has at most {INCREMENTS_MAX} increments")));
        }
        let (catalogue, now) = (self.shared_catalogue(tenant).await?, self.now());
        let (mut fields, mut times) = (Fields { rows, columns: BTreeMap::new() }, Vec::with_capacity(rows));
        for (row, increment) in increments.iter().enumerate() {
            let time = fields
                .add(row, increment, &catalogue)
                .and_then(|()| time_of(increment.date.as_deref().or(date), &tenant.calendar, now));
            let named = |problem| {
                if rows == 1 { problem } else { Invalid(format!("increment {}: {problem}", row + 1)) }
            };
            times.push(time.map_err(named)?.as_microsecond());
        }
        let mut events = Batch::new(rows);
        fields.columns.into_iter().for_each(|(name, values)| events.set(name, values.into_iter().collect()));
        events.set(event::TYPE, increments.iter().map(|increment| &increment.metric_code).collect());
        events.set(event::TIME, Column::integers(times));
        events.set(event::INCREMENT, Column::integers(vec![1; rows]));
        self.accept(tenant, events, key).await
    }
}
