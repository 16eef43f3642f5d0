use std::{collections::BTreeMap, ops::Bound, sync::Mutex};

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{
    Action, DueItem, DuePlace, Error, Item, Key, Page, Query, Result, Table, Written, limits, lock, paging,
};

#[derive(Default)]
pub(super) struct MemoryTable(Mutex<Items>);

#[derive(Default)]
struct Items {
    partitions: BTreeMap<String, BTreeMap<Vec<u8>, Item>>,
    index: BTreeMap<u8, BTreeMap<DuePlace, DueItem>>,
}

fn indexed(item: &Item) -> Option<DueItem> {
    item.due.clone().map(|due| DueItem { key: item.key.clone(), due })
}

impl Items {
    fn get(&self, key: &Key) -> Option<&Item> {
        self.partitions.get(&key.partition)?.get(key.sort.as_bytes())
    }

    fn put(&mut self, mut item: Item) {
        self.delete(&item.key);
        if let Some(due) = &mut item.due {
            due.at = Timestamp::from_microsecond(due.at.as_microsecond()).unwrap_or(due.at);
        }
        if let Some(entry) = indexed(&item) {
            self.index.entry(entry.due.partition).or_default().insert(entry.place(), entry);
        }
        self.partitions
            .entry(item.key.partition.clone())
            .or_default()
            .insert(item.key.sort.clone().into(), item);
    }

    fn delete(&mut self, key: &Key) {
        let deleted =
            self.partitions.get_mut(&key.partition).and_then(|items| items.remove(key.sort.as_bytes()));
        if let Some(entry) = deleted.as_ref().and_then(indexed) {
            self.index.entry(entry.due.partition).or_default().remove(&entry.place());
        }
    }
}

#[async_trait]
impl Table for MemoryTable {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        Ok(lock(&self.0).get(key).cloned())
    }

    async fn query(&self, query: &Query) -> Result<Page<Item>> {
        let items = lock(&self.0);
        let partition = items.partitions.get(&query.partition).into_iter();
        let found =
            partition.flat_map(|items| items.range(query.key_range())).map(|(_, item)| Ok(item.clone()));
        if query.descending {
            paging::page(found.rev(), query.limit)
        } else {
            paging::page(found, query.limit)
        }
    }

    async fn due(&self, partition: u8, until: Timestamp, after: Option<&str>) -> Result<Page<DueItem>> {
        let start = after.map(DuePlace::from_cursor).transpose()?.map_or(Bound::Unbounded, Bound::Excluded);
        let mut items = lock(&self.0);
        let entries = items.index.entry(partition).or_default().range((start, Bound::Unbounded));
        let due = entries.map(|(_, entry)| entry).take_while(|entry| entry.due.at <= until);
        paging::page(due.cloned().map(Ok::<_, Error>), Some(limits::PAGE_KEYS))
    }

    async fn write(&self, actions: Vec<Action>) -> Result<Written> {
        let mut items = lock(&self.0);
        if !actions
            .iter()
            .all(|action| action.condition().holds(items.get(action.key()).map(|item| item.tag)))
        {
            return Ok(Written::Refused);
        }
        for action in actions {
            match action {
                Action::Put(item, _) => items.put(item),
                Action::Delete(key, _) => items.delete(&key),
                Action::Check(..) => {}
            }
        }
        Ok(Written::Committed)
    }

    async fn delete(&self, keys: &[Key]) -> Result<()> {
        let mut items = lock(&self.0);
        keys.iter().for_each(|key| items.delete(key));
        Ok(())
    }
}
