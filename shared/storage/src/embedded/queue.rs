use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension};

use super::{database::Database, fault::Outcome};
use crate::{Clock, Delivery, Envelope, Lane, Queue, Result, clock::later, lock, queue::Receipt};

/// A visible message has `hidden_until` null, so the index holds those in the order of their turns.
/// Numbers are never reused, or a stale receipt could remove a new message.
pub(super) const SCHEMA: &str = "
    CREATE TABLE messages (
        number INTEGER PRIMARY KEY AUTOINCREMENT, lane TEXT NOT NULL, hidden_until INTEGER,
        group_name TEXT NOT NULL, receive_count INTEGER NOT NULL DEFAULT 0, body TEXT NOT NULL
    );
    CREATE INDEX turns ON messages (lane, hidden_until, group_name);";

const ANY_RECEIVABLE: &str = "
    SELECT 1 FROM messages WHERE lane = ?1 AND hidden_until IS NULL
    UNION ALL SELECT 1 FROM messages WHERE lane = ?1 AND hidden_until <= ?2";
const REVEAL: &str = "UPDATE messages SET hidden_until = NULL WHERE lane = ? AND hidden_until <= ?";
const NEXT: &str = "
    SELECT number, receive_count + 1, group_name, body FROM messages
    WHERE lane = ? AND hidden_until IS NULL AND group_name > ? ORDER BY group_name, number LIMIT 1";
const HIDE: &str = "UPDATE messages SET hidden_until = ?, receive_count = receive_count + 1 WHERE number = ?";

pub(super) struct EmbeddedQueue {
    database: Database,
    clock: Arc<dyn Clock>,
    /// The group that this process served last, in each lane.
    last_groups: [Arc<Mutex<String>>; Lane::ALL.len()],
}

impl EmbeddedQueue {
    pub(super) fn new(database: Database, clock: Arc<dyn Clock>) -> Self {
        Self { database, clock, last_groups: Default::default() }
    }

    /// The true time, since each process may have set its clock differently.
    fn microsecond_in(&self, duration: Duration) -> i64 {
        later(self.clock.true_now(), duration).as_microsecond()
    }
}

/// Takes the oldest message of the group whose turn it is.
fn receive_one(
    connection: &Connection,
    lane: Lane,
    last_group: &mut String,
    hidden_until: i64,
) -> Outcome<Option<Delivery>> {
    let mut next = connection.prepare_cached(NEXT)?;
    for after in [last_group.clone(), String::new()] {
        let row = next.query_row((lane.name(), after), |row| row.try_into()).optional()?;
        if let Some((message, receive_count, group, body)) = row {
            *last_group = group;
            connection.prepare_cached(HIDE)?.execute([hidden_until, message])?;
            return Ok(Some(Receipt { message, receive_count }.deliver(body)));
        }
    }
    Ok(None)
}

#[async_trait]
impl Queue for EmbeddedQueue {
    async fn send(&self, lane: Lane, envelopes: Vec<Envelope>) -> Result<()> {
        let now = self.clock.true_now();
        let send = move |connection: &Connection| {
            let mut insert = connection.prepare_cached(
                "INSERT INTO messages (lane, hidden_until, group_name, body) VALUES (?, ?, ?, ?)",
            )?;
            for Envelope { body, group, delay } in envelopes {
                let hidden_until = (!delay.is_zero()).then(|| later(now, delay).as_microsecond());
                insert.execute((lane.name(), hidden_until, group, body))?;
            }
            Ok(())
        };
        self.database.write(send).await
    }

    async fn receive(&self, lane: Lane, max: usize, visibility: Duration) -> Result<Vec<Delivery>> {
        let (now, hidden_until) = (self.microsecond_in(Duration::ZERO), self.microsecond_in(visibility));
        // Polling an empty lane takes no write lock.
        if !self
            .database
            .read(|connection| connection.prepare_cached(ANY_RECEIVABLE)?.exists((lane.name(), now)))?
        {
            return Ok(Vec::new());
        }
        let last_group = self.last_groups[lane as usize].clone();
        let receive = move |connection: &Connection| {
            connection.prepare_cached(REVEAL)?.execute((lane.name(), now))?;
            let mut last_group = lock(&last_group);
            let next = || receive_one(connection, lane, &mut last_group, hidden_until).transpose();
            std::iter::from_fn(next).take(max).collect()
        };
        self.database.write(receive).await
    }

    async fn acknowledge(&self, _lane: Lane, receipt: &str) -> Result<()> {
        let Receipt { message, receive_count } = Receipt::parse(receipt)?;
        let acknowledge = move |connection: &Connection| {
            let mut delete =
                connection.prepare_cached("DELETE FROM messages WHERE number = ? AND receive_count = ?")?;
            Ok(delete.execute((message, receive_count)).map(drop)?)
        };
        self.database.write(acknowledge).await
    }

    async fn release(&self, _lane: Lane, receipt: &str, delay: Duration) -> Result<()> {
        let Receipt { message, receive_count } = Receipt::parse(receipt)?;
        let hidden_until = self.microsecond_in(delay);
        let release = move |connection: &Connection| {
            let mut update = connection.prepare_cached(
                "UPDATE messages SET hidden_until = ? WHERE number = ? AND receive_count = ?",
            )?;
            Ok(update.execute((hidden_until, message, receive_count)).map(drop)?)
        };
        self.database.write(release).await
    }
}
