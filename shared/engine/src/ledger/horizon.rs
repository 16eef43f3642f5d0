//! Where a tenant's events have been purged, and what is refused because of it.
//!
//! A horizon goes on the tenant first, which shuts out late events. It goes on the ledger in the
//! commit that removes the first event, so that no version gives a smaller figure without saying so.

use std::collections::{BTreeMap, BTreeSet};

use daybook_compute::batch::Batch;
use daybook_model::{Calendar, Measure, Metric, PeriodKind, Window, event, instant, quoted};
use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::{Import, Kind, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Horizon {
    /// Without one, it is every type's.
    pub event_type: Option<String>,
    /// The first day that is kept, and its start.
    pub date: Date,
    pub start: Timestamp,
    /// Figures by this kind of period, or a shorter one, are gone. Longer totals remain.
    pub detail: PeriodKind,
}

/// None of them makes another pointless.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Horizons(Vec<Horizon>);

/// What a version of the ledger says of its purges.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Purged {
    pub horizons: Horizons,
    /// Where events may still lie behind their horizon.
    pub unfinished: Option<Window>,
    pub types: BTreeMap<String, PurgedType>,
    /// How many entries of the index of ids stand for purged events.
    pub stale_entries: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PurgedType {
    /// Some were not increments, so metrics without `event` took them.
    pub has_other_events: bool,
    /// Those that no total was kept by.
    pub lost_fields: BTreeSet<String>,
}

impl Horizon {
    pub(super) fn applies_to(&self, event_type: &str) -> bool {
        self.event_type.as_deref().is_none_or(|own| own == event_type)
    }

    fn goes_as_far_as(&self, other: &Self) -> bool {
        (self.event_type.is_none() || self.event_type == other.event_type)
            && self.start >= other.start
            && self.detail >= other.detail
    }

    fn describe(&self) -> String {
        let of_type = self.event_type.as_deref().map_or_default(|name| format!("{} ", quoted(name)));
        format!("{of_type}events before {} have been purged", self.date)
    }
}

impl Horizons {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Horizon> {
        self.0.iter()
    }

    pub(crate) fn add(&mut self, horizon: Horizon) {
        if !self.0.iter().any(|known| known.goes_as_far_as(&horizon)) {
            self.0.retain(|known| !horizon.goes_as_far_as(known));
            self.0.push(horizon);
        }
    }

    /// No event from this instant on is behind a horizon.
    pub(crate) fn end(&self) -> Timestamp {
        self.iter().map(|horizon| horizon.start).max().unwrap_or(Timestamp::MIN)
    }

    /// Of the horizons that an event is behind, the one that leaves least of it.
    pub(super) fn hiding(&self, event_type: &str, time: Timestamp) -> Option<&Horizon> {
        let hiding = self.iter().filter(|horizon| time < horizon.start && horizon.applies_to(event_type));
        hiding.max_by_key(|horizon| horizon.detail)
    }

    /// The time in which these horizons hide what `earlier` ones did not.
    pub(super) fn beyond(&self, earlier: &Self) -> Option<Window> {
        let newly_hidden = |horizon: &Horizon| {
            let is_like =
                |known: &&Horizon| known.goes_as_far_as(&Horizon { start: known.start, ..horizon.clone() });
            let start = earlier.iter().filter(is_like).map(|known| known.start).max();
            Window { start: start.unwrap_or(Timestamp::MIN), end: horizon.start }
        };
        self.iter()
            .map(newly_hidden)
            .filter(|window| !window.is_empty())
            .reduce(|all, window| all.union(&window))
    }

    /// The rows that lie behind no horizon.
    pub(crate) fn kept_of(&self, batch: &Batch) -> Batch {
        if self.is_empty() {
            return batch.clone();
        }
        let is_kept =
            |row: &usize| self.hiding(&batch.text(event::TYPE, *row), instant(batch.times()[*row])).is_none();
        batch.take((0..batch.rows()).filter(is_kept).map(|row| row as u32))
    }

    pub(crate) fn admit(&self, earliest: &Earliest, calendar: &Calendar) -> Result<()> {
        let refusal = earliest.iter().find_map(|(event_type, time)| {
            let (purged, date) = (self.hiding(event_type, *time)?.describe(), calendar.day_of(*time));
            Some(format!("{purged}, so a {} event of {date} can no longer be added", quoted(event_type)))
        });
        refusal.map_or(Ok(()), |refusal| Err(Kind::Conflict.because(refusal)))
    }
}

/// The time of the earliest event of each type.
pub(crate) type Earliest = BTreeMap<String, Timestamp>;

/// Of the types that have an event before `end`.
pub(crate) fn earliest_before(batch: &Batch, end: Timestamp) -> Earliest {
    let (mut earliest, end) = (BTreeMap::new(), end.as_microsecond());
    let Some(types) = batch.column(event::TYPE) else { return earliest };
    let mut scratch = Default::default();
    for (row, &time) in batch.times().iter().enumerate().filter(|(_, time)| **time < end) {
        let (event_type, time) = (types.text(row, &mut scratch), instant(time));
        if earliest.get(event_type).is_none_or(|known| time < *known) {
            earliest.insert(event_type.to_owned(), time);
        }
    }
    earliest
}

impl PurgedType {
    pub fn add(&mut self, other: Self) {
        self.has_other_events |= other.has_other_events;
        self.lost_fields.extend(other.lost_fields);
    }

    pub fn counted_in(&self, event_type: &str, measure: &Measure) -> bool {
        measure.takes(event_type) && (self.has_other_events || !measure.events.is_empty())
    }
}

impl Ledger {
    pub(crate) fn horizons(&self) -> &Horizons {
        &self.manifest.purged.horizons
    }

    /// Refuses a run whose events have been purged since. Clean-up no longer spares its inputs.
    pub(crate) fn require_inputs(&self, metrics: &[Metric], windows: &BTreeMap<u32, Window>) -> Result<()> {
        windows.values().try_for_each(|window| self.require_events(metrics, *window))
    }

    /// Refuses a window in which these metrics have lost events.
    pub(crate) fn require_events(&self, metrics: &[Metric], window: Window) -> Result<()> {
        self.require_detail(metrics, window, PeriodKind::Hour)
    }

    /// Refuses an import if its events, or those that it replaced, may have been purged, or soon may be,
    /// as the ledger has yet to catch up with the tenant's horizons.
    pub(crate) fn require_undoable(&self, import: &Import, of_tenant: &Horizons) -> Result<()> {
        let window = import.span;
        if import.replaced_from.is_some_and(|time| time < of_tenant.end().min(window.start)) {
            let cause = "it replaced events from a time that has been purged, so they could not return";
            return Err(Kind::Conflict.because(cause));
        }
        let Purged { horizons, types, unfinished, .. } = &self.manifest.purged;
        if of_tenant.beyond(horizons).iter().chain(unfinished).any(|pending| pending.overlaps(&window)) {
            return Err(Kind::Conflict.because("events of that time are being purged; try again afterwards"));
        }
        let mut imported = types.iter().filter(|(_, purged)| purged.has_other_events);
        match imported.find_map(|(name, _)| horizons.hiding(name, window.start)) {
            Some(horizon) => {
                Err(Kind::Conflict
                    .because(format!("{}, and their totals cannot be changed", horizon.describe())))
            }
            None => Ok(()),
        }
    }

    /// Refuses a window of whole periods of this kind, if their totals are gone.
    pub(crate) fn require_detail(&self, metrics: &[Metric], window: Window, kind: PeriodKind) -> Result<()> {
        let Purged { horizons, types, .. } = &self.manifest.purged;
        let affects = |horizon: &Horizon, measure: &Measure| {
            horizon.event_type.as_deref().is_none_or(|name| match measure.events.is_empty() {
                true => types.get(name).is_some_and(|purged| purged.has_other_events),
                false => measure.takes(name),
            })
        };
        for horizon in
            horizons.iter().filter(|horizon| window.start < horizon.start && kind <= horizon.detail)
        {
            if let Some(metric) = metrics
                .iter()
                .find(|metric| metric.measure().is_some_and(|measure| affects(horizon, measure)))
            {
                let remains = match horizon.detail {
                    PeriodKind::Hour => "daily, monthly and lifetime statistics",
                    PeriodKind::Day => "monthly and lifetime statistics",
                    _ => "lifetime statistics",
                };
                return Err(Kind::Conflict.because(format!(
                    "{}, so `{}` would come out too small; published reports and {remains} remain",
                    horizon.describe(),
                    metric.name
                )));
            }
        }
        Ok(())
    }

    /// Refuses to tell purged events apart by a field that their totals were not kept by.
    pub(crate) fn require_field(&self, metrics: &[Metric], window: Window, field: &str) -> Result<()> {
        let Purged { horizons, types, .. } = &self.manifest.purged;
        for (name, purged) in
            types.iter().filter(|(_, purged)| purged.lost_fields.contains(&*event::field_name(field)))
        {
            if let Some(horizon) = horizons.hiding(name, window.start)
                && metrics.iter().filter_map(Metric::measure).any(|measure| purged.counted_in(name, measure))
            {
                return Err(Kind::Conflict.because(format!(
                    "{}, and {} was no dimension at the time",
                    horizon.describe(),
                    quoted(field)
                )));
            }
        }
        Ok(())
    }
}
