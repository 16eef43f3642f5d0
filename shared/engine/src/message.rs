//! Messages name work that the table already holds. They only wake a worker.

use std::time::Duration;

use daybook_model::TenantId;
use daybook_storage::{Envelope, Lane};
use serde::{Deserialize, Serialize};

use crate::{Engine, Result, encoding};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Message {
    /// Move the journal's entries into the ledger.
    Post { tenant: TenantId },
    /// Take the next steps of an uploaded import.
    Import { tenant: TenantId, import: String },
    /// Start the tenant's periods whose time has come.
    Schedule { tenant: TenantId },
    /// Look for what the ledger's latest changes mean for the tenant's reports.
    Look { tenant: TenantId },
    /// Tell the scheduler of a change to a group's definitions, member by member.
    Spread { group: String },
}

impl Message {
    pub fn decode(body: &str) -> Result<Self> {
        encoding::from_bytes("a message", body.as_bytes())
    }

    /// The messages of a lane take turns by this.
    fn group(&self) -> String {
        match self {
            Self::Post { tenant }
            | Self::Import { tenant, .. }
            | Self::Schedule { tenant }
            | Self::Look { tenant } => tenant.to_string(),
            Self::Spread { .. } => "groups".to_owned(),
        }
    }

    pub fn lane(&self) -> Lane {
        match self {
            Self::Post { .. } | Self::Import { .. } => Lane::Posting,
            Self::Schedule { .. } | Self::Look { .. } | Self::Spread { .. } => Lane::Runs,
        }
    }
}

impl Engine {
    /// Wakes workers. A failure is only logged, since the tick resumes whatever is due.
    pub(crate) async fn wake(&self, messages: &[Message], delay: Duration) {
        for lane in Lane::ALL {
            let envelopes: Vec<Envelope> = messages
                .iter()
                .filter(|message| message.lane() == lane)
                .map(|message| Envelope { body: encoding::to_text(message), group: message.group(), delay })
                .collect();
            if !envelopes.is_empty()
                && let Err(error) = self.storage.queue.send(lane, envelopes).await
            {
                tracing::warn!(%error, ?lane, "could not wake a worker");
            }
        }
    }
}
