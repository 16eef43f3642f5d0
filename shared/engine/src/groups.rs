//! Groups: tenants that share definitions, which are stored once.

use daybook_model::{TenantId, check_plain_name};
use daybook_storage::Key;
use serde::{Deserialize, Serialize};

use crate::{Engine, Result, Stored, Tenant, records::Record};

/// A tenant's place in its group's list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    group: String,
    pub(crate) name: String,
    pub(crate) id: TenantId,
    /// Whether it has definitions of its own, which a change to the group's must agree with.
    pub(crate) has_own: bool,
}

impl Member {
    pub(crate) fn new(group: &str, tenant: &Tenant) -> Self {
        Self { group: group.to_owned(), name: tenant.name.clone(), id: tenant.id.clone(), has_own: false }
    }

    fn partition(group: &str) -> String {
        format!("g/{group}/members")
    }
}

impl Record for Member {
    fn key(&self) -> Key {
        Key::new(Self::partition(&self.group), &self.name)
    }
}

impl Engine {
    pub(crate) async fn members(&self, group: &str) -> Result<Vec<Stored<Member>>> {
        check_plain_name("group", group)?;
        self.read_all(&Member::partition(group), "").await
    }
}
