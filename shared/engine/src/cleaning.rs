//! Clean-up: deleting a tenant's objects that nothing refers to.
//!
//! Age alone never makes a delete safe, since a writer may be stalled between storing an object and
//! committing a reference to it. So clean-up first raises the tenant's fence, in a transaction that
//! also notes the ledger's head. Every commit checks the tenant item, so from then on an object
//! named before the fence can gain no reference that this head or an existing run does not give it.

mod deletion;
mod expiry;
mod referred;
#[cfg(test)]
mod tests;

use daybook_model::TenantId;
use daybook_storage::Key;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub(crate) use deletion::{is_deleted_with_its_tenant, partitions};

use crate::{
    Engine, Message, Pin, Result, Stored, Tenant,
    check::{Form, Object, Reference},
    ledger::Head,
    objects::named_at,
    records::{Race, Record, RecordType, Transaction},
};

pub(crate) const RECORDS: &[RecordType] =
    &[RecordType::of::<Cleaning>("t/*/cleaning", ""), RecordType::of::<deletion::Deletion>("deletions", "")];

/// Work that takes longer than this, from its first object to its commit, must start again.
const GRACE: SignedDuration = SignedDuration::from_hours(6);
/// Between fencing and deleting, so that readers finish and download links lapse.
const PAUSE: SignedDuration = SignedDuration::from_mins(30);
const REST: SignedDuration = SignedDuration::from_hours(24);
/// For a tenant whose ledger has stood still.
const LONG_REST: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Cleaning {
    tenant: TenantId,
    due_at: Timestamp,
    fenced: Option<Fenced>,
    /// The key of the list of published runs' inputs.
    kept: Option<String>,
    /// The ledger's, when it was last cleaned.
    version: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Fenced {
    fence: Timestamp,
    head: Pin,
    /// What had ended or expired by then may go.
    at: Timestamp,
}

pub(crate) fn key_of(tenant: &TenantId) -> Key {
    Key::new(format!("t/{tenant}/cleaning"), "cleaning")
}

impl Record for Cleaning {
    fn key(&self) -> Key {
        key_of(&self.tenant)
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((self.due_at, Message::Clean { tenant: self.tenant.clone() }))
    }

    fn references(&self) -> Vec<Reference> {
        let kept = |key: &String| Object::new(key, Form::json::<referred::Kept>(), "clean-up").into();
        self.kept.iter().map(kept).collect()
    }
}

impl Engine {
    pub(crate) fn schedule_cleaning(&self, tenant: &TenantId, transaction: &mut Transaction) {
        let cleaning = Cleaning {
            tenant: tenant.clone(),
            due_at: self.now() + REST,
            fenced: None,
            kept: None,
            version: 0,
        };
        transaction.put(&cleaning, None);
    }

    /// Takes the next of the two steps, if it is due.
    pub(crate) async fn clean(&self, tenant: &TenantId) -> Result<()> {
        let mut attempts = self.host.attempts("cleaning up");
        loop {
            let (Some(cleaning), Some(tenant)) =
                (self.read::<Cleaning>(&key_of(tenant)).await?, self.tenant_by_id(tenant).await?)
            else {
                return Ok(());
            };
            let race = match &cleaning.fenced {
                _ if cleaning.due_at > self.now() => return Ok(()),
                None => self.raise_fence(&tenant, &cleaning).await?,
                Some(fenced) => self.sweep(&tenant, &cleaning, fenced).await?,
            };
            match race {
                Race::Won => return Ok(()),
                Race::Lost => attempts.lost().await?,
            }
        }
    }

    async fn raise_fence(&self, tenant: &Stored<Tenant>, was: &Stored<Cleaning>) -> Result<Race> {
        self.expire_artifacts(tenant).await?;
        self.forget_old_notices(&tenant.id).await?;
        let at = self.now();
        let fence = tenant.fence.max(self.host.clock.true_now() - GRACE);
        let head = self.read::<Head>(&Head::key_of(&tenant.id)).await?;
        let fenced = Fenced { fence, head: head.as_ref().map_or_default(|head| head.pin.clone()), at };

        let mut transaction = self.transaction();
        transaction.put(
            &Cleaning { due_at: self.now() + PAUSE, fenced: Some(fenced), ..was.record.clone() },
            Some(was),
        );
        transaction.put(&Tenant { fence, ..tenant.record.clone() }, Some(tenant));
        transaction.check_at(Head::key_of(&tenant.id), head.as_ref());
        self.commit(transaction).await
    }

    async fn sweep(&self, tenant: &Tenant, was: &Stored<Cleaning>, fenced: &Fenced) -> Result<Race> {
        // Listed first, so that no staged result in the list belongs to a run that is yet to be read.
        let objects = self.objects_under(&format!("t/{}/", tenant.id)).await?;
        let referred = self.referred(tenant, was.kept.as_deref(), fenced).await?;
        let is_unwanted = |key: &String| match key.split('/').nth(2) {
            Some("ledger" | "plans" | "artifacts") => {
                named_at(key).is_some_and(|named_at| named_at < fenced.fence)
            }
            // A run that misses a staged result computes it again, so these need no fence.
            Some("staged") => {
                key.rfind('=').is_some_and(|end| !referred.staged_prefixes.contains(&key[..=end]))
            }
            _ => false,
        };
        let unreferred =
            objects.into_iter().map(|object| object.key).filter(|key| !referred.keys.contains(key));
        let garbage: Vec<String> = unreferred.filter(is_unwanted).collect();
        self.storage.table.delete(&referred.spent_items).await?;
        self.storage.objects.delete(&garbage).await?;
        self.sweep_rollups(&tenant.id).await?;

        let version = fenced.head.version;
        let rest = if version == was.version && garbage.is_empty() { LONG_REST } else { REST };
        let cleaned = Cleaning {
            tenant: tenant.id.clone(),
            due_at: self.now() + rest,
            fenced: None,
            kept: referred.kept,
            version,
        };
        let mut transaction = self.transaction();
        transaction.put(&cleaned, Some(was));
        self.commit(transaction).await
    }
}
