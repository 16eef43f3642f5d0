//! Live figures and rankings, which include every event that has been acknowledged.

use std::collections::{BTreeSet, HashMap};

use askama::Template;
use axum::{http::StatusCode, response::Response};
use daybook_engine::{LiveFigures, statistics::Leader};
use daybook_model::{Aggregate, Calendar, Catalogue, Metric, Period, PeriodKind, Subject, Window};
use futures_util::future::try_join;
use jiff::ToSpan;
use serde::Deserialize;

use super::{
    Route,
    chart::{Chart, Focus, Headline, Point, roughly},
    get,
    layout::Choice,
    visit::Visit,
    words,
};
use crate::{extract::Query, problem::Result};

const METRICS_SHOWN_MAX: usize = 24;
/// Each one's name and label, how many days it has, and how many days ago it ended.
const SPANS: [(&str, &str, i64, i64); 4] = [
    ("", "Today", 1, 0),
    ("yesterday", "Yesterday", 1, 1),
    ("week", "7 days", 7, 0),
    ("month", "30 days", 30, 0),
];

pub(super) fn routes() -> Vec<Route> {
    vec![get("/live", show)]
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wanted {
    span: String,
    /// The dimension that is ranked.
    by: String,
}

#[derive(Template)]
#[template(path = "live.html")]
struct LivePage<'a> {
    visit: &'a Visit,
    spans: Vec<Choice>,
    /// None while there are no metrics.
    figures: Option<(Headline, Chart)>,
    dimensions: Vec<Choice>,
    leaders: Vec<Leader>,
    /// Why this metric cannot be ranked so.
    unranked: Option<String>,
}

impl LivePage<'_> {
    fn share(&self, leader: &Leader) -> String {
        let size = |leader: &Leader| leader.total.map_or(0.0, roughly).abs();
        format!("{:.3}", size(leader) / self.leaders.iter().map(size).fold(f64::MIN_POSITIVE, f64::max))
    }
}

/// A metric that looks back on an earlier period has no live figure for each hour.
fn live_metrics(catalogue: &Catalogue) -> Vec<&str> {
    let looks_back = |metric: &Metric| {
        metric.measure().is_some_and(|measure| matches!(measure.aggregate, Aggregate::Retained { .. }))
    };
    let is_live = |name: &&str| {
        catalogue.metrics_for(&[(*name).to_owned()]).is_ok_and(|used| !used.iter().any(looks_back))
    };
    catalogue
        .metrics
        .iter()
        .map(|metric| metric.name.as_str())
        .filter(is_live)
        .take(METRICS_SHOWN_MAX)
        .collect()
}

fn dimensions(catalogue: &Catalogue) -> BTreeSet<&str> {
    let used = catalogue.subjects.iter().flat_map(|subject| match subject {
        Subject::Report(report) => report.by.as_slice(),
        Subject::Ranking(ranking) => std::slice::from_ref(&ranking.target),
    });
    let declared = catalogue.dimensions.iter().map(|dimension| &dimension.name);
    used.chain(declared).map(String::as_str).filter(|name| !name.starts_with("time.")).collect()
}

async fn show(
    visit: Visit,
    Query(wanted): Query<Wanted>,
    Query(mut focus): Query<Focus>,
) -> Result<Response> {
    let catalogue: Catalogue = visit.get(&["definitions"], &[]).await?;
    let (calendar, metrics) = (&visit.tenant()?.calendar, live_metrics(&catalogue));
    let (span, _, days, days_ago) =
        SPANS.into_iter().find(|(name, ..)| *name == wanted.span).unwrap_or(SPANS[0]);
    let choice = |parameter, value: &str, label: &str, current: &str| Choice {
        label: words::title(label),
        link: visit.here_with(&[(parameter, value)]),
        is_current: value == current,
    };
    let spans = SPANS.iter().map(|(name, label, ..)| choice("span", name, label, span)).collect();
    let mut page = LivePage {
        visit: &visit,
        spans,
        figures: None,
        dimensions: Vec::new(),
        leaders: Vec::new(),
        unranked: None,
    };
    let Some(charted) = metrics.iter().find(|name| **name == focus.metric).or(metrics.first()) else {
        return visit.page("Live", &page);
    };

    let last = calendar.day_of(visit.now()).saturating_sub(days_ago.days());
    let (first, last) = (last.saturating_sub((days - 1).days()).to_string(), last.to_string());
    let every = if days == 1 { PeriodKind::Hour } else { PeriodKind::Day };
    let (dates, kind) = ([("date", first.as_str()), ("to", last.as_str())], every.to_string());
    let of_all: Vec<_> = metrics.iter().map(|name| ("metric", *name)).chain(dates).collect();
    let of_charted = [("metric", *charted), ("every", kind.as_str()), dates[0], dates[1]];
    let (all, series): (LiveFigures, LiveFigures) =
        try_join(visit.get(&["query"], &of_all), visit.get(&["query"], &of_charted)).await?;
    focus.settle(&all.columns, &all.totals);
    let chart = Chart::new(&focus, &all.columns, every, points(calendar, every, &focus, &series));
    page.figures = Some((Headline::new(&visit, &focus, &all.columns, &all.totals, None), chart));

    let dimensions = dimensions(&catalogue);
    if let Some(&by) = dimensions.get(wanted.by.as_str()).or(dimensions.first()) {
        page.dimensions = dimensions.iter().map(|name| choice("by", name, name, by)).collect();
        let contest =
            [("metric_code", *charted), ("start_date", &first), ("end_date", &last), ("dimension_key", by)];
        match visit.list(&["stats", "aggregate"], &contest).await {
            Err(problem) if problem.status == StatusCode::UNPROCESSABLE_ENTITY => {
                page.unranked = Some(problem.detail)
            }
            leaders => page.leaders = leaders?,
        }
        page.leaders.retain(|leader| leader.currency.as_deref() == focus.code());
    }
    visit.page("Live", &page)
}

fn points(calendar: &Calendar, every: PeriodKind, focus: &Focus, series: &LiveFigures) -> Vec<Point> {
    let key = format!("time.{every}");
    let rows = series.rows.iter().filter(|row| focus.takes(*row));
    let values: HashMap<_, _> = rows.filter_map(|row| row.get(&key).zip(row.number(&focus.metric))).collect();
    let point = |period: Period| Point {
        label: words::short_period(calendar, &period),
        value: values.get(period.to_string().as_str()).copied(),
        link: None,
        is_current: true,
    };
    calendar
        .periods(every, Window { start: series.window.start, end: series.window.end })
        .map(point)
        .collect()
}
