use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

use crate::{Error, Page, Result};

/// Small items with conditional writes, as in DynamoDB. Reads are consistent, except [`Table::due`].
#[async_trait]
pub trait Table: Send + Sync {
    async fn get(&self, key: &Key) -> Result<Option<Item>>;

    /// Items of one partition, in the byte order of their sort keys. The cursor is a sort key.
    /// A page is no snapshot: it may show part of a transaction.
    async fn query(&self, query: &Query) -> Result<Page<Item>>;

    /// Items of one index partition that are due by `until`, earliest first. The index may lag.
    async fn due(&self, partition: u8, until: Timestamp, after: Option<&str>) -> Result<Page<DueItem>>;

    /// Applies all of the actions durably, or none. Each item may be named only once.
    ///
    /// A back end that retries can be refused by its own first try: compare tags to find out.
    async fn write(&self, actions: Vec<Action>) -> Result<Written>;

    /// Deletes any number of items, without conditions and not atomically.
    async fn delete(&self, keys: &[Key]) -> Result<()>;
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub partition: String,
    pub sort: String,
}

impl Key {
    pub fn new(partition: impl Into<String>, sort: impl Into<String>) -> Self {
        Self { partition: partition.into(), sort: sort.into() }
    }
}

/// Names the write that last put an item. Each write draws a new one at random.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tag(pub u64);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Item {
    pub key: Key,
    pub tag: Tag,
    pub body: Bytes,
    /// Only items with unfinished work have this, which keeps the index sparse.
    pub due: Option<Due>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Due {
    pub partition: u8,
    /// Kept to the microsecond.
    pub at: Timestamp,
    /// What to do then. The index carries it, so that finding work takes no further read.
    pub work: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DueItem {
    pub key: Key,
    pub due: Due,
}

/// A place in an index partition. As text, it is the cursor of [`Table::due`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct DuePlace {
    pub microsecond: i64,
    pub key: Key,
}

impl DuePlace {
    pub fn to_cursor(&self) -> String {
        let Key { partition, sort } = &self.key;
        format!("{} {} {partition}{sort}", self.microsecond, partition.len())
    }

    pub fn from_cursor(cursor: &str) -> Result<Self> {
        let parse = || {
            let (microsecond, rest) = cursor.split_once(' ')?;
            let (partition_length, key) = rest.split_once(' ')?;
            let (partition, sort) = key.split_at_checked(partition_length.parse().ok()?)?;
            Some(Self { microsecond: microsecond.parse().ok()?, key: Key::new(partition, sort) })
        };
        parse().ok_or_else(|| Error::Invalid(format!("{cursor:?} is no cursor of the index")))
    }
}

impl DueItem {
    pub(crate) fn place(&self) -> DuePlace {
        DuePlace { microsecond: self.due.at.as_microsecond(), key: self.key.clone() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Query {
    pub partition: String,
    /// Only sort keys that start with this.
    pub prefix: String,
    /// Only sort keys past this one, in the direction of the query.
    pub after: Option<String>,
    pub descending: bool,
    /// The most items in a page, which also ends at 1 MB.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Always,
    Absent,
    Tagged(Tag),
}

impl Condition {
    pub(crate) fn holds(self, current: Option<Tag>) -> bool {
        match self {
            Self::Always => true,
            Self::Absent => current.is_none(),
            Self::Tagged(tag) => current == Some(tag),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Put(Item, Condition),
    Delete(Key, Condition),
    Check(Key, Condition),
}

impl Action {
    pub fn key(&self) -> &Key {
        match self {
            Self::Put(Item { key, .. }, _) | Self::Delete(key, _) | Self::Check(key, _) => key,
        }
    }

    pub fn condition(&self) -> Condition {
        match self {
            Self::Put(_, condition) | Self::Delete(_, condition) | Self::Check(_, condition) => *condition,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Written {
    Committed,
    /// A condition did not hold, and nothing was written.
    Refused,
}
