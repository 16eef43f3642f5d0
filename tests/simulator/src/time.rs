//! Simulated time. Tasks run on one thread until all of them wait, and then time jumps ahead.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::oneshot;

use crate::Shared;

pub const MILLISECOND: SignedDuration = SignedDuration::from_millis(1);
pub const SECOND: SignedDuration = SignedDuration::from_secs(1);
pub const MINUTE: SignedDuration = SignedDuration::from_mins(1);
pub const HOUR: SignedDuration = SignedDuration::from_hours(1);
pub const DAY: SignedDuration = SignedDuration::from_hours(24);

pub struct Time(Shared<Agenda>);

#[derive(Default)]
struct Agenda {
    now: Timestamp,
    /// By their time, and then in the order in which they were set.
    alarms: BTreeMap<(Timestamp, u64), oneshot::Sender<()>>,
    alarms_set: u64,
    new_tasks: Vec<BoxFuture<'static, ()>>,
    is_over: bool,
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Time {
    pub fn starting_at(now: Timestamp) -> Self {
        Self(Shared::new(Agenda { now, ..Agenda::default() }))
    }

    pub fn now(&self) -> Timestamp {
        self.0.lock().now
    }

    pub fn sleep(&self, duration: SignedDuration) -> impl Future<Output = ()> + use<> {
        self.sleep_until(self.now() + duration)
    }

    pub fn sleep_until(&self, instant: Timestamp) -> impl Future<Output = ()> + use<> {
        let (alarm, rung) = oneshot::channel();
        let agenda = &mut *self.0.lock();
        agenda.alarms_set += 1;
        agenda.alarms.insert((instant.max(agenda.now), agenda.alarms_set), alarm);
        rung.map(drop)
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.lock().new_tasks.push(task.boxed());
    }

    pub fn stop(&self) {
        self.0.lock().is_over = true;
    }

    /// Runs the tasks until one of them stops the time.
    pub fn run(&self) {
        let (mut tasks, woken) = (FuturesUnordered::new(), Arc::new(Woken::default()));
        let waker = Waker::from(woken.clone());
        loop {
            let has_ended = tasks.poll_next_unpin(&mut Context::from_waker(&waker)) == Poll::Ready(Some(()));
            let agenda = &mut *self.0.lock();
            let is_busy = woken.0.swap(false, Ordering::Relaxed) || has_ended || !agenda.new_tasks.is_empty();
            tasks.extend(agenda.new_tasks.drain(..));
            if agenda.is_over {
                return;
            }
            if !is_busy {
                let ((instant, _), alarm) = agenda.alarms.pop_first().expect("some task waits for a time");
                agenda.now = instant;
                _ = alarm.send(());
            }
        }
    }
}
