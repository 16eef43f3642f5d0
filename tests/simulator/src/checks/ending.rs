//! The checks once faults have stopped and the workers have had their time.

use daybook_engine::{
    BackfillState, Current, Edition, Kind, Remedy, RunId, Tenant,
    statistics::{PeriodType, Selection},
};
use daybook_model::{Period, TenantId, Window};
use daybook_reference::Event;
use jiff::Timestamp;

use super::{Records, RunItem, reports::check_figures};
use crate::{
    Promise, Violation,
    history::Reading,
    world::{World, at_once},
};

impl World {
    /// Whether all the work that had fallen due by `calm_since` is done, and right.
    pub fn check_work_is_done(&self, calm_since: Timestamp) -> Result<(), Violation> {
        if let Some((at, key)) = self.index.earliest().filter(|(at, _)| *at < self.now()) {
            return Err(Promise::AllWorkFinishes.broken(format_args!("{key:?} has been due since {at}")));
        }
        let records = &mut *self.records.lock();
        for id in records.living_tenants() {
            let (tenant, runs) = (self.tenant(&id)?, records.runs_of(&id));
            let is_underway = |run: &&RunId| {
                ["computing", "validating"].iter().any(|stage| records.runs[run].item.is(stage))
            };
            let underway = runs.iter().find(is_underway);
            Promise::AllWorkFinishes
                .require(underway.is_none(), format_args!("{underway:?} is under way"))?;
            let backfills = at_once(self.observer.backfills(&tenant, None))?.items;
            let running = backfills.iter().find(|backfill| backfill.state == BackfillState::Running);
            Promise::AllWorkFinishes.require(running.is_none(), format_args!("{running:?}"))?;
            // A disabled tenant's notices are cancelled.
            let has_subscribers = !at_once(self.observer.shared_catalogue(&tenant))?.subscriptions.is_empty();
            if has_subscribers && !records.history(&id).has_been_disabled {
                self.check_all_were_told(records, &tenant, &runs)?;
            }
            let events = records.events_of(&at_once(self.observer.ledger(&id))?)?;
            records.history(&id).explain(&events, &[], self.reading_now())?;
            for current in at_once(self.observer.definitions(&tenant))? {
                for period in records.periods_owed(&tenant, &current, calm_since) {
                    self.check_period(records, &tenant, current.definition.name(), period, &events)?;
                }
            }
        }
        Ok(())
    }

    fn reading_now(&self) -> Reading {
        Reading { began_at: self.now(), ended_at: self.now() }
    }

    /// Its official report has every fact, unless a person or a purge has stopped that.
    fn check_period(
        &self,
        records: &Records,
        tenant: &Tenant,
        report: &str,
        period: Period,
        events: &[Event],
    ) -> Result<(), Violation> {
        let latest = records.items_of(tenant, report).rfind(|run| run.id.period == period);
        let is_called_off = latest.is_some_and(RunItem::is_called_off);
        let earliest_read = tenant.calendar.window(&tenant.calendar.previous(&period)).start;
        if is_called_off || records.histories[&tenant.id].may_be_purged(earliest_read) {
            return Ok(());
        }
        let unfinished = |why: &str| {
            Promise::AllWorkFinishes
                .broken(format_args!("{report} {period} {why}; its last run is {latest:?}"))
        };
        let settled = records.settled.get(&(tenant.id.clone(), report.to_owned(), period));
        let (run, revision) = settled.ok_or_else(|| unfinished("is not published"))?;
        let official = records.runs[&RunId { revision: *revision, ..run.clone() }].published.as_ref();
        let version = records.runs[run].item.definition_version;
        let definition = at_once(self.observer.definition(tenant, report, Some(version)))?;
        match check_figures(
            official.expect("what is official was published"),
            &definition,
            tenant,
            &period,
            events,
        ) {
            Err(violation) if violation.promise == Promise::AVisibleReportIsRight => {
                Err(unfinished("lacks facts"))
            }
            verdict => verdict,
        }
    }

    /// Everything that was published can still be read, and computed again.
    pub fn check_store(&self) -> Result<(), Violation> {
        // The simulator itself damages staged results, which are no loss.
        let findings = at_once(self.observer.check_whole(None))?.findings;
        let loss = findings.iter().find(|finding| finding.remedy != Remedy::Discard);
        Promise::NothingReferredToIsDeleted.require(loss.is_none(), format_args!("{loss:?}"))?;
        let records = &mut *self.records.lock();
        for id in records.living_tenants() {
            let tenant = self.tenant(&id)?;
            for run in records.runs_of(&id) {
                self.check_revision(records, &tenant, &run)?;
            }
            records.check_days_adjoin(&tenant)?;
            let lifetime = Selection {
                metric_code: "events".to_owned(),
                period_type: PeriodType::Lifetime,
                ..Selection::default()
            };
            let totals = at_once(self.observer.leaders(&tenant, &lifetime, None, 1))?;
            let count = totals.iter().filter_map(|total| total.total?.to_string().parse::<u64>().ok()).sum();
            records.history(&id).explain_count(count, Window::ALL_TIME, self.reading_now())?;
        }
        Ok(())
    }

    fn check_revision(&self, records: &mut Records, tenant: &Tenant, run: &RunId) -> Result<(), Violation> {
        let item = &records.runs[run].item;
        if !item.is("published") || !item.stage["published"]["expired_at"].is_null() {
            return Ok(());
        }
        self.download(records, tenant, run, Some(run.revision))?;
        let edition =
            Edition { report: &run.report, date: &run.period.to_string(), revision: Some(run.revision) };
        match at_once(self.observer.verify(tenant, edition)) {
            Err(purged)
                if purged.kind == Kind::Conflict && records.history(&tenant.id).purged_before.is_some() =>
            {
                Ok(())
            }
            verification => {
                let verification = verification?;
                Promise::AVisibleReportIsRight.require(verification.matches, format_args!("{verification:?}"))
            }
        }
    }
}

impl Records {
    fn living_tenants(&self) -> Vec<TenantId> {
        self.histories.iter().filter(|(_, history)| !history.is_deleted).map(|(id, _)| id.clone()).collect()
    }

    fn items_of<'a>(
        &'a self,
        tenant: &'a Tenant,
        report: &'a str,
    ) -> impl DoubleEndedIterator<Item = &'a RunItem> {
        let items = self.runs.values().map(|run| &run.item);
        items.filter(move |run| run.id.tenant == tenant.id && run.id.report == report)
    }

    /// The scheduled periods that had started by then, and any other that has been published.
    fn periods_owed(
        &self,
        tenant: &Tenant,
        Current { definition, got_at }: &Current,
        by: Timestamp,
    ) -> Vec<Period> {
        let (calendar, schedule) = (&tenant.calendar, definition.schedule());
        let first = calendar.period_of(schedule.period, *got_at);
        let scheduled = std::iter::successors(Some(first), |period| Some(calendar.next(period)));
        let scheduled = scheduled.take_while(|period| calendar.times(period, schedule).start_at <= by);
        let published = self.items_of(tenant, definition.name()).filter(|run| run.is("published"));
        published.map(|run| run.id.period).filter(|period| *period < first).chain(scheduled).collect()
    }

    fn check_days_adjoin(&self, tenant: &Tenant) -> Result<(), Violation> {
        let days = || self.items_of(tenant, "sales");
        for (earlier, later) in days().zip(days().skip(1)) {
            let is_sound = match later.id.period {
                period if period == earlier.id.period => earlier.window == later.window,
                period if period == tenant.calendar.next(&earlier.id.period) => {
                    earlier.window.end == later.window.start
                }
                _ => earlier.window.end <= later.window.start,
            };
            Promise::PeriodsAdjoin.require(is_sound, format_args!("{earlier:?} and {later:?}"))?;
        }
        Ok(())
    }
}
