//! A short cut for small runs, whose staging would take longer than their computing.
//!
//! It is only a first attempt, and stores nothing before it publishes. After any trouble the run is
//! as it was planned, and goes the usual way, where failures are counted and explained.

use super::{Call, Plan, Run, plan::Shard, shard::Progress};
use crate::{Engine, Message, Result, Stored, Tenant};

impl Engine {
    fn only_small_shard<'a>(&self, plan: &'a Plan) -> Option<&'a Shard> {
        let [shard] = &plan.shards[..] else { return None };
        (shard.reused.is_none() && shard.rows() < self.settings.direct_rows_below).then_some(shard)
    }

    /// The messages that set a newly planned run going.
    pub(super) fn first_calls(&self, run: &Run, plan: &Plan) -> Vec<Message> {
        if self.only_small_shard(plan).is_some() {
            return vec![run.advance_message(false)];
        }
        let mut shards: Vec<u32> = plan.fresh_shards().collect();
        // With nothing to compute, the first shard's worker finds that out and wakes the aggregator.
        shards.resize(shards.len().max(1), 0);
        run.shard_messages(shards, Call::First)
    }

    /// Does nothing to a run that is large, or that a shard's worker has touched.
    pub(super) async fn conclude_if_small(
        &self,
        run: Stored<Run>,
        tenant: Stored<Tenant>,
        progress: &Progress,
    ) -> Result<()> {
        let shard = self.only_small_shard(&progress.plan).filter(|_| progress.states.is_empty());
        let Some(shard) = shard else { return Ok(()) };
        let (id, usual_way) = (run.id.clone(), run.shard_messages([0], Call::First));
        match self.compute_and_publish(run, tenant, shard).await {
            Ok(()) => Ok(()),
            Err(error) => {
                tracing::warn!(run = %id, %error, "a small run is left to its shard");
                self.send(&usual_way).await
            }
        }
    }

    async fn compute_and_publish(
        &self,
        run: Stored<Run>,
        tenant: Stored<Tenant>,
        shard: &Shard,
    ) -> Result<()> {
        let definition = self.definition_of(&run, &tenant).await?;
        let question = run.question(&tenant.calendar, &definition)?;
        let room = self.room_for(shard.rows()).await;
        let merged = self.compute_here(question, shard.segments.clone(), None, None).await?;
        drop(room);
        let document = self.document(&run, &tenant, definition, merged, None).await?;
        self.publish(&run.id.clone(), document, Some((run, tenant))).await
    }
}
