//! The far end of every subscription.

use std::sync::Arc;

use async_trait::async_trait;
use daybook_engine::notices::{Body, Bulletin, Courier, Letter, Setback};
use jiff::Timestamp;

use super::World;
use crate::{faults::Fault, time::SECOND};

pub(super) struct Subscriber(pub Arc<World>);

/// One attempt at a notice.
#[derive(Clone)]
pub struct Received {
    pub id: String,
    pub tenant: String,
    /// The host of the webhook.
    pub subscriber: String,
    pub bulletin: Bulletin,
    pub at: Timestamp,
    pub was_taken: bool,
}

#[async_trait]
impl Courier for Subscriber {
    async fn carry(&self, letter: &Letter) -> Result<(), Setback> {
        let world = &self.0;
        let Body::Bulletin(bulletin) = &letter.body else { return Err(Setback::lasting("it is no news")) };
        world.time.sleep(world.dice.up_to(SECOND)).await;
        let fails = world.strikes(Fault::ReceiverFailure);
        let received = Received {
            id: letter.id.clone(),
            tenant: letter.tenant.clone(),
            subscriber: letter.to.to_string(),
            bulletin: (**bulletin).clone(),
            at: world.now(),
            was_taken: !fails || world.dice.one_in(2),
        };
        world.judge(world.check_notice(&received));
        world.received.lock().push(received);
        if fails { Err(Setback::passing("503 Service Unavailable")) } else { Ok(()) }
    }
}
