use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{Clock, Delivery, Envelope, Lane, Queue, Result, clock::later, lock, queue::Receipt};

pub(super) struct MemoryQueue {
    clock: Arc<dyn Clock>,
    lanes: Mutex<BTreeMap<Lane, Messages>>,
}

/// Each message is in either `hidden` or `visible`.
#[derive(Default)]
struct Messages {
    by_number: BTreeMap<i64, Message>,
    hidden: BTreeSet<(Timestamp, i64)>,
    visible: BTreeSet<(String, i64)>,
    last_number: i64,
    last_group: String,
}

struct Message {
    envelope: Envelope,
    hidden_until: Timestamp,
    receive_count: u32,
}

impl Messages {
    fn hide(&mut self, number: i64, message: Message) {
        self.hidden.insert((message.hidden_until, number));
        self.by_number.insert(number, message);
    }

    fn remove(&mut self, number: i64) -> Option<Message> {
        let message = self.by_number.remove(&number)?;
        self.hidden.remove(&(message.hidden_until, number));
        self.visible.remove(&(message.envelope.group.clone(), number));
        Some(message)
    }

    /// A receipt is void once the message has been received again.
    fn remove_received(&mut self, receipt: Receipt) -> Option<Message> {
        let is_current = self.by_number.get(&receipt.message)?.receive_count == receipt.receive_count;
        is_current.then(|| self.remove(receipt.message))?
    }

    fn reveal(&mut self, now: Timestamp) {
        for (_, number) in self.hidden.extract_if(..=(now, i64::MAX), |_| true) {
            self.visible.insert((self.by_number[&number].envelope.group.clone(), number));
        }
    }

    /// The oldest message of the group whose turn it is.
    fn receive(&mut self, hidden_until: Timestamp) -> Option<Delivery> {
        let mut later_groups = self.visible.range((self.last_group.clone(), i64::MAX)..);
        let (group, number) = later_groups.next().or(self.visible.first())?.clone();
        self.last_group = group;
        let message = self.remove(number)?;
        let receive_count = message.receive_count + 1;
        let delivery = Receipt { message: number, receive_count }.deliver(message.envelope.body.clone());
        self.hide(number, Message { hidden_until, receive_count, ..message });
        Some(delivery)
    }
}

impl MemoryQueue {
    pub(super) fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, lanes: Mutex::default() }
    }

    fn with<T>(&self, lane: Lane, change: impl FnOnce(&mut Messages, Timestamp) -> T) -> Result<T> {
        let now = self.clock.true_now();
        Ok(change(lock(&self.lanes).entry(lane).or_default(), now))
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn send(&self, lane: Lane, envelopes: Vec<Envelope>) -> Result<()> {
        self.with(lane, |messages, now| {
            for envelope in envelopes {
                messages.last_number += 1;
                let message =
                    Message { hidden_until: later(now, envelope.delay), envelope, receive_count: 0 };
                messages.hide(messages.last_number, message);
            }
        })
    }

    async fn receive(&self, lane: Lane, max: usize, visibility: Duration) -> Result<Vec<Delivery>> {
        self.with(lane, |messages, now| {
            messages.reveal(now);
            std::iter::from_fn(|| messages.receive(later(now, visibility))).take(max).collect()
        })
    }

    async fn acknowledge(&self, lane: Lane, receipt: &str) -> Result<()> {
        let receipt = Receipt::parse(receipt)?;
        self.with(lane, |messages, _| drop(messages.remove_received(receipt)))
    }

    async fn release(&self, lane: Lane, receipt: &str, delay: Duration) -> Result<()> {
        let receipt = Receipt::parse(receipt)?;
        self.with(lane, |messages, now| {
            if let Some(message) = messages.remove_received(receipt) {
                messages.hide(receipt.message, Message { hidden_until: later(now, delay), ..message });
            }
        })
    }
}
