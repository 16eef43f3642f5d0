use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;

use crate::lock;

/// The only source of time.
#[async_trait]
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    /// The time that orders acceptances and names objects. Setting the clock does not move it,
    /// so what is accepted later always counts as later.
    fn true_now(&self) -> Timestamp {
        self.now()
    }

    async fn sleep(&self, duration: Duration);
}

/// The machine's clock, optionally set to run on from another instant.
#[derive(Debug, Default, Clone, Copy)]
pub struct SystemClock {
    offset: jiff::SignedDuration,
}

impl SystemClock {
    pub fn starting_at(now: Timestamp) -> Self {
        Self { offset: now.duration_since(Self::default().true_now()) }
    }
}

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        self.true_now().checked_add(self.offset).unwrap_or(Timestamp::MAX)
    }

    #[expect(clippy::disallowed_methods, reason = "this is the clock")]
    fn true_now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

/// A clock for tests. It moves only when it is told to, or when somebody sleeps.
#[derive(Debug)]
pub struct ManualClock(Mutex<Readings>);

#[derive(Debug)]
struct Readings {
    now: Timestamp,
    true_now: Timestamp,
}

impl ManualClock {
    pub fn new(now: Timestamp) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Readings { now, true_now: now })))
    }

    pub fn advance(&self, duration: Duration) {
        self.set(later(self.now(), duration));
    }

    /// Setting it forward lets that much time pass. Setting it back leaves the true time alone.
    pub fn set(&self, now: Timestamp) {
        let mut readings = lock(&self.0);
        let passed = Duration::try_from(now.duration_since(readings.now)).unwrap_or_default();
        *readings = Readings { now, true_now: later(readings.true_now, passed) };
    }
}

#[async_trait]
impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        lock(&self.0).now
    }

    /// Each reading is later than the last, so that what a test does next counts as later.
    fn true_now(&self) -> Timestamp {
        let mut readings = lock(&self.0);
        readings.true_now = later(readings.true_now, Duration::from_micros(1));
        readings.true_now
    }

    /// Sleeps that begin together overlap.
    async fn sleep(&self, duration: Duration) {
        let end = later(self.now(), duration);
        tokio::task::yield_now().await;
        self.set(end.max(self.now()));
    }
}

pub(crate) fn later(instant: Timestamp, duration: Duration) -> Timestamp {
    instant.checked_add(duration).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn manual_sleeps_overlap_and_true_time_never_goes_back() {
        let clock = ManualClock::new(Timestamp::UNIX_EPOCH);
        tokio::join!(clock.sleep(Duration::from_secs(5)), clock.sleep(Duration::from_secs(3)));
        assert_eq!(clock.now().as_second(), 5);
        let before = clock.true_now();
        clock.set(Timestamp::UNIX_EPOCH);
        assert_eq!((clock.now().as_second(), before.as_second()), (0, 5));
        assert!(clock.true_now() > before);
    }
}
