//! A backfill's steps, which the tick paces.

use std::sync::Arc;

use daybook_model::{Definition, Period, TenantId};
use jiff::SignedDuration;

use super::{Backfill, BackfillState, BackfillView, key_of};
use crate::{
    Engine, Kind, Result, RunId, Stored, Tenant,
    objects::concurrently,
    runs::{Run, Stage, ending::Ending, start::Order},
};

/// How soon it looks again when its runs are being worked on,
const BUSY_PAUSE: SignedDuration = SignedDuration::from_secs(10);
/// and when they all wait for data, or its budget is nil.
const IDLE_PAUSE: SignedDuration = SignedDuration::from_mins(5);

impl BackfillView {
    /// It also waits for open runs that others have started, but never stops those.
    fn owns(&self, run: &Run) -> bool {
        run.origin.backfill.as_ref() == Some(&self.backfill)
    }
}

impl Engine {
    pub(in crate::runs) async fn why_backfill_stopped(
        &self,
        tenant: &Tenant,
        id: &str,
    ) -> Result<Option<String>> {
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
                _ if view.cancellation.is_some() => {}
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
        let Some(why) = view.cancellation.clone().filter(|_| run.is_open() && view.owns(&run)) else {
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
            let is_awaited = |run: &Run| run.is_open() || backfill.view.owns(run);
            match started.map(|started| started.run.filter(is_awaited)) {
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
