//! What the SDK's errors mean, and the retries that it does not make itself.

use std::time::Duration;

use aws_sdk_s3::error::{DisplayErrorContext, ProvideErrorMetadata};
use daybook_storage::{Clock, Error, Result};

/// On average they span six seconds, which outlasts a transaction that is still in progress.
const ATTEMPTS_MAX: u32 = 16;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(1500);

const THROTTLING: [&str; 5] = [
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "SlowDown",
    "ThrottlingException",
];

/// For an error that outlasted the SDK's own retries, or that it does not retry.
pub(crate) fn failure(doing: &str, error: &(impl ProvideErrorMetadata + std::error::Error)) -> Error {
    let Some(code) = error.code() else {
        return Error::Failed(format!("{doing}: {}", DisplayErrorContext(error)));
    };
    let message = format!("{doing}: {code}: {}", error.message().unwrap_or("no reason was given"));
    if THROTTLING.contains(&code) { Error::Busy(message) } else { Error::Failed(message) }
}

pub(crate) struct Backoff<'a> {
    clock: &'a dyn Clock,
    doing: &'a str,
    attempts: u32,
}

impl<'a> Backoff<'a> {
    pub(crate) fn new(clock: &'a dyn Clock, doing: &'a str) -> Self {
        Self { clock, doing, attempts: 0 }
    }

    /// Waits a random while before the next attempt, or gives up.
    pub(crate) async fn after(&mut self, setback: &str) -> Result<()> {
        let ceiling = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << self.attempts));
        self.attempts += 1;
        if self.attempts == ATTEMPTS_MAX {
            return Err(Error::Busy(format!("{}: {setback}, {ATTEMPTS_MAX} times", self.doing)));
        }
        self.clock.sleep(ceiling.mul_f64(fastrand::f64())).await;
        Ok(())
    }
}
