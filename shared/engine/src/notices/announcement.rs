//! News is stored with its cause as one item, however many are to hear it.

use std::{collections::BTreeMap, time::Duration};

use daybook_compute::artifact::Document;
use daybook_model::{Channel, News, TenantId};
use daybook_storage::Key;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Body, Bulletin, Summary, notice::Notice};
use crate::{
    Edition, Engine, Kind, Message, Result, Stored, Tenant,
    objects::concurrently,
    records::{AT_ONCE, Race, Record, Transaction},
    runs::{Outcome, Run, Stage},
};

/// A burst of revisions is over when none has come for this long. Late facts revise sooner.
const QUIET: SignedDuration = SignedDuration::from_mins(15);
/// A burst that goes on is told of after this all the same.
const BURST_MAX: SignedDuration = SignedDuration::from_hours(1);

/// Subscriptions by name.
type Audience = BTreeMap<String, Channel>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Announcement {
    name: String,
    bulletin: Bulletin,
    audience: Audience,
    /// While it gathers a burst: when that began. It is then named after its period.
    gathering_since: Option<Timestamp>,
}

fn key_of(tenant: &TenantId, name: &str) -> Key {
    Key::new(format!("t/{tenant}/announcements"), name)
}

impl Announcement {
    fn due_at(&self) -> Timestamp {
        self.gathering_since.map_or(AT_ONCE, |since| (self.bulletin.at + QUIET).min(since + BURST_MAX))
    }

    fn message(&self) -> Message {
        Message::Announce { tenant: self.bulletin.run.tenant.clone(), name: self.name.clone() }
    }
}

impl Record for Announcement {
    fn key(&self) -> Key {
        key_of(&self.bulletin.run.tenant, &self.name)
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((self.due_at(), self.message()))
    }
}

/// Whoever asked for the run may have asked for silence. That covers failures only in a backfill.
fn is_silent(run: &Run, news: News) -> bool {
    match news {
        News::Published | News::Revised => !run.origin.notify,
        News::Failed => !run.origin.notify && run.origin.backfill.is_some(),
        News::Late => false,
    }
}

impl Engine {
    /// Adds at most two actions. The messages are to be sent once the transaction has won.
    pub(crate) async fn store_news(
        &self,
        transaction: &mut Transaction,
        tenant: &Tenant,
        run: &Run,
        news: News,
        document: Option<&Document>,
    ) -> Result<Vec<Message>> {
        let catalogue = self.shared_catalogue(tenant).await?;
        let (mut at_once, mut after_burst) = (Audience::new(), Audience::new());
        for (name, subscription) in &catalogue.subscriptions {
            if subscription.wants(news, &run.id.report) {
                let waits = news == News::Revised && !subscription.every_revision;
                let audience = if waits { &mut after_burst } else { &mut at_once };
                audience.insert(name.clone(), subscription.to.channel());
            }
        }
        if at_once.is_empty() && after_burst.is_empty() {
            return Ok(Vec::new());
        }
        let name = catalogue.subject(&run.id.report).map_or(&*run.id.report, |subject| subject.label());
        let bulletin = Bulletin {
            figures: document.map(Summary::of),
            previous: self.previous_summary(tenant, run).await?,
            ..Bulletin::of(run, news, name, self.now())
        };
        if !after_burst.is_empty() && matches!(run.stage, Stage::Published(_)) {
            self.gather(transaction, &bulletin, after_burst, is_silent(run, news)).await?;
        }
        if at_once.is_empty() || is_silent(run, news) {
            return Ok(Vec::new());
        }
        let name = self.host.unique_name();
        let announcement = Announcement { name, bulletin, audience: at_once, gathering_since: None };
        transaction.put(&announcement, None);
        Ok(vec![announcement.message()])
    }

    /// One that cannot be read must not hold up the revision that replaces it.
    async fn previous_summary(&self, tenant: &Tenant, run: &Run) -> Result<Option<Summary>> {
        let (Stage::Published(Outcome { replaces: Some(revision), .. })
        | Stage::Unchanged { confirms: revision }) = &run.stage
        else {
            return Ok(None);
        };
        let edition =
            Edition { report: &run.id.report, date: &run.id.period.to_string(), revision: Some(*revision) };
        match self.published_document(tenant, edition).await {
            Ok(document) => Ok(Some(Summary::of(&document))),
            Err(error) => error.unless(Kind::Damaged),
        }
    }

    /// A silent revision starts no burst, but keeps one that is waiting from telling of old figures.
    async fn gather(
        &self,
        transaction: &mut Transaction,
        bulletin: &Bulletin,
        audience: Audience,
        is_silent: bool,
    ) -> Result<()> {
        let name = format!("{}/{}", bulletin.run.report, bulletin.run.period);
        let was = self.read::<Announcement>(&key_of(&bulletin.run.tenant, &name)).await?;
        let mut burst =
            Announcement { name, bulletin: bulletin.clone(), audience, gathering_since: Some(bulletin.at) };
        if let Some(was) = &was {
            burst.gathering_since = was.gathering_since;
            burst.bulletin.previous = was.bulletin.previous.clone();
        }
        match &was {
            None if is_silent => {}
            Some(was) if burst.bulletin.has_same_figures() => transaction.delete(was),
            _ => transaction.put(&burst, was.as_ref()),
        }
        Ok(())
    }

    /// The notices' ids follow from the announcement, so doing this twice makes none twice.
    pub(crate) async fn announce(&self, tenant: &TenantId, name: &str) -> Result<()> {
        let announcement = match self.read::<Announcement>(&key_of(tenant, name)).await? {
            Some(burst) if burst.gathering_since.is_some() => self.end_burst(&burst).await?,
            announcement => announcement,
        };
        let Some(announcement) = announcement else { return Ok(()) };
        let (mut saves, mut messages) = (Vec::new(), Vec::new());
        for (place, (subscription, channel)) in announcement.audience.iter().enumerate() {
            let notice = Notice::new(
                tenant,
                &format!("{}{place:02x}", announcement.name),
                Some(subscription),
                *channel,
                Body::Bulletin(Box::new(announcement.bulletin.clone())),
                self.now(),
            );
            messages.push(notice.message());
            saves.push(self.save(notice, None));
        }
        concurrently(saves).await?;
        self.wake(&messages, Duration::ZERO).await;
        self.remove(&announcement).await
    }

    /// Moves it to a name of its own, where no later revision can change what some have been told.
    async fn end_burst(&self, burst: &Stored<Announcement>) -> Result<Option<Stored<Announcement>>> {
        if burst.due_at() > self.now() {
            return Ok(None);
        }
        let ended =
            Announcement { name: self.host.unique_name(), gathering_since: None, ..burst.record.clone() };
        let mut transaction = self.transaction();
        transaction.put(&ended, None);
        transaction.delete(burst);
        let ended = transaction.stored(ended);
        Ok((self.commit(transaction).await? == Race::Won).then_some(ended))
    }
}
