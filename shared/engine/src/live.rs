//! Live figures: the reports' kernel, on everything that has been acknowledged.

use std::sync::Arc;

use daybook_compute::{
    artifact::ZonedWindow,
    figures::{Figures, Heading, Table},
    kernel::Question,
};
use daybook_model::{Aggregate, Filter, Metric, Period, PeriodKind, event};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Engine, Kind, Result, Tenant, runs::window_of_dates};

const DIMENSIONS_MAX: usize = 16;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LiveQuery {
    pub metrics: Vec<String>,
    /// A date, or the label of any period.
    pub date: String,
    /// The last date, included.
    pub to: Option<String>,
    #[serde(default)]
    pub by: Vec<String>,
    /// Gives each such period its own rows.
    pub every: Option<PeriodKind>,
    #[serde(default, rename = "where")]
    #[schema(value_type = Object)]
    pub filter: Filter,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LiveFigures {
    pub window: ZonedWindow,
    /// How many events lie in the window.
    pub events: u64,
    pub columns: Vec<Heading>,
    pub rows: Table,
    pub totals: Table,
}

pub(crate) fn looks_back(metric: &Metric) -> bool {
    metric.measure().is_some_and(|measure| matches!(measure.aggregate, Aggregate::Retained { .. }))
}

fn without_repeats(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    names.into_iter().filter(|name| seen.insert(name.clone())).collect()
}

impl LiveQuery {
    /// Currencies are always kept apart, so asking for that adds nothing.
    fn dimensions(&self, shown: &[String]) -> Result<Vec<String>> {
        let every = self.every.map(|kind| format!("time.{kind}"));
        let by = without_repeats(
            every.into_iter().chain(self.by.iter().filter(|name| *name != event::CURRENCY).cloned()),
        );
        if by.len() > DIMENSIONS_MAX {
            return Err(Kind::Invalid.because(format!("a query has at most {DIMENSIONS_MAX} dimensions")));
        }
        match by.iter().find(|name| shown.contains(name)) {
            Some(name) => {
                Err(Kind::Invalid.because(format!("`{name}` cannot be both a dimension and a metric")))
            }
            None => Ok(by),
        }
    }

    /// The one period that is asked about, which `retained` needs to look back from.
    fn period(&self) -> Result<Period> {
        let period = self.date.parse().ok().filter(|_| self.to.is_none() && self.every.is_none());
        period.ok_or_else(|| Kind::Invalid.because("a `retained` metric looks back from one period: give one date or label, without `to` or `every`"))
    }
}

impl Engine {
    pub async fn query(&self, tenant: &Tenant, query: &LiveQuery) -> Result<LiveFigures> {
        if query.metrics.is_empty() {
            return Err(Kind::Invalid.because("name at least one metric"));
        }
        let calendar = &tenant.calendar;
        let window = window_of_dates(calendar, &query.date, query.to.as_deref())?;
        let (catalogue, ledger) = tokio::try_join!(biased; self.catalogue(tenant), self.live_ledger(tenant))?;
        let shown = without_repeats(query.metrics.clone());
        let (by, metrics) = (query.dimensions(&shown)?, catalogue.metrics_for(&shown)?);
        let mut question = Question::new(calendar.clone(), window, by, shown, metrics);
        question.filter = query.filter.clone();
        for lag in question.lags().into_iter().filter(|lag| *lag > 0) {
            question.windows.insert(lag, calendar.window(&calendar.earlier(&query.period()?, lag)));
        }
        ledger.require_inputs(&question.metrics, &question.windows)?;
        let segments = ledger.segments_of(&question.windows).await?;
        let merged = self.compute_here(Arc::new(question), segments, Some(&ledger), None).await?;
        let Figures { columns, rows, totals } = merged.figures;
        let timezone = calendar.zone_at(window.start).name().to_owned();
        let window = ZonedWindow { start: window.start, end: window.end, timezone };
        Ok(LiveFigures { window, events: merged.events, columns, rows, totals })
    }
}
