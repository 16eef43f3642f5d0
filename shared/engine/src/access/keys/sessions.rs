//! A browser holds a session in place of a key. Sessions are kept in their key's item, so that
//! revoking the key ends them and nothing is left to clean up.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{KeptKey, KeyId, digest};
use crate::{Actor, Caller, Engine, Result};

const PREFIX: &str = "dbs_";
const LIFETIME: SignedDuration = SignedDuration::from_hours(12);
/// One more ends the key's oldest.
const SESSIONS_MAX: usize = 32;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Session {
    digest: String,
    expires_at: Timestamp,
}

impl Engine {
    /// A new session's secret, if the key is in force.
    pub async fn sign_in(&self, key: &str) -> Result<Option<String>> {
        let Some(Caller { actor: Actor::Key(id), .. }) = self.authenticate(key).await? else {
            return Ok(None);
        };
        let secret = self.draw_secret(PREFIX, &id);
        let session = Session { digest: digest(&secret), expires_at: self.now() + LIFETIME };
        self.change_sessions(&id, |sessions| {
            sessions.retain(|other| *other != session);
            sessions.push(session.clone());
            sessions.drain(..sessions.len().saturating_sub(SESSIONS_MAX));
        })
        .await?;
        Ok(Some(secret))
    }

    /// Whose session this is, if both it and its key are in force.
    pub async fn resume_session(&self, secret: &str) -> Result<Option<Caller>> {
        let Some(id) = KeyId::within(secret, PREFIX) else { return Ok(None) };
        let (digest, now) = (digest(secret), self.now());
        let is_open = |session: &Session| session.digest == digest && now < session.expires_at;
        self.caller_if(id, |kept| kept.sessions.iter().any(is_open)).await
    }

    pub async fn sign_out(&self, secret: &str) -> Result<()> {
        let Some(id) = KeyId::within(secret, PREFIX) else { return Ok(()) };
        self.change_sessions(&id, |sessions| sessions.retain(|session| session.digest != digest(secret)))
            .await
    }

    async fn change_sessions(&self, id: &KeyId, change: impl Fn(&mut Vec<Session>)) -> Result<()> {
        let mut attempts = self.host.attempts("changing a key's sessions");
        while let Some(was) = self.read::<KeptKey>(&id.item()).await? {
            let mut kept = was.record.clone();
            kept.sessions.retain(|session| self.now() < session.expires_at);
            change(&mut kept.sessions);
            if kept.sessions == was.sessions || self.save(kept, Some(&was)).await?.is_some() {
                break;
            }
            attempts.lost().await?;
        }
        Ok(())
    }
}
