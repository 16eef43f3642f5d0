//! `Idempotency-Key` for any write: the first request does the work, and repeats get its answer.

use daybook_storage::{Key, Query};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Actor, REQUESTS, partition};
use crate::{
    Engine, Kind, Result,
    records::{Race, Record, Stored},
};

/// A request that has given no answer after this long is taken to have died.
const LEASE: SignedDuration = SignedDuration::from_mins(2);
const ANSWER_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Each new request looks at this many others and forgets the expired, so no clean-up has to.
const SWEPT_AT_ONCE: usize = 4;
const ANSWER_BYTES_MAX: usize = 128 * 1024;

pub struct WriteRequest<'a> {
    pub actor: &'a Actor,
    /// The tenant that it acts on, by name.
    pub tenant: Option<&'a str>,
    pub idempotency_key: &'a str,
    /// The method and the address.
    pub target: &'a str,
    pub body: &'a [u8],
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub status: u16,
    pub body: String,
}

#[derive(Debug)]
pub enum Turn {
    /// Do the work, then pass the claim to [`Engine::settle`].
    First(Claim),
    Repeat(Answer),
}

#[derive(Debug)]
pub struct Claim(Stored<Request>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Request {
    partition: String,
    name: String,
    fingerprint: String,
    at: Timestamp,
    progress: Progress,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Progress {
    Working,
    Answered(Answer),
    AnsweredAtLength,
}

impl Record for Request {
    fn key(&self) -> Key {
        Key::new(&self.partition, &self.name)
    }
}

impl Request {
    fn has_expired(&self, now: Timestamp) -> bool {
        let lifetime = if matches!(self.progress, Progress::Working) { LEASE } else { ANSWER_LIFETIME };
        now.duration_since(self.at) > lifetime
    }

    fn repeated_by(self, repeat: &Self) -> Result<Turn> {
        if self.fingerprint != repeat.fingerprint {
            return Err(Kind::Conflict.because("this Idempotency-Key was used for a different request"));
        }
        match self.progress {
            Progress::Answered(answer) => Ok(Turn::Repeat(answer)),
            Progress::Working => Err(Kind::Conflict
                .because("a request with this Idempotency-Key is still being worked on; try again shortly")),
            Progress::AnsweredAtLength => Err(Kind::Conflict.because(
                "the request with this Idempotency-Key is done, and its answer was too long to keep",
            )),
        }
    }
}

fn digest_of(parts: &[&[u8]]) -> String {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    hex::encode(digest.finalize())
}

impl Engine {
    /// Each actor has keys of its own, so nobody is ever given another's answer.
    pub async fn take_turn(&self, write: WriteRequest<'_>) -> Result<Turn> {
        let home = match write.actor {
            Actor::Owner => None,
            Actor::Key(id) => id.tenant(),
        };
        let actor = write.actor.to_string();
        let request = Request {
            partition: partition(home, REQUESTS),
            name: digest_of(&[&actor, write.tenant.unwrap_or(""), write.idempotency_key].map(str::as_bytes)),
            fingerprint: digest_of(&[write.target.as_bytes(), write.body]),
            at: self.host.clock.true_now(),
            progress: Progress::Working,
        };
        self.forget_expired_near(&request).await?;
        let mut attempts = self.host.attempts("claiming an Idempotency-Key");
        loop {
            let was = self.read::<Request>(&request.key()).await?;
            if let Some(first) = was.as_ref().filter(|first| !first.has_expired(request.at)) {
                return first.record.clone().repeated_by(&request);
            }
            let mut transaction = self.transaction();
            transaction.put(&request, was.as_ref());
            let claim = Claim(transaction.stored(request.clone()));
            if self.commit(transaction).await? == Race::Won {
                return Ok(Turn::First(claim));
            }
            attempts.lost().await?;
        }
    }

    /// Keeps the answer for repeats. Without one the work failed, and may be tried again at once.
    pub async fn settle(&self, Claim(claimed): Claim, answer: Option<Answer>) -> Result<()> {
        let mut transaction = self.transaction();
        match answer {
            Some(answer) => {
                let fits = answer.body.len() <= ANSWER_BYTES_MAX;
                let progress = if fits { Progress::Answered(answer) } else { Progress::AnsweredAtLength };
                transaction.put(&Request { progress, ..claimed.record.clone() }, Some(&claimed));
            }
            None => transaction.delete(&claimed),
        }
        self.commit(transaction).await.map(drop)
    }

    /// Names are digests, so the neighbours of a new one are a fair sample of all.
    async fn forget_expired_near(&self, request: &Request) -> Result<()> {
        let query = Query {
            partition: request.partition.clone(),
            after: Some(request.name.clone()),
            limit: Some(SWEPT_AT_ONCE),
            ..Query::default()
        };
        let mut expired = self.read_page::<Request>(&query).await?.items;
        expired.retain(|other| other.has_expired(request.at));
        if expired.is_empty() {
            return Ok(());
        }
        let mut transaction = self.transaction();
        expired.iter().for_each(|other| transaction.delete(other));
        self.commit(transaction).await.map(drop)
    }
}
