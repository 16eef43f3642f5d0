//! Messages name work that the table already holds. They only wake a worker.

use std::time::Duration;

use daybook_model::TenantId;
use daybook_storage::{Envelope, Lane};
use futures_util::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Call, Engine, Result, RunId, encoding};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Message {
    /// Move the journal's entries into the ledger.
    Post { tenant: TenantId },
    /// Take the next steps of an uploaded import.
    Import { upload: String },
    /// Pull a feed from its database.
    Pull { feed: String },
    /// Apply the tenant's retention, and finish any purge.
    Retain { tenant: TenantId },
    /// Start the tenant's periods whose time has come.
    Schedule { tenant: TenantId },
    /// Look for what the ledger's latest changes mean for the tenant's reports.
    Look { tenant: TenantId },
    /// Tell the scheduler of a change to a group's definitions, member by member.
    Spread { group: String },
    /// Take the next step of cleaning up.
    Clean { tenant: TenantId },
    /// Remove the data of a deleted tenant.
    Erase { tenant: TenantId },
    /// Start a backfill's next runs.
    Backfill { tenant: TenantId, backfill: String },
    /// Compute one shard of a run.
    Shard { run: RunId, backfill: bool, shard: u32, call: Call },
    /// Take a run's next step: validate and publish it, or see what is holding it up.
    Advance { run: RunId, backfill: bool, takeover: bool },
    /// Make a notice for each subscriber to a piece of news.
    Announce { tenant: TenantId, name: String },
    /// Try to send a notice.
    Deliver { tenant: TenantId, notice: String },
}

impl Message {
    pub fn encode(&self) -> String {
        encoding::to_text(self)
    }

    pub fn decode(body: &str) -> Result<Self> {
        encoding::from_bytes("a message", body.as_bytes())
    }

    pub fn tenant(&self) -> Option<&TenantId> {
        match self {
            Self::Post { tenant }
            | Self::Clean { tenant }
            | Self::Erase { tenant }
            | Self::Retain { tenant }
            | Self::Schedule { tenant }
            | Self::Look { tenant }
            | Self::Announce { tenant, .. }
            | Self::Deliver { tenant, .. }
            | Self::Backfill { tenant, .. } => Some(tenant),
            Self::Shard { run, .. } | Self::Advance { run, .. } => Some(&run.tenant),
            Self::Import { .. } | Self::Spread { .. } | Self::Pull { .. } => None,
        }
    }

    pub fn run(&self) -> Option<&RunId> {
        match self {
            Self::Shard { run, .. } | Self::Advance { run, .. } => Some(run),
            _ => None,
        }
    }

    /// The messages of a lane take turns by this. Where history shares a lane with today's reports,
    /// all of it has one turn.
    fn group(&self) -> String {
        match self {
            Self::Backfill { .. } | Self::Advance { backfill: true, .. } => "history".to_owned(),
            Self::Import { upload } => upload.clone(),
            _ => self.tenant().map_or_else(|| "groups".to_owned(), TenantId::to_string),
        }
    }

    pub fn lane(&self) -> Lane {
        match self {
            Self::Post { .. }
            | Self::Pull { .. }
            | Self::Clean { .. }
            | Self::Erase { .. }
            | Self::Retain { .. }
            | Self::Import { .. } => Lane::Posting,
            Self::Shard { backfill: false, .. } => Lane::Today,
            Self::Shard { backfill: true, .. } => Lane::History,
            Self::Schedule { .. }
            | Self::Look { .. }
            | Self::Spread { .. }
            | Self::Backfill { .. }
            | Self::Advance { .. } => Lane::Runs,
            Self::Announce { .. } | Self::Deliver { .. } => Lane::Notices,
        }
    }
}

/// Takes the messages of one function, which then links no other's code.
pub type Worker = for<'a> fn(&'a Engine, &'a Message, Timestamp) -> Option<Handling<'a>>;
type Handling<'a> = BoxFuture<'a, Result<()>>;

impl Engine {
    /// Any message may be handled twice, late, or never.
    pub async fn handle(&self, message: Message, deadline: Timestamp) -> Result<()> {
        let workers: [Worker; 4] = [Self::poster, Self::shard_worker, Self::aggregator, Self::notifier];
        let work = workers.into_iter().find_map(|worker| worker(self, &message, deadline));
        work.expect("each message has a worker").await
    }

    pub fn poster<'a>(&'a self, message: &'a Message, deadline: Timestamp) -> Option<Handling<'a>> {
        Some(match message {
            Message::Post { tenant } => self.post_for(tenant).boxed(),
            Message::Import { upload } => self.advance_upload(upload, deadline).boxed(),
            Message::Clean { tenant } => self.clean(tenant).boxed(),
            Message::Erase { tenant } => self.erase(tenant, deadline).boxed(),
            Message::Pull { feed } => self.pull(feed, deadline).boxed(),
            Message::Retain { tenant } => self.retain(tenant, deadline).boxed(),
            _ => return None,
        })
    }

    pub fn shard_worker<'a>(&'a self, message: &'a Message, _: Timestamp) -> Option<Handling<'a>> {
        let Message::Shard { run, shard, call, .. } = message else { return None };
        Some(self.work_on_shard(run, *shard, *call).boxed())
    }

    pub fn aggregator<'a>(&'a self, message: &'a Message, deadline: Timestamp) -> Option<Handling<'a>> {
        Some(match message {
            Message::Schedule { tenant } => self.schedule(tenant, deadline).boxed(),
            Message::Look { tenant } => self.look(tenant, deadline).boxed(),
            Message::Spread { group } => self.spread(group, deadline).boxed(),
            Message::Backfill { tenant, backfill } => self.continue_backfill(tenant, backfill).boxed(),
            Message::Advance { run, takeover, .. } => self.advance(run, *takeover).boxed(),
            _ => return None,
        })
    }

    pub fn notifier<'a>(&'a self, message: &'a Message, _: Timestamp) -> Option<Handling<'a>> {
        Some(match message {
            Message::Announce { tenant, name } => self.announce(tenant, name).boxed(),
            Message::Deliver { tenant, notice } => self.deliver(tenant, notice).boxed(),
            _ => return None,
        })
    }

    /// Wakes workers. A failure is only logged, since the tick resumes whatever is due.
    pub(crate) async fn wake(&self, messages: &[Message], delay: Duration) {
        if let Err(error) = self.send_after(messages, delay).await {
            tracing::warn!(%error, "could not wake a worker");
        }
    }

    pub(crate) async fn send(&self, messages: &[Message]) -> Result<()> {
        self.send_after(messages, Duration::ZERO).await
    }

    async fn send_after(&self, messages: &[Message], delay: Duration) -> Result<()> {
        for lane in Lane::ALL {
            let envelopes: Vec<Envelope> = messages
                .iter()
                .filter(|message| message.lane() == lane)
                .map(|message| Envelope { body: message.encode(), group: message.group(), delay })
                .collect();
            if !envelopes.is_empty() {
                self.storage.queue.send(lane, envelopes).await?;
                self.local.note_message_in(lane);
            }
        }
        Ok(())
    }
}
