//! What clients and operators do.

use std::collections::BTreeMap;

use daybook_compute::artifact::Format;
use daybook_engine::{
    Actor, BackfillRequest, CloseRequest, DefinitionChoice, Edition, LiveQuery, RerunRequest, RunId,
    statistics::{PeriodType, PurgeRequest},
};
use daybook_model::Window;
use futures_util::future::join_all;

use super::{
    client::{Client, Reply},
    definitions::{self, FEED},
};
use crate::{
    Violation,
    dice::Dice,
    history::{Claim, Reading, Seal},
    time::{HOUR, MINUTE, SECOND},
    world::Errand,
};

#[derive(Debug, Clone, Copy)]
pub enum Operation {
    Send,
    SendAgain,
    /// Many batches at once, and a close as soon as they are acknowledged.
    Rush,
    Void,
    Restore,
    Import,
    Upload,
    UndoImport,
    Seal,
    Close,
    Rerun,
    Backfill,
    Cancel,
    Retry,
    EditDefinitions,
    ChangeCalendar,
    Purge,
    DisableForAWhile,
    DeleteTenant,
    Read,
    Query,
}

/// Each operation with its weight, and one in how many seeds has it.
const MIX: [(Operation, usize, usize); 21] = [
    (Operation::Send, 8, 1),
    (Operation::SendAgain, 2, 2),
    (Operation::Rush, 2, 3),
    (Operation::Void, 3, 1),
    (Operation::Restore, 3, 2),
    (Operation::Import, 3, 2),
    (Operation::Upload, 2, 3),
    (Operation::UndoImport, 3, 2),
    (Operation::Seal, 3, 2),
    (Operation::Close, 3, 1),
    (Operation::Rerun, 3, 2),
    (Operation::Backfill, 2, 3),
    (Operation::Cancel, 2, 3),
    (Operation::Retry, 1, 3),
    (Operation::EditDefinitions, 2, 3),
    (Operation::ChangeCalendar, 2, 3),
    (Operation::Purge, 2, 4),
    (Operation::DisableForAWhile, 2, 4),
    (Operation::DeleteTenant, 1, 16),
    (Operation::Read, 2, 2),
    (Operation::Query, 2, 2),
];

impl Operation {
    /// Those of one seed, each as often as its weight.
    pub fn some(dice: &Dice) -> Vec<Self> {
        let chosen = MIX.into_iter().filter(|(.., rarity)| dice.one_in(*rarity));
        chosen.flat_map(|(operation, weight, _)| std::iter::repeat_n(operation, weight)).collect()
    }
}

impl Client<'_> {
    pub async fn perform(self, operation: Operation) -> Result<(), Violation> {
        let dice = &self.world.dice;
        let some_run =
            || dice.pick_recent(&self.world.records.lock().busiest_runs_of(&self.shop.tenant.id)).cloned();
        match operation {
            Operation::Send => self.send_new().await,
            Operation::SendAgain => self.send_again().await,
            Operation::Rush => {
                join_all((0..4).map(|_| self.send_new())).await;
                self.close().await;
            }
            Operation::Void => self.mark(Claim::Void).await,
            Operation::Restore => self.mark(Claim::Restore).await,
            Operation::Import => Box::pin(self.import()).await,
            Operation::Upload => self.upload().await,
            Operation::UndoImport => self.undo_import().await,
            Operation::Seal => self.seal(dice.one_in(4)).await,
            Operation::Close => self.close().await,
            Operation::Rerun => self.rerun().await,
            Operation::Backfill => self.backfill().await,
            Operation::Cancel if let Some(run) = some_run() => self.cancel(&run).await,
            Operation::Retry if let Some(run) = some_run() => self.retry(&run).await,
            Operation::Read if let Some(run) = some_run() => return self.read(&run).await,
            Operation::Cancel | Operation::Retry | Operation::Read => {}
            Operation::EditDefinitions => self.edit_definitions().await,
            Operation::ChangeCalendar => self.change_calendar().await,
            Operation::Purge => self.purge().await,
            Operation::DisableForAWhile => self.disable_for_a_while().await,
            Operation::DeleteTenant => self.delete_tenant().await,
            Operation::Query => return self.query().await,
        }
        Ok(())
    }

    fn count<T>(&self, what: &'static str, reply: Reply<T>) -> Option<T> {
        reply.result.ok().inspect(|_| self.world.count(what))
    }

    fn report_and_date(&self) -> (&'static str, String) {
        (self.shop.definitions.some_report(&self.world.dice), self.day().to_string())
    }

    fn some_definition(&self) -> Option<DefinitionChoice> {
        self.world.dice.pick(&[None, Some(DefinitionChoice::Latest), Some(DefinitionChoice::Version(1))])
    }

    async fn seal(&self, is_false: bool) {
        let (date, window) = (&self.day().to_string(), self.calendar().window(&self.day()));
        let expected = &BTreeMap::from_iter(
            is_false.then(|| ("events".to_owned(), "999".parse().expect("it is a number"))),
        );
        let request = self.begin(|history, request| history.seal(request, Seal { window, is_false }));
        let what = ("seal", date, expected);
        let reply = self.ask(&what, |engine, tenant| async move {
            engine.seal(&tenant, FEED, date, expected.clone()).await
        });
        self.end(request, &reply.await, "seals");
    }

    async fn close(&self) {
        let request = &CloseRequest { report: None, date: self.day().to_string(), to: None };
        let reply =
            self.ask(
                request,
                |engine, tenant| async move { engine.close(&tenant, request, &Actor::Owner).await },
            );
        self.count("closes", reply.await);
    }

    async fn rerun(&self) {
        let ((report, date), reason) = (&self.report_and_date(), format!("rerun {}", self.serial()));
        let request = &RerunRequest { reason, definition: self.some_definition(), notify: true };
        for _ in 0..1 + self.world.dice.below(2) {
            let what = (report, date, request);
            let reply = self.ask(&what, |engine, tenant| async move {
                engine.rerun(&tenant, report, date, request, Some(&request.reason), &Actor::Owner).await
            });
            self.count("reruns", reply.await);
        }
    }

    async fn backfill(&self) {
        let (dice, (report, to)) = (&self.world.dice, self.report_and_date());
        let request = &BackfillRequest {
            report: report.to_owned(),
            date: self.calendar().earlier(&self.day(), dice.below(3) as u32).to_string(),
            to,
            reason: "history".to_owned(),
            definition: self.some_definition(),
            notify: true,
            dry_run: false,
            budget: dice.pick(&["1", "100"]).parse().expect("these are budgets"),
        };
        let reply = self.ask(request, |engine, tenant| async move {
            engine.backfill(&[tenant], request, &Actor::Owner).await
        });
        let Some(backfills) = self.count("backfills", reply.await).filter(|_| dice.one_in(3)) else { return };
        self.world.time.sleep(dice.up_to_one_of(&[SECOND / 4, MINUTE * 2])).await;
        for id in backfills.iter().map(|backfill| &backfill.backfill) {
            let what = ("cancel backfill", id);
            let reply = self.ask(&what, |engine, tenant| async move {
                engine.cancel_backfill(&tenant, id, "enough").await
            });
            self.count("backfills cancelled", reply.await);
        }
    }

    async fn cancel(&self, run: &RunId) {
        self.ask(
            &("cancel", run),
            |engine, _| async move { engine.cancel(run, "enough", &Actor::Owner).await },
        )
        .await;
    }

    pub async fn retry(&self, run: &RunId) {
        self.ask(&("retry", run), |engine, _| async move { engine.retry(run).await }).await;
    }

    /// A group's are every member's, so this is no one tenant's errand.
    async fn edit_definitions(&self) {
        let (shop, edits) = (self.shop, self.world.dice.below(3));
        let apply = |engine| async move { shop.definitions.apply(&engine, &shop.tenant.id, edits).await };
        let result = self.world.run(&("apply", edits), Errand::default(), apply).await;
        self.count("edits of definitions", Reply { result, has_failed: false });
    }

    async fn change_calendar(&self) {
        let convention = &definitions::convention(&self.world.dice);
        let reply = self.ask(convention, |engine, tenant| async move {
            engine.change_calendar(&tenant.name, convention.clone()).await
        });
        self.count("changes of calendar", reply.await);
    }

    async fn purge(&self) {
        let period_type = self.world.dice.pick(&[PeriodType::Hourly, PeriodType::Daily, PeriodType::Monthly]);
        let request = &PurgeRequest {
            before_date: self.day().to_string(),
            period_type,
            metric_code: None,
            dry_run: false,
        };
        let reply = self.ask(request, |engine, tenant| async move {
            let horizon = Some(tenant.calendar.parse_window(&request.before_date)?.start);
            self.history(|history| history.purged_before = history.purged_before.max(horizon));
            Box::pin(engine.purge(&tenant, request)).await
        });
        self.count("purges", reply.await);
    }

    async fn disable_for_a_while(&self) {
        self.history(|history| history.has_been_disabled = true);
        let reply = self.ask(&"disable", |engine, tenant| async move {
            engine.disable_tenant(&tenant.name, "unpaid").await
        });
        self.count("tenants disabled", reply.await);
        self.world.time.sleep(self.world.dice.up_to_one_of(&[SECOND, MINUTE * 10, HOUR * 6])).await;
        self.enable().await;
    }

    async fn enable(&self) {
        self.ask(&"enable", |engine, tenant| async move { engine.enable_tenant(&tenant.name).await }).await;
    }

    async fn delete_tenant(&self) {
        self.history(|history| history.is_deleted = true);
        let reply =
            self.ask(&"delete", |engine, tenant| async move { engine.delete_tenant(&tenant.name).await });
        self.count("tenants deleted", reply.await);
    }

    /// Enables the tenant, and seals its feed truly wherever a report may wait for that.
    pub async fn put_right(&self) {
        self.enable().await;
        if self.shop.definitions.wait_for_seals() {
            for window in self.history(|history| history.falsely_sealed()) {
                // A new tenant's zone may have changed under the seal, which then straddles two days.
                let last = Window { start: window.end - SECOND, ..window };
                let (first, last) = (self.on_day_of(window), self.on_day_of(last));
                first.seal(false).await;
                if last.days_ago != first.days_ago {
                    last.seal(false).await;
                }
            }
            self.seal(false).await;
        }
    }

    fn reading_since(&self, began_at: jiff::Timestamp) -> Reading {
        Reading { began_at, ended_at: self.world.now() }
    }

    async fn read(&self, run: &RunId) -> Result<(), Violation> {
        let (date, began_at) = (run.period.to_string(), self.world.now());
        let edition = Edition { report: &run.report, date: &date, revision: None };
        let reply = self.ask(&edition, |engine, tenant| async move { engine.report(&tenant, edition).await });
        if let Some(report) = self.count("reports read", reply.await) {
            self.world.check_reading(&self.shop.tenant.id, &report, self.reading_since(began_at))?;
        }
        let reply = self.ask(&edition, |engine, tenant| async move {
            engine.download(&tenant, edition, Format::Csv).await
        });
        self.count("downloads", reply.await)
            .map_or(Ok(()), |download| self.world.records.lock().downloaded(&download))
    }

    async fn query(&self) -> Result<(), Violation> {
        let (date, began_at) = (self.day().to_string(), self.world.now());
        let query = &LiveQuery { metrics: vec!["events".to_owned()], date, ..LiveQuery::default() };
        let reply = self.ask(query, |engine, tenant| async move { engine.query(&tenant, query).await });
        let Some(figures) = self.count("live queries", reply.await) else { return Ok(()) };
        let window = Window { start: figures.window.start, end: figures.window.end };
        self.history(|history| history.explain_count(figures.events, window, self.reading_since(began_at)))
    }
}
