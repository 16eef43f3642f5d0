//! Feeds that are pulled from a database into the journal, and sealed as far as it is complete.
//!
//! A feed is one tenant's, or is shared between tenants by a column. Its item holds its settings,
//! how far it has got, and the lease of the worker that is pulling it.

mod compare;
mod databases;
mod pull;
mod roster;
mod turns;
mod view;

use std::{sync::Arc, time::Duration};

use daybook_compute::posting::Origin;
use daybook_model::{TenantId, check_plain_name, quoted};
use daybook_readers::database::{Databases, Extract, Horizon};
use daybook_storage::{Key, Page, Query};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use databases::Database;
pub use view::{FeedState, FeedView, PullCounts};

use crate::{
    Engine, Kind, Message, Result, Stored, Tenant,
    records::{AT_ONCE, Race, Record, RecordType},
};
use databases::DATABASES;
use pull::Pull;

pub(crate) const RECORDS: &[RecordType] = &[
    RecordType::of::<Feed>(FEEDS, ""),
    RecordType::of::<roster::Standing>("feeds/*/tenants", ""),
    RecordType::of::<Database>(DATABASES, ""),
    RecordType::of::<turns::Ticket>("databases/*/tickets", ""),
    RecordType::of::<turns::Slot>("databases/*/slots", ""),
];

const FEEDS: &str = "feeds";
const DAY_SECONDS: u32 = 86_400;
const COMPARE_DAYS_MAX: u32 = 400;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FeedSettings {
    /// It may be left out when there is only one.
    pub database: Option<String>,
    pub source: Extract,
    /// With a tenant column, serves only this group's members.
    pub group: Option<String>,
    /// The longest time between pulls. There is also one as each tenant's day ends.
    #[schema(minimum = 10, maximum = 86400)]
    pub every_seconds: u32,
    /// How much earlier than the start of its transaction a row's times may be.
    #[schema(maximum = 86400)]
    pub grace_seconds: u32,
    /// How many recent days are compared with the ledger, to find deleted rows. 0 is none.
    #[schema(maximum = 400)]
    pub compare_days: u32,
    /// The longest time between comparisons. There is also one before a day is sealed.
    #[schema(minimum = 10, maximum = 86400)]
    pub compare_every_seconds: u32,
}

impl Default for FeedSettings {
    fn default() -> Self {
        Self {
            database: None,
            source: Extract::default(),
            group: None,
            every_seconds: 300,
            grace_seconds: 60,
            compare_days: 7,
            compare_every_seconds: 6 * 3600,
        }
    }
}

impl FeedSettings {
    fn check(&self, has_tenant: bool) -> Result<()> {
        self.source.check()?;
        self.group.iter().try_for_each(|group| check_plain_name("group", group))?;
        let is_interval = |seconds| (10..=DAY_SECONDS).contains(&seconds);
        let fault = if has_tenant == self.source.tenant_column.is_some() {
            "a feed has either a tenant or a tenant column"
        } else if has_tenant && self.group.is_some() {
            "a group goes with a tenant column"
        } else if !is_interval(self.every_seconds) || !is_interval(self.compare_every_seconds) {
            "pull, and compare, every 10 seconds to every 24 hours"
        } else if self.grace_seconds > DAY_SECONDS {
            "a grace is at most 24 hours"
        } else if self.compare_days > COMPARE_DAYS_MAX {
            "compare at most 400 days; `daybook pull --full` compares them all"
        } else {
            return Ok(());
        };
        Err(Kind::Invalid.because(fault))
    }

    fn grace(&self) -> SignedDuration {
        seconds(self.grace_seconds)
    }
}

fn seconds(seconds: u32) -> SignedDuration {
    SignedDuration::from_secs(seconds.into())
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Feed {
    name: String,
    /// Its id and name, unless the feed is shared.
    tenant: Option<(TenantId, String)>,
    settings: FeedSettings,
    /// Its events stay, so it is remembered: set again, it goes on from here.
    is_removed: bool,
    /// The next pull's time, or the end of a worker's lease.
    due_at: Timestamp,
    /// An operator is waiting for a pull that has not yet begun.
    is_requested: bool,
    /// The next pull compares all of history.
    needs_full: bool,
    horizon: Horizon,
    /// Every row that was changed before this is in the journal.
    complete_through: Option<Timestamp>,
    /// So is every later one up to this, but for those of transactions that were still open.
    read_through: Option<Timestamp>,
    /// Of the last rows written. It is stored before they are, so a later worker's rows outrank them.
    origin: Origin,
    pull: Option<Pull>,
    last: Option<PullCounts>,
    failure: Option<String>,
    failures_in_a_row: u32,
}

impl Feed {
    fn sort_key(name: &str, tenant: Option<&TenantId>) -> String {
        tenant.map_or_else(|| format!("{name}/shared"), |tenant| format!("{name}/{tenant}"))
    }

    fn id(&self) -> String {
        Self::sort_key(&self.name, self.tenant.as_ref().map(|(id, _)| id))
    }

    fn database(&self) -> &str {
        self.settings.database.as_deref().unwrap_or_default()
    }

    /// The feed with other settings. Other rows could double or drop figures, so that takes consent.
    fn with(mut self, settings: FeedSettings, may_replace: bool) -> Result<Self> {
        if (&settings.database, &settings.source) != (&self.settings.database, &self.settings.source) {
            let has_events = self.origin != Origin::default();
            if has_events && !may_replace {
                return Err(Kind::Conflict.because(format!(
                    "feed {} has been pulled from another source; with --replace, its events are made to \
                     match the new one, and those that it lacks are removed",
                    quoted(&self.name)
                )));
            }
            (self.needs_full, self.pull) = (has_events, None);
        }
        Ok(Self { settings, is_removed: false, due_at: AT_ONCE, failure: None, failures_in_a_row: 0, ..self })
    }
}

/// Every partition of the feeds and their databases. It reads keys alone, so damage does not stop it.
pub(crate) async fn partitions(engine: &Engine) -> Result<Vec<String>> {
    let mut partitions = vec![FEEDS.to_owned(), DATABASES.to_owned()];
    partitions.extend(engine.keys_in(FEEDS).await?.iter().map(|feed| roster::partition(&feed.sort)));
    for database in engine.keys_in(DATABASES).await? {
        partitions.extend(["tickets", "slots"].map(|name| format!("{DATABASES}/{}/{name}", database.sort)));
    }
    Ok(partitions)
}

impl Record for Feed {
    fn key(&self) -> Key {
        Key::new(FEEDS, self.id())
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        (!self.is_removed).then(|| (self.due_at, Message::Pull { feed: self.id() }))
    }
}

impl Engine {
    /// Lets this process pull feeds.
    pub fn with_databases(self, databases: Arc<dyn Databases>) -> Self {
        Self { databases: Some(databases), ..self }
    }

    /// Creates or changes a tenant's feed, or without a tenant a shared one. It is due at once.
    pub async fn set_feed(
        &self,
        name: &str,
        tenant: Option<&Tenant>,
        mut settings: FeedSettings,
        may_replace: bool,
    ) -> Result<FeedView> {
        check_plain_name("feed", name)?;
        settings.check(tenant.is_some())?;
        let key = Key::new(FEEDS, Feed::sort_key(name, tenant.map(|tenant| &tenant.id)));
        let mut attempts = self.host.attempts("setting a feed");
        loop {
            let was = self.read::<Feed>(&key).await?;
            let named = settings.database.as_deref().or(was.as_ref().map(|was| was.database()));
            let database = self.database_or_only(named).await?;
            settings.database = Some(database.database.clone());
            let tenant = tenant.map(|tenant| (tenant.id.clone(), tenant.name.clone()));
            let feed = was
                .as_ref()
                .map_or(Feed { name: name.to_owned(), tenant, ..Feed::default() }, |was| was.record.clone());
            let feed = feed.with(settings.clone(), may_replace)?;
            let mut transaction = self.transaction();
            transaction.put(&feed, was.as_ref());
            transaction.check(&database);
            match self.commit(transaction).await? {
                Race::Won => return Ok(feed.view()),
                Race::Lost => attempts.lost().await?,
            }
        }
    }

    pub async fn feed(&self, name: &str, tenant: Option<&TenantId>) -> Result<FeedView> {
        Ok(self.stored_feed(name, tenant).await?.view())
    }

    /// Every feed, or one tenant's own, by name.
    pub async fn feeds(
        &self,
        tenant: Option<&TenantId>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<FeedView>> {
        let (after, limit) = (after.map(str::to_owned), Some(limit));
        let page = self
            .read_page::<Feed>(&Query { partition: FEEDS.to_owned(), after, limit, ..Query::default() })
            .await?;
        let is_listed = |feed: &&Stored<Feed>| {
            !feed.is_removed
                && tenant.is_none_or(|tenant| feed.tenant.as_ref().is_some_and(|(id, _)| id == tenant))
        };
        Ok(Page {
            items: page.items.iter().filter(is_listed).map(|feed| feed.view()).collect(),
            next: page.next,
        })
    }

    /// Stops pulling it. Its events and seals stay.
    pub async fn remove_feed(&self, name: &str, tenant: Option<&TenantId>) -> Result<FeedView> {
        Ok(self.update_feed(name, tenant, |feed| feed.is_removed = true).await?.view())
    }

    /// Asks for a pull, with a comparison of recent days or of all. It ends any worker's lease, so
    /// that nobody waits for a process that was killed; a live worker stops at its next write.
    pub async fn request_pull(
        &self,
        name: &str,
        tenant: Option<&TenantId>,
        is_full: bool,
    ) -> Result<FeedView> {
        let request = |feed: &mut Feed| {
            (feed.is_requested, feed.due_at, feed.failure) = (true, AT_ONCE, None);
            feed.needs_full |= is_full;
        };
        let feed = self.update_feed(name, tenant, request).await?;
        self.wake(&[Message::Pull { feed: feed.id() }], Duration::ZERO).await;
        Ok(feed.view())
    }

    /// Works in this process on the feed's pull, if one is due and the database has room for it.
    pub async fn pull_here(&self, name: &str, tenant: Option<&TenantId>) -> Result<()> {
        self.pull(&Feed::sort_key(name, tenant), Timestamp::MAX).await
    }

    async fn stored_feed(&self, name: &str, tenant: Option<&TenantId>) -> Result<Stored<Feed>> {
        let found = match check_plain_name("feed", name) {
            Ok(()) => self.read::<Feed>(&Key::new(FEEDS, Feed::sort_key(name, tenant))).await?,
            Err(_) => None,
        };
        found.filter(|feed| !feed.is_removed).ok_or_else(|| {
            let whose = if tenant.is_some() { "the tenant has no" } else { "there is no shared" };
            Kind::NotFound
                .because(format!("{whose} feed {}; `daybook feed list` shows them all", quoted(name)))
        })
    }

    async fn update_feed(
        &self,
        name: &str,
        tenant: Option<&TenantId>,
        change: impl Fn(&mut Feed),
    ) -> Result<Feed> {
        let mut attempts = self.host.attempts("changing a feed");
        loop {
            let was = self.stored_feed(name, tenant).await?;
            let mut feed = was.record.clone();
            change(&mut feed);
            match self.save(feed, Some(&was)).await? {
                Some(feed) => return Ok(feed.record),
                None => attempts.lost().await?,
            }
        }
    }
}
