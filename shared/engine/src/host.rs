//! Time, randomness and processors. They are passed in, so that a simulation replays exactly.

use std::{sync::Arc, time::Duration};

use daybook_storage::Clock;
use jiff::Timestamp;
use tokio::sync::Semaphore;

use crate::{Kind, Result};

const RACE_ATTEMPTS_MAX: u32 = 24;

#[derive(Clone)]
pub struct Host {
    pub clock: Arc<dyn Clock>,
    pub random: Arc<dyn Random>,
    pub processors: Processors,
}

pub trait Random: Send + Sync {
    fn next_u64(&self) -> u64;
}

/// Strong enough for keys.
struct SystemRandom;

impl Random for SystemRandom {
    #[expect(clippy::disallowed_methods, reason = "this is the source of randomness")]
    fn next_u64(&self) -> u64 {
        rand::random()
    }
}

/// Where synchronous work runs.
#[derive(Clone)]
pub enum Processors {
    /// On the calling task, in a repeatable order.
    Inline,
    Threads {
        count: usize,
        free: Arc<Semaphore>,
    },
}

impl Host {
    pub fn system(clock: Arc<dyn Clock>) -> Self {
        let count = std::thread::available_parallelism().map_or(1, usize::from);
        let processors = Processors::Threads { count, free: Arc::new(Semaphore::new(count)) };
        Self { clock, random: Arc::new(SystemRandom), processors }
    }

    pub fn processor_count(&self) -> usize {
        match self.processors {
            Processors::Inline => 1,
            Processors::Threads { count, .. } => count,
        }
    }

    /// Runs heavy work off the async threads, one piece at a time on each processor.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let Processors::Threads { free, .. } = &self.processors else {
            return work();
        };
        let permit = free.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            let _held_until_done = permit;
            work()
        });
        done.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
    }

    /// A name that is never used again. It starts with its time, which clean-up's fence relies on.
    pub fn unique_name(&self) -> String {
        format!("{:014x}{:016x}", self.clock.true_now().as_microsecond(), self.random.next_u64())
    }

    /// When a [unique name](Self::unique_name) was made.
    pub fn named_at(name: &str) -> Option<Timestamp> {
        Timestamp::from_microsecond(i64::from_str_radix(name.get(..14)?, 16).ok()?).ok()
    }

    /// Paces a read, decide and write loop that can lose its race.
    pub(crate) fn attempts(&self, what: &'static str) -> Attempts<'_> {
        Attempts { host: self, what, lost: 0 }
    }
}

pub(crate) struct Attempts<'a> {
    host: &'a Host,
    what: &'static str,
    lost: u32,
}

impl Attempts<'_> {
    /// Waits a random while before the next attempt, or gives up.
    pub(crate) async fn lost(&mut self) -> Result<()> {
        self.lost += 1;
        if self.lost == RACE_ATTEMPTS_MAX {
            return Err(
                Kind::Unavailable.because(format!("too much contention while {}; try again", self.what))
            );
        }
        let ceiling_microseconds = 500 << self.lost.min(10);
        self.host
            .clock
            .sleep(Duration::from_micros(self.host.random.next_u64() % ceiling_microseconds))
            .await;
        Ok(())
    }
}
