//! What the functions share: starting up, deadlines, and the replies to SQS and API Gateway.

pub mod gateway;
pub mod secrets;
pub mod topics;
pub mod worker;

use std::{sync::Arc, time::Duration};

use daybook_aws::Resources;
use daybook_engine::{Engine, Host, Settings};
use daybook_storage::SystemClock;
use jiff::Timestamp;
use lambda_runtime::Context;
pub use lambda_runtime::Error;

/// Sets up JSON logs, and an engine on the stack that the environment names, unless a newer
/// release has written to it.
pub async fn start() -> Result<Engine, Error> {
    tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false).with_target(false).init();
    let clock = Arc::new(SystemClock::default());
    let configuration = daybook_aws::configuration_from_environment()?;
    let storage = daybook_aws::storage(&configuration, Resources::from_environment()?, clock.clone());
    let engine = Engine::new(storage, Host::system(clock), Settings::metered());
    engine.require_known_format().await?;
    Ok(engine)
}

/// Lambda kills a function at its timeout, without a word in the log or a reply for any message.
#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    /// When the engine should begin no further step.
    pub for_steps: Timestamp,
    /// How long to wait for it, which leaves time to reply.
    pub patience: Duration,
}

impl Deadline {
    pub fn of(context: &Context, now: Timestamp) -> Result<Self, Error> {
        const SHARE_FOR_STEPS: f64 = 0.8;
        const TIME_TO_REPLY: Duration = Duration::from_secs(1);
        let left = Duration::try_from(now.duration_until(context.deadline().try_into()?)).unwrap_or_default();
        Ok(Self {
            for_steps: now.checked_add(left.mul_f64(SHARE_FOR_STEPS))?,
            patience: left.saturating_sub(TIME_TO_REPLY),
        })
    }
}
