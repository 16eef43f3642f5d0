//! Headline figures and a bar chart. Floats only place the bars: every label is the exact decimal.

use askama::Template;
use daybook_compute::figures::{Heading, Role, Row, Table};
use daybook_model::{Decimal, event::CURRENCY};
use serde::Deserialize;

use super::{layout::Choice, visit::Visit, words};

/// Of its slot, the share that a bar fills.
const BAR_SHARE: f64 = 0.72;
/// Stands in an address for the events that have none.
const NO_CURRENCY: &str = "-";

/// Which figure is charted.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Focus {
    pub metric: String,
    pub currency: String,
}

impl Focus {
    /// Falls back on the first metric and the first currency.
    pub fn settle(&mut self, columns: &[Heading], totals: &Table) {
        if !metrics(columns).any(|heading| heading.key == self.metric) {
            self.metric = metrics(columns).next().map_or_default(|heading| heading.key.clone());
        }
        if self.total(totals).is_none() {
            self.currency = totals.iter().next().map_or("", currency).to_owned();
        }
    }

    /// The currency, if it is one.
    pub fn code(&self) -> Option<&str> {
        Some(self.currency.as_str()).filter(|code| !["", NO_CURRENCY].contains(code))
    }

    pub fn takes(&self, row: Row) -> bool {
        currency(row) == self.currency
    }

    pub fn total<'a>(&self, totals: &'a Table) -> Option<Row<'a>> {
        totals.iter().find(|total| self.takes(*total))
    }
}

fn currency(row: Row<'_>) -> &str {
    row.get(CURRENCY).unwrap_or(NO_CURRENCY)
}

fn metrics(columns: &[Heading]) -> impl Iterator<Item = &Heading> {
    columns.iter().filter(|heading| heading.role == Role::Metric)
}

struct Tile {
    choice: Choice,
    value: String,
    unit: Option<String>,
    change: Option<String>,
}

#[derive(Template)]
#[template(path = "parts/headline.html")]
pub(super) struct Headline {
    currencies: Vec<Choice>,
    tiles: Vec<Tile>,
    /// The period that changes are measured from.
    since: String,
}

impl Headline {
    pub fn new(
        visit: &Visit,
        focus: &Focus,
        columns: &[Heading],
        totals: &Table,
        before: Option<(String, &Table)>,
    ) -> Self {
        let (total, earlier) =
            (focus.total(totals), before.as_ref().and_then(|(_, totals)| focus.total(totals)));
        let tile = |heading: &Heading| {
            let [value, was] = [total, earlier].map(|row| row?.number(&heading.key));
            let (label, link) = (words::title(heading.label()), visit.here_with(&[("metric", &heading.key)]));
            Tile {
                choice: Choice { label, link, is_current: heading.key == focus.metric },
                value: words::figure(value),
                unit: heading.unit.clone(),
                change: was.zip(value).and_then(|(was, value)| words::change(was, value)),
            }
        };
        let currencies = totals.iter().filter(|_| totals.len() > 1).map(|total| Choice {
            label: total.get(CURRENCY).unwrap_or("No currency").to_owned(),
            link: visit.here_with(&[("currency", currency(total))]),
            is_current: focus.takes(total),
        });
        let (currencies, tiles) = (currencies.collect(), metrics(columns).map(tile).collect());
        Self { currencies, tiles, since: before.map_or_default(|(period, _)| period) }
    }
}

pub(super) struct Point {
    pub label: String,
    pub value: Option<Decimal>,
    pub link: Option<String>,
    pub is_current: bool,
}

/// In per cent of the plot.
struct Bar {
    point: Point,
    x: String,
    y: String,
    height: String,
}

#[derive(Template)]
#[template(path = "parts/chart.html")]
pub(super) struct Chart {
    title: String,
    bars: Vec<Bar>,
    width: String,
    zero: String,
    /// The labels of the plot's top and bottom, and of its first, middle and last bar.
    range: [String; 2],
    ticks: Vec<String>,
}

pub(super) fn roughly(value: Decimal) -> f64 {
    value.units as f64 / 10_f64.powi(value.scale.into())
}

impl Chart {
    pub fn new(
        focus: &Focus,
        columns: &[Heading],
        every: impl std::fmt::Display,
        points: Vec<Point>,
    ) -> Self {
        let heading = columns.iter().find(|heading| heading.key == focus.metric);
        let title = format!("{} by {every}", words::title(heading.map_or("", Heading::label)));
        let title = focus.code().map_or(title.clone(), |code| format!("{title}, {code}"));
        let values = || points.iter().filter_map(|point| point.value).chain([Decimal::ZERO]);
        let [top, bottom] = [values().max(), values().min()].map(|value| value.unwrap_or(Decimal::ZERO));
        let span = roughly(top) - roughly(bottom);
        let depth = |value| if span > 0.0 { (roughly(top) - roughly(value)) / span * 100.0 } else { 100.0 };
        let (slot, zero) = (100.0 / points.len().max(1) as f64, depth(Decimal::ZERO));
        let mut ticks = vec![0, points.len() / 2, points.len().saturating_sub(1)];
        ticks.dedup();
        let ticks = ticks.into_iter().filter_map(|place| Some(points.get(place)?.label.clone())).collect();
        let percent = |share: f64| format!("{share:.2}%");
        let bars = points.into_iter().enumerate().map(|(place, point)| {
            let end = point.value.map_or(zero, depth);
            let x = percent(slot * (place as f64 + (1.0 - BAR_SHARE) / 2.0));
            Bar { point, x, y: percent(end.min(zero)), height: percent((end - zero).abs()) }
        });
        let (width, range) = (percent(slot * BAR_SHARE), [top, bottom].map(words::number));
        Self { title, bars: bars.collect(), width, zero: percent(zero), range, ticks }
    }
}
