//! The way from one process to storage, on which every call takes time and may go wrong.

use std::{ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use daybook_storage::{
    Action, Creation, Delivery, DueItem, DuePlace, Envelope, Error, Item, Key, Lane, ObjectInfo, Objects,
    Page, Query, Queue, Result, Table, Written,
};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::Notify;

use super::{Errand, World, at_once};
use crate::{
    Promise, Shared,
    faults::Fault,
    time::{HOUR, MILLISECOND, MINUTE, SECOND},
};

/// How long after its failure a write may still take effect. A process that sleeps makes later ones.
pub const LATE_EFFECT_MAX: SignedDuration = SignedDuration::from_mins(15);

pub(super) struct Wire {
    world: Arc<World>,
    errand: Shared<Arc<Errand>>,
    asleep_until: Shared<Option<Timestamp>>,
    killed: Notify,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    /// It adds an object or a message.
    Add,
    /// It changes the table, or deletes.
    Write,
}

fn failed<T>(how: &str) -> Result<T> {
    Err(Error::Failed(how.to_owned()))
}

impl Wire {
    pub fn new(world: &Arc<World>) -> Self {
        let (errand, asleep_until, killed) = Default::default();
        Self { world: world.clone(), errand, asleep_until, killed }
    }

    pub fn begin(&self, errand: Errand) {
        (*self.errand.lock(), *self.asleep_until.lock()) = (Arc::new(errand), None);
    }

    pub fn has_slept(&self) -> bool {
        self.asleep_until.lock().is_some()
    }

    pub async fn death(&self) {
        self.killed.notified().await;
    }

    /// `effect` is what the call does once it reaches storage.
    async fn call<T: Send>(
        &self,
        access: Access,
        effect: impl FnOnce(&Arc<World>, &Errand) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (world, errand) = (&self.world, self.errand.lock().clone());
        self.travel(access).await;
        if world.is_throttling() {
            return Err(Error::Busy("the request was throttled".to_owned()));
        }
        if world.strikes(Fault::Failure) {
            return failed("the request was lost");
        }
        if access != Access::Read && world.strikes(Fault::LateEffect) {
            let delay = world.dice.up_to_one_of(&[MILLISECOND * 50, SECOND * 5, LATE_EFFECT_MAX]);
            let (world, arrival) = (world.clone(), world.time.sleep(delay));
            self.world.time.spawn(async move {
                arrival.await;
                _ = effect(&world, &errand);
            });
            return failed("the request timed out");
        }
        let result = effect(world, &errand);
        if let Err(Error::Invalid(why)) = &result {
            world.require(false, Promise::AwsLimitsHold, format_args!("{why}"));
        }
        // Stopping after a call as well as before one, it reads the clock on either side of a sleep.
        if world.dice.one_in(16) {
            self.travel(Access::Write).await;
        }
        if world.strikes(Fault::LostReply) { failed("the reply was lost") } else { result }
    }

    async fn travel(&self, access: Access) {
        let World { dice, time, .. } = &*self.world;
        if self.world.strikes(Fault::Kill) {
            self.killed.notify_one();
            return std::future::pending().await;
        }
        // A sleep does its worst between deciding and writing.
        if access == Access::Write && !self.has_slept() {
            let sleeps = [(Fault::Sleep, MINUTE * 5, HOUR), (Fault::LongSleep, HOUR * 7, HOUR * 25)];
            if let Some((_, least, more)) = sleeps.into_iter().find(|(fault, ..)| self.world.strikes(*fault))
            {
                *self.asleep_until.lock() = Some(time.now() + least + dice.up_to(more));
            }
        }
        let longest = if self.world.strikes(Fault::SlowCall) { SECOND * 3 } else { MILLISECOND * 20 };
        let waking = self.asleep_until.lock().unwrap_or_default().max(time.now());
        let (is_asleep, sweeps) = (waking > time.now(), self.world.records.lock().sweeps);
        time.sleep_until(waking + dice.up_to(longest)).await;
        if is_asleep && self.world.records.lock().sweeps > sweeps {
            self.world.count("calls that slept through a lease and a clean-up");
        }
    }

    /// Of many keys or messages, those that the call gets to, and whether that is all of them.
    fn share_of<T: Clone>(&self, all: &[T]) -> (Vec<T>, Result<()>) {
        if all.len() > 1 && self.world.strikes(Fault::PartialBatch) {
            let some = all.iter().filter(|_| self.world.dice.one_in(2)).cloned().collect();
            return (some, failed("part of the request failed"));
        }
        (all.to_vec(), Ok(()))
    }

    fn shortened<T>(&self, mut page: Page<T>, after: Option<&str>, cursor: impl Fn(&T) -> String) -> Page<T> {
        if !page.items.is_empty() && self.world.strikes(Fault::ShortPage) {
            let fewest = usize::from(after.is_none());
            page.items.truncate(fewest + self.world.dice.below(page.items.len()));
            page.next = page.items.last().map(cursor).or(after.map(str::to_owned));
        }
        page
    }

    fn touch(&self, key: &str) {
        let errand = self.errand.lock().clone();
        self.world.trace(format_args!("#{} asks for {key}", errand.number));
        self.world.judge(errand.may_touch(key));
    }
}

impl World {
    fn is_throttling(&self) -> bool {
        if self.strikes(Fault::Throttling) {
            *self.throttled_until.lock() = self.now() + self.dice.up_to_one_of(&[SECOND, MINUTE * 5]);
        }
        self.now() < *self.throttled_until.lock() && !self.dice.one_in(3)
    }

    fn corrupt(&self, key: &str, bytes: &Bytes) -> Result<()> {
        let mut bytes = bytes.to_vec();
        let place = self.dice.below(bytes.len());
        match self.dice.one_in(4) {
            true => bytes.truncate(place),
            false => bytes[place] ^= 1 << self.dice.below(8),
        }
        at_once(self.store.objects.delete(&[key.to_owned()]))?;
        at_once(self.store.objects.create(key, bytes.into())).map(drop)
    }
}

#[async_trait]
impl Objects for Wire {
    async fn create(&self, key: &str, bytes: Bytes) -> Result<Creation> {
        self.touch(key);
        let key = key.to_owned();
        self.call(Access::Add, move |world, errand| {
            let creation = at_once(world.store.objects.create(&key, bytes.clone()))?;
            if creation == Creation::Stored {
                world.trace(format_args!("#{} creates {key}", errand.number));
                world.judge(world.records.lock().created(&key, &bytes));
                if key.contains("/staged/") && world.strikes(Fault::CorruptedStagedResult) {
                    world.corrupt(&key, &bytes)?;
                }
            }
            Ok(creation)
        })
        .await
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.touch(key);
        let key = key.to_owned();
        self.call(Access::Read, move |world, _| at_once(world.store.objects.get(&key))).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.touch(key);
        let key = key.to_owned();
        self.call(Access::Read, move |world, _| at_once(world.store.objects.get_range(&key, range))).await
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Page<ObjectInfo>> {
        self.touch(prefix);
        let (prefix, from) = (prefix.to_owned(), after.map(str::to_owned));
        let list =
            move |world: &Arc<World>, _: &Errand| at_once(world.store.objects.list(&prefix, from.as_deref()));
        Ok(self.shortened(self.call(Access::Read, list).await?, after, |object| object.key.clone()))
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        keys.iter().for_each(|key| self.touch(key));
        let (keys, ending) = self.share_of(keys);
        self.call(Access::Write, move |world, errand| {
            world.trace(format_args!("#{} deletes {keys:?}", errand.number));
            keys.iter().for_each(|_| world.count("objects deleted"));
            at_once(world.store.objects.delete(&keys)).and(ending)
        })
        .await
    }
}

#[async_trait]
impl Table for Wire {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        self.touch(&key.partition);
        let key = key.clone();
        self.call(Access::Read, move |world, _| at_once(world.store.table.get(&key))).await
    }

    async fn query(&self, query: &Query) -> Result<Page<Item>> {
        self.touch(&query.partition);
        let asked = query.clone();
        let page = self.call(Access::Read, move |world, _| at_once(world.store.table.query(&asked))).await?;
        Ok(self.shortened(page, query.after.as_deref(), |item| item.key.sort.clone()))
    }

    async fn due(&self, partition: u8, until: Timestamp, after: Option<&str>) -> Result<Page<DueItem>> {
        let from = after.map(str::to_owned);
        let read = move |world: &Arc<World>, _: &Errand| {
            at_once(world.index.as_of(world.now()).due(partition, until, from.as_deref()))
        };
        let place =
            |item: &DueItem| DuePlace { microsecond: item.due.at.as_microsecond(), key: item.key.clone() };
        Ok(self.shortened(self.call(Access::Read, read).await?, after, |item| place(item).to_cursor()))
    }

    async fn write(&self, actions: Vec<Action>) -> Result<Written> {
        actions.iter().for_each(|action| self.touch(&action.key().partition));
        let write = move |world: &Arc<World>, errand: &Errand| {
            if actions.len() > 1 && world.strikes(Fault::TransactionConflict) {
                return Err(Error::Busy("the transaction conflicted with another".to_owned()));
            }
            let written = at_once(world.store.table.write(actions.clone()))?;
            world.trace(format_args!("#{} {written:?} {actions:?}", errand.number));
            if written == Written::Committed {
                world.update_index(&actions);
                world.judge(world.watch(errand, &actions));
            }
            Ok(written)
        };
        let written = self.call(Access::Write, write.clone()).await?;
        match written == Written::Committed && self.world.strikes(Fault::OwnRefusal) {
            true => self.call(Access::Write, write).await,
            false => Ok(written),
        }
    }

    async fn delete(&self, keys: &[Key]) -> Result<()> {
        keys.iter().for_each(|key| self.touch(&key.partition));
        let (keys, ending) = self.share_of(keys);
        self.call(Access::Write, move |world, errand| {
            world.trace(format_args!("#{} deletes {keys:?}", errand.number));
            at_once(world.store.table.delete(&keys))?;
            world.remove_from_index(keys);
            ending
        })
        .await
    }
}

/// As on AWS, a process only sends. What is sent comes to a worker by itself.
#[async_trait]
impl Queue for Wire {
    async fn send(&self, _: Lane, envelopes: Vec<Envelope>) -> Result<()> {
        let (envelopes, ending) = self.share_of(&envelopes);
        self.call(Access::Add, move |world, errand| {
            envelopes.into_iter().for_each(|envelope| world.carry(&envelope, errand.hops + 1));
            ending
        })
        .await
    }

    async fn receive(&self, _: Lane, _: usize, _: Duration) -> Result<Vec<Delivery>> {
        Ok(Vec::new())
    }

    async fn acknowledge(&self, _: Lane, receipt: &str) -> Result<()> {
        Err(Error::Invalid(format!("{receipt} was never received")))
    }

    async fn release(&self, lane: Lane, receipt: &str, _: Duration) -> Result<()> {
        self.acknowledge(lane, receipt).await
    }
}
