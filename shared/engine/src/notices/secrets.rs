//! Signing secrets. They are kept apart from definitions, which are listed, compared and logged.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use daybook_model::{Channel, quoted};
use daybook_storage::Key;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::subscriptions::Subscriber;
use crate::{Caller, Engine, Kind, Result, Tenant, records::Record};

const PREFIX: &str = "whsec_";
const SECRET_WORDS: usize = 4;
/// A secret that was replaced signs too for this long, while the receiver is given the new one.
const OVERLAP: SignedDuration = SignedDuration::from_hours(24);
/// No subscription can have this name.
const FOR_CODES: &str = "#codes";
const CODE_BYTES: usize = 6;

/// In the form that the libraries of Standard Webhooks take.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SigningSecret {
    pub secret: String,
}

impl SigningSecret {
    pub fn key(&self) -> Option<Vec<u8>> {
        STANDARD.decode(self.secret.strip_prefix(PREFIX)?).ok()
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Secrets {
    partition: String,
    name: String,
    current: SigningSecret,
    replaced: Option<(SigningSecret, Timestamp)>,
}

impl Record for Secrets {
    fn key(&self) -> Key {
        Key::new(&self.partition, &self.name)
    }
}

pub(super) fn own_key(tenant: &Tenant, name: &str) -> Key {
    Key::new(format!("t/{}/secrets", tenant.id), name)
}

/// A group's receiver hears of every member, and so has one secret for them all.
fn key_of(tenant: &Tenant, Subscriber { name, group, .. }: &Subscriber) -> Key {
    group.as_ref().map_or_else(|| own_key(tenant, name), |group| Key::new(format!("g/{group}/secrets"), name))
}

impl Engine {
    pub async fn signing_secret(
        &self,
        tenant: &Tenant,
        caller: &Caller,
        name: &str,
        rotate: bool,
    ) -> Result<SigningSecret> {
        let subscriber = self.subscriber_managed_by(caller, tenant, name).await?;
        if subscriber.subscription.to.channel() != Channel::Webhook {
            return Err(
                Kind::Conflict.because(format!("{} is no webhook, so it has no secret", quoted(name)))
            );
        }
        Ok(self.secrets(key_of(tenant, &subscriber), rotate).await?.current)
    }

    pub(super) async fn secrets_in_use(
        &self,
        tenant: &Tenant,
        subscriber: &Subscriber,
    ) -> Result<Vec<SigningSecret>> {
        if subscriber.subscription.to.channel() != Channel::Webhook {
            return Ok(Vec::new());
        }
        let Secrets { current, replaced, .. } = self.secrets(key_of(tenant, subscriber), false).await?;
        let replaced = replaced.filter(|(_, at)| self.host.clock.true_now() < *at + OVERLAP);
        Ok([current].into_iter().chain(replaced.map(|(secret, _)| secret)).collect())
    }

    /// Nobody can work it out without the tenant's secret, so none need be stored.
    pub(super) async fn code_for(&self, tenant: &Tenant, email: &str) -> Result<String> {
        let secret = self.secrets(own_key(tenant, FOR_CODES), false).await?.current.secret;
        Ok(hex::encode(&Sha256::digest(secret + &email.to_lowercase())[..CODE_BYTES]))
    }

    /// They are made when they are first needed.
    async fn secrets(&self, key: Key, rotate: bool) -> Result<Secrets> {
        let mut attempts = self.host.attempts("making a secret");
        loop {
            let was = match self.read::<Secrets>(&key).await? {
                Some(secrets) if !rotate => return Ok(secrets.record),
                was => was,
            };
            let random: Vec<u8> =
                (0..SECRET_WORDS).flat_map(|_| self.host.random.next_u64().to_be_bytes()).collect();
            let secrets = Secrets {
                partition: key.partition.clone(),
                name: key.sort.clone(),
                current: SigningSecret { secret: format!("{PREFIX}{}", STANDARD.encode(random)) },
                replaced: was.as_ref().map(|was| (was.current.clone(), self.host.clock.true_now())),
            };
            match self.save(secrets, was.as_ref()).await? {
                Some(saved) => return Ok(saved.record),
                None => attempts.lost().await?,
            }
        }
    }
}
