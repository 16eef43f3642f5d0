//! What a tenant's runs have covered so far, which bounds where late facts can matter.

use std::collections::BTreeSet;

use daybook_model::{PeriodKind, TenantId, Window};
use daybook_storage::Key;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Engine, Result, Stored, records::Record};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Coverage {
    pub(super) tenant: TenantId,
    /// Holds every window that any run reads.
    pub(super) span: Window,
    pub(super) readers: BTreeSet<Reader>,
}

/// Some run of this report reads the period that lies `lag` periods before its own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Reader {
    pub(super) report: String,
    pub(super) kind: PeriodKind,
    pub(super) lag: u32,
}

impl Record for Coverage {
    fn key(&self) -> Key {
        key_of(&self.tenant)
    }
}

fn key_of(tenant: &TenantId) -> Key {
    Key::new(format!("t/{tenant}/schedule"), "coverage")
}

impl Engine {
    pub(super) async fn coverage(&self, tenant: &TenantId) -> Result<Option<Stored<Coverage>>> {
        self.read(&key_of(tenant)).await
    }

    /// The end of the last window that a run has fixed.
    pub(crate) async fn planned_until(&self, tenant: &TenantId) -> Result<Option<Timestamp>> {
        Ok(self.coverage(tenant).await?.map(|coverage| coverage.span.end))
    }
}
