//! Entries that carry no events: voids, restores, seals and the undoing of imports.

use std::collections::BTreeMap;

use daybook_compute::{
    batch::{Batch, Column},
    posting::{Mark, Origin, Stamp},
};
use daybook_model::{Decimal, Period, PeriodKind, TenantId, Window, event};
use daybook_readers::limits::IDENTITY_BYTES_MAX;
use serde::{Deserialize, Serialize};

use super::{entry::Body, post::add_by_day};
use crate::{
    Engine, Kind, Result, Seal, Tenant,
    ledger::{Draft, Earliest, Posting, Stager, Workspace},
    records::{Race, Transaction},
    tenants::checked_reason,
};

const REASON: &str = "reason";

/// An event's identity.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct EventName {
    pub feed: Option<String>,
    #[serde(rename = "type")]
    pub event_type: String,
    pub id: String,
}

impl Engine {
    /// Withdraws events, all or none, until they are restored. Says how many were not void already.
    pub async fn void(&self, tenant: &Tenant, events: &[EventName], reason: &str) -> Result<u64> {
        self.mark(tenant, events, Mark::Void, checked_reason(reason)?).await
    }

    /// Brings void events back. Says how many were void.
    pub async fn restore(&self, tenant: &Tenant, events: &[EventName], reason: &str) -> Result<u64> {
        let reason = if reason.is_empty() { reason } else { checked_reason(reason)? };
        self.mark(tenant, events, Mark::Restore, reason).await
    }

    async fn mark(&self, tenant: &Tenant, events: &[EventName], mark: Mark, reason: &str) -> Result<u64> {
        if events.is_empty() {
            return Ok(0);
        }
        let origin = self.new_origin(self.post(tenant).await?.latest_origin());
        let mut marks = Batch::new(events.len());
        marks
            .set(event::FEED, events.iter().map(|event| event.feed.as_deref().unwrap_or_default()).collect());
        marks.set(event::TYPE, events.iter().map(|event| &event.event_type).collect());
        marks.set(event::ID, events.iter().map(|event| &event.id).collect());
        marks.set(event::TIME, Column::integers(vec![self.now().as_microsecond(); events.len()]));
        marks.set(event::MARK, Column::constant(mark.name(), events.len()));
        marks.set(REASON, std::iter::repeat_n(reason, events.len()).collect());

        let changed = self.rehearse(tenant, events, origin, marks.clone()).await?;
        if changed > 0 {
            let body = self.body_of(&tenant.id, origin, marks).await?;
            self.append_and_post(tenant, origin, &body).await?;
        }
        Ok(changed)
    }

    /// How many of the marks would change something. One that names no event is an error.
    async fn rehearse(
        &self,
        tenant: &Tenant,
        events: &[EventName],
        origin: Origin,
        mut marks: Batch,
    ) -> Result<u64> {
        marks.set(event::STAMP, Column::constant(&Stamp { origin, file: 0 }.to_string(), marks.rows()));
        let workspace = Workspace::new(self);
        let mut stager =
            Stager::new(&workspace.engine, std::slice::from_ref(&tenant.id), false, BTreeMap::new());
        add_by_day(&mut stager, &tenant.calendar, vec![marks]).await?;
        let staged = stager.finish().await?.remove(&0).unwrap_or_default();
        let draft = Draft::open(&workspace, &tenant.id).await?;
        let examined = draft.examine(&Posting { staged: &staged, scope: None, file: None }).await?;
        workspace.discard().await;

        let Some(unknown) = examined.unknown_marks.first() else {
            return Ok(events.len() as u64 - examined.idle_mark_count);
        };
        let EventName { feed, event_type, id } = &events[unknown.row as usize];
        let place = feed
            .as_ref()
            .map_or("; if it came in a feed, name that too".to_owned(), |feed| format!(" in feed `{feed}`"));
        Err(Kind::NotFound.because(format!("there is no event of type `{event_type}` with id `{id}`{place}")))
    }

    /// States that a feed is complete through a day, with control totals for its events of that day.
    pub async fn seal(
        &self,
        tenant: &Tenant,
        feed: &str,
        date: &str,
        expected: BTreeMap<String, Decimal>,
    ) -> Result<Seal> {
        if feed.is_empty() || feed.len() > IDENTITY_BYTES_MAX {
            return Err(Kind::Invalid.because(format!("a feed's name has 1 to {IDENTITY_BYTES_MAX} bytes")));
        }
        let is_hour = date.parse::<Period>().is_ok_and(|period| period.kind() == PeriodKind::Hour);
        let period =
            tenant.calendar.parse_period(if is_hour { PeriodKind::Hour } else { PeriodKind::Day }, date)?;
        let window = tenant.calendar.window(&period);
        if window.end > self.now() {
            return Err(Kind::Conflict
                .because(format!("{period} cannot be sealed before it ends, at {}", window.end)));
        }
        let catalogue = self.catalogue(tenant).await?;
        for name in expected.keys() {
            catalogue.metric(name.split_once('.').map_or(name, |(metric, _currency)| metric))?;
        }
        let seal = Seal { feed: feed.to_owned(), window, expected };
        self.append_seal(tenant, &seal).await?;
        Ok(seal)
    }

    pub(crate) async fn append_seal(&self, tenant: &Tenant, seal: &Seal) -> Result<()> {
        let origin = self.new_origin(self.ledger(&tenant.id).await?.latest_origin());
        self.append_and_post(tenant, origin, &Body::Seal(seal.clone())).await
    }

    pub(crate) async fn append_undo(
        &self,
        tenant: &Tenant,
        import: Origin,
        span: Window,
        with: Transaction,
    ) -> Result<Race> {
        self.append(&tenant.id, self.new_origin(import), &Body::Undo { import, span }, &Earliest::new(), with)
            .await
    }

    /// Rows or removal marks from a pull, which chooses their stamp. A database still has the rows
    /// that were purged here, so those are left out. It says how many were.
    pub(crate) async fn append_rows(&self, tenant: &TenantId, origin: Origin, rows: Batch) -> Result<usize> {
        let tenant = self.existing_tenant(tenant).await?;
        let kept = tenant.horizons.kept_of(&rows);
        let (left_out, late) = (rows.rows() - kept.rows(), self.late_events(&tenant, &kept));
        if kept.rows() > 0 {
            self.append_alone(&tenant.id, origin, &self.body_of(&tenant.id, origin, kept).await?, &late)
                .await?;
        }
        Ok(left_out)
    }

    async fn append_and_post(&self, tenant: &Tenant, origin: Origin, body: &Body) -> Result<()> {
        self.append_alone(&tenant.id, origin, body, &Earliest::new()).await?;
        self.post(tenant).await.map(drop)
    }

    async fn append_alone(
        &self,
        tenant: &TenantId,
        origin: Origin,
        body: &Body,
        late: &Earliest,
    ) -> Result<()> {
        let mut attempts = self.host.attempts("writing to the journal");
        while self.append(tenant, origin, body, late, self.transaction()).await? == Race::Lost {
            attempts.lost().await?;
        }
        Ok(())
    }
}
