//! The optional expiry of replaced revisions' artifacts.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use crate::{
    Engine, Result, RunId, Tenant,
    runs::{Run, Stage},
};

impl Engine {
    /// Marks them, so that nobody is offered them any more. Only a revision that another has
    /// replaced can expire, so the official one never does.
    pub(super) async fn expire_artifacts(&self, tenant: &Tenant) -> Result<()> {
        for current in self.definitions(tenant).await? {
            let Some(days) = current.definition.schedule().keep_replaced_days else { continue };
            let limit = self.now() - SignedDuration::from_hours(24 * i64::from(days));
            let runs = self.runs_of(tenant, &format!("{}/", current.definition.name())).await?;
            let replaced_long_ago = |run: &Run| match &run.stage {
                Stage::Published(outcome) if run.ended_at? <= limit => {
                    Some(run.id.with_revision(outcome.replaces?))
                }
                _ => None,
            };
            let due: BTreeSet<RunId> = runs.iter().filter_map(|run| replaced_long_ago(run)).collect();
            for was in runs.iter().filter(|run| due.contains(&run.id)) {
                let mut run = was.record.clone();
                if let Stage::Published(outcome) = &mut run.stage
                    && outcome.expired_at.is_none()
                {
                    outcome.expired_at = Some(self.now());
                    self.save(run, Some(was)).await?;
                }
            }
        }
        Ok(())
    }
}
