//! What there is to check. A table cannot be searched, so its partitions are worked out.

use std::collections::BTreeSet;

use daybook_model::TenantId;
use daybook_storage::{Key, Query};
use serde::{Deserialize, Serialize};

use super::Object;
use crate::{
    Engine, Kind, Result, Tenant, cleaning, feeds,
    records::Record,
    statistics::rollup_folder,
    tenants::{DIRECTORY, Listing},
};

const SHARED_PARTITIONS: &[&str] = &[
    DIRECTORY,
    "deletions",
    "operators/audit",
    "operators/audit-keys",
    "operators/keys",
    "operators/requests",
    "tick",
    "uploads",
];
const GROUP_PARTITIONS: &[&str] = &["audit", "audit-keys", "definitions", "members", "secrets", "state"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Section {
    Partition(String),
    /// No item refers to them.
    Rollups(String),
}

/// One tenant, or else what no tenant owns.
#[derive(Default)]
pub(super) struct Scope {
    pub name: Option<String>,
    pub id: Option<TenantId>,
    /// Unless its item is damaged.
    pub tenant: Option<Tenant>,
    pub sections: BTreeSet<Section>,
    /// The keys of the latest ledger's files, which are verified with its head and not with each run.
    pub in_head: Option<BTreeSet<String>>,
    verified: BTreeSet<String>,
}

impl Scope {
    /// A group is checked with its first member, and with any that is checked alone.
    pub async fn open(engine: &Engine, name: Option<String>, is_alone: bool) -> Result<Self> {
        let Some(name) = name else {
            let shared = SHARED_PARTITIONS.iter().map(|partition| (*partition).to_owned());
            let partitions = shared.chain(feeds::partitions(engine).await?);
            return Ok(Self { sections: partitions.map(Section::Partition).collect(), ..Self::default() });
        };
        let listing = Key::new(DIRECTORY, &name);
        let mut scope = Self { name: Some(name), ..Self::default() };
        let Some(Listing { id, .. }) = unless_damaged(engine, &listing).await? else { return Ok(scope) };
        scope.tenant = unless_damaged(engine, &Tenant::key_of(&id)).await?;
        let mut partitions: Vec<String> = cleaning::partitions(&id).collect();
        if let Some(group) = scope.tenant.as_ref().and_then(|tenant| tenant.group.as_ref()) {
            let first = first_key(engine, format!("g/{group}/members"), None).await?;
            if is_alone || first.is_none() || first == scope.name {
                partitions.extend(GROUP_PARTITIONS.iter().map(|name| format!("g/{group}/{name}")));
            }
        }
        scope.sections.extend(partitions.into_iter().map(Section::Partition));
        scope.sections.insert(Section::Rollups(rollup_folder(&id)));
        Ok(Self { id: Some(id), ..scope })
    }

    pub async fn next_tenant(&self, engine: &Engine) -> Result<Option<String>> {
        first_key(engine, DIRECTORY.to_owned(), self.name.clone()).await
    }

    pub fn has_verified(&self, object: &Object) -> bool {
        self.verified.contains(&object.key)
    }

    pub fn note_verified(&mut self, object: &Object) {
        self.verified.insert(object.key.clone());
    }
}

/// The damage is reported when the check comes to that item.
pub(super) async fn unless_damaged<R: Record>(engine: &Engine, key: &Key) -> Result<Option<R>> {
    match engine.read::<R>(key).await {
        Ok(stored) => Ok(stored.map(|stored| stored.record)),
        Err(error) => error.unless(Kind::Damaged),
    }
}

async fn first_key(engine: &Engine, partition: String, after: Option<String>) -> Result<Option<String>> {
    let mut query = Query { partition, after, limit: Some(1), ..Query::default() };
    loop {
        let mut page = engine.storage.table.query(&query).await?;
        if !page.items.is_empty() || page.next.is_none() {
            return Ok(page.items.pop().map(|item| item.key.sort));
        }
        query.after = page.next;
    }
}
