//! Deleting a tenant. One transaction makes it gone; its data then goes in resumable steps.

use std::time::Duration;

use daybook_model::TenantId;
use daybook_storage::{Key, Query};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Engine, Message, Result,
    groups::Member,
    journal,
    records::{Race, Record},
    tenants::Listing,
};

/// Every partition `t/{tenant}/…` but the journal's. A table cannot be searched for them.
const PARTITIONS: &[&str] = &[
    "announcements",
    "artifacts",
    "audit",
    "audit-keys",
    "backfills",
    "cleaning",
    "controls",
    "definitions",
    "imports",
    "keys",
    "ledger",
    "looks",
    "notices",
    "paces",
    "publications",
    "rate",
    "requests",
    "reruns",
    "runs",
    "schedule",
    "secrets",
    "shards",
    "statistics",
    "targets",
    "tenant",
];
/// A second pass takes whatever workers that were under way have written since.
const SECOND_PASS_AFTER: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Deletion {
    tenant: TenantId,
    due_at: Timestamp,
    last_pass_at: Timestamp,
}

fn key_of(tenant: &TenantId) -> Key {
    Key::new("deletions", tenant.to_string())
}

impl Record for Deletion {
    fn key(&self) -> Key {
        key_of(&self.tenant)
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((self.due_at, Message::Erase { tenant: self.tenant.clone() }))
    }
}

pub(crate) fn partitions(tenant: &TenantId) -> impl Iterator<Item = String> {
    PARTITIONS.iter().map(move |name| format!("t/{tenant}/{name}")).chain(journal::partitions(tenant))
}

/// False for a tenant's partition that is missing from the list.
pub(crate) fn is_deleted_with_its_tenant(partition: &str) -> bool {
    let tenant = partition.strip_prefix("t/").and_then(|rest| TenantId::parse(rest.split('/').next()?));
    tenant.is_none_or(|tenant| partitions(&tenant).any(|listed| listed == partition))
}

impl Engine {
    /// Removes the tenant and all of its data, for good. Its name is free at once; a worker erases the data.
    pub async fn delete_tenant(&self, name: &str) -> Result<()> {
        let id = self.tenant(name).await?.record.id;
        let mut attempts = self.host.attempts("deleting a tenant");
        while let Some(tenant) = self.tenant_by_id(&id).await? {
            let mut transaction = self.transaction();
            let deletion = Deletion {
                tenant: id.clone(),
                due_at: self.now(),
                last_pass_at: self.now() + SECOND_PASS_AFTER,
            };
            transaction.put(&deletion, None);
            transaction.delete(&tenant);
            transaction.delete_whatever_is_at(Listing { name: tenant.name.clone(), id: id.clone() }.key());
            if let Some(group) = &tenant.group {
                transaction.delete_whatever_is_at(Member::new(group, &tenant, false).key());
            }
            if self.commit(transaction).await? == Race::Lost {
                attempts.lost().await?;
            }
        }
        // On AWS, only the worker of that lane may delete objects.
        self.wake(&[Message::Erase { tenant: id }], Duration::ZERO).await;
        Ok(())
    }

    /// If the deadline cuts it short, the deletion stays due.
    pub(crate) async fn erase(&self, tenant: &TenantId, deadline: Timestamp) -> Result<()> {
        let Some(deletion) = self.read::<Deletion>(&key_of(tenant)).await? else { return Ok(()) };
        let is_last_pass = self.now() >= deletion.last_pass_at;
        for partition in partitions(tenant) {
            let mut query = Query { partition, ..Query::default() };
            loop {
                let page = self.storage.table.query(&query).await?;
                self.storage
                    .table
                    .delete(&page.items.into_iter().map(|item| item.key).collect::<Vec<_>>())
                    .await?;
                match page.next {
                    None => break,
                    Some(_) if self.is_near(deadline) => return Ok(()),
                    after => query.after = after,
                }
            }
        }
        let mut after = None;
        loop {
            let page = self.storage.objects.list(&format!("t/{tenant}/"), after.as_deref()).await?;
            self.storage
                .objects
                .delete(&page.items.into_iter().map(|object| object.key).collect::<Vec<_>>())
                .await?;
            match page.next {
                None => break,
                Some(_) if self.is_near(deadline) => return Ok(()),
                next => after = next,
            }
        }

        if is_last_pass {
            self.remove(&deletion).await?;
        } else {
            self.save(Deletion { due_at: deletion.last_pass_at, ..deletion.record.clone() }, Some(&deletion))
                .await?;
        }
        Ok(())
    }
}
