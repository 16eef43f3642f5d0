//! Delivers notices to subscribers. No other function has a courier.

use std::sync::Arc;

use daybook_courier::NetworkCourier;
use daybook_engine::Engine;
use daybook_functions::{Error, topics::Sns, worker};
use daybook_storage::SystemClock;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let engine = daybook_functions::start().await?;
    let topics = Box::new(Sns::new(&daybook_aws::configuration_from_environment()?));
    let courier = NetworkCourier::from_environment(Arc::new(SystemClock::default()), Some(topics))?;
    worker::serve_with(&engine.with_courier(Arc::new(courier)), Engine::notifier).await
}
