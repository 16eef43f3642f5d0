//! Live figures: each period's counters, and the largest totals of a dimension.

use std::{collections::BTreeMap, sync::Arc};

use daybook_compute::{
    figures::{Figures, RANK, RANK_VALUE, Role, Row, TARGET_ID},
    kernel::Scan,
};
use daybook_model::{Catalogue, Decimal, Filter, Period, PeriodKind, Window, event};
use daybook_storage::Page;
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Selection, checked_top,
    config::Config,
    resets::Zeroing,
    rollups::{Gauge, Reading},
    selection::target_dimension,
};
use crate::{Engine, Error, Kind, Result, Tenant};

const LIFETIME: &str = "lifetime";
const PERIODS_AT_ONCE: usize = 8;
/// A page ends after this many periods, however few items they had.
const PAGE_PERIODS_MAX: usize = 1000;

/// One set of dimension values in one period.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Counter {
    pub period_key: String,
    pub dimension_values: BTreeMap<String, String>,
    /// Of all the period's events, as a report would have it.
    pub value: Option<Decimal>,
    /// The live counter: it starts the period at the metric's default, and is zeroed by a reset.
    pub since_reset: Option<Decimal>,
    /// The last reset within the period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub reset_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub numerator: Option<Decimal>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub denominator: Option<Decimal>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Leader {
    /// Equal totals share one.
    pub rank: u64,
    pub dim_value: Option<String>,
    /// Each currency is ranked by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    pub total: Option<Decimal>,
}

/// Where a page ended. Rows may come in between before the next, so the last is found by its hash.
#[derive(Default)]
struct Cursor {
    /// A lifetime has none.
    period: Option<Period>,
    rows: usize,
    last_row: u64,
}

impl Cursor {
    fn parse(text: &str) -> Option<Self> {
        let [period, rows, last_row] = text.split('_').collect::<Vec<_>>().try_into().ok()?;
        let period = if period == LIFETIME { None } else { Some(period.replace('p', "+").parse().ok()?) };
        Some(Self { period, rows: rows.parse().ok()?, last_row: u64::from_str_radix(last_row, 16).ok()? })
    }

    /// It needs no escaping in an address.
    fn text(&self) -> String {
        format!("{}_{}_{:x}", period_key(self.period).replace('+', "p"), self.rows, self.last_row)
    }

    fn first_row_in(&self, figures: &Figures) -> usize {
        let is_last = |row| self.rows > 0 && hash_of(figures, row) == self.last_row;
        figures.rows.iter().position(is_last).map_or(self.rows, |last| last + 1)
    }
}

fn period_key(period: Option<Period>) -> String {
    period.map_or_else(|| LIFETIME.to_owned(), |period| period.to_string())
}

/// The dimensions that a row has values for.
fn dimensions<'a>(figures: &'a Figures, row: Row<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
    let cells = figures.columns.iter().zip(row.cells()).filter(|(heading, _)| heading.role != Role::Metric);
    cells.filter_map(|(heading, cell)| Some((heading.key.as_str(), cell?)))
}

fn hash_of(figures: &Figures, row: Row) -> u64 {
    let texts = dimensions(figures, row).flat_map(<[&str; 2]>::from);
    texts.fold(0, |hash, text| xxh3_64_with_seed(text.as_bytes(), hash))
}

/// The metric's figure, then its parts'. They end a row, and a total too.
fn numbers(figures: &Figures, row: Row) -> Vec<Option<Decimal>> {
    let count = figures.columns.iter().filter(|heading| heading.role == Role::Metric).count();
    let cells: Vec<_> = row.cells().collect();
    cells[cells.len() - count..].iter().map(|cell| cell.and_then(|cell| cell.parse().ok())).collect()
}

/// One request for counters.
struct Listing<'a> {
    engine: &'a Engine,
    gauge: Gauge<'a>,
    config: Config,
    by: Vec<String>,
    filter: Filter,
}

impl Engine {
    /// One item for each period and set of dimension values, in the order of both.
    pub async fn counters(
        &self,
        tenant: &Tenant,
        selection: &Selection,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<Counter>> {
        let (calendar, kind) = (&tenant.calendar, selection.period_type.kind());
        let window = selection.window(calendar, self.now())?;
        let is_of_this_list = |cursor: &Cursor| cursor.period.map(|period| period.kind()) == kind;
        let cursor = after.map(|text| {
            Cursor::parse(text)
                .filter(is_of_this_list)
                .ok_or_else(|| Kind::Invalid.because("after: this is not the `next` of any page"))
        });
        let cursor = cursor.transpose()?.unwrap_or_default();

        let catalogue = self.shared_catalogue(tenant).await?;
        let listing = self.listing(tenant, &catalogue, selection).await?;
        listing.gauge.require(window, kind, listing.filter.0.keys())?;
        let Some(kind) = kind else { return listing.page(vec![None], None, &cursor, limit, true).await };
        let start =
            cursor.period.map_or(window.start, |period| calendar.window(&period).start.max(window.start));
        let is_one_period = calendar.periods(kind, window).nth(1).is_none();
        let mut periods = match is_one_period {
            true => calendar.periods(kind, window).collect(),
            false => listing.busy_periods(kind, Window { start, ..window }).await?,
        };
        let later = (periods.len() > PAGE_PERIODS_MAX).then(|| periods.remove(PAGE_PERIODS_MAX));
        listing.page(periods.into_iter().map(Some).collect(), later, &cursor, limit, is_one_period).await
    }

    async fn listing<'a>(
        &'a self,
        tenant: &'a Tenant,
        catalogue: &Catalogue,
        selection: &Selection,
    ) -> Result<Listing<'a>> {
        let filter = selection.filter(catalogue, None)?;
        let mut by: Vec<String> = catalogue.declared_dimensions().map(str::to_owned).collect();
        by.extend(filter.0.keys().filter(|name| catalogue.dimension(name).is_err()).cloned());
        let gauge = self.gauge(tenant, catalogue, &selection.metric_code).await?;
        let config = self.config(&tenant.id, &selection.metric_code).await?.0;
        Ok(Listing { engine: self, gauge, config, by, filter })
    }

    /// The values of a dimension with the largest totals. Without a dimension, the total itself.
    pub async fn leaders(
        &self,
        tenant: &Tenant,
        selection: &Selection,
        dimension_key: Option<&str>,
        top_n: u32,
    ) -> Result<Vec<Leader>> {
        let (top, window) = (checked_top("top_n", top_n)?, selection.window(&tenant.calendar, self.now())?);
        let (catalogue, code) = (self.shared_catalogue(tenant).await?, &selection.metric_code);
        let key = dimension_key.map(|key| target_dimension(&catalogue, code, key)).transpose()?;
        let (by, filter) = (key.map(str::to_owned).into_iter().collect(), selection.filter(&catalogue, key)?);
        let reading = Reading { window, hour: None, by, filter, accepted_after: None };
        let gauge = self.gauge(tenant, &catalogue, code).await?;
        gauge.require(
            window,
            selection.period_type.kind(),
            reading.by.iter().chain(reading.filter.0.keys()),
        )?;

        let leader = |row: Row, total| Leader {
            rank: row.get(RANK).and_then(|rank| rank.parse().ok()).unwrap_or(1),
            dim_value: row.get(TARGET_ID).filter(|_| key.is_some()).map(str::to_owned),
            currency: row.get(event::CURRENCY).map(str::to_owned),
            total: row.number(total),
        };
        Ok(match key {
            Some(_) => {
                gauge.ranked(&reading, top).await?.rows.iter().map(|row| leader(row, RANK_VALUE)).collect()
            }
            None => gauge
                .figures(&reading)
                .await?
                .totals
                .iter()
                .map(|row| Leader { rank: 1, ..leader(row, code) })
                .collect(),
        })
    }
}

impl Gauge<'_> {
    pub async fn ranked(&self, reading: &Reading, top: u32) -> Result<Figures> {
        let top = top as usize;
        self.read(reading, Some(top), move |scan| Ok(scan.figures()?.ranked(top))).await
    }
}

impl Listing<'_> {
    /// The first periods in which there may be events: one more than a page takes, at most.
    async fn busy_periods(&self, kind: PeriodKind, window: Window) -> Result<Vec<Period>> {
        let (ledger, calendar) = (&self.gauge.ledger, &self.gauge.tenant.calendar);
        let mut periods = std::collections::BTreeSet::new();
        for branch in ledger.divide(ledger.root_branches(), window, |_| false).await? {
            let span = branch.span();
            let within = Window { start: span.start.max(window.start), end: span.end.min(window.end) };
            periods.extend(calendar.periods(kind, within).take(PAGE_PERIODS_MAX + 1));
        }
        Ok(periods.into_iter().take(PAGE_PERIODS_MAX + 1).collect())
    }

    fn reading(&self, period: Option<Period>) -> Reading {
        Reading {
            window: period.map_or(Window::ALL_TIME, |period| self.gauge.tenant.calendar.window(&period)),
            hour: period.filter(|period| period.kind() == PeriodKind::Hour),
            by: self.by.clone(),
            filter: self.filter.clone(),
            accepted_after: None,
        }
    }

    /// `later` is the first period after these that may have events.
    async fn page(
        &self,
        periods: Vec<Option<Period>>,
        later: Option<Period>,
        cursor: &Cursor,
        limit: usize,
        shows_default: bool,
    ) -> Result<Page<Counter>> {
        let read = |period| async move {
            Ok::<_, Error>((period, self.gauge.figures(&self.reading(period)).await?))
        };
        let reads: Vec<_> = periods.into_iter().map(read).collect();
        let (mut reads, mut items) = (stream::iter(reads).buffered(PERIODS_AT_ONCE), Vec::new());
        while let Some((period, figures)) = reads.try_next().await? {
            let first = if period == cursor.period {
                cursor.first_row_in(&figures).min(figures.rows.len())
            } else {
                0
            };
            let end = figures.rows.len().min(first + limit - items.len());
            let rows = (first..end).map(|place| figures.rows.row(place));
            let mut counters: Vec<_> =
                rows.map(|row| (hash_of(&figures, row), counter(period, &figures, row))).collect();
            if figures.rows.is_empty() && shows_default && self.gauge.metric.default_value.is_some() {
                counters.push((0, self.untouched_counter(period, &figures)));
            }
            items.extend(self.with_resets(period, counters).await?);
            if end < figures.rows.len() {
                let last_row = end.checked_sub(1).map_or(0, |last| hash_of(&figures, figures.rows.row(last)));
                return Ok(Page { items, next: Some(Cursor { period, rows: end, last_row }.text()) });
            }
        }
        Ok(Page {
            items,
            next: later.map(|period| Cursor { period: Some(period), ..Cursor::default() }.text()),
        })
    }

    /// What a counter with a default is before its first increment.
    fn untouched_counter(&self, period: Option<Period>, figures: &Figures) -> Counter {
        let named =
            self.filter.0.iter().filter(|(_, condition)| !condition.negated && condition.values.len() == 1);
        let values = named.filter_map(|(name, condition)| {
            Some((name.clone(), condition.values.first().filter(|value| !value.is_empty())?.clone()))
        });
        Counter { dimension_values: values.collect(), ..counter(period, figures, figures.totals.row(0)) }
    }

    /// Each counter comes with the hash of its row.
    async fn with_resets(
        &self,
        period: Option<Period>,
        counters: Vec<(u64, Counter)>,
    ) -> Result<Vec<Counter>> {
        if counters.is_empty() {
            return Ok(Vec::new());
        }
        let Some(zeroing) = self.engine.last_zeroing(self.gauge.tenant, &self.config, period).await? else {
            let started = |(_, counter): (u64, Counter)| {
                let since_reset = match self.gauge.metric.default_value {
                    Some(start) => start.checked_add(counter.value.unwrap_or(Decimal::ZERO)).ok(),
                    None => counter.value,
                };
                Counter { since_reset, ..counter }
            };
            return Ok(counters.into_iter().map(started).collect());
        };
        let (since, untouched) = match self.figures_since(period, zeroing).await {
            Ok(figures) => {
                let nothing = Scan::new(Arc::new(self.gauge.question(&self.reading(period)))).figures()?;
                let since =
                    figures.rows.iter().map(|row| (hash_of(&figures, row), numbers(&figures, row)[0]));
                (since.collect(), numbers(&nothing, nothing.totals.row(0))[0])
            }
            // Its events are purged, and its total does not say on which side of the reset they lay.
            Err(error) if error.kind == Kind::Conflict => (BTreeMap::new(), None),
            Err(error) => return Err(error),
        };
        let zeroed = |(hash, counter)| Counter {
            since_reset: since.get(&hash).copied().unwrap_or(untouched),
            reset_at: Some(zeroing.at),
            ..counter
        };
        Ok(counters.into_iter().map(zeroed).collect())
    }

    async fn figures_since(&self, period: Option<Period>, zeroing: Zeroing) -> Result<Figures> {
        let mut reading = Reading { accepted_after: zeroing.origin, ..self.reading(period) };
        if zeroing.origin.is_none() {
            (reading.window.start, reading.hour) = (zeroing.at, None);
            self.gauge.ledger.require_events(&self.gauge.metrics, reading.window)?;
        }
        self.gauge.figures(&reading).await
    }
}

fn counter(period: Option<Period>, figures: &Figures, row: Row) -> Counter {
    let numbers = numbers(figures, row);
    let [value, numerator, denominator] = [0, 1, 2].map(|place| numbers.get(place).copied().flatten());
    let dimension_values =
        dimensions(figures, row).map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    Counter {
        period_key: period_key(period),
        dimension_values,
        value,
        since_reset: None,
        reset_at: None,
        numerator,
        denominator,
    }
}
