//! Making history's reports, a budget of runs at a time, in a lane of their own.

use std::{sync::Arc, time::Duration};

use daybook_model::{Definition, Period, TenantId, quoted};
use daybook_storage::{Key, Page, Query};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Budget, DefinitionChoice, RunId, Stage, Trigger,
    close::{active, from_those_that_have_it, periods_within, window_of_dates},
    ending::Ending,
    record::Origin,
    start::{Books, Order, unfinished},
};
use crate::{
    Actor, Engine, Host, Kind, Message, Result, Stored, Tenant,
    objects::{REQUESTS_AT_ONCE, concurrently},
    records::Record,
    tenants::checked_reason,
};

const PERIODS_MAX: usize = 100_000;
const PAGE_BACKFILLS_MAX: usize = 100;
/// How soon it looks again when its runs are being worked on,
const BUSY_PAUSE: SignedDuration = SignedDuration::from_secs(10);
/// and when they all wait for data, or its budget is nil.
const IDLE_PAUSE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BackfillRequest {
    pub report: String,
    pub date: String,
    /// The last date, included.
    pub to: String,
    pub reason: String,
    /// By default a published period keeps its definition, and any other gets the latest.
    pub definition: Option<DefinitionChoice>,
    #[serde(default)]
    pub notify: bool,
    /// Only count what it would do.
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    pub budget: Budget,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BackfillState {
    /// A dry run, which stored nothing.
    Planned,
    Running,
    Finished,
    Cancelled,
}

impl std::fmt::Display for BackfillState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// One tenant's part of a backfill.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BackfillView {
    pub backfill: String,
    pub tenant: String,
    pub report: String,
    pub first: Period,
    pub last: Period,
    pub state: BackfillState,
    pub periods: u32,
    /// Periods whose run has ended well.
    pub done: u32,
    /// Periods that needed no run.
    pub up_to_date: u32,
    /// Periods whose run failed or was cancelled.
    pub failed: u32,
    pub open: u32,
    /// Of the open runs, those that wait for data or repair.
    pub waiting: u32,
    pub reason: String,
    pub requester: Option<Actor>,
    pub budget: Budget,
    /// Why it was cancelled.
    pub cancellation: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Backfill {
    tenant: TenantId,
    view: BackfillView,
    definition: Option<u32>,
    notify: bool,
    /// The first period that has not been started.
    next: Option<Period>,
    /// Periods and revisions, no more than the budget allows.
    open: Vec<(Period, u32)>,
    wake_at: Option<Timestamp>,
}

fn key_of(tenant: &TenantId, id: &str) -> Key {
    Key::new(format!("t/{tenant}/backfills"), id)
}

impl Record for Backfill {
    fn key(&self) -> Key {
        key_of(&self.tenant, &self.view.backfill)
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((self.wake_at?, self.message()))
    }
}

impl Backfill {
    fn new(
        id: &str,
        tenant: &Tenant,
        report: &str,
        periods: &[Period],
        reason: &str,
        now: Timestamp,
    ) -> Option<Self> {
        let view = BackfillView {
            backfill: id.to_owned(),
            tenant: tenant.name.clone(),
            report: report.to_owned(),
            first: *periods.first()?,
            last: *periods.last()?,
            state: BackfillState::Running,
            periods: periods.len() as u32,
            done: 0,
            up_to_date: 0,
            failed: 0,
            open: 0,
            waiting: 0,
            reason: reason.to_owned(),
            requester: None,
            budget: Budget::default(),
            cancellation: None,
        };
        let (next, open) = (Some(view.first), Vec::new());
        Some(Self {
            tenant: tenant.id.clone(),
            view,
            definition: None,
            notify: false,
            next,
            open,
            wake_at: Some(now),
        })
    }

    fn message(&self) -> Message {
        Message::Backfill { tenant: self.tenant.clone(), backfill: self.view.backfill.clone() }
    }

    fn order(&self, current: &Arc<Definition>, period: Period) -> Order {
        let origin = Origin {
            trigger: Trigger::Backfill,
            requester: self.view.requester.clone(),
            reason: Some(self.view.reason.clone()),
            definition: self.definition,
            notify: self.notify,
            backfill: Some(self.view.backfill.clone()),
        };
        Order::new(current, period, origin)
    }

    fn open_runs(&self) -> Vec<RunId> {
        let id = |&(period, revision)| RunId {
            tenant: self.tenant.clone(),
            report: self.view.report.clone(),
            period,
            revision,
        };
        self.open.iter().map(id).collect()
    }

    fn cancel(&mut self, why: String) {
        (self.view.state, self.view.cancellation, self.next) = (BackfillState::Cancelled, Some(why), None);
    }
}

impl Engine {
    /// Queues the periods of a range for each tenant, all under one id.
    pub async fn backfill(
        &self,
        tenants: &[Stored<Tenant>],
        request: &BackfillRequest,
        by: &Actor,
    ) -> Result<Vec<BackfillView>> {
        let id = self.host.unique_name();
        let drafts: Vec<_> =
            active(tenants)?.map(|tenant| self.draft_backfill(&id, tenant, request, by)).collect();
        let backfills =
            from_those_that_have_it(stream::iter(drafts).buffered(REQUESTS_AT_ONCE).collect().await)?;
        if !request.dry_run {
            let saves: Vec<_> = backfills.iter().map(|backfill| self.save(backfill.clone(), None)).collect();
            stream::iter(saves)
                .buffered(super::close::TENANTS_AT_ONCE)
                .map_ok(drop)
                .try_collect::<()>()
                .await?;
            self.wake(&backfills.iter().map(Backfill::message).collect::<Vec<_>>(), Duration::ZERO).await;
        }
        Ok(backfills.into_iter().map(|backfill| backfill.view).collect())
    }

    async fn draft_backfill(
        &self,
        id: &str,
        tenant: &Stored<Tenant>,
        request: &BackfillRequest,
        by: &Actor,
    ) -> Result<Vec<Backfill>> {
        let reason = checked_reason(&request.reason)?;
        let current = Arc::new(self.definition(tenant, &request.report, None).await?);
        let version = request.definition.map(|choice| choice.version(&current));
        let kind = self.definition(tenant, &request.report, version).await?.schedule().period;
        let dates = window_of_dates(&tenant.calendar, &request.date, Some(&request.to))?;
        let periods = periods_within(&tenant.calendar, kind, dates, PERIODS_MAX)?;
        let Some(mut backfill) = Backfill::new(id, tenant, &request.report, &periods, reason, self.now())
        else {
            return Ok(Vec::new());
        };
        let last_window = tenant.calendar.window(&backfill.view.last);
        if self.now() < last_window.end {
            return Err(unfinished(&backfill.view.last, last_window));
        }
        (backfill.definition, backfill.notify) = (version, request.notify);
        (backfill.view.requester, backfill.view.budget) = (Some(by.clone()), request.budget.clone());
        if request.dry_run {
            let books = Books { tenant: tenant.clone(), ledger: self.live_ledger(tenant).await? };
            let orders: Vec<Order> = periods.iter().map(|period| backfill.order(&current, *period)).collect();
            let asks: Vec<_> = orders.iter().map(|order| self.would_start(&books, order)).collect();
            let needed: Vec<bool> = concurrently(asks).await?;
            backfill.view.up_to_date = needed.iter().filter(|needed| !**needed).count() as u32;
            backfill.view.state = BackfillState::Planned;
        }
        Ok(vec![backfill])
    }

    /// The history that a report's `since` asks for. Asking twice makes it once.
    pub(super) async fn backfill_since(
        &self,
        tenant: &Tenant,
        definition: &Definition,
        first: Period,
        last: Period,
    ) -> Result<()> {
        let span = tenant.calendar.window(&first).union(&tenant.calendar.window(&last));
        let periods: Vec<Period> = tenant.calendar.periods(first.kind(), span).take(PERIODS_MAX).collect();
        let (report, reason) = (definition.name(), format!("the report is scheduled since {first}"));
        let id = format!("since-{report}-{first}-{}", definition.version);
        match Backfill::new(&id, tenant, report, &periods, &reason, self.now()) {
            Some(backfill) => self.save(backfill, None).await.map(drop),
            None => Ok(()),
        }
    }

    /// The newest first.
    pub async fn backfills(&self, tenant: &Tenant, after: Option<&str>) -> Result<Page<BackfillView>> {
        let query = Query {
            partition: key_of(&tenant.id, "").partition,
            after: after.map(str::to_owned),
            descending: true,
            limit: Some(PAGE_BACKFILLS_MAX),
            ..Query::default()
        };
        let page = self.read_page::<Backfill>(&query).await?;
        Ok(Page {
            items: page.items.into_iter().map(|backfill| backfill.record.view).collect(),
            next: page.next,
        })
    }

    /// No more of its runs start, and the open ones stop. What it has published stays.
    pub async fn cancel_backfill(&self, tenant: &Tenant, id: &str, reason: &str) -> Result<BackfillView> {
        let reason = checked_reason(reason)?;
        let mut attempts = self.host.attempts("cancelling a backfill");
        loop {
            let is_plausible = Host::named_at(id).is_some() || id.starts_with("since-");
            let was = if is_plausible { self.read::<Backfill>(&key_of(&tenant.id, id)).await? } else { None };
            let was =
                was.ok_or_else(|| Kind::NotFound.because(format!("there is no backfill {}", quoted(id))))?;
            if was.view.state != BackfillState::Running {
                return Ok(was.record.view);
            }
            let mut backfill = Backfill { wake_at: Some(self.now()), ..was.record.clone() };
            backfill.cancel(reason.to_owned());
            if let Some(cancelled) = self.save(backfill, Some(&was)).await? {
                self.wake(&[cancelled.message()], Duration::ZERO).await;
                return Ok(cancelled.record.view);
            }
            attempts.lost().await?;
        }
    }

    pub(super) async fn why_backfill_stopped(&self, tenant: &Tenant, id: &str) -> Result<Option<String>> {
        let backfill = self.read::<Backfill>(&key_of(&tenant.id, id)).await?;
        Ok(backfill.and_then(|backfill| backfill.record.view.cancellation).map(cancelled_because))
    }

    /// Counts the runs that have ended, and starts as many as the budget then allows.
    pub(crate) async fn continue_backfill(&self, tenant: &TenantId, id: &str) -> Result<()> {
        let was = self.read::<Backfill>(&key_of(tenant, id)).await?;
        let Some(was) = was.filter(|was| was.wake_at.is_some()) else { return Ok(()) };
        let Some(tenant) = self.tenant_by_id(tenant).await? else { return self.remove(&was).await };
        let mut backfill = was.record.clone();
        let current = match self.definition_to_backfill(&tenant, &backfill).await? {
            Ok(current) => Some(Arc::new(current)),
            Err(why) => {
                backfill.cancel(why);
                None
            }
        };
        self.count_ended_runs(&mut backfill).await?;
        if let Some(current) = current {
            self.start_next_runs(tenant, &current, &mut backfill).await?;
        }
        let view = &mut backfill.view;
        view.open = backfill.open.len() as u32;
        let pause = match (backfill.next, view.open) {
            (None, 0) => None,
            _ if backfill.next != was.next || backfill.open != was.open => Some(SignedDuration::ZERO),
            _ => Some(if view.open > view.waiting { BUSY_PAUSE } else { IDLE_PAUSE }),
        };
        if pause.is_none() && view.state == BackfillState::Running {
            view.state = BackfillState::Finished;
        }
        backfill.wake_at = pause.map(|pause| self.now() + pause);
        self.save(backfill, Some(&was)).await.map(drop)
    }

    /// The report's present definition, or else why the backfill must stop.
    async fn definition_to_backfill(
        &self,
        tenant: &Tenant,
        backfill: &Backfill,
    ) -> Result<Result<Definition, String>> {
        let revocation = match &backfill.view.requester {
            Some(requester) => self.revocation(requester).await?,
            None => None,
        };
        let disabled = tenant.require_active().err().map(|error| error.message);
        if let Some(why) = backfill.view.cancellation.clone().or(disabled).or(revocation) {
            return Ok(Err(why));
        }
        match self.definition(tenant, &backfill.view.report, None).await {
            Err(error) if error.kind == Kind::NotFound => Ok(Err("the report was removed".to_owned())),
            current => current.map(Ok),
        }
    }

    async fn count_ended_runs(&self, backfill: &mut Backfill) -> Result<()> {
        let ids = backfill.open_runs();
        let reads: Vec<_> = ids.iter().map(|id| self.backfill_run(id, &backfill.view)).collect();
        let stages: Vec<Stage> = concurrently(reads).await?;
        let view = &mut backfill.view;
        (view.waiting, backfill.open) = (0, Vec::new());
        for (id, stage) in ids.iter().zip(stages) {
            match stage {
                Stage::Published(_) | Stage::Unchanged { .. } | Stage::Superseded => view.done += 1,
                Stage::Failed { .. } | Stage::Cancelled { .. } => view.failed += 1,
                open => {
                    view.waiting += u32::from(matches!(open, Stage::AwaitingData | Stage::Blocked(_)));
                    backfill.open.push((id.period, id.revision));
                }
            }
        }
        Ok(())
    }

    /// The stage of one of its runs, which it first stops if it is cancelled itself.
    async fn backfill_run(&self, id: &RunId, view: &BackfillView) -> Result<Stage> {
        let run = self.stored_run(id).await?;
        let Some(why) = view.cancellation.clone().filter(|_| run.is_open()) else {
            return Ok(run.record.stage);
        };
        self.end_run(id, Ending::cancelled(cancelled_because(why))).await?;
        Ok(self.stored_run(id).await?.record.stage)
    }

    async fn start_next_runs(
        &self,
        tenant: Stored<Tenant>,
        current: &Arc<Definition>,
        backfill: &mut Backfill,
    ) -> Result<()> {
        let (calendar, now, last) = (tenant.calendar.clone(), self.now(), backfill.view.last);
        let local_time = calendar.zone_at(now).rules().to_datetime(now).time();
        let room = backfill.view.budget.at(local_time).saturating_sub(backfill.open.len());
        let following = |period: &Period| Some(calendar.next(period)).filter(|next| *next <= last);
        let periods = std::iter::successors(backfill.next, following).take(room);
        let orders: Vec<Order> = periods.map(|period| backfill.order(current, period)).collect();
        let Some(last_order) = orders.last() else { return Ok(()) };
        backfill.next = following(&last_order.period);
        for started in self.start_all(&self.open_books(tenant).await?, &orders).await? {
            let is_own = |run: &super::Run| run.origin.backfill.as_ref() == Some(&backfill.view.backfill);
            match started.map(|started| started.run.filter(is_own)) {
                Ok(Some(run)) => backfill.open.push((run.id.period, run.id.revision)),
                Ok(None) => backfill.view.up_to_date += 1,
                Err(error) if error.kind == Kind::Unavailable => return Err(error),
                Err(error) => {
                    tracing::warn!(backfill = backfill.view.backfill, %error, "a period could not be started");
                    backfill.view.failed += 1;
                }
            }
        }
        Ok(())
    }
}

fn cancelled_because(why: String) -> String {
    format!("its backfill was cancelled: {why}")
}
