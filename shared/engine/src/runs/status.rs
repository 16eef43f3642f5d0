//! What is late, waiting or failed, across all tenants, from the index alone.

use std::collections::BTreeMap;

use daybook_model::TenantId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    RunId, RunView, Standing, Tonight, Watch,
    record::{LEASE, LEASE_MAX},
};
use crate::{Engine, Kind, Result, objects::concurrently, records::TROUBLE_PARTITION};

const RUNS_SHOWN_MAX: usize = 200;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub tonight: Tonight,
    /// Runs past their due time with nothing published. They count under their state as well.
    pub late: u64,
    /// For data or for repair.
    pub waiting: u64,
    pub failed: u64,
    pub in_progress: u64,
    /// The first 200 of those: late, then failed, waiting, and the oldest in progress.
    pub runs: Vec<RunView>,
    pub oldest_unfinished_shard: Option<UnfinishedShard>,
    /// Set if due work has lain untouched for over five minutes, as when no scheduler is running.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub unattended_since: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UnfinishedShard {
    pub run: RunId,
    pub shard: u32,
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
}

impl Watch {
    pub(crate) fn is_late(&self, now: Timestamp) -> bool {
        self.promised_by.is_some_and(|due_at| due_at <= now)
    }
}

impl Engine {
    pub async fn status(&self, tenant: Option<&TenantId>) -> Result<Status> {
        let now = self.now();
        let (mut live, mut oldest_due) = (Vec::new(), now);
        let mut agendas = BTreeMap::new();
        let reads = self.index_partitions().map(|partition| {
            // A run that is not in trouble is due again within its lease, and an agenda at any time.
            let is_near = tenant.is_some() && partition != TROUBLE_PARTITION;
            self.all_work(partition, if is_near { now + LEASE_MAX } else { Timestamp::MAX })
        });
        for (at, work) in concurrently(reads.collect()).await?.into_iter().flatten() {
            let owner = work.message.tenant();
            if tenant.is_some() && tenant != owner {
                continue;
            }
            oldest_due = oldest_due.min(at.max(work.written_at));
            agendas.extend(owner.filter(|_| !work.slots.is_empty()).cloned().zip(Some(work.slots)));
            live.extend(work.watch.zip(work.message.run().cloned()));
        }
        if let Some(tenant) = tenant {
            agendas.insert(tenant.clone(), self.slots_of(tenant).await?);
        }
        live.sort_by_key(|(watch, _)| (!watch.is_late(now), watch.standing, watch.promised_by));
        let count =
            |counts: &dyn Fn(&Watch) -> bool| live.iter().filter(|(watch, _)| counts(watch)).count() as u64;
        let (late, waiting) =
            (count(&|watch| watch.is_late(now)), count(&|watch| watch.standing == Standing::Waiting));
        let failed = count(&|watch| watch.standing == Standing::Failed);
        let views: Vec<_> =
            live.iter().take(RUNS_SHOWN_MAX).map(|(_, run)| self.run_unless_deleted(run)).collect();
        let views: Vec<_> = concurrently(views).await?;
        Ok(Status {
            tonight: Tonight::of(&agendas, &live, now),
            late,
            waiting,
            failed,
            in_progress: live.len() as u64 - waiting - failed,
            runs: views.into_iter().flatten().collect(),
            unattended_since: (oldest_due + LEASE < now).then_some(oldest_due),
            oldest_unfinished_shard: self.oldest_unfinished_shard(live).await?,
        })
    }

    async fn run_unless_deleted(&self, id: &RunId) -> Result<Option<RunView>> {
        self.run(id).await.map(Some).or_else(|error| error.unless(Kind::NotFound))
    }

    async fn oldest_unfinished_shard(
        &self,
        mut live: Vec<(Watch, RunId)>,
    ) -> Result<Option<UnfinishedShard>> {
        live.retain(|(watch, _)| matches!(watch.standing, Standing::UnderwaySince(_)));
        live.sort_by_key(|(watch, _)| watch.standing);
        for (_, id) in live.into_iter().take(RUNS_SHOWN_MAX) {
            if let Some(run) = self.find_run(&id).await?.filter(|run| run.is_underway())
                && let Some(&shard) = self.progress(&run).await?.missing().first()
            {
                return Ok(Some(UnfinishedShard { run: id, shard, since: run.inputs()?.planned_at }));
            }
        }
        Ok(None)
    }
}
