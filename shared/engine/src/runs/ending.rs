//! How a run stops short of publication, and what people are told about runs.

use std::time::Duration;

use daybook_compute::artifact::Document;
use daybook_model::News;

use super::{Mismatch, Publication, Run, RunId, Stage, Trigger, record::Punctuality};
use crate::{
    Engine, Result, Stored, Tenant, TenantStatus,
    records::{Race, Transaction},
};

#[derive(Debug, Clone)]
pub(super) enum Ending {
    Superseded { by: u32 },
    Blocked(Vec<Mismatch>),
    Failed(String),
    Cancelled { reason: String, interrupted: bool },
}

impl Ending {
    pub(super) fn cancelled(reason: impl Into<String>) -> Self {
        Self::Cancelled { reason: reason.into(), interrupted: false }
    }

    fn applies_to(&self, run: &Run) -> bool {
        match self {
            Self::Cancelled { .. } => run.is_live(),
            _ => run.is_underway(),
        }
    }

    fn stage(&self, run: &Run, publication: &Publication) -> (Stage, String) {
        let latest = publication.latest.revision;
        let followed = latest > run.id.revision;
        match self {
            Self::Superseded { by } => (Stage::Superseded, superseded_by(*by)),
            Self::Blocked(_) if followed => (Stage::Superseded, superseded_by(latest)),
            Self::Blocked(mismatches) => (Stage::Blocked(mismatches.clone()), Mismatch::explain(mismatches)),
            Self::Failed(cause) => (Stage::Failed { followed }, cause.clone()),
            Self::Cancelled { reason, interrupted } => {
                (Stage::Cancelled { interrupted: *interrupted }, reason.clone())
            }
        }
    }
}

pub(super) fn superseded_by(revision: u32) -> String {
    format!("revision {revision} took its place")
}

impl Engine {
    async fn commit_with_any_news(
        &self,
        transaction: Transaction,
        run: &Run,
        news: Option<News>,
    ) -> Result<Race> {
        if let Some(news) = news
            && let Some(tenant) = self.tenant_by_id(&run.id.tenant).await?
        {
            return self.commit_with_news(transaction, &tenant, run, news, None).await;
        }
        self.commit(transaction).await
    }

    /// Every transaction that makes news commits here, so that the news is stored with its cause.
    pub(super) async fn commit_with_news(
        &self,
        mut transaction: Transaction,
        tenant: &Tenant,
        run: &Run,
        news: News,
        document: Option<&Document>,
    ) -> Result<Race> {
        let messages = Box::pin(self.store_news(&mut transaction, tenant, run, news, document)).await?;
        let race = self.commit(transaction).await?;
        if race == Race::Won {
            tracing::info!(tenant = %run.id.tenant, run = %run.id, ?news, note = run.note, "report news");
            self.wake(&messages, Duration::ZERO).await;
        }
        Ok(race)
    }

    /// Where every step begins. A run that may not go on is cancelled here, with the reason.
    pub(super) async fn run_to_continue(&self, id: &RunId) -> Result<Option<(Stored<Run>, Stored<Tenant>)>> {
        let (run, tenant) = tokio::try_join!(biased; self.find_run(id), self.tenant_by_id(&id.tenant))?;
        let (Some(run), Some(tenant)) = (run.filter(|run| run.is_live()), tenant) else { return Ok(None) };
        match self.reason_to_stop(&run, &tenant).await? {
            Some(ending) => self.end_run(id, ending).await.map(|()| None),
            None => Ok(Some((run, tenant))),
        }
    }

    async fn reason_to_stop(&self, run: &Run, tenant: &Tenant) -> Result<Option<Ending>> {
        if let TenantStatus::Disabled { reason, .. } = &tenant.status {
            return Ok(Some(Ending::Cancelled {
                reason: format!("the tenant was disabled: {reason}"),
                interrupted: !matches!(run.origin.trigger, Trigger::Rerun | Trigger::Backfill),
            }));
        }
        let reason = match (&run.origin.backfill, &run.origin.requester) {
            (Some(backfill), _) => self.why_backfill_stopped(tenant, backfill).await?,
            (_, Some(requester)) if run.origin.trigger == Trigger::Rerun => {
                self.revocation(requester).await?
            }
            _ => None,
        };
        Ok(reason.map(Ending::cancelled))
    }

    pub(super) async fn revocation(&self, requester: &crate::Actor) -> Result<Option<String>> {
        let is_revoked = !self.is_still_authorised(requester).await?;
        Ok(is_revoked.then(|| format!("the key that asked for it, {requester}, was revoked")))
    }

    /// Does nothing to a run that has ended already.
    pub(super) async fn end_run(&self, id: &RunId, ending: Ending) -> Result<()> {
        let mut attempts = self.host.attempts("ending a run");
        loop {
            let Some(was) = self.find_run(id).await?.filter(|run| ending.applies_to(run)) else {
                return Ok(());
            };
            let publication = self.publication_of(id).await?;
            let (stage, note) = ending.stage(&was, &publication);
            let run = was.resting(stage, Some(note), self.now());
            let mut transaction = self.transaction();
            transaction.put(&run, Some(&was));
            transaction.check(&publication);
            self.follow_up(&run, &publication, &mut transaction);
            let news = (run.stage == Stage::Failed { followed: false }).then_some(News::Failed);
            match self.commit_with_any_news(transaction, &run, news).await? {
                Race::Won => return Ok(()),
                Race::Lost => attempts.lost().await?,
            }
        }
    }

    /// Looks passed over changes that this run was expected to publish.
    fn follow_up(&self, run: &Run, publication: &Publication, transaction: &mut Transaction) {
        match run.stage {
            Stage::Superseded => {}
            Stage::Blocked(_) | Stage::Cancelled { interrupted: true } => {
                self.keep_checking(run, transaction);
            }
            _ if run.may_leave_a_debt() && publication.official.is_none() => {
                self.keep_checking(run, transaction)
            }
            _ => {
                let watermark = publication.floor().map_or(publication.watermark, |floor| floor.watermark);
                self.look_again_after(&run.id.tenant, watermark, transaction);
            }
        }
    }

    /// Settles a promise whose time has come. The run keeps going.
    pub(super) async fn mark_late(&self, was: &Stored<Run>) -> Result<Race> {
        let publication = self.publication_of(&was.id).await?;
        let is_late = publication.official.is_none();
        let punctuality = if is_late { Punctuality::Late } else { Punctuality::Unpromised };
        let run = Run { punctuality, ..was.record.clone() };
        let mut transaction = self.transaction();
        transaction.put(&run, Some(was));
        let is_news = is_late && !publication.missed_deadline;
        if is_news {
            let missed = Publication { missed_deadline: true, ..publication.record.clone() };
            transaction.put(&missed, Some(&publication));
        }
        self.commit_with_any_news(transaction, &run, is_news.then_some(News::Late)).await
    }
}
