//! Refuses what AWS would refuse, before any back end sees it.

use std::{collections::BTreeSet, fmt::Display, ops::Range, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

use crate::{
    Action, Condition, Creation, Delivery, DueItem, Envelope, Error, Item, Key, Lane, Link, LinkPurpose,
    ObjectInfo, Objects, Page, Query, Queue, Result, Table, Written, limits, paging,
};

pub(crate) struct Checked<Backend>(pub Backend);

fn require(holds: bool, rule: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(rule.to_owned())) }
}

fn at_most<T: PartialOrd + Display>(what: &str, actual: T, limit: T) -> Result<()> {
    if actual <= limit {
        Ok(())
    } else {
        Err(Error::Invalid(format!("{actual} {what}; the limit is {limit}")))
    }
}

fn check_text(what: &str, text: &str, limit: usize) -> Result<()> {
    if text.is_empty() {
        return Err(Error::Invalid(format!("no {what}")));
    }
    at_most(what, text.len(), limit)
}

fn check_seconds(what: &str, duration: Duration, limit: Duration) -> Result<()> {
    require(duration.subsec_nanos() == 0, "delays, visibilities and lifetimes are whole seconds")?;
    at_most(what, duration.as_secs(), limit.as_secs())
}

fn check_object_key(key: &str) -> Result<()> {
    check_text("bytes in an object's key", key, limits::OBJECT_KEY_BYTES)
}

fn check_partition(partition: &str) -> Result<()> {
    check_text("bytes in a partition key", partition, limits::PARTITION_KEY_BYTES)
}

fn check_sort(sort: &str) -> Result<()> {
    check_text("bytes in a sort key", sort, limits::SORT_KEY_BYTES)
}

fn check_key(key: &Key) -> Result<()> {
    check_partition(&key.partition)?;
    check_sort(&key.sort)
}

fn check_transaction(actions: &[Action]) -> Result<()> {
    require(!actions.is_empty(), "a transaction needs an action")?;
    at_most("actions in a transaction", actions.len(), limits::TRANSACTION_ACTIONS)?;
    let mut keys = BTreeSet::new();
    let mut bytes = 0;
    for action in actions {
        check_key(action.key())?;
        require(keys.insert(action.key()), "a transaction may name an item only once")?;
        require(!matches!(action, Action::Check(_, Condition::Always)), "a check needs a condition")?;
        if let Action::Put(item, _) = action {
            at_most("bytes in an item", limits::item_bytes(item), limits::ITEM_BYTES)?;
            bytes += limits::item_bytes(item);
        }
    }
    at_most("bytes in a transaction", bytes, limits::TRANSACTION_BYTES)
}

fn check_envelope(Envelope { body, group, delay }: &Envelope) -> Result<()> {
    let is_xml = |character| matches!(character, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    check_text("bytes in a message", body, limits::MESSAGE_BYTES)?;
    require(body.chars().all(is_xml), "a message may not hold control characters")?;
    check_text("bytes in a message's group", group, limits::GROUP_BYTES)?;
    require(group.bytes().all(|byte| byte.is_ascii_graphic()), "a group is ASCII without spaces")?;
    check_seconds("seconds of delay", *delay, limits::DELAY)
}

#[async_trait]
impl<Backend: Objects> Objects for Checked<Backend> {
    async fn create(&self, key: &str, bytes: Bytes) -> Result<Creation> {
        check_object_key(key)?;
        at_most("bytes in an object", bytes.len() as u64, limits::OBJECT_BYTES)?;
        self.0.create(key, bytes).await
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        check_object_key(key)?;
        self.0.get(key).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        check_object_key(key)?;
        self.0.get_range(key, range).await
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Page<ObjectInfo>> {
        at_most("bytes in a prefix", prefix.len(), limits::OBJECT_KEY_BYTES)?;
        if paging::key_range(prefix, after, false).is_empty() {
            return Ok(Page { items: Vec::new(), next: None });
        }
        self.0.list(prefix, after).await
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        keys.iter().try_for_each(|key| check_object_key(key))?;
        if keys.is_empty() { Ok(()) } else { self.0.delete(keys).await }
    }

    async fn link(&self, key: &str, purpose: LinkPurpose, lifetime: Duration) -> Result<Option<Link>> {
        check_object_key(key)?;
        check_seconds("seconds in a link's lifetime", lifetime, limits::LINK_LIFETIME)?;
        if let LinkPurpose::Download { content_disposition, content_type } = &purpose {
            require(content_disposition.is_ascii() && content_type.is_ascii(), "a link's headers are ASCII")?;
        }
        self.0.link(key, purpose, lifetime).await
    }
}

#[async_trait]
impl<Backend: Table> Table for Checked<Backend> {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        check_key(key)?;
        self.0.get(key).await
    }

    async fn query(&self, query: &Query) -> Result<Page<Item>> {
        check_partition(&query.partition)?;
        at_most("bytes in a prefix", query.prefix.len(), limits::SORT_KEY_BYTES)?;
        query.after.as_deref().map(check_sort).transpose()?;
        require(query.limit != Some(0), "a page holds at least one item")?;
        if query.key_range().is_empty() {
            return Ok(Page { items: Vec::new(), next: None });
        }
        self.0.query(query).await
    }

    async fn due(&self, partition: u8, until: Timestamp, after: Option<&str>) -> Result<Page<DueItem>> {
        self.0.due(partition, until, after).await
    }

    async fn write(&self, actions: Vec<Action>) -> Result<Written> {
        check_transaction(&actions)?;
        self.0.write(actions).await
    }

    async fn delete(&self, keys: &[Key]) -> Result<()> {
        keys.iter().try_for_each(check_key)?;
        if keys.is_empty() { Ok(()) } else { self.0.delete(keys).await }
    }
}

#[async_trait]
impl<Backend: Queue> Queue for Checked<Backend> {
    async fn send(&self, lane: Lane, envelopes: Vec<Envelope>) -> Result<()> {
        envelopes.iter().try_for_each(check_envelope)?;
        self.0.send(lane, envelopes).await
    }

    async fn receive(&self, lane: Lane, max: usize, visibility: Duration) -> Result<Vec<Delivery>> {
        require(max > 0, "a receiver asks for at least one message")?;
        at_most("messages in one request", max, limits::MESSAGE_BATCH)?;
        check_seconds("seconds of visibility", visibility, limits::VISIBILITY)?;
        self.0.receive(lane, max, visibility).await
    }

    async fn acknowledge(&self, lane: Lane, receipt: &str) -> Result<()> {
        self.0.acknowledge(lane, receipt).await
    }

    async fn release(&self, lane: Lane, receipt: &str, delay: Duration) -> Result<()> {
        check_seconds("seconds of visibility", delay, limits::VISIBILITY)?;
        self.0.release(lane, receipt, delay).await
    }
}
