use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{database::Database, fault::Outcome};
use crate::{
    Action, Condition, Due, DueItem, DuePlace, Item, Key, Page, Query, Result, Table, Tag, Written, limits,
    paging,
};

/// Sort keys are blobs, so that they compare with the bounds of a prefix, which are not text.
pub(super) const SCHEMA: &str = "
    CREATE TABLE items (
        partition TEXT NOT NULL, sort BLOB NOT NULL, tag INTEGER NOT NULL,
        due_partition INTEGER, due_at INTEGER, due_work TEXT, body BLOB NOT NULL,
        UNIQUE (partition, sort)
    );
    CREATE INDEX due ON items (due_partition, due_at, partition, sort) WHERE due_partition IS NOT NULL;";

/// The columns in the order that the decoders below expect.
macro_rules! select {
    ($rest:literal) => {
        concat!("SELECT partition, CAST(sort AS TEXT), due_partition, due_at, due_work", $rest)
    };
}

const GET: &str = select!(", tag, body FROM items WHERE partition = ? AND sort = ?");
const ASCENDING: &str =
    select!(", tag, body FROM items WHERE partition = ? AND sort >= ? AND sort < ? ORDER BY sort");
const DESCENDING: &str =
    select!(", tag, body FROM items WHERE partition = ? AND sort >= ? AND sort < ? ORDER BY sort DESC");
const DUE: &str = select!(
    " FROM items WHERE due_partition = ? AND (due_at, partition, sort) > (?, ?, ?) AND due_at <= ?
      ORDER BY due_at, partition, sort"
);

pub(super) struct EmbeddedTable(pub Arc<Database>);

fn decode_key(row: &Row) -> rusqlite::Result<Key> {
    Ok(Key { partition: row.get(0)?, sort: row.get(1)? })
}

fn decode_due(row: &Row) -> rusqlite::Result<Due> {
    let microsecond = row.get(3)?;
    let out_of_range = |_| rusqlite::Error::IntegralValueOutOfRange(3, microsecond);
    Ok(Due {
        partition: row.get(2)?,
        at: Timestamp::from_microsecond(microsecond).map_err(out_of_range)?,
        work: row.get(4)?,
    })
}

fn decode_tag(tag: i64) -> Tag {
    Tag(tag.cast_unsigned())
}

fn decode_item(row: &Row) -> rusqlite::Result<Item> {
    Ok(Item {
        key: decode_key(row)?,
        due: row.get::<_, Option<u8>>(2)?.map(|_| decode_due(row)).transpose()?,
        tag: decode_tag(row.get(5)?),
        body: row.get::<_, Vec<u8>>(6)?.into(),
    })
}

fn bind(key: &Key) -> (&str, &[u8]) {
    (&key.partition, key.sort.as_bytes())
}

fn holds(connection: &Connection, action: &Action) -> rusqlite::Result<bool> {
    if action.condition() == Condition::Always {
        return Ok(true);
    }
    let mut select = connection.prepare_cached("SELECT tag FROM items WHERE partition = ? AND sort = ?")?;
    let tag = select.query_row(bind(action.key()), |row| row.get(0)).optional()?;
    Ok(action.condition().holds(tag.map(decode_tag)))
}

fn put(connection: &Connection, Item { key, tag, body, due }: &Item) -> rusqlite::Result<()> {
    let mut put = connection.prepare_cached(
        "INSERT INTO items VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
         ON CONFLICT DO UPDATE SET tag = ?3, due_partition = ?4, due_at = ?5, due_work = ?6, body = ?7",
    )?;
    let (partition, sort) = bind(key);
    let due = due.as_ref();
    put.execute(params![
        partition,
        sort,
        tag.0.cast_signed(),
        due.map(|due| due.partition),
        due.map(|due| due.at.as_microsecond()),
        due.map(|due| &due.work),
        &body[..],
    ])?;
    Ok(())
}

fn delete(connection: &Connection, key: &Key) -> rusqlite::Result<()> {
    connection.prepare_cached("DELETE FROM items WHERE partition = ? AND sort = ?")?.execute(bind(key))?;
    Ok(())
}

/// Conditions come first, so that a refusal has nothing to undo in the commit that it shares.
fn transact(connection: &Connection, actions: &[Action]) -> Outcome<Written> {
    for action in actions {
        if !holds(connection, action)? {
            return Ok(Written::Refused);
        }
    }
    for action in actions {
        match action {
            Action::Put(item, _) => put(connection, item)?,
            Action::Delete(key, _) => delete(connection, key)?,
            Action::Check(..) => {}
        }
    }
    Ok(Written::Committed)
}

#[async_trait]
impl Table for EmbeddedTable {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        self.0.read(|connection| connection.prepare_cached(GET)?.query_row(bind(key), decode_item).optional())
    }

    async fn query(&self, query: &Query) -> Result<Page<Item>> {
        let sorts = query.key_range();
        self.0.read(|connection| {
            let mut select =
                connection.prepare_cached(if query.descending { DESCENDING } else { ASCENDING })?;
            paging::page(
                select.query_map((&query.partition, sorts.start, sorts.end), decode_item)?,
                query.limit,
            )
        })
    }

    async fn due(&self, partition: u8, until: Timestamp, after: Option<&str>) -> Result<Page<DueItem>> {
        let start = || Ok(DuePlace { microsecond: i64::MIN, key: Key::new("", "") });
        let after = after.map_or_else(start, DuePlace::from_cursor)?;
        let (after_partition, after_sort) = bind(&after.key);
        self.0.read(|connection| {
            let mut select = connection.prepare_cached(DUE)?;
            let bounds = (partition, after.microsecond, after_partition, after_sort, until.as_microsecond());
            let due = select
                .query_map(bounds, |row| Ok(DueItem { key: decode_key(row)?, due: decode_due(row)? }))?;
            paging::page(due, Some(limits::PAGE_KEYS))
        })
    }

    async fn write(&self, actions: Vec<Action>) -> Result<Written> {
        self.0.write(move |connection| transact(connection, &actions)).await
    }

    async fn delete(&self, keys: &[Key]) -> Result<()> {
        let keys = keys.to_vec();
        self.0.write(move |connection| Ok(keys.iter().try_for_each(|key| delete(connection, key))?)).await
    }
}
