//! Computing one shard, and keeping track of which shards have a result.

use std::{collections::BTreeMap, sync::Arc};

use daybook_compute::kernel::Summary;
use daybook_storage::{Creation, Key};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Run, RunId, ShardStanding, ShardView,
    ending::Ending,
    plan::{Plan, Shard},
    record::LEASE,
};
use crate::{
    Engine, Error, Kind, Message, Result, Stored, Tenant,
    check::{Form, Object, Reference},
    records::Record,
};

const FIRST_BACKOFF: SignedDuration = SignedDuration::from_secs(30);
const BACKOFF_DOUBLINGS_MAX: u32 = 6;
const SHARDS_SHOWN_MAX: usize = 50;
const VANISHED: &str = "its worker stopped without a result, perhaps out of time or memory";

/// Why a shard's worker is woken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    First,
    /// An earlier call brought no result.
    Again,
    /// Somebody is waiting, so leases and backoff are set aside. Doing a shard twice does no harm.
    Takeover,
}

/// Where a shard's result lies, and what it must add up to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Staged {
    pub(super) key: String,
    pub(super) summary: Summary,
}

/// Each shard has its own item, so that workers never contend and a repeat adds nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct ShardState {
    run: RunId,
    backfill: bool,
    shard: u32,
    pub(super) result: Option<Staged>,
    /// Rises when a staged result is found damaged, since its name is never used again.
    name: u32,
    attempts: u32,
    /// The run's count of retries when `attempts` was counted.
    retries: u32,
    pub(super) cause: Option<String>,
    /// The end of a worker's lease, or of a backoff.
    pub(super) retry_at: Option<Timestamp>,
}

impl ShardState {
    fn of(run: &Run, shard: u32, was: Option<&Stored<Self>>) -> Self {
        let retries = run.effort.retries;
        match was {
            Some(was) if was.retries >= retries => was.record.clone(),
            Some(was) => Self { attempts: 0, retries, retry_at: None, ..was.record.clone() },
            None => Self {
                run: run.id.clone(),
                backfill: run.is_backfill(),
                shard,
                result: None,
                name: 0,
                attempts: 0,
                retries,
                cause: None,
                retry_at: None,
            },
        }
    }

    fn key_of(run: &RunId, shard: u32) -> Key {
        run.key_of_part("shards", format_args!("{shard:05}"))
    }

    fn object_key(&self) -> String {
        format!("{}{:05}-{}.partial", self.run.prefix_in("staged"), self.shard, self.name)
    }

    pub(super) fn was_discarded(&self) -> bool {
        self.name > 0
    }

    fn failure(&self) -> Ending {
        let cause = self.cause.as_deref().unwrap_or(VANISHED);
        Ending::Failed(format!("shard {} failed: {cause}", self.shard))
    }
}

impl Record for ShardState {
    fn key(&self) -> Key {
        Self::key_of(&self.run, self.shard)
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        let (run, backfill, shard) = (self.run.clone(), self.backfill, self.shard);
        Some((self.retry_at?, Message::Shard { run, backfill, shard, call: Call::Again }))
    }

    fn references(&self) -> Vec<Reference> {
        let affects = format!("nothing but the speed of {} and its revisions", self.run.describe());
        let object =
            |staged: &Staged| Object::new(&staged.key, Form::Staged(staged.summary.clone()), affects);
        Vec::from_iter(self.result.as_ref().map(object).map(Reference::from))
    }
}

/// A plan, with the state of each shard that a worker has touched.
pub(super) struct Progress {
    pub(super) plan: Arc<Plan>,
    pub(super) states: BTreeMap<u32, Stored<ShardState>>,
}

impl Progress {
    pub(super) fn result(&self, shard: u32) -> Option<&Staged> {
        match self.states.get(&shard) {
            Some(state) => state.result.as_ref(),
            None => self.plan.shards.get(shard as usize)?.reused.as_ref(),
        }
    }

    /// The planned shards that have no result.
    pub(super) fn missing(&self) -> Vec<u32> {
        (0..self.plan.shards.len() as u32).filter(|shard| self.result(*shard).is_none()).collect()
    }

    pub(super) fn unfinished(&self, run: &Run) -> Vec<ShardView> {
        let view = |shard| {
            let ShardState { attempts, cause, .. } = ShardState::of(run, shard, self.states.get(&shard));
            let state = match (attempts, &cause) {
                (0, _) => ShardStanding::Waiting,
                (_, None) if run.is_underway() => ShardStanding::Computing,
                _ => ShardStanding::Failed,
            };
            ShardView { shard, state, rows: self.plan.shards[shard as usize].rows(), attempts, cause }
        };
        let mut views: Vec<_> = self.missing().into_iter().map(view).collect();
        views.sort_by_key(|view| view.state);
        views.truncate(SHARDS_SHOWN_MAX);
        views
    }
}

impl Run {
    pub(super) fn shard_messages(&self, shards: impl IntoIterator<Item = u32>, call: Call) -> Vec<Message> {
        let message =
            |shard| Message::Shard { run: self.id.clone(), backfill: self.is_backfill(), shard, call };
        shards.into_iter().map(message).collect()
    }
}

pub(super) fn backoff(attempts: u32) -> SignedDuration {
    FIRST_BACKOFF * (1 << attempts.saturating_sub(1).min(BACKOFF_DOUBLINGS_MAX))
}

enum Attempt {
    Staged(Staged),
    NameTaken,
}

impl Engine {
    pub(super) async fn progress(&self, run: &Run) -> Result<Progress> {
        self.progress_on(run, self.plan_of(run).await?).await
    }

    async fn progress_on(&self, run: &Run, plan: Arc<Plan>) -> Result<Progress> {
        let prefix = run.id.key_of_part("shards", "");
        let states = self.read_all::<ShardState>(&prefix.partition, &prefix.sort).await?;
        Ok(Progress { plan, states: states.into_iter().map(|state| (state.shard, state)).collect() })
    }

    pub(crate) async fn work_on_shard(&self, id: &RunId, shard: u32, call: Call) -> Result<()> {
        let key = ShardState::key_of(id, shard);
        let (going, was) = tokio::try_join!(biased; self.run_to_continue(id), self.read::<ShardState>(&key))?;
        let Some((run, tenant)) = going.filter(|(run, _)| run.is_underway()) else {
            return self.stop_retrying(was).await;
        };
        let plan = self.plan_of(&run).await?;
        let Some(planned) = plan.shards.get(shard as usize) else { return Ok(()) };
        let is_done = was.as_ref().map_or(planned.reused.is_some(), |was| was.result.is_some());
        if is_done || self.attempt_shard(&run, &tenant, &plan, shard, was, call).await? {
            self.wake_aggregator_if_complete(&run, plan, shard).await?;
        }
        Ok(())
    }

    async fn stop_retrying(&self, was: Option<Stored<ShardState>>) -> Result<()> {
        match was.filter(|was| was.retry_at.is_some()) {
            Some(was) => {
                self.save(ShardState { retry_at: None, ..was.record.clone() }, Some(&was)).await.map(drop)
            }
            None => Ok(()),
        }
    }

    /// Whether the shard now has a result.
    async fn attempt_shard(
        &self,
        run: &Run,
        tenant: &Tenant,
        plan: &Plan,
        shard: u32,
        mut was: Option<Stored<ShardState>>,
        call: Call,
    ) -> Result<bool> {
        let mut state = ShardState::of(run, shard, was.as_ref());
        let planned = &plan.shards[shard as usize];
        if call != Call::Takeover && state.retry_at.is_some_and(|retry_at| self.now() < retry_at) {
            return Ok(false);
        }
        if call != Call::Takeover && state.attempts >= self.settings.attempts_max {
            return self.end_run(&run.id, state.failure()).await.map(|()| false);
        }
        let room = self.room_for(planned.rows()).await;
        state.attempts += 1;
        // Saying that it has begun costs a write, which a small shard's first attempt is not worth.
        if call == Call::Again || (call == Call::First && planned.rows() >= self.settings.shard_rows_large) {
            let begun = ShardState { retry_at: Some(self.now() + LEASE), ..state.clone() };
            let Some(begun) = self.save(begun, was.as_ref()).await? else { return Ok(false) };
            was = Some(begun);
        }
        let error = match self.stage_shard(run, tenant, plan, planned, state.object_key()).await {
            Ok(Attempt::Staged(staged)) => {
                drop(room);
                return self.record_result(state, was, staged).await;
            }
            Ok(Attempt::NameTaken) => {
                state.name += 1;
                Kind::Damaged.because("its staged result held other bytes")
            }
            Err(error) => error,
        };
        self.record_failure(state, was, error).await.map(|()| false)
    }

    async fn stage_shard(
        &self,
        run: &Run,
        tenant: &Tenant,
        plan: &Plan,
        shard: &Shard,
        key: String,
    ) -> Result<Attempt> {
        let question = match shard.control.and_then(|place| plan.controls.get(place)) {
            Some(control) => control.question(&tenant.calendar),
            None => run.question(&tenant.calendar, &self.definition_of(run, tenant).await?)?,
        };
        let partial = self.partial(&question, &shard.segments, None).await?;
        Ok(match self.storage.objects.create(&key, partial.bytes).await? {
            Creation::Stored => Attempt::Staged(Staged { key, summary: partial.summary }),
            Creation::Taken => Attempt::NameTaken,
        })
    }

    async fn record_result(
        &self,
        state: ShardState,
        mut was: Option<Stored<ShardState>>,
        staged: Staged,
    ) -> Result<bool> {
        let done = ShardState { result: Some(staged), cause: None, retry_at: None, ..state };
        let mut attempts = self.host.attempts("recording a shard");
        while self.save(done.clone(), was.as_ref()).await?.is_none() {
            was = self.read(&done.key()).await?;
            match &was {
                Some(other) if other.result.is_some() => break,
                Some(other) if other.name != done.name => return Ok(false),
                _ => attempts.lost().await?,
            }
        }
        Ok(true)
    }

    async fn record_failure(
        &self,
        state: ShardState,
        was: Option<Stored<ShardState>>,
        error: Error,
    ) -> Result<()> {
        tracing::warn!(run = %state.run, shard = state.shard, attempts = state.attempts, %error, "shard failed");
        let retry_at = Some(self.now() + backoff(state.attempts));
        let failed = ShardState { cause: Some(error.brief()), retry_at, ..state };
        let is_hopeless = error.kind == Kind::Invalid || failed.attempts >= self.settings.attempts_max;
        match self.save(failed, was.as_ref()).await? {
            Some(failed) if is_hopeless => self.end_run(&failed.run, failed.failure()).await,
            _ => Ok(()),
        }
    }

    /// Each worker looks after it has written, so whichever writes last sees them all.
    async fn wake_aggregator_if_complete(&self, run: &Run, plan: Arc<Plan>, finished: u32) -> Result<()> {
        // Shards finish roughly in order, so one read spares most workers the whole list.
        let last = plan.fresh_shards().next_back();
        if let Some(last) = last.filter(|last| *last != finished) {
            let state = self.read::<ShardState>(&ShardState::key_of(&run.id, last)).await?;
            if state.is_none_or(|state| state.result.is_none()) {
                return Ok(());
            }
        }
        if plan.shards.len() == 1 || self.progress_on(run, plan).await?.missing().is_empty() {
            self.send(&[run.advance_message(false)]).await?;
        }
        Ok(())
    }

    /// Has a shard whose staged result is damaged or gone computed again, under a new name.
    pub(super) async fn discard_result(&self, run: &Run, progress: &Progress, shard: u32) -> Result<()> {
        let was = progress.states.get(&shard);
        let state = ShardState::of(run, shard, was);
        let cause = Some("its staged result was damaged or missing".to_owned());
        let discarded =
            ShardState { result: None, name: state.name + 1, cause, retry_at: Some(self.now()), ..state };
        self.save(discarded, was).await.map(drop)
    }
}
