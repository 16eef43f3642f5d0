use std::time::Duration;

use async_trait::async_trait;

use crate::{Error, Result};

/// Messages that wake workers, as in SQS: they may be repeated or reordered.
#[async_trait]
pub trait Queue: Send + Sync {
    /// Sends any number of messages, not atomically.
    async fn send(&self, lane: Lane, envelopes: Vec<Envelope>) -> Result<()>;

    /// Up to `max` (at most 10) messages, hidden from other receivers for `visibility`.
    /// Groups take turns. It does not wait for messages to arrive.
    async fn receive(&self, lane: Lane, max: usize, visibility: Duration) -> Result<Vec<Delivery>>;

    /// Removes a message for good.
    async fn acknowledge(&self, lane: Lane, receipt: &str) -> Result<()>;

    /// Makes a received message visible again after `delay`.
    async fn release(&self, lane: Lane, receipt: &str, delay: Duration) -> Result<()>;
}

/// Names one delivery of a message, in the back ends that number their messages.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Receipt {
    pub message: i64,
    pub receive_count: u32,
}

impl Receipt {
    pub(crate) fn parse(receipt: &str) -> Result<Self> {
        let parse = || {
            let (message, receive_count) = receipt.split_once('.')?;
            Some(Self { message: message.parse().ok()?, receive_count: receive_count.parse().ok()? })
        };
        parse().ok_or_else(|| Error::Invalid(format!("{receipt:?} is no receipt")))
    }

    pub(crate) fn deliver(self, body: String) -> Delivery {
        let Self { message, receive_count } = self;
        Delivery { body, receipt: format!("{message}.{receive_count}"), receive_count }
    }
}

/// One queue, with its own workers, so that no kind of work holds up another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    /// Posting, imports and other upkeep of ledgers.
    Posting,
    /// Shards of the reports that are falling due.
    Today,
    /// Shards of backfills.
    History,
    /// Planning, validating and publishing runs.
    Runs,
    Notices,
}

impl Lane {
    pub const ALL: [Self; 5] = [Self::Posting, Self::Today, Self::History, Self::Runs, Self::Notices];

    pub fn name(self) -> &'static str {
        match self {
            Self::Posting => "posting",
            Self::Today => "today",
            Self::History => "history",
            Self::Runs => "runs",
            Self::Notices => "notices",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Envelope {
    pub body: String,
    /// The tenant, so that a busy one cannot starve the rest.
    pub group: String,
    /// Whole seconds, 900 at most.
    pub delay: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Delivery {
    pub body: String,
    pub receipt: String,
    /// How often the message has been received, this time included.
    pub receive_count: u32,
}
