//! Making history's reports, a budget of runs at a time, in a lane of their own.

mod steps;

use std::{sync::Arc, time::Duration};

use daybook_model::{Definition, Period, TenantId, quoted};
use daybook_storage::{Key, Page, Query};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Budget, DefinitionChoice, RunId, Trigger,
    close::{from_those_that_have_it, periods_within, window_of_dates},
    record::Origin,
    start::{Books, Order, unfinished},
};
use crate::{
    Actor, Engine, Kind, Message, Result, Stored, Tenant,
    objects::{REQUESTS_AT_ONCE, concurrently},
    records::Record,
    tenants::checked_reason,
};

const PERIODS_MAX: usize = 100_000;
const PAGE_BACKFILLS_MAX: usize = 100;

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
pub(super) struct Backfill {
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
        if let [only] = tenants {
            only.require_active()?;
        }
        let active = tenants.iter().filter(|tenant| tenant.is_active());
        let drafts: Vec<_> = active.map(|tenant| self.draft_backfill(&id, tenant, request, by)).collect();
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
        let first = first.max(tenant.calendar.earlier(&last, PERIODS_MAX as u32 - 1));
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
            let was = self.read::<Backfill>(&key_of(&tenant.id, id)).await?;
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
}
