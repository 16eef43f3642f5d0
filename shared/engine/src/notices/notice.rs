//! The stored intent to tell one subscriber one thing, and how far that has got.

use std::fmt;

use daybook_model::{Channel, TenantId, quoted};
use daybook_storage::{Key, Page, Query};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Body;
use crate::{
    Engine, Kind, Message, Result, RunId, Stored, Tenant,
    objects::concurrently,
    records::{AT_ONCE, Record},
};

const ID_PREFIX: &str = "msg_";
const ID_BYTES_MAX: usize = 64;
const TRIED_FOR: SignedDuration = SignedDuration::from_hours(3 * 24);
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Notice {
    pub(super) tenant: TenantId,
    /// Sorts by time.
    pub(super) id: String,
    /// Looked up for each attempt, so a mended address gets what is waiting. A code has none.
    pub(super) subscription: Option<String>,
    pub(super) channel: Channel,
    pub(super) body: Body,
    pub(super) created_at: Timestamp,
    pub(super) attempts: u32,
    pub(super) note: Option<String>,
    pub(super) progress: Progress,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Progress {
    Pending(Pending),
    Ended { state: DeliveryState, at: Timestamp },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Pending {
    pub(super) next_at: Timestamp,
    /// The rate limit has already counted the next attempt.
    pub(super) has_turn: bool,
    pub(super) setbacks: u32,
    pub(super) give_up_at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryState {
    Pending,
    Delivered,
    /// It is not tried any more, unless it is sent again by hand.
    Failed,
    /// Its subscription was removed, or its tenant disabled.
    Cancelled,
}

impl fmt::Display for DeliveryState {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// How the sending of one notice stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    /// The notice's id, as its receiver sees it.
    pub delivery: String,
    /// Null for a code.
    pub subscription: Option<String>,
    pub channel: Channel,
    /// `published`, `revised`, `late`, `failed`, `test` or `code`.
    pub about: String,
    #[schema(value_type = Option<String>)]
    pub run: Option<RunId>,
    pub state: DeliveryState,
    pub attempts: u32,
    /// What went wrong last, or what it waits for.
    pub note: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_attempt_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
}

impl Delivery {
    /// Whether the attempt that somebody has just asked for is over.
    pub fn is_settled(&self) -> bool {
        self.state != DeliveryState::Pending || self.note.is_some()
    }
}

fn partition(tenant: &TenantId) -> String {
    format!("t/{tenant}/notices")
}

impl Pending {
    /// Somebody is waiting for a sample or a code, so those are tried only once.
    pub(super) fn afresh(body: &Body, now: Timestamp) -> Self {
        let give_up_at = if matches!(body, Body::Bulletin(_)) { now + TRIED_FOR } else { AT_ONCE };
        Self { next_at: AT_ONCE, has_turn: false, setbacks: 0, give_up_at }
    }
}

impl Notice {
    pub(super) fn new(
        tenant: &TenantId,
        unique_name: &str,
        subscription: Option<&str>,
        channel: Channel,
        body: Body,
        now: Timestamp,
    ) -> Self {
        Self {
            tenant: tenant.clone(),
            id: format!("{ID_PREFIX}{unique_name}"),
            subscription: subscription.map(str::to_owned),
            channel,
            progress: Progress::Pending(Pending::afresh(&body, now)),
            body,
            created_at: now,
            attempts: 0,
            note: None,
        }
    }

    pub(super) fn message(&self) -> Message {
        Message::Deliver { tenant: self.tenant.clone(), notice: self.id.clone() }
    }

    pub(super) fn with(&self, progress: Progress, note: Option<String>) -> Self {
        Self { progress, note, ..self.clone() }
    }

    pub(super) fn view(&self) -> Delivery {
        let (about, run) = match &self.body {
            Body::Bulletin(bulletin) => (bulletin.news.name(), Some(bulletin.run.clone())),
            Body::Sample(_) => ("test", None),
            Body::Code { .. } => ("code", None),
        };
        let (state, next_attempt_at, ended_at) = match self.progress {
            Progress::Pending(pending) => {
                (DeliveryState::Pending, Some(pending.next_at.max(self.created_at)), None)
            }
            Progress::Ended { state, at } => (state, None, Some(at)),
        };
        Delivery {
            delivery: self.id.clone(),
            subscription: self.subscription.clone(),
            channel: self.channel,
            about: about.to_owned(),
            run,
            state,
            attempts: self.attempts,
            note: self.note.clone(),
            created_at: self.created_at,
            next_attempt_at,
            ended_at,
        }
    }
}

impl Record for Notice {
    fn key(&self) -> Key {
        Key::new(partition(&self.tenant), &self.id)
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        let Progress::Pending(pending) = self.progress else { return None };
        Some((pending.next_at, self.message()))
    }
}

impl Engine {
    /// The newest comes first.
    pub async fn deliveries(
        &self,
        tenant: &Tenant,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<Delivery>> {
        let (partition, after) = (partition(&tenant.id), after.map(str::to_owned));
        let query = Query { partition, after, descending: true, limit: Some(limit), ..Query::default() };
        let page = self.read_page::<Notice>(&query).await?;
        Ok(Page { items: page.items.iter().map(|notice| notice.view()).collect(), next: page.next })
    }

    pub async fn delivery(&self, tenant: &Tenant, id: &str) -> Result<Delivery> {
        Ok(self.notice(&tenant.id, id).await?.view())
    }

    pub(super) async fn notice(&self, tenant: &TenantId, id: &str) -> Result<Stored<Notice>> {
        let is_an_id = id.starts_with(ID_PREFIX) && id.len() <= ID_BYTES_MAX;
        let notice = if is_an_id { self.read(&Key::new(partition(tenant), id)).await? } else { None };
        notice.ok_or_else(|| {
            Kind::NotFound
                .because(format!("there is no delivery {}; `daybook deliveries` lists them", quoted(id)))
        })
    }

    /// Reads from the oldest, and only as far as notices are old enough.
    pub(crate) async fn forget_old_notices(&self, tenant: &TenantId) -> Result<()> {
        let limit = self.now() - KEPT_FOR;
        let is_old =
            |notice: &&Stored<Notice>| matches!(notice.progress, Progress::Ended { at, .. } if at < limit);
        let mut query = Query { partition: partition(tenant), ..Query::default() };
        loop {
            let page = self.read_page::<Notice>(&query).await?;
            concurrently(page.items.iter().filter(is_old).map(|notice| self.remove(notice)).collect())
                .await?;
            if page.next.is_none() || page.items.last().is_some_and(|notice| notice.created_at >= limit) {
                return self.forget_idle_paces(tenant).await;
            }
            query.after = page.next;
        }
    }
}
