//! The tenants that a feed serves, and how each stands with it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use daybook_compute::posting::Origin;
use daybook_model::{Catalogue, PeriodKind, TenantId};
use daybook_readers::{Recipient, database::Faults};
use daybook_storage::Key;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{FEEDS, Feed, turns::taken_over};
use crate::{Engine, Result, Seal, Stored, Tenant, objects::concurrently, records::Record};

/// By the tenant's name.
pub(super) type Roster = BTreeMap<String, Member>;

pub(super) struct Member {
    pub tenant: Tenant,
    pub standing: Stored<Standing>,
    catalogue: Option<Arc<Catalogue>>,
    /// This worker has written to its journal since it was last posted.
    pub has_entries: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Standing {
    feed: String,
    tenant: TenantId,
    /// The pull that is fetching all of the tenant's rows, until one has.
    pub joining_in: Option<Origin>,
    /// The pull that last compared its rows, or fetched them all.
    pub compared_in: Origin,
    pub compared_at: Timestamp,
    /// The feed is not sealed past them until a comparison finds them mended.
    pub faults: Option<Faults>,
    /// The start of the hour in which the feed was complete, when sealing was last considered.
    pub considered_at: Option<Timestamp>,
    /// Whether an hourly report waited for the feed then.
    is_hourly: bool,
}

impl Record for Standing {
    fn key(&self) -> Key {
        Key::new(partition(&self.feed), self.tenant.to_string())
    }
}

pub(super) fn partition(feed: &str) -> String {
    format!("{FEEDS}/{feed}/tenants")
}

pub(super) fn joined(earlier: Option<Faults>, later: Faults) -> Faults {
    match earlier {
        Some(earlier) => Faults { span: earlier.span.union(&later.span), ..earlier },
        None => later,
    }
}

impl Member {
    pub async fn update(&mut self, engine: &Engine, change: impl FnOnce(&mut Standing)) -> Result<()> {
        let mut standing = self.standing.record.clone();
        change(&mut standing);
        if standing != self.standing.record {
            self.standing = engine.save(standing, Some(&self.standing)).await?.ok_or_else(taken_over)?;
        }
        Ok(())
    }

    pub async fn recipient(&mut self, engine: &Engine) -> Result<Recipient> {
        let catalogue = match &self.catalogue {
            Some(catalogue) => catalogue.clone(),
            None => self.catalogue.insert(Arc::new(engine.catalogue(&self.tenant).await?)).clone(),
        };
        Ok(Recipient::new(self.tenant.calendar.clone(), catalogue))
    }

    /// Seals the last day, or hour, that is complete. Any finer seal would be a commit for nothing.
    pub async fn seal(
        &mut self,
        engine: &Engine,
        feed: &str,
        complete: Timestamp,
        is_requested: bool,
    ) -> Result<()> {
        let calendar = self.tenant.calendar.clone();
        let hour = calendar.window(&calendar.period_of(PeriodKind::Hour, complete)).start;
        let mut is_hourly = self.standing.is_hourly;
        if is_requested || self.standing.considered_at != Some(hour) {
            let catalogue = self.recipient(engine).await?.catalogue;
            is_hourly = catalogue.subjects.iter().map(|subject| subject.schedule()).any(|schedule| {
                schedule.period == PeriodKind::Hour && schedule.feeds.iter().any(|name| name == feed)
            });
            let sound =
                self.standing.faults.as_ref().map_or(complete, |faults| faults.span.start.min(complete));
            let window = calendar.window(&calendar.previous(&calendar.period_of(kind(is_hourly), sound)));
            let sealed = engine.ledger(&self.tenant.id).await?.sealed_through(feed);
            if window.end <= sound && sealed < Some(window.end) {
                let seal = Seal { feed: feed.to_owned(), window, expected: BTreeMap::new() };
                engine.append_seal(&self.tenant, &seal).await?;
                self.has_entries = false;
            }
        }
        if std::mem::take(&mut self.has_entries) && is_requested {
            engine.post(&self.tenant).await?;
        }
        let done = |standing: &mut Standing| {
            (standing.joining_in, standing.considered_at, standing.is_hourly) = (None, Some(hour), is_hourly);
        };
        self.update(engine, done).await
    }

    /// The end of the first period that is not yet complete.
    pub fn next_boundary(&self, complete: Timestamp) -> Timestamp {
        let calendar = &self.tenant.calendar;
        calendar.window(&calendar.period_of(kind(self.standing.is_hourly), complete)).end
    }
}

fn kind(is_hourly: bool) -> PeriodKind {
    if is_hourly { PeriodKind::Hour } else { PeriodKind::Day }
}

impl Engine {
    /// The tenants of a pull. Newcomers are taken on only as it begins, since they need every row.
    pub(super) async fn roster(&self, feed: &Feed, pull: Origin, is_beginning: bool) -> Result<Roster> {
        let standings = self.read_all::<Standing>(&partition(&feed.id()), "").await?;
        let mut standings: BTreeMap<_, _> =
            standings.into_iter().map(|standing| (standing.tenant.clone(), standing)).collect();
        let (mut members, mut joinings) = (Vec::new(), Vec::new());
        for tenant in self.tenants_of(feed).await? {
            match standings.remove(&tenant.id) {
                Some(standing) if standing.joining_in.is_none_or(|id| id == pull) => {
                    members.push((tenant, standing))
                }
                was if is_beginning => joinings.push(self.join(feed, pull, tenant, was)),
                _ => {}
            }
        }
        members.extend(concurrently(joinings).await?);
        self.storage.table.delete(&standings.values().map(|left| left.key()).collect::<Vec<_>>()).await?;
        let member = |(tenant, standing): (Tenant, _)| {
            (tenant.name.clone(), Member { tenant, standing, catalogue: None, has_entries: false })
        };
        Ok(members.into_iter().map(member).collect())
    }

    async fn join(
        &self,
        feed: &Feed,
        pull: Origin,
        tenant: Tenant,
        was: Option<Stored<Standing>>,
    ) -> Result<(Tenant, Stored<Standing>)> {
        let standing = Standing {
            feed: feed.id(),
            tenant: tenant.id.clone(),
            joining_in: Some(pull),
            compared_in: if feed.needs_full { Origin::default() } else { pull },
            compared_at: self.now(),
            faults: None,
            considered_at: None,
            is_hourly: false,
        };
        Ok((tenant, self.save(standing, was.as_ref()).await?.ok_or_else(taken_over)?))
    }

    /// A shared feed passes over a tenant that has its own of that name.
    async fn tenants_of(&self, feed: &Feed) -> Result<Vec<Tenant>> {
        if let Some((id, _)) = &feed.tenant {
            return Ok(Vec::from_iter(self.tenant_by_id(id).await?.map(|tenant| tenant.record)));
        }
        let namesakes = self.read_all::<Feed>(FEEDS, &format!("{}/", feed.name)).await?;
        let owners: BTreeSet<_> = namesakes
            .iter()
            .filter(|own| !own.is_removed)
            .filter_map(|own| Some(&own.tenant.as_ref()?.0))
            .collect();
        let tenants = self.all_tenants(feed.settings.group.as_deref()).await?.into_iter();
        Ok(tenants.map(|tenant| tenant.record).filter(|tenant| !owners.contains(&tenant.id)).collect())
    }

    /// Deletes a feed whose tenant has been deleted, and says whether it did.
    pub(super) async fn forget_orphan(&self, feed: &Stored<Feed>) -> Result<bool> {
        let Some((id, _)) = &feed.tenant else { return Ok(false) };
        if self.tenant_by_id(id).await?.is_some() {
            return Ok(false);
        }
        self.storage.table.delete(&[Key::new(partition(&feed.id()), id.to_string())]).await?;
        self.remove(feed).await.map(|()| true)
    }
}
