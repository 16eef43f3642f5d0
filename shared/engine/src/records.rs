//! Typed items, and the one commit protocol that every conditional write goes through.

mod types;

use std::ops::Deref;

use daybook_storage::{Action, Condition, Due, Item, Key, Page, Query, Tag, Written};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use types::RecordType;

use crate::{
    Engine, Message, Result,
    check::Reference,
    cleaning::is_deleted_with_its_tenant,
    encoding,
    runs::{Slot, Watch},
};

/// Holds the runs that are late, slow, waiting or failed. Other work is spread from 1 on.
pub(crate) const TROUBLE_PARTITION: u8 = 0;

/// A due time that has passed however any clock is set.
pub(crate) const AT_ONCE: Timestamp = Timestamp::UNIX_EPOCH;

/// A value that is kept as one item of the table.
pub(crate) trait Record: Serialize + DeserializeOwned {
    fn key(&self) -> Key;

    /// While the record stands for unfinished work: when the tick should resume it, and how.
    fn due(&self) -> Option<(Timestamp, Message)> {
        None
    }

    fn watch(&self) -> Option<Watch> {
        None
    }

    fn slots(&self) -> Vec<Slot> {
        Vec::new()
    }

    /// What a check should find, besides the item itself.
    fn references(&self) -> Vec<Reference> {
        Vec::new()
    }
}

/// What the index carries for a due item.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Work {
    pub(crate) message: Message,
    pub(crate) written_at: Timestamp,
    /// Tells one write of the item from the next.
    tag: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) watch: Option<Watch>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) slots: Vec<Slot>,
}

impl Work {
    fn is_troubled(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.is_troubled)
    }

    /// Where an index of that many partitions lists the item with that key.
    fn partition(&self, key: &Key, partitions: u8) -> u8 {
        match self.is_troubled() {
            true => TROUBLE_PARTITION,
            false => 1 + (xxh3_64(key.partition.as_bytes()) % u64::from(partitions)) as u8,
        }
    }
}

/// What errors call an item.
pub(crate) fn name_of(key: &Key) -> String {
    format!("item {}/{}", key.partition, key.sort)
}

/// A record as it was read. Writes can be made conditional on its still being so.
#[derive(Debug, Clone)]
pub struct Stored<R> {
    pub record: R,
    pub(crate) tag: Tag,
}

impl<R> Deref for Stored<R> {
    type Target = R;

    fn deref(&self) -> &R {
        &self.record
    }
}

impl<R: DeserializeOwned> Stored<R> {
    pub(crate) fn decode(item: &Item) -> Result<Self> {
        Ok(Self { record: encoding::from_bytes(&name_of(&item.key), &item.body)?, tag: item.tag })
    }
}

/// Writes that take effect together or not at all.
#[must_use]
pub(crate) struct Transaction {
    tag: Tag,
    now: Timestamp,
    index_partitions: u8,
    actions: Vec<Action>,
}

/// Losing a race is an outcome, not an error. The loser reads again and decides again, and must
/// allow for finding its own write there: one that landed, lost its reply, and was overwritten.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(crate) enum Race {
    Won,
    Lost,
}

fn as_read<R>(was: Option<&Stored<R>>) -> Condition {
    was.map_or(Condition::Absent, |was| Condition::Tagged(was.tag))
}

impl Transaction {
    /// Puts the record if its item is as it was read: `None` means that there was none.
    pub(crate) fn put<R: Record>(&mut self, record: &R, was: Option<&Stored<R>>) {
        self.put_if(record, as_read(was));
    }

    pub(crate) fn put_if<R: Record>(&mut self, record: &R, condition: Condition) {
        let key = record.key();
        debug_assert!(
            is_deleted_with_its_tenant(&key.partition),
            "list {} in cleaning/deletion.rs",
            key.partition
        );
        debug_assert_eq!(
            RecordType::at(&key).map(|(listed, _)| listed.name()),
            Some(std::any::type_name::<R>()),
            "list the record of {key:?} in its module's `RECORDS`"
        );
        let due = record.due().map(|(at, message)| {
            let work = Work {
                message,
                written_at: self.now,
                tag: self.tag.0,
                watch: record.watch(),
                slots: record.slots(),
            };
            Due { partition: work.partition(&key, self.index_partitions), at, work: encoding::to_text(&work) }
        });
        self.actions
            .push(Action::Put(Item { key, tag: self.tag, body: encoding::to_bytes(record), due }, condition));
    }

    /// Requires that the item is still as it was read.
    pub(crate) fn check<R: Record>(&mut self, was: &Stored<R>) {
        self.check_at(was.key(), Some(was));
    }

    /// The same, where `None` means that there was no item.
    pub(crate) fn check_at<R>(&mut self, key: Key, was: Option<&Stored<R>>) {
        self.actions.push(Action::Check(key, as_read(was)));
    }

    /// Requires that there is still no such item.
    pub(crate) fn check_absent(&mut self, key: Key) {
        self.check_at::<()>(key, None);
    }

    pub(crate) fn delete<R: Record>(&mut self, was: &Stored<R>) {
        self.actions.push(Action::Delete(was.key(), Condition::Tagged(was.tag)));
    }

    pub(crate) fn delete_whatever_is_at(&mut self, key: Key) {
        self.actions.push(Action::Delete(key, Condition::Always));
    }

    /// The record as it stands once this transaction, which puts it, has won.
    pub(crate) fn stored<R>(&self, record: R) -> Stored<R> {
        Stored { record, tag: self.tag }
    }
}

impl Engine {
    pub(crate) async fn read<R: Record>(&self, key: &Key) -> Result<Option<Stored<R>>> {
        self.storage.table.get(key).await?.as_ref().map(Stored::decode).transpose()
    }

    pub(crate) async fn read_page<R: Record>(&self, query: &Query) -> Result<Page<Stored<R>>> {
        let page = self.storage.table.query(query).await?;
        Ok(Page { items: page.items.iter().map(Stored::decode).collect::<Result<_>>()?, next: page.next })
    }

    /// Every record of a partition whose sort key starts with `prefix`.
    pub(crate) async fn read_all<R: Record>(&self, partition: &str, prefix: &str) -> Result<Vec<Stored<R>>> {
        self.map_items(partition, prefix, |item| Stored::decode(&item)).await
    }

    pub(crate) async fn keys_in(&self, partition: &str) -> Result<Vec<Key>> {
        self.map_items(partition, "", |item| Ok(item.key)).await
    }

    async fn map_items<T>(
        &self,
        partition: &str,
        prefix: &str,
        map: fn(Item) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut query =
            Query { partition: partition.to_owned(), prefix: prefix.to_owned(), ..Query::default() };
        let mut mapped = Vec::new();
        loop {
            let page = self.storage.table.query(&query).await?;
            for item in page.items {
                mapped.push(map(item)?);
            }
            query.after = page.next;
            if query.after.is_none() {
                return Ok(mapped);
            }
        }
    }

    pub(crate) fn transaction(&self) -> Transaction {
        let (tag, index_partitions) = (Tag(self.host.random.next_u64()), self.settings.index_partitions);
        Transaction { tag, now: self.now(), index_partitions, actions: Vec::new() }
    }

    /// Writes one record if its item is as it was read. Nothing comes back if that race was lost.
    pub(crate) async fn save<R: Record>(
        &self,
        record: R,
        was: Option<&Stored<R>>,
    ) -> Result<Option<Stored<R>>> {
        let mut transaction = self.transaction();
        transaction.put(&record, was);
        let stored = transaction.stored(record);
        Ok((self.commit(transaction).await? == Race::Won).then_some(stored))
    }

    /// Puts one record, whatever was there.
    pub(crate) async fn overwrite<R: Record>(&self, record: &R) -> Result<()> {
        let mut attempts = self.host.attempts("writing");
        loop {
            let mut transaction = self.transaction();
            transaction.put_if(record, Condition::Always);
            match self.commit(transaction).await? {
                Race::Won => return Ok(()),
                Race::Lost => attempts.lost().await?,
            }
        }
    }

    /// Deletes one record, unless it has been written again since it was read.
    pub(crate) async fn remove<R: Record>(&self, was: &Stored<R>) -> Result<()> {
        let mut transaction = self.transaction();
        transaction.delete(was);
        self.commit(transaction).await.map(drop)
    }

    /// After a refusal or a failure it reads back, since the write may have been this one's own.
    pub(crate) async fn commit(&self, transaction: Transaction) -> Result<Race> {
        let Transaction { tag, actions, .. } = transaction;
        let first_put = actions.iter().find_map(|action| match action {
            Action::Put(item, _) => Some(item.key.clone()),
            _ => None,
        });
        let written = self.storage.table.write(actions).await;
        if matches!(written, Ok(Written::Committed)) {
            return Ok(Race::Won);
        }
        if let Some(key) = first_put
            && self.storage.table.get(&key).await?.is_some_and(|item| item.tag == tag)
        {
            return Ok(Race::Won);
        }
        Ok(written.map(|_refused| Race::Lost)?)
    }
}
