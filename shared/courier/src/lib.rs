//! Carries the engine's notices over the network: by webhook, by e-mail, and to topics.

mod gate;
mod guard;
mod links;
mod mail;
mod payload;
mod prose;
#[cfg(test)]
mod tests;
mod webhook;

use std::{env, sync::Arc, time::Duration};

use async_trait::async_trait;
use daybook_engine::notices::{Courier, Letter, Setback};
use daybook_model::{Destination, Invalid};
use daybook_storage::Clock;
use ureq::unversioned::resolver::DefaultResolver;

pub use webhook::client_settings;

use crate::{gate::Gates, guard::Guard, links::Links, mail::Mailer, webhook::Webhooks};

/// For one attempt, from looking up the name to the answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// SNS, which is passed in so that the command builds without the AWS SDK.
#[async_trait]
pub trait Topics: Send + Sync {
    async fn publish(&self, topic: &str, message: TopicMessage<'_>) -> Result<(), Setback>;
}

pub struct TopicMessage<'a> {
    /// The JSON that a webhook would get.
    pub body: String,
    /// For subscribers' filter policies.
    pub attributes: [(&'static str, &'a str); 2],
}

pub struct NetworkCourier {
    clock: Arc<dyn Clock>,
    links: Links,
    gates: Gates,
    webhooks: Webhooks,
    mailer: Option<Mailer>,
    topics: Option<Box<dyn Topics>>,
}

/// A setting that is empty is not set, as a stack's parameters can only be empty.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

#[expect(deprecated, reason = "the post-quantum provider adds a large C library to every build")]
fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

impl NetworkCourier {
    pub fn from_environment(clock: Arc<dyn Clock>, topics: Option<Box<dyn Topics>>) -> Result<Self, Invalid> {
        let networks = variable(guard::SETTING).as_deref().unwrap_or("public").parse()?;
        Ok(Self {
            clock,
            links: Links::new(variable(links::SETTING))?,
            gates: Gates::default(),
            webhooks: Webhooks::new(Guard { networks, resolver: DefaultResolver::default() }, PATIENCE),
            mailer: Mailer::new(variable)?,
            topics,
        })
    }
}

#[async_trait]
impl Courier for NetworkCourier {
    async fn carry(&self, letter: &Letter) -> Result<(), Setback> {
        let now = self.clock.true_now();
        match &letter.to {
            Destination::Webhook(url) => {
                let body = payload::json(letter, &self.links);
                self.gates.pass(url, self.webhooks.post(url, letter, body, now)).await
            }
            Destination::Email(address) => {
                let mailer = self.mailer.as_ref().ok_or_else(|| Setback::passing(mail::NOT_SET_UP))?;
                let prose = prose::of(letter, &self.links);
                self.gates.pass("mail", mailer.send(address, &letter.id, prose, now)).await
            }
            Destination::Sns(topic) => {
                let topics = self.topics.as_ref().ok_or_else(|| Setback::lasting("SNS works only on AWS"))?;
                let attributes = [("type", payload::kind(&letter.body)), ("tenant", letter.tenant.as_str())];
                topics
                    .publish(topic, TopicMessage { body: payload::json(letter, &self.links), attributes })
                    .await
            }
        }
    }
}
