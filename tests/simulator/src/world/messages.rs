//! What wakes workers: the queues, and the schedule that ticks.

use std::{pin::pin, sync::Arc};

use daybook_engine::Message;
use daybook_storage::Envelope;
use futures_util::future::{Either, select};
use jiff::{RoundMode, SignedDuration, Timestamp, TimestampRound, Unit};

use super::{Errand, World};
use crate::{
    Promise,
    faults::Fault,
    time::{HOUR, MILLISECOND, MINUTE, SECOND},
};

/// Lambda drops the next invocation of a function that has run this often in one chain.
const LOOP_LIMIT: u64 = 16;
/// As in the template: after this many, a message goes to the dead letters.
const RECEIPTS_MAX: u32 = 5;
const VISIBILITY: SignedDuration = SignedDuration::from_mins(30);

impl World {
    pub(super) fn carry(self: &Arc<Self>, envelope: &Envelope, hops: u64) {
        let message = Message::decode(&envelope.body).expect("the engine reads what it sends");
        self.require(hops < LOOP_LIMIT, Promise::NoChainReachesTheLoopLimit, format_args!("{message:?}"));
        if self.strikes(Fault::LostMessage) {
            return;
        }
        for _ in 0..1 + usize::from(self.strikes(Fault::RepeatedMessage)) {
            let delay = match self.strikes(Fault::DelayedMessage) {
                true => self.dice.up_to_one_of(&[SECOND * 2, MINUTE * 10, HOUR]),
                false => self.dice.up_to(MILLISECOND * 50),
            };
            self.deliver(message.clone(), hops, self.now() + envelope.delay + delay, 1);
        }
    }

    fn deliver(self: &Arc<Self>, message: Message, hops: u64, at: Timestamp, receipt: u32) {
        let world = self.clone();
        self.time.spawn(async move {
            world.time.sleep_until(at).await;
            let again = |after| {
                if receipt < RECEIPTS_MAX {
                    world.deliver(message.clone(), hops, world.now() + after, receipt + 1);
                }
            };
            if world.strikes(Fault::VisibilityExpiry) {
                again(world.dice.up_to(MILLISECOND * 200));
            }
            let errand = Errand { tenant: message.tenant().cloned(), hops, ..Errand::default() };
            let (handled, patience) = (message.clone(), world.patience());
            let handle = async move |engine: daybook_engine::Engine| {
                engine.handle(handled, engine.now() + patience).await
            };
            if world.run(&message, errand, handle).await.is_err() {
                again(VISIBILITY);
            }
        });
    }

    /// Now and then so little that resumable work stops after its first step.
    fn patience(&self) -> SignedDuration {
        if self.dice.one_in(8) { SECOND } else { MINUTE }
    }

    /// Ticks on the minute, but passes over the minutes in which a tick would have little to do.
    pub async fn keep_ticking(self: Arc<Self>) {
        let on_the_minute = TimestampRound::new().smallest(Unit::Minute).mode(RoundMode::Ceil);
        loop {
            let due_at = self.index.next_of_interest(self.now()).unwrap_or(self.now() + HOUR);
            let next = due_at.max(self.now() + MILLISECOND).round(on_the_minute).expect("it is in range");
            let (alarm, changed) = (pin!(self.time.sleep_until(next)), pin!(self.index.changed.notified()));
            if matches!(select(alarm, changed).await, Either::Right(_)) || self.strikes(Fault::MissedTick) {
                continue;
            }
            let (world, patience) = (self.clone(), self.patience());
            self.time.spawn(async move {
                let tick =
                    async move |engine: daybook_engine::Engine| engine.tick(engine.now() + patience).await;
                _ = world.run(&"a tick", Errand::default(), tick).await;
            });
        }
    }
}
