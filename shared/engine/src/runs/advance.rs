//! Taking a run's next step, whatever that is. The last shard asks for this, and so does the tick.

use std::time::Duration;

use super::{
    Call, Run, RunId, Stage,
    aggregate::Verdict,
    ending::Ending,
    record::{LEASE, LEASE_MAX, PATIENCE, Punctuality},
    shard::{Progress, backoff},
};
use crate::{Engine, Error, Kind, Result, Stored, Tenant, records::Race};

/// Whether a step got through, or has to read the run again.
type Stepped = Race;

impl Engine {
    /// A takeover sets leases and backoff aside.
    pub(crate) async fn advance(&self, id: &RunId, takeover: bool) -> Result<()> {
        let mut attempts = self.host.attempts("advancing a run");
        while let Some((run, tenant)) = self.run_to_continue(id).await? {
            if run.punctuality == Punctuality::Promised && run.due_at <= self.now() {
                if self.mark_late(&run).await? == Race::Won {
                    continue;
                }
            } else if self.step(run, tenant, takeover).await? == Race::Won {
                break;
            }
            attempts.lost().await?;
        }
        Ok(())
    }

    async fn step(&self, run: Stored<Run>, tenant: Stored<Tenant>, takeover: bool) -> Result<Stepped> {
        let is_overdue = run.wake_at <= self.now();
        if !run.is_underway() {
            return if is_overdue { self.keep_waiting(&run, &tenant).await } else { Ok(Race::Won) };
        }
        if run.stage == Stage::Validating && !is_overdue && !takeover {
            return Ok(Race::Won);
        }
        let progress = match self.progress(&run).await {
            Err(error) if error.kind == Kind::Damaged => return self.fail(&run, error.brief()).await,
            progress => progress?,
        };
        let missing = progress.missing();
        match missing.is_empty() {
            true => self.conclude(run, &tenant, &progress, takeover).await,
            false if takeover => {
                self.send(&run.shard_messages(missing, Call::Takeover)).await.map(|()| Race::Won)
            }
            false if is_overdue => self.resume(&run, &progress, missing).await,
            false => self.conclude_if_small(run, tenant, &progress).await.map(|()| Race::Won),
        }
    }

    async fn fail(&self, run: &Run, cause: String) -> Result<Stepped> {
        self.end_run(&run.id, Ending::Failed(cause)).await.map(|()| Race::Won)
    }

    async fn keep_waiting(&self, was: &Stored<Run>, tenant: &Tenant) -> Result<Stepped> {
        let mut transaction = self.transaction();
        transaction.put(&Run { wake_at: self.now() + PATIENCE, ..was.record.clone() }, Some(was));
        self.look_for_changes(tenant, &mut transaction);
        self.commit(transaction).await
    }

    /// Calls again the shards that nobody has begun. The others have due times of their own.
    async fn resume(&self, was: &Stored<Run>, progress: &Progress, missing: Vec<u32>) -> Result<Stepped> {
        if let Some(by) = self.publication_of(&was.id).await?.overtaker(was) {
            return self.end_run(&was.id, Ending::Superseded { by }).await.map(|()| Race::Won);
        }
        let mut run = Run { stage: Stage::Computing, ..was.record.clone() };
        run.effort.stalls += 1;
        run.wake_at = self.now() + (LEASE * (1 << run.effort.stalls.min(8))).min(LEASE_MAX);
        let Some(run) = self.save(run, Some(was)).await? else { return Ok(Race::Lost) };
        let is_unclaimed =
            |shard: &u32| progress.states.get(shard).is_none_or(|state| state.retry_at.is_none());
        self.send(&run.shard_messages(missing.into_iter().filter(is_unclaimed), Call::Again)).await?;
        Ok(Race::Won)
    }

    async fn conclude(
        &self,
        was: Stored<Run>,
        tenant: &Tenant,
        progress: &Progress,
        takeover: bool,
    ) -> Result<Stepped> {
        if !takeover && was.effort.validations >= self.settings.attempts_max {
            let cause =
                was.note.as_deref().unwrap_or("its aggregator kept stopping, perhaps out of time or memory");
            return self.fail(&was, cause.to_owned()).await;
        }
        let mut run = Run { stage: Stage::Validating, wake_at: self.now() + LEASE, ..was.record.clone() };
        run.effort.validations += 1;
        // Only one worker is woken for a run of one shard, so its first attempt needs no claim.
        let needs_claim = !takeover && (progress.plan.shards.len() > 1 || was.wake_at <= self.now());
        if needs_claim && self.save(run.clone(), Some(&was)).await?.is_none() {
            return Ok(Race::Lost);
        }
        let concluded = match self.aggregate(&run, tenant, progress).await {
            Ok(Verdict::Sound(document)) => self.publish(&run.id, *document, None).await,
            Ok(Verdict::Mismatched(mismatches)) => self.end_run(&run.id, Ending::Blocked(mismatches)).await,
            Ok(Verdict::Damaged(shards)) => self.recompute(&run, progress, shards).await,
            Err(error) => Err(error),
        };
        match concluded {
            Ok(()) => Ok(Race::Won),
            Err(error) => self.set_back(&run, error).await,
        }
    }

    async fn recompute(&self, run: &Run, progress: &Progress, shards: Vec<u32>) -> Result<()> {
        tracing::warn!(run = %run.id, ?shards, "staged results are damaged or missing");
        // Sent on only the first time, so that damage cannot make an endless chain of messages.
        let is_first_time = progress.states.values().all(|state| !state.was_discarded());
        for shard in &shards {
            self.discard_result(run, progress, *shard).await?;
        }
        self.change_if_underway(&run.id, |run| {
            run.stage = Stage::Computing;
            run.effort.validations = 0;
        })
        .await?;
        if is_first_time {
            self.wake(&run.shard_messages(shards, Call::Again), Duration::ZERO).await;
        }
        Ok(())
    }

    async fn set_back(&self, run: &Run, error: Error) -> Result<Stepped> {
        let validations = run.effort.validations;
        tracing::warn!(run = %run.id, validations, %error, "aggregation failed");
        if error.kind == Kind::Invalid || validations >= self.settings.attempts_max {
            return self.fail(run, error.brief()).await;
        }
        let wake_at = self.now() + backoff(validations);
        let retry_later = |run: &mut Run| {
            (run.stage, run.note, run.wake_at) = (Stage::Validating, Some(error.brief()), wake_at);
            run.effort.validations = validations;
        };
        self.change_if_underway(&run.id, retry_later).await.map(|()| Race::Won)
    }

    /// Losing the race is harmless: the lease then runs out, and the tick comes back.
    async fn change_if_underway(&self, id: &RunId, change: impl FnOnce(&mut Run)) -> Result<()> {
        let Some(was) = self.find_run(id).await?.filter(|run| run.is_underway()) else { return Ok(()) };
        let mut run = was.record.clone();
        change(&mut run);
        self.save(run, Some(&was)).await.map(drop)
    }
}
