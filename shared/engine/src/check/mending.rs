//! Mending what a check found, where that loses nothing.

use daybook_storage::Storage;

use super::{Finding, Form, Remedy};
use crate::{Engine, Kind, Result};

impl Engine {
    /// Says whether it could. `finding` comes from this process's own check.
    pub async fn mend(&self, finding: &Finding, backup: Option<&Storage>) -> Result<bool> {
        let Some(object) = &finding.object else { return Ok(false) };
        let spare = match backup.filter(|_| finding.remedy != Remedy::Discard) {
            Some(backup) => {
                object.read_from(backup, &self.host).await.or_else(|error| error.unless(Kind::Damaged))?
            }
            None => None,
        };
        let key = std::slice::from_ref(&object.key);
        match (spare, &object.form) {
            (Some(bytes), _) => {
                self.storage.objects.delete(key).await?;
                self.store(&object.key, bytes).await?;
            }
            (None, Form::Staged(_) | Form::Rollup) => self.storage.objects.delete(key).await?,
            (None, Form::Index(tenant, run)) => {
                return match self.replace_index_run(tenant, run).await {
                    // A segment has to be mended first.
                    Err(error) if error.kind == Kind::Damaged => Ok(false),
                    rebuilt => rebuilt.map(|()| true),
                };
            }
            (None, _) => return Ok(false),
        }
        Ok(true)
    }
}
