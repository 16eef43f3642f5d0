//! Rate limits, which every process shares through the table.
//!
//! Each attempt books the next free turn, so a backlog is spread out once and is never polled.

use daybook_model::{Destination, TenantId};
use daybook_storage::Key;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Body;
use crate::{
    Engine, Result, Stored,
    records::{Record, Transaction},
};

/// So many at once, and then one in each interval.
struct Limit {
    burst: i32,
    interval: SignedDuration,
}

/// For each host that a tenant sends to.
const WEBHOOKS: Limit = Limit { burst: 60, interval: SignedDuration::from_secs(1) };
const TOPICS: Limit = Limit { burst: 300, interval: SignedDuration::from_millis(200) };
const MAIL: Limit = Limit { burst: 100, interval: SignedDuration::from_secs(30) };
/// Codes go to people who have agreed to nothing.
const CODES: Limit = Limit { burst: 10, interval: SignedDuration::from_hours(3) };

#[derive(Serialize, Deserialize)]
pub(super) struct Pace {
    tenant: TenantId,
    name: String,
    /// When the whole burst is available again, by the true time.
    rested_at: Timestamp,
}

fn partition(tenant: &TenantId) -> String {
    format!("t/{tenant}/paces")
}

impl Record for Pace {
    fn key(&self) -> Key {
        Key::new(partition(&self.tenant), &self.name)
    }
}

pub(super) struct Turn {
    pub(super) wait: SignedDuration,
    was: Option<Stored<Pace>>,
    pace: Pace,
}

impl Turn {
    pub(super) fn book(&self, transaction: &mut Transaction) {
        transaction.put(&self.pace, self.was.as_ref());
    }
}

impl Engine {
    pub(super) async fn next_turn(&self, tenant: &TenantId, to: &Destination, body: &Body) -> Result<Turn> {
        let (name, limit) = match (body, to) {
            (Body::Code { .. }, _) => ("codes".to_owned(), CODES),
            (_, Destination::Webhook(_)) => (to.to_string(), WEBHOOKS),
            (_, Destination::Email(_)) => ("mail".to_owned(), MAIL),
            (_, Destination::Sns(_)) => ("topics".to_owned(), TOPICS),
        };
        let was = self.read::<Pace>(&Key::new(partition(tenant), &name)).await?;
        let now = self.host.clock.true_now();
        let rested_at = was.as_ref().map_or(now, |was| was.rested_at.max(now)) + limit.interval;
        let wait = (rested_at.duration_since(now) - limit.interval * limit.burst).max(SignedDuration::ZERO);
        Ok(Turn { wait, was, pace: Pace { tenant: tenant.clone(), name, rested_at } })
    }

    pub(super) async fn forget_idle_paces(&self, tenant: &TenantId) -> Result<()> {
        for pace in self.read_all::<Pace>(&partition(tenant), "").await? {
            if pace.rested_at < self.host.clock.true_now() {
                self.remove(&pace).await?;
            }
        }
        Ok(())
    }
}
