//! Looking for what new facts mean: revisions of what they touch, and an end to waiting.

use daybook_model::TenantId;
use daybook_storage::{Condition, Key};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Engine, Message, Tenant,
    records::{AT_ONCE, Record, Transaction},
};

/// Asks for a look.
#[derive(Serialize, Deserialize)]
struct Flag {
    tenant: TenantId,
    raised_at: Timestamp,
}

impl Record for Flag {
    fn key(&self) -> Key {
        Key::new(format!("t/{}/looks", self.tenant), "flag")
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((AT_ONCE, Message::Look { tenant: self.tenant.clone() }))
    }
}

impl Engine {
    /// Every commit to a ledger carries this, so that no change goes unnoticed.
    pub(crate) fn look_for_changes(&self, tenant: &Tenant, transaction: &mut Transaction) {
        transaction.put_if(&Flag { tenant: tenant.id.clone(), raised_at: self.now() }, Condition::Always);
    }
}
