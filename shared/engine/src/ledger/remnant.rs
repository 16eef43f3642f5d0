//! Remnants: the totals that stay in the ledger when their events are purged.

use std::collections::{BTreeMap, BTreeSet};

use daybook_compute::{
    batch::Batch,
    binary,
    kernel::{Question, Rollup, Scan},
    posting::{Origin, Stamp},
};
use daybook_model::{Calendar, Catalogue, Measure, Metric, PeriodKind, Rule, TenantId, Window, event};
use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize};

use super::horizon::PurgedType;
use crate::{Engine, Kind, Result, encoding, files::File, live::looks_back};

const FORMAT: u8 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Remnant {
    /// As wide as the detail that is gone: a day, a month so far, or all the time so far.
    pub span: Window,
    pub detail: PeriodKind,
    pub file: File,
}

/// What a remnant's file holds.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub(super) types: BTreeMap<String, PurgedType>,
    /// The last acceptance among the events.
    pub latest: Origin,
    /// By the JSON of their measure, so that one outlasts a change of name and no change of rule.
    rollups: BTreeMap<String, Rollup>,
}

/// The day under which the ledger lists a remnant, and where its span starts.
pub(super) fn anchor(calendar: &Calendar, date: Date, detail: PeriodKind) -> (Date, Timestamp) {
    let date = match detail {
        PeriodKind::Hour => date,
        PeriodKind::Day => date.first_of_month(),
        _ => return (Date::ZERO, Timestamp::MIN),
    };
    (date, calendar.day_start(date))
}

/// The question that a rollup answers.
pub(crate) fn rollup_question(
    calendar: &Calendar,
    window: Window,
    metric: &Metric,
    by: Vec<String>,
) -> Question {
    Question::new(calendar.clone(), window, by, Vec::new(), vec![metric.clone()])
}

impl Totals {
    /// Of events of one type, for each metric that there is now and by each dimension.
    pub(super) fn of(events: &Batch, catalogue: &Catalogue, calendar: &Calendar) -> Self {
        let event_type = events.text(event::TYPE, 0);
        let by: BTreeSet<String> =
            catalogue.dimensions_in_use().map(|name| event::field_name(name).into()).collect();
        let lost = events.columns().filter(|(name, column)| {
            !by.contains(*name) && *name != event::CURRENCY && column.as_array().null_count() < column.len()
        });
        let purged = PurgedType {
            has_other_events: events.map(event::INCREMENT, str::is_empty).contains(&true),
            lost_fields: lost.map(|(name, _)| name.to_owned()).collect(),
        };
        let mut rollups = BTreeMap::new();
        for (metric, measure) in catalogue
            .measures()
            .filter(|(metric, measure)| purged.counted_in(&event_type, measure) && !looks_back(metric))
        {
            let mut scan = Scan::new(
                rollup_question(calendar, Window::ALL_TIME, metric, by.iter().cloned().collect()).into(),
            );
            // A metric that cannot read these events has no total to lose.
            if scan.add_batch(events).is_ok() {
                rollups.insert(encoding::plain(measure), scan.into_rollup());
            }
        }
        let stamps = events.map(event::STAMP, |text| Stamp::parse(text).unwrap_or_default().origin);
        Self {
            types: [(event_type, purged)].into(),
            latest: stamps.into_iter().max().unwrap_or_default(),
            rollups,
        }
    }

    fn counts_in(&self, measure: &Measure) -> bool {
        self.types.iter().any(|(name, purged)| purged.counted_in(name, measure))
    }

    /// Nothing, if the metric takes none of the events.
    pub fn take_rollup(&mut self, metric: &Metric) -> Result<Option<Rollup>> {
        let Some(measure) = metric.measure().filter(|measure| self.counts_in(measure)) else {
            return Ok(None);
        };
        let rollup = self.rollups.remove(&encoding::plain(measure));
        rollup.map(Some).ok_or_else(|| {
            Kind::Conflict.because(format!(
                "`{}` was defined or changed after some of its events were purged, so it would come out too small",
                metric.name
            ))
        })
    }

    /// A measure is kept if every part that has events of it has its rollup.
    pub(super) fn join(mut parts: Vec<Self>, calendar: &Calendar) -> Result<Self> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let mut all = Self {
            latest: parts.iter().map(|part| part.latest).max().unwrap_or_default(),
            ..Self::default()
        };
        for written in parts.iter().flat_map(|part| part.rollups.keys()).collect::<BTreeSet<_>>() {
            let measure: Measure = serde_json::from_str(written)
                .map_err(|error| Kind::Damaged.because(format!("a purged total cannot be read: {error}")))?;
            let rollups =
                parts.iter().filter(|part| part.counts_in(&measure)).map(|part| part.rollups.get(written));
            let Some(rollups) = rollups.collect::<Option<Vec<_>>>() else { continue };
            let by: BTreeSet<String> =
                rollups.iter().flat_map(|rollup| rollup.dimensions()).cloned().collect();
            let metric = Metric::new("a purged total", Rule::Measure(measure));
            let mut scan = Scan::new(
                rollup_question(calendar, Window::ALL_TIME, &metric, by.into_iter().collect()).into(),
            );
            rollups.into_iter().try_for_each(|rollup| scan.add_rollup(0, rollup))?;
            all.rollups.insert(written.clone(), scan.into_rollup());
        }
        for (name, purged) in parts.into_iter().flat_map(|part| part.types) {
            all.types.entry(name).or_default().add(purged);
        }
        Ok(all)
    }
}

impl Engine {
    pub(super) async fn store_totals(&self, tenant: &TenantId, totals: Totals) -> Result<File> {
        let encode = move || binary::encode(FORMAT, &totals);
        self.store_file(
            &format!("t/{tenant}/ledger/remnants/"),
            "bin",
            self.host.compute(encode).await.into(),
        )
        .await
    }

    pub(crate) async fn totals_of(&self, remnant: &Remnant) -> Result<Totals> {
        let bytes = self.fetch_file(&remnant.file).await?;
        let totals = self.host.compute(move || binary::decode(FORMAT, &bytes)).await;
        totals.ok_or_else(|| {
            Kind::Damaged
                .because(format!("object {} was written by a newer release of Daybook", remnant.file.key))
        })
    }
}
