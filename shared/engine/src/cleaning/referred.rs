//! Everything of a tenant's that clean-up must spare.

use std::collections::BTreeSet;

use daybook_storage::Key;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::Fenced;
use crate::{
    Engine, Horizons, Kind, Ledger, Result, RunId, Tenant, encoding,
    objects::concurrently,
    records::Record,
    reports::Artifact,
    runs::{Run, Stage},
};

/// Most late facts come within days, and a revision is quick while its shards can be reused.
const RESULTS_KEPT_FOR: SignedDuration = SignedDuration::from_hours(3 * 24);

/// The inputs of published runs. They are kept until they are purged, so each run's are looked up
/// only once for each move of the horizons.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Kept {
    horizons: Horizons,
    runs: BTreeSet<RunId>,
    keys: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct Referred {
    pub keys: BTreeSet<String>,
    /// How the keys of staged results begin, for each run that may still use its own.
    pub staged_prefixes: BTreeSet<String>,
    /// Items that name objects which are not spared.
    pub spent_items: Vec<Key>,
    /// The key of the [`Kept`] list.
    pub kept: Option<String>,
}

impl Engine {
    pub(super) async fn referred(
        &self,
        tenant: &Tenant,
        kept: Option<&str>,
        fenced: &Fenced,
    ) -> Result<Referred> {
        let mut referred =
            Referred { keys: kept.map(str::to_owned).into_iter().collect(), ..Referred::default() };
        let head = self.ledger_at(&tenant.id, &fenced.head).await?;
        referred.keys.extend(head.keys().await?);
        self.add_journal_keys_to(&tenant.id, &mut referred.keys).await?;

        let runs: Vec<Run> = self.runs_of(tenant, "").await?.into_iter().map(|run| run.record).collect();
        let is_recent = |run: &&Run| {
            run.is_live() || run.ended_at.is_none_or(|ended_at| ended_at + RESULTS_KEPT_FOR > fenced.at)
        };
        let (recent, spent): (Vec<&Run>, Vec<&Run>) = runs.iter().partition(is_recent);
        referred.staged_prefixes.extend(recent.iter().map(|run| run.id.prefix_in("staged")));
        referred.spent_items = self.shard_items_of(tenant, &spent).await?;
        for keys in concurrently(recent.iter().map(|run| self.keys_in_use(run)).collect()).await? {
            referred.keys.extend(keys);
        }

        let mut expired = BTreeSet::new();
        for run in &runs {
            referred.keys.extend(run.plan_key());
            match &run.stage {
                Stage::Published(outcome) if outcome.expired_at.is_some_and(|at| at <= fenced.at) => {
                    _ = expired.insert(&run.id)
                }
                Stage::Published(outcome) => _ = referred.keys.insert(outcome.artifact.key.clone()),
                _ => {}
            }
        }
        for artifact in self.read_all::<Artifact>(&format!("t/{}/artifacts", tenant.id), "").await? {
            match expired.contains(&artifact.run) {
                true => referred.spent_items.push(artifact.key()),
                false => _ = referred.keys.insert(artifact.record.file.key),
            }
        }

        let (kept, inputs) = self.published_inputs(tenant, &head, kept, &runs).await?;
        referred.keys.extend(inputs);
        Ok(Referred { kept, ..referred })
    }

    /// The results that a run has or reuses and, while it may still be worked on, its whole ledger.
    async fn keys_in_use(&self, run: &Run) -> Result<Vec<String>> {
        let Some(inputs) = &run.inputs else { return Ok(Vec::new()) };
        let mut keys = self.reused_keys(run).await?;
        if run.is_live() {
            keys.extend(self.ledger_at(&run.id.tenant, &inputs.pin).await?.keys().await?);
        }
        Ok(keys)
    }

    async fn shard_items_of(&self, tenant: &Tenant, runs: &[&Run]) -> Result<Vec<Key>> {
        let runs: BTreeSet<String> = runs.iter().map(|run| run.id.key_in("shards").sort).collect();
        let is_theirs = |key: &Key| key.sort.rsplit_once('/').is_some_and(|(run, _shard)| runs.contains(run));
        Ok(self.keys_in(&format!("t/{}/shards", tenant.id)).await?.into_iter().filter(is_theirs).collect())
    }

    /// Brings the [`Kept`] list up to date. Gives its key, and the keys in it.
    async fn published_inputs(
        &self,
        tenant: &Tenant,
        head: &Ledger,
        key: Option<&str>,
        runs: &[Run],
    ) -> Result<(Option<String>, BTreeSet<String>)> {
        let mut kept: Kept = match key {
            Some(key) => encoding::from_bytes(key, &self.fetch(key).await?)?,
            None => Kept::default(),
        };
        if kept.horizons != *head.horizons() {
            kept = Kept { horizons: head.horizons().clone(), ..Kept::default() };
        }
        let new: Vec<&Run> = runs
            .iter()
            .filter(|run| matches!(run.stage, Stage::Published(_)) && !kept.runs.contains(&run.id))
            .collect();
        if new.is_empty() {
            return Ok((key.map(str::to_owned), kept.keys));
        }
        let inputs = concurrently(new.iter().map(|run| self.input_keys(tenant, head, run)).collect()).await?;
        kept.keys.extend(inputs.concat());
        kept.runs.extend(new.iter().map(|run| run.id.clone()));
        let key = self.new_key(&tenant.id, "kept", "json");
        self.store(&key, encoding::to_bytes(&kept)).await?;
        Ok((Some(key), kept.keys))
    }

    async fn input_keys(&self, tenant: &Tenant, head: &Ledger, run: &Run) -> Result<Vec<String>> {
        match self.require_inputs_of(tenant, head, run).await {
            Err(error) if error.kind == Kind::Conflict => return Ok(Vec::new()),
            checked => checked?,
        }
        let inputs = run.inputs()?;
        let windows: Vec<_> = inputs.windows.values().copied().collect();
        self.ledger_at(&run.id.tenant, &inputs.pin).await?.keys_to_read(&windows).await
    }

    pub(super) async fn runs_of(&self, tenant: &Tenant, prefix: &str) -> Result<Vec<crate::Stored<Run>>> {
        self.read_all(&format!("t/{}/runs", tenant.id), prefix).await
    }
}
