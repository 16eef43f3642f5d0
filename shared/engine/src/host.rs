//! Time, randomness and processors. They are passed in, so that a simulation replays exactly.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    time::Duration,
};

use daybook_storage::Clock;
use futures_util::FutureExt;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::oneshot;

use crate::{Kind, Result};

/// How far the clocks of two processes may disagree.
pub(crate) const CLOCK_SKEW_MAX: SignedDuration = SignedDuration::from_secs(60);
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
    /// On a pool with a thread for each processor.
    Threads,
}

impl Host {
    pub fn system(clock: Arc<dyn Clock>) -> Self {
        Self { clock, random: Arc::new(SystemRandom), processors: Processors::Threads }
    }

    pub fn processor_count(&self) -> usize {
        match self.processors {
            Processors::Inline => 1,
            Processors::Threads => rayon_core::current_num_threads(),
        }
    }

    /// Queues heavy work at once, whether or not its future is being polled, so that no processor
    /// idles while its caller waits for something else.
    pub fn compute<T, Work>(&self, work: Work) -> impl Future<Output = T> + Send + use<T, Work>
    where
        T: Send + 'static,
        Work: FnOnce() -> T + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        let run = move || _ = sender.send(catch_unwind(AssertUnwindSafe(work)));
        match self.processors {
            Processors::Inline => run(),
            Processors::Threads => rayon_core::spawn_fifo(run),
        }
        receiver
            .map(|sent| sent.expect("queued work always runs").unwrap_or_else(|panic| resume_unwind(panic)))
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
