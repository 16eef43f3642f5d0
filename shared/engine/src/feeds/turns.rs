//! Taking turns at a database, so that its cap on queries holds over all processes.
//!
//! A due feed leaves a ticket, and whoever holds one of the database's slots pulls the tickets'
//! feeds. A worker looks for a slot after leaving its ticket, and for tickets after giving up its
//! slot, so none is stranded and nobody polls. A lost ticket only delays: its feed is still due.

use daybook_storage::{Condition, Key, Query};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Database, FEEDS, Feed, seconds};
use crate::{Engine, Error, Kind, Result, Stored, records::Record};

const TICKETS_AT_A_TIME: usize = 16;
/// A lease outlasts a query by this, and is renewed once half of it is spent.
const LEASE_MARGIN: SignedDuration = SignedDuration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub(super) struct Ticket {
    database: String,
    due_at: Timestamp,
    feed: String,
}

impl Record for Ticket {
    fn key(&self) -> Key {
        let due = self.due_at.as_second().max(0);
        Key::new(format!("databases/{}/tickets", self.database), format!("{due:012}/{}", self.feed))
    }
}

/// The right to run one query at a time.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Slot {
    database: String,
    number: u32,
    /// On the true clock.
    until: Timestamp,
}

impl Record for Slot {
    fn key(&self) -> Key {
        Key::new(format!("databases/{}/slots", self.database), self.number.to_string())
    }
}

pub(super) struct Turn {
    pub database: Database,
    slot: Stored<Slot>,
}

impl Database {
    pub(super) fn lease(&self) -> SignedDuration {
        seconds(self.connection.timeout_seconds) + LEASE_MARGIN
    }
}

impl Turn {
    /// Makes sure that the slot will outlast the next query.
    pub async fn renew(&mut self, engine: &Engine) -> Result<()> {
        let until = engine.host.clock.true_now() + self.database.lease();
        if until.duration_since(self.slot.until) > LEASE_MARGIN / 2 {
            let renewed = engine.save(Slot { until, ..self.slot.record.clone() }, Some(&self.slot)).await?;
            self.slot = renewed.ok_or_else(taken_over)?;
        }
        Ok(())
    }
}

pub(super) fn taken_over() -> Error {
    Kind::Conflict.because("another worker has taken over")
}

impl Engine {
    pub(crate) async fn pull(&self, feed: &str, deadline: Timestamp) -> Result<()> {
        let Some(due) = self.due_feed(feed).await? else { return Ok(()) };
        let database = self.database_or_only(Some(due.database())).await?.record;
        let ticket =
            Ticket { database: database.database.clone(), due_at: due.due_at, feed: feed.to_owned() };
        let mut transaction = self.transaction();
        transaction.put_if(&ticket, Condition::Always);
        _ = self.commit(transaction).await?;

        while let Some(mut turn) = self.take_slot(&database).await? {
            let served = self.serve_tickets(&mut turn, deadline).await;
            self.remove(&turn.slot).await?;
            served?;
            if self.is_near(deadline) || self.tickets(&database).await?.is_empty() {
                break;
            }
        }
        Ok(())
    }

    async fn due_feed(&self, id: &str) -> Result<Option<Stored<Feed>>> {
        let feed = self.read::<Feed>(&Key::new(FEEDS, id)).await?;
        Ok(feed.filter(|feed| !feed.is_removed && feed.due_at <= self.now()))
    }

    async fn take_slot(&self, database: &Database) -> Result<Option<Turn>> {
        for number in 0..database.connection.queries_max {
            let now = self.host.clock.true_now();
            let slot = Slot { database: database.database.clone(), number, until: now + database.lease() };
            let was = self.read::<Slot>(&slot.key()).await?;
            if was.as_ref().is_none_or(|was| was.until <= now)
                && let Some(slot) = self.save(slot, was.as_ref()).await?
            {
                return Ok(Some(Turn { database: database.clone(), slot }));
            }
        }
        Ok(None)
    }

    /// The longest due come first.
    async fn tickets(&self, database: &Database) -> Result<Vec<Stored<Ticket>>> {
        let partition = format!("databases/{}/tickets", database.database);
        Ok(self
            .read_page(&Query { partition, limit: Some(TICKETS_AT_A_TIME), ..Query::default() })
            .await?
            .items)
    }

    /// Several workers may take one ticket. The feed's lease decides between them.
    async fn serve_tickets(&self, turn: &mut Turn, deadline: Timestamp) -> Result<()> {
        loop {
            let tickets = self.tickets(&turn.database).await?;
            if tickets.is_empty() {
                return Ok(());
            }
            for ticket in tickets {
                turn.renew(self).await?;
                self.remove(&ticket).await?;
                if let Some(feed) =
                    self.due_feed(&ticket.feed).await?.filter(|feed| feed.database() == ticket.database)
                {
                    self.work_on_feed(feed, turn, deadline).await?;
                    if self.is_near(deadline) {
                        return Ok(());
                    }
                }
            }
        }
    }
}
