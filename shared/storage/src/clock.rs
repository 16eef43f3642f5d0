use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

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
