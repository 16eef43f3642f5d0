//! Which metric, periods and dimension values a request is about.

use daybook_model::{Calendar, Catalogue, Condition, Filter, Invalid, Period, PeriodKind, Window, event};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::DimensionFilter;
use crate::{Result, runs::window_of_dates};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PeriodType {
    Hourly,
    #[default]
    Daily,
    Monthly,
    Lifetime,
}

/// What is ranked, or reset by hand.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CalendarPeriod {
    #[default]
    Daily,
    Monthly,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DimensionMatch {
    /// Increments may have other dimensions too.
    #[default]
    Contains,
    /// They have the filter's dimensions and no others.
    Exact,
}

#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    #[param(example = "orders_taken")]
    pub metric_code: String,
    #[serde(default)]
    #[param(inline)]
    pub period_type: PeriodType,
    /// A date, or a period's label. By default `end_date`. A lifetime has no dates.
    pub start_date: Option<String>,
    /// Inclusive. By default today.
    pub end_date: Option<String>,
    /// Stands for both dates.
    pub date: Option<String>,
    /// JSON: for each dimension a value, a list of values, or `{"not": [...]}`.
    #[serde(default)]
    #[param(value_type = Option<String>, example = r#"{"role": "agent"}"#)]
    pub dimension_filter: DimensionFilter,
    #[serde(default)]
    #[param(inline)]
    pub dimension_match: DimensionMatch,
}

impl PeriodType {
    /// A lifetime is of no kind.
    pub(super) fn kind(self) -> Option<PeriodKind> {
        match self {
            Self::Hourly => Some(PeriodKind::Hour),
            Self::Daily => Some(PeriodKind::Day),
            Self::Monthly => Some(PeriodKind::Month),
            Self::Lifetime => None,
        }
    }
}

impl CalendarPeriod {
    pub(super) const ALL: [Self; 2] = [Self::Daily, Self::Monthly];

    pub(super) fn kind(self) -> PeriodKind {
        if self == Self::Daily { PeriodKind::Day } else { PeriodKind::Month }
    }

    pub(super) fn name(self) -> &'static str {
        if self == Self::Daily { "daily" } else { "monthly" }
    }

    /// The one that holds a date, by default today.
    pub(super) fn on(
        self,
        date: Option<&str>,
        calendar: &Calendar,
        now: Timestamp,
    ) -> Result<Period, Invalid> {
        match date.filter(|date| !date.is_empty()) {
            Some(date) => calendar.parse_period(self.kind(), date),
            None => Ok(calendar.period_of(self.kind(), now)),
        }
    }
}

impl Selection {
    /// From the start of the first period to the end of the last.
    pub(super) fn window(&self, calendar: &Calendar, now: Timestamp) -> Result<Window> {
        let Some(kind) = self.period_type.kind() else { return Ok(Window::ALL_TIME) };
        let today = calendar.day_of(now).to_string();
        let [start, end] = [&self.start_date, &self.end_date]
            .map(|date| date.as_deref().or(self.date.as_deref()).filter(|date| !date.is_empty()));
        let end = end.unwrap_or(&today);
        let dates = window_of_dates(calendar, start.unwrap_or(end), Some(end))?;
        let around = |instant| calendar.window(&calendar.period_of(kind, instant));
        let last = daybook_model::instant(dates.microseconds().end - 1);
        Ok(if dates.is_empty() { dates } else { around(dates.start).union(&around(last)) })
    }

    /// `besides` is a dimension that an exact match leaves free.
    pub(super) fn filter(&self, catalogue: &Catalogue, besides: Option<&str>) -> Result<Filter> {
        let mut filter = self.dimension_filter.resolved(catalogue)?;
        if self.dimension_match == DimensionMatch::Exact {
            let is_free = |name: &&str| Some(*name) == besides || event::field_name(name) == event::CURRENCY;
            for name in catalogue.declared_dimensions().filter(|name| !is_free(name)) {
                filter.0.entry(name.to_owned()).or_insert_with(|| Condition::one_of([""]));
            }
        }
        Ok(filter)
    }
}

/// The dimension to rank a metric by, as the catalogue spells it.
pub(super) fn target_dimension<'a>(
    catalogue: &'a Catalogue,
    metric: &str,
    key: &str,
) -> Result<&'a str, Invalid> {
    match catalogue.dimension_in_use(key)? {
        key if event::field_name(key) == event::CURRENCY => {
            Err(Invalid("currencies cannot be ranked against each other".into()))
        }
        key if key == metric => Err(Invalid(format!("`{key}` cannot be both the dimension and the metric"))),
        key => Ok(key),
    }
}
