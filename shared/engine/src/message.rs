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
}

impl Message {
    pub fn decode(body: &str) -> Result<Self> {
        encoding::from_bytes("a message", body.as_bytes())
    }

    pub fn tenant(&self) -> &TenantId {
        match self {
            Self::Post { tenant } | Self::Import { tenant, .. } => tenant,
        }
    }

    pub fn lane(&self) -> Lane {
        match self {
            Self::Post { .. } | Self::Import { .. } => Lane::Posting,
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
                .map(|message| Envelope {
                    body: encoding::to_text(message),
                    group: message.tenant().to_string(),
                    delay,
                })
                .collect();
            if !envelopes.is_empty()
                && let Err(error) = self.storage.queue.send(lane, envelopes).await
            {
                tracing::warn!(%error, ?lane, "could not wake a worker");
            }
        }
    }
}
