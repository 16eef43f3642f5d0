use std::collections::{BTreeMap, BTreeSet};

use daybook_model::{Aggregate, Calendar, Definition, Filter, Measure, Metric, Subject, Window, event};

use super::{
    dimension::period_kind,
    selection::{Rows, Selectors},
};
use crate::{
    batch::{Batch, Scratch},
    posting::Origin,
    segment::{Columns, Segment},
};

/// What to work out.
#[derive(Debug, Clone)]
pub struct Question {
    pub calendar: Calendar,
    /// A window for each of [`Self::lags`]: 0 is the period itself, 7 the one seven periods earlier.
    pub windows: BTreeMap<u32, Window>,
    /// Fields, or `time.` and a kind of period. Currencies are kept apart without being named.
    pub by: Vec<String>,
    /// The names of the metrics to show.
    pub shown: Vec<String>,
    /// Those and all that they use, each after the ones that its formula names.
    pub metrics: Vec<Metric>,
    /// Applies to every metric.
    pub filter: Filter,
    /// Also shows each figure's change from this many periods earlier.
    pub compare: Option<u32>,
    /// Leaves out the rows that cannot be among so many of a [ranking](crate::figures::Figures::ranked).
    pub top: Option<usize>,
    /// Passes over the events that were accepted no later than this, and does not count them.
    pub accepted_after: Option<Origin>,
}

impl Question {
    pub fn new(
        calendar: Calendar,
        window: Window,
        by: Vec<String>,
        shown: Vec<String>,
        metrics: Vec<Metric>,
    ) -> Self {
        let windows = BTreeMap::from([(0, window)]);
        Self {
            calendar,
            windows,
            by,
            shown,
            metrics,
            filter: Filter::default(),
            compare: None,
            top: None,
            accepted_after: None,
        }
    }

    pub fn of(definition: &Definition, calendar: Calendar, windows: BTreeMap<u32, Window>) -> Self {
        let (by, compare, top) = match &definition.subject {
            Subject::Report(report) => (report.by.clone(), report.compare, None),
            Subject::Ranking(ranking) => (vec![ranking.target.clone()], None, Some(ranking.top as usize)),
        };
        let (shown, filter) =
            (definition.subject.shown_metrics().to_vec(), definition.subject.filter().clone());
        Self {
            calendar,
            windows,
            by,
            shown,
            metrics: definition.metrics.clone(),
            filter,
            compare,
            top,
            accepted_after: None,
        }
    }

    /// How many periods earlier each window that this question reads lies.
    pub fn lags(&self) -> BTreeSet<u32> {
        self.measures().flat_map(|(_, measure)| self.lags_of(measure)).chain([0]).collect()
    }

    pub(super) fn lags_of(&self, measure: &Measure) -> BTreeSet<u32> {
        let back = lookback(measure).unwrap_or(0);
        self.compare.into_iter().chain([0]).flat_map(|lag| [lag, lag.saturating_add(back)]).collect()
    }

    /// The metrics that read events, as opposed to other metrics.
    pub(super) fn measures(&self) -> impl Iterator<Item = (&Metric, &Measure)> {
        self.metrics.iter().filter_map(|metric| Some((metric, metric.measure()?)))
    }

    /// The fields that tell rows apart. The currency is always the last.
    pub(super) fn dimensions(&self) -> impl Iterator<Item = &str> {
        self.by
            .iter()
            .map(String::as_str)
            .filter(|name| event::field_name(name) != event::CURRENCY)
            .chain([event::CURRENCY])
    }

    /// The columns that a scan needs of this segment.
    pub fn columns(&self, segment: &Segment) -> Columns {
        let mut names: BTreeSet<&str> = self.dimensions().collect();
        names.extend(self.filter.0.keys().map(String::as_str));
        for (_, measure) in self.measures() {
            names.extend(measure.fields());
            if measure.events.is_empty() {
                names.insert(event::INCREMENT);
            }
            if is_latest(measure) {
                names.insert(event::ID);
            }
        }
        if self.needs_times(&segment.span) {
            names.insert(event::TIME);
        }
        if self.accepted_after.is_some() {
            names.insert(event::STAMP);
        }
        Columns::Only(names.into_iter().map(str::to_owned).collect())
    }

    pub(super) fn needs_times(&self, span: &Window) -> bool {
        self.divides(span)
            || self.accepted_after.is_some()
            || self.measures().any(|(_, measure)| is_latest(measure))
    }

    /// Whether events within this span may belong to different windows or periods.
    pub(super) fn divides(&self, span: &Window) -> bool {
        let holds_span = |kind| self.calendar.window(&self.calendar.period_of(kind, span.start)).covers(span);
        !self.windows.values().any(|window| window.covers(span))
            || !self.dimensions().filter_map(period_kind).all(holds_span)
    }

    /// The rows that lie behind a row of the figures, which is given by any of its dimensions.
    /// The batch must have its times.
    pub fn rows_behind(&self, batch: &Batch, row: &BTreeMap<String, Option<String>>) -> Vec<u32> {
        let mut rows = match Selectors::new(self).select(batch, None).any {
            Rows::All => (0..batch.rows() as u32).collect(),
            Rows::Only(rows) => rows,
        };
        let keep_within = |rows: &mut Vec<u32>, window: Option<Window>| {
            let (times, window) = (batch.times(), window.map_or(0..0, |window| window.microseconds()));
            rows.retain(|&row| times.get(row as usize).is_some_and(|time| window.contains(time)));
        };
        keep_within(&mut rows, self.windows.get(&0).copied());
        for (name, value) in row {
            let (wanted, mut scratch) = (value.as_deref().unwrap_or(""), Scratch::default());
            match (period_kind(name), batch.column(name)) {
                (Some(kind), _) => {
                    let period = self.calendar.parse_period(kind, wanted).ok();
                    keep_within(&mut rows, period.map(|period| self.calendar.window(&period)));
                }
                (None, Some(column)) => rows.retain(|&row| column.text(row as usize, &mut scratch) == wanted),
                (None, None) => rows.retain(|_| wanted.is_empty()),
            }
        }
        rows
    }
}

/// How many periods earlier a `retained` metric looks.
pub(super) fn lookback(measure: &Measure) -> Option<u32> {
    match measure.aggregate {
        Aggregate::Retained { lag, .. } => Some(lag),
        _ => None,
    }
}

fn is_latest(measure: &Measure) -> bool {
    matches!(measure.aggregate, Aggregate::Latest(_))
}
