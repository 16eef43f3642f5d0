//! Starting each period of each report at its time, in the tenant's own zone.

use daybook_model::TenantId;
use daybook_storage::{Condition, Key};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Engine, Message, Tenant,
    records::{AT_ONCE, Record, Transaction},
};

/// Says that the tenant or its definitions have changed since the scheduler last looked.
#[derive(Serialize, Deserialize)]
struct Nudge {
    tenant: TenantId,
}

impl Record for Nudge {
    fn key(&self) -> Key {
        Key::new(format!("t/{}/schedule", self.tenant), "nudge")
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((AT_ONCE, Message::Schedule { tenant: self.tenant.clone() }))
    }
}

impl Engine {
    /// Has the scheduler look at the tenant again, if the transaction commits.
    pub(crate) fn reschedule(&self, tenant: &Tenant, transaction: &mut Transaction) {
        transaction.put_if(&Nudge { tenant: tenant.id.clone() }, Condition::Always);
    }
}
