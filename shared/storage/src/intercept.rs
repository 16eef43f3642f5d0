//! A back end with something in the way of every call: how tests delay, fail and count calls.

use std::{ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

use crate::{
    Action, Creation, Delivery, DueItem, Envelope, Error, Item, Key, Lane, Link, LinkPurpose, ObjectInfo,
    Objects, Page, Query, Queue, Result, Storage, Table, Written,
    limits::{index_bytes, item_bytes},
};

#[derive(Debug, Clone, Copy)]
pub enum Call<'a> {
    CreateObject(&'a str, &'a Bytes),
    GetObject(&'a str),
    ListObjects(&'a str),
    DeleteObjects(&'a [String]),
    GetItem(&'a Key),
    Query(&'a Query),
    Due,
    Write(&'a [Action]),
    DeleteItems(&'a [Key]),
    Send(Lane, &'a [Envelope]),
    /// Receiving, acknowledging or releasing.
    Consume(Lane),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Proceed,
    Fail,
    /// The call takes effect, and reports a failure.
    LoseReply,
}

#[async_trait]
pub trait Interceptor: Send + Sync {
    /// The call waits for as long as this does.
    async fn before(&self, call: Call<'_>) -> Verdict;

    /// Told the size of the items or the part of an object that a call has read. The reply waits.
    async fn after_read(&self, _call: Call<'_>, _bytes: usize) {}
}

#[async_trait]
impl<Decide: Fn(Call) -> Verdict + Send + Sync> Interceptor for Decide {
    /// Lets other tasks run first, as a real call would.
    async fn before(&self, call: Call<'_>) -> Verdict {
        tokio::task::yield_now().await;
        self(call)
    }
}

impl Storage {
    pub fn intercepted(&self, interceptor: Arc<dyn Interceptor>) -> Self {
        let all = Arc::new(Intercepted { storage: self.clone(), interceptor });
        Self { objects: all.clone(), table: all.clone(), queue: all }
    }
}

struct Intercepted {
    storage: Storage,
    interceptor: Arc<dyn Interceptor>,
}

impl Intercepted {
    async fn pass<T>(&self, call: Call<'_>, work: impl Future<Output = Result<T>>) -> Result<T> {
        match self.interceptor.before(call).await {
            Verdict::Proceed => work.await,
            Verdict::Fail => Err(Error::Failed("the request was lost".to_owned())),
            Verdict::LoseReply => work.await.and(Err(Error::Failed("the reply was lost".to_owned()))),
        }
    }

    async fn read<T: Sync>(
        &self,
        call: Call<'_>,
        work: impl Future<Output = Result<T>>,
        bytes_of: fn(&T) -> usize,
    ) -> Result<T> {
        let reply = self.pass(call, work).await?;
        self.interceptor.after_read(call, bytes_of(&reply)).await;
        Ok(reply)
    }
}

fn object_bytes(object: &Option<Bytes>) -> usize {
    object.as_ref().map_or(0, Bytes::len)
}

#[async_trait]
impl Objects for Intercepted {
    async fn create(&self, key: &str, bytes: Bytes) -> Result<Creation> {
        self.pass(Call::CreateObject(key, &bytes), self.storage.objects.create(key, bytes.clone())).await
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.read(Call::GetObject(key), self.storage.objects.get(key), object_bytes).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.read(Call::GetObject(key), self.storage.objects.get_range(key, range), object_bytes).await
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Page<ObjectInfo>> {
        self.pass(Call::ListObjects(prefix), self.storage.objects.list(prefix, after)).await
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        self.pass(Call::DeleteObjects(keys), self.storage.objects.delete(keys)).await
    }

    async fn link(&self, key: &str, purpose: LinkPurpose, lifetime: Duration) -> Result<Option<Link>> {
        self.storage.objects.link(key, purpose, lifetime).await
    }
}

#[async_trait]
impl Table for Intercepted {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        self.read(Call::GetItem(key), self.storage.table.get(key), |item| item.as_ref().map_or(0, item_bytes))
            .await
    }

    async fn query(&self, query: &Query) -> Result<Page<Item>> {
        self.read(Call::Query(query), self.storage.table.query(query), |page| {
            page.items.iter().map(item_bytes).sum()
        })
        .await
    }

    async fn due(&self, partition: u8, until: Timestamp, after: Option<&str>) -> Result<Page<DueItem>> {
        let bytes_of =
            |page: &Page<DueItem>| page.items.iter().map(|item| index_bytes(&item.key, &item.due)).sum();
        self.read(Call::Due, self.storage.table.due(partition, until, after), bytes_of).await
    }

    async fn write(&self, actions: Vec<Action>) -> Result<Written> {
        self.pass(Call::Write(&actions), self.storage.table.write(actions.clone())).await
    }

    async fn delete(&self, keys: &[Key]) -> Result<()> {
        self.pass(Call::DeleteItems(keys), self.storage.table.delete(keys)).await
    }
}

#[async_trait]
impl Queue for Intercepted {
    async fn send(&self, lane: Lane, envelopes: Vec<Envelope>) -> Result<()> {
        self.pass(Call::Send(lane, &envelopes), self.storage.queue.send(lane, envelopes.clone())).await
    }

    async fn receive(&self, lane: Lane, max: usize, visibility: Duration) -> Result<Vec<Delivery>> {
        self.pass(Call::Consume(lane), self.storage.queue.receive(lane, max, visibility)).await
    }

    async fn acknowledge(&self, lane: Lane, receipt: &str) -> Result<()> {
        self.pass(Call::Consume(lane), self.storage.queue.acknowledge(lane, receipt)).await
    }

    async fn release(&self, lane: Lane, receipt: &str, delay: Duration) -> Result<()> {
        self.pass(Call::Consume(lane), self.storage.queue.release(lane, receipt, delay)).await
    }
}
