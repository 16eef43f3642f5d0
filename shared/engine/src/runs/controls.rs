//! Control totals: what a feed's seal says that its events of one day add up to.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use daybook_compute::{figures::Figures, kernel::Question};
use daybook_model::{
    Calendar, Catalogue, Condition as Values, Decimal, Definition, Filter, Metric, Period, PeriodKind,
    TenantId, Window, event,
};
use daybook_storage::{Condition, Key};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::start::Books;
use crate::{Engine, Result, Seal, encoding, files::sha256, objects::concurrently, records::Record};

/// A run's item lists no more than this many.
pub(super) const MISMATCHES_MAX: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Control {
    feed: String,
    date: Period,
    pub(super) window: Window,
    /// By metric, or by metric and currency: `gross`, `gross.USD`.
    expected: BTreeMap<String, Decimal>,
    metrics: Vec<Metric>,
}

/// A control total that the feed's events do not add up to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Mismatch {
    pub feed: String,
    pub date: Period,
    pub metric: String,
    pub expected: Decimal,
    pub actual: Option<Decimal>,
    /// Why there is no actual figure.
    pub problem: Option<String>,
}

/// Says that a seal's totals were met once, after which late facts may move them.
#[derive(Serialize, Deserialize)]
pub(super) struct Matched {
    tenant: TenantId,
    control: String,
}

impl Record for Matched {
    fn key(&self) -> Key {
        Key::new(format!("t/{}/controls", self.tenant), &self.control)
    }
}

impl Control {
    fn of(seal: Seal, calendar: &Calendar) -> Self {
        let hour = calendar.period_of(PeriodKind::Hour, seal.window.start);
        let is_hourly = calendar.window(&hour) == seal.window;
        let date = if is_hourly { hour } else { Period::day(calendar.day_of(seal.window.start)) };
        Self { feed: seal.feed, date, window: seal.window, expected: seal.expected, metrics: Vec::new() }
    }

    fn matched(&self, tenant: &TenantId) -> Matched {
        let digest = sha256(encoding::plain(&(&self.feed, &self.expected)).as_bytes());
        Matched { tenant: tenant.clone(), control: format!("{}/{digest}", self.date) }
    }

    /// A total of an unknown metric, or of one that looks back, is left without a figure.
    fn take_metrics_from(&mut self, catalogue: &Catalogue) -> Result<()> {
        let is_usable = |name: &&str| {
            let metrics = catalogue.metrics_for(&[(*name).to_owned()]);
            metrics.is_ok_and(|metrics| !metrics.iter().any(crate::live::looks_back))
        };
        let names = self.expected.keys().flat_map(|total| [total.as_str(), split_currency(total).0]);
        let names: BTreeSet<String> = names.filter(is_usable).map(str::to_owned).collect();
        self.metrics = catalogue.metrics_for(&Vec::from_iter(names))?;
        Ok(())
    }

    pub(super) fn question(&self, calendar: &Calendar) -> Arc<Question> {
        let shown = self.metrics.iter().map(|metric| metric.name.clone()).collect();
        let mut question =
            Question::new(calendar.clone(), self.window, Vec::new(), shown, self.metrics.clone());
        question.filter = Filter([(event::FEED.to_owned(), Values::one_of([&self.feed]))].into());
        Arc::new(question)
    }

    pub(super) fn mismatches(&self, figures: &Figures) -> Vec<Mismatch> {
        let compared = self.expected.iter().map(|(total, expected)| {
            let actual = self.actual(total, figures);
            Mismatch {
                feed: self.feed.clone(),
                date: self.date,
                metric: total.clone(),
                expected: *expected,
                problem: actual.clone().err(),
                actual: actual.ok(),
            }
        });
        compared.filter(|compared| compared.actual != Some(compared.expected)).collect()
    }

    fn actual(&self, total: &str, figures: &Figures) -> Result<Decimal, String> {
        let find = |name: &str| self.metrics.iter().find(|metric| metric.name == name);
        let (name, currency) = if find(total).is_some() { (total, None) } else { split_currency(total) };
        let metric = find(name).ok_or("no metric of one day has that name")?;
        let is_wanted = |code: Option<&str>| {
            currency.is_none_or(|wanted| code.is_some_and(|code| code.eq_ignore_ascii_case(wanted)))
        };
        let totals = figures.totals.iter().filter(|row| is_wanted(row.get(event::CURRENCY)));
        let mut parts = totals.filter_map(|row| row.number(name)).filter(|part| !part.is_zero());
        let first = parts.next().unwrap_or(Decimal::ZERO);
        let is_count = metric
            .measure()
            .is_some_and(|measure| matches!(measure.aggregate, daybook_model::Aggregate::Count(_)));
        parts.try_fold(first, |sum, part| match sum.checked_add(part) {
            Ok(sum) if is_count => Ok(sum),
            _ => Err(format!("its events are in several currencies; expect each apart, as in {name}.USD")),
        })
    }

    pub(super) fn describe_match(&self) -> String {
        let totals: Vec<_> =
            self.expected.iter().map(|(total, value)| format!("{total} = {value}")).collect();
        format!("feed `{}` matches its control totals for {}: {}", self.feed, self.date, totals.join(", "))
    }
}

fn split_currency(total: &str) -> (&str, Option<&str>) {
    total.rsplit_once('.').map_or((total, None), |(metric, currency)| (metric, Some(currency)))
}

impl Mismatch {
    pub(super) fn explain(mismatches: &[Self]) -> String {
        let each = mismatches.iter().map(|Self { feed, date, metric, expected, actual, problem }| {
            let found = actual
                .map_or_else(|| problem.clone().unwrap_or_default(), |actual| format!("actual {actual}"));
            format!("{metric} of feed `{feed}` on {date}: expected {expected}, {found}")
        });
        format!("control totals disagree: {}", each.collect::<Vec<_>>().join("; "))
    }
}

impl Engine {
    /// The control totals of the definition's feeds in these windows that no run has met yet.
    pub(super) async fn unmatched_controls(
        &self,
        books: &Books,
        definition: &Definition,
        windows: &BTreeMap<u32, Window>,
    ) -> Result<Vec<Control>> {
        let feeds = &definition.schedule().feeds;
        if feeds.is_empty() {
            return Ok(Vec::new());
        }
        let mut stated = BTreeMap::new();
        for window in windows.values() {
            let seals = books.ledger.seals(*window).await?.into_iter();
            let with_totals = seals.filter(|seal| feeds.contains(&seal.feed) && !seal.expected.is_empty());
            let controls = with_totals.map(|seal| Control::of(seal, &books.tenant.calendar));
            stated.extend(controls.map(|control| (control.matched(&books.tenant.id).key(), control)));
        }
        let reads: Vec<_> = stated.keys().map(|key| self.read::<Matched>(key)).collect();
        let matched: Vec<_> = concurrently(reads).await?;
        let unmatched = stated.into_values().zip(matched).filter(|(_, matched)| matched.is_none());
        let mut controls: Vec<Control> = unmatched.map(|(control, _)| control).collect();
        if !controls.is_empty() {
            let catalogue = self.catalogue(&books.tenant).await?;
            controls.iter_mut().try_for_each(|control| control.take_metrics_from(&catalogue))?;
        }
        Ok(controls)
    }

    pub(super) async fn record_match(&self, tenant: &TenantId, control: &Control) -> Result<()> {
        let mut transaction = self.transaction();
        transaction.put_if(&control.matched(tenant), Condition::Always);
        self.commit(transaction).await.map(drop)
    }
}
