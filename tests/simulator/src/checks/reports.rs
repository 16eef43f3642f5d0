//! Checks of what readers see, against the history and the reference's arithmetic.

use daybook_compute::{
    artifact::{Document, Format},
    segment::Columns,
};
use daybook_engine::{Content, Edition, Ledger, OfficialReport, RunId, Tenant};
use daybook_model::{Period, TenantId, Window};
use daybook_reference::Event;
use serde_json::json;

use super::{Records, period_of};
use crate::{
    Promise, Violation,
    history::Reading,
    world::{World, at_once},
};

impl World {
    pub(super) fn tenant(&self, id: &TenantId) -> Result<Tenant, Violation> {
        let tenant = at_once(self.observer.tenant_by_id(id))?.map(|tenant| tenant.record);
        let deleted =
            || Promise::TenantsStayApart.broken(format_args!("tenant {id} was served after it was deleted"));
        tenant.ok_or_else(deleted)
    }

    /// A revision as a reader gets it.
    pub(super) fn download(
        &self,
        records: &mut Records,
        tenant: &Tenant,
        run: &RunId,
        revision: Option<u32>,
    ) -> Result<Document, Violation> {
        let edition = Edition { report: &run.report, date: &run.period.to_string(), revision };
        let download = at_once(self.observer.download(tenant, edition, Format::Json))?;
        records.downloaded(&download)?;
        let Content::Bytes(bytes) = download.content else { unreachable!("memory has no links") };
        serde_json::from_slice(&bytes).map_err(|error| Promise::AVisibleReportIsRight.broken(error))
    }

    /// A run has just published, or has confirmed the figures that were published.
    pub(super) fn check_publication(&self, records: &mut Records, id: &RunId) -> Result<(), Violation> {
        let (tenant, run) = (self.tenant(&id.tenant)?, &records.runs[id]);
        let (item, promise) = (run.item.clone(), Promise::AVisibleReportIsRight);
        let (Some(inputs), Some(mut planning)) = (&item.inputs, run.planning) else {
            return Err(promise.broken(format_args!("{id} has no plan")));
        };
        promise.require(tenant.is_active(), format_args!("{id} was published for a disabled tenant"))?;
        if let Some((last, _)) = records.settled.get(&period_of(id)) {
            let watermark = records.runs[last].item.inputs.as_ref().map_or(0, |inputs| inputs.pin.version);
            let is_newer = last.revision < id.revision && watermark <= inputs.pin.version;
            Promise::RevisionsOnlyGoUp.require(is_newer, format_args!("{id} took the place of {last}"))?;
        }
        let document = self.download(records, &tenant, id, None)?;
        records.settled.insert(period_of(id), (id.clone(), document.revision));
        if item.is("published") {
            promise
                .require(document.run == id.to_string(), format_args!("{id} shows as {}", document.run))?;
            records.runs.get_mut(id).expect("it was just read").published = Some(document.clone());
        }

        let events = records.events_of(&at_once(self.observer.ledger_at(&tenant.id, &inputs.pin))?)?;
        let (history, definition) = (records.history(&tenant.id), item.definition_version);
        let definition = at_once(self.observer.definition(&tenant, &id.report, Some(definition)))?;
        if !definition.schedule().feeds.is_empty() {
            let sealed_at = history.sealed_at(item.window, planning);
            let is_vouched_for = sealed_at.is_some() && !history.has_false_seal(item.window, planning);
            promise.require(is_vouched_for, format_args!("{id} has no true seal"))?;
            planning.began_at = planning.began_at.max(sealed_at.unwrap_or_default());
        }
        history.explain(&events, &Vec::from_iter(inputs.windows.values().copied()), planning)?;
        check_figures(&document, &definition, &tenant, &id.period, &events)
    }

    /// A client has been given an official report.
    pub fn check_reading(
        &self,
        tenant: &TenantId,
        report: &OfficialReport,
        reading: Reading,
    ) -> Result<(), Violation> {
        let (records, document) = (&mut *self.records.lock(), &report.document);
        let run = document.run.parse::<RunId>().ok().filter(|run| run.tenant == *tenant);
        let published = run.and_then(|run| records.runs.get(&run)?.published.as_ref());
        Promise::PublishedBytesNeverChange
            .require(published == Some(document), format_args!("{document:?}"))?;
        let (history, window) =
            (records.history(tenant), Window { start: document.window.start, end: document.window.end });
        // The report's own count of events is no figure, and a run that ends as unchanged leaves it alone.
        let counts = document.totals.iter().map(|total| total.get("events")?.parse::<u64>().ok());
        match counts.sum::<Option<u64>>() {
            Some(count)
                if !document.totals.is_empty() && !report.stale && !history.may_be_purged(window.start) =>
            {
                history.explain_count(count, window, reading)
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn check_figures(
    document: &Document,
    definition: &daybook_model::Definition,
    tenant: &Tenant,
    period: &Period,
    events: &[Event],
) -> Result<(), Violation> {
    let (run, window) = (&document.run, Window { start: document.window.start, end: document.window.end });
    let is_its_period = window == tenant.calendar.window(period);
    Promise::PeriodsAdjoin
        .require(is_its_period, format_args!("{run} has {window:?} in {:?}", tenant.calendar))?;
    let expected = daybook_reference::report(definition, &tenant.calendar, period, events);
    let expected = expected.map(|answer| (answer.rows, answer.totals));
    let actual = (json!(document.rows), json!(document.totals));
    let detail = format_args!("{run} has {actual:?}, not {expected:?}");
    Promise::AVisibleReportIsRight.require(expected.as_ref() == Ok(&actual), detail)
}

impl Records {
    pub(super) fn events_of(&mut self, ledger: &Ledger) -> Result<Vec<Event>, Violation> {
        let mut events = Vec::new();
        for segment in at_once(ledger.segments(Window::ALL_TIME))? {
            if !self.segments.contains_key(&segment.key) {
                let data = at_once(ledger.fetch(&segment, &Columns::All))?;
                let batches: Result<Vec<_>, _> = data.batches().and_then(Iterator::collect);
                let batches = batches.map_err(daybook_engine::Error::from)?;
                let rows = batches.iter().flat_map(|batch| (0..batch.rows()).map(move |row| (batch, row)));
                let rows = rows.map(|(batch, row)| {
                    let daybook_engine::Event { event_type, id, time, fields, .. } =
                        daybook_engine::Event::of(batch, row);
                    Event { time, fields }.with("type", event_type).with("id", id)
                });
                self.segments.insert(segment.key.clone(), rows.collect());
            }
            events.extend(self.segments[&segment.key].iter().cloned());
        }
        Ok(events)
    }
}
