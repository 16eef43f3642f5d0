//! Looking for what new facts mean: revisions of what they touch, and an end to waiting.

use std::{collections::BTreeMap, sync::Arc};

use daybook_model::{Calendar, Definition, Period, Revisions, TenantId, Window};
use daybook_storage::{Condition, Key};
use futures_util::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Run, RunId, Stage, Trigger,
    coverage::{Coverage, Reader},
    ending::Ending,
    record::Origin,
    start::{Order, why_unready},
};
use crate::{
    Change, Engine, Ledger, Message, Result, Stored, Tenant,
    objects::{REQUESTS_AT_ONCE, concurrently},
    records::{AT_ONCE, Record, Transaction},
};

/// A burst of late facts makes one revision: when the ledger has been still for this long,
const QUIET: SignedDuration = SignedDuration::from_mins(3);
/// or when the burst has gone on for this long.
const BURST_MAX: SignedDuration = SignedDuration::from_mins(10);
/// The deadline is watched between this many revisions.
const REVISIONS_A_ROUND: usize = 64;

/// Asks for a look.
#[derive(Serialize, Deserialize)]
pub(super) struct Flag {
    tenant: TenantId,
    raised_at: Timestamp,
    /// Look at the changes after this version again, though an earlier look has passed them.
    after: Option<u64>,
}

/// Every change up to a version has had its revisions started.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Cursor {
    tenant: TenantId,
    through: u64,
    pending: Option<Burst>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Burst {
    first_seen: Timestamp,
    revise_at: Timestamp,
}

/// A run that each look asks about, as it waits for something that a look can see.
#[derive(Serialize, Deserialize)]
pub(super) struct Recheck {
    run: RunId,
    /// If it waits for the present definition's feeds: the end of its window, and its note.
    unready: Option<(Timestamp, String)>,
}

fn key_of(tenant: &TenantId, item: impl Into<String>) -> Key {
    Key::new(format!("t/{tenant}/looks"), item)
}

impl Record for Flag {
    fn key(&self) -> Key {
        key_of(&self.tenant, self.after.map_or("flag".to_owned(), |version| format!("flag/{version}")))
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((AT_ONCE, Message::Look { tenant: self.tenant.clone() }))
    }
}

impl Record for Cursor {
    fn key(&self) -> Key {
        key_of(&self.tenant, "cursor")
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((self.pending?.revise_at, Message::Look { tenant: self.tenant.clone() }))
    }
}

impl Record for Recheck {
    fn key(&self) -> Key {
        key_of(&self.run.tenant, format!("recheck/{}/{}", self.run.report, self.run.period))
    }
}

/// Whether events of any of the windows have come, gone or been corrected since a watermark.
pub(crate) async fn has_changed(
    ledger: &Ledger,
    windows: &BTreeMap<u32, Window>,
    watermark: u64,
) -> Result<bool> {
    for window in windows.values().filter(|_| ledger.version() > watermark) {
        if !ledger.changes(*window, watermark).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Each period whose run would read a changed span, with the latest such change.
fn touched(
    calendar: &Calendar,
    coverage: &Coverage,
    Reader { kind, lag, .. }: &Reader,
    changes: &[Change],
) -> BTreeMap<Period, u64> {
    let mut touched = BTreeMap::new();
    for change in changes {
        let span = Window {
            start: change.span.start.max(coverage.span.start),
            end: change.span.end.min(coverage.span.end),
        };
        for period in calendar.periods(*kind, span) {
            let reading = (0..*lag).fold(period, |period, _| calendar.next(&period));
            let version = touched.entry(reading).or_insert(change.version);
            *version = change.version.max(*version);
        }
    }
    touched
}

impl Engine {
    /// Every commit to a ledger carries this, so that no change goes unnoticed.
    pub(crate) fn look_for_changes(&self, tenant: &Tenant, transaction: &mut Transaction) {
        self.raise_flag(&tenant.id, None, transaction);
    }

    pub(super) fn look_again_after(&self, tenant: &TenantId, watermark: u64, transaction: &mut Transaction) {
        self.raise_flag(tenant, Some(watermark), transaction);
    }

    fn raise_flag(&self, tenant: &TenantId, after: Option<u64>, transaction: &mut Transaction) {
        transaction.put_if(&Flag { tenant: tenant.clone(), raised_at: self.now(), after }, Condition::Always);
    }

    /// The flag is for what was committed just before, by a writer whose look came too early.
    pub(super) fn keep_checking(&self, run: &Run, transaction: &mut Transaction) {
        let awaits_present_feeds = run.stage == Stage::AwaitingData && run.origin.definition.is_none();
        let unready = run.note.clone().filter(|_| awaits_present_feeds).map(|why| (run.window.end, why));
        let recheck = Recheck { run: run.id.clone(), unready };
        transaction.put_if(&recheck, Condition::Always);
        self.raise_flag(&run.id.tenant, None, transaction);
    }

    pub(crate) async fn look(&self, id: &TenantId, deadline: Timestamp) -> Result<()> {
        // Flags are read first, so that what they announce is in what is read next.
        let partition = key_of(id, "").partition;
        let flags = self.read_all::<Flag>(&partition, "flag").await?;
        let was = self.read::<Cursor>(&key_of(id, "cursor")).await?;
        let Some(tenant) = self.tenant_by_id(id).await? else {
            let keys: Vec<Key> = flags.iter().map(|flag| flag.key()).chain([key_of(id, "cursor")]).collect();
            return Ok(self.storage.table.delete(&keys).await?);
        };
        let ledger = self.ledger(id).await?;
        let rechecks = self.read_all::<Recheck>(&partition, "recheck").await?;
        let rechecked = self.recheck_all(&tenant, &ledger, &rechecks).await;
        let mut cursor = was
            .as_ref()
            .map_or(Cursor { tenant: id.clone(), through: 0, pending: None }, |was| was.record.clone());
        cursor.through = flags.iter().filter_map(|flag| flag.after).fold(cursor.through, u64::min);
        let last_commit = flags.iter().map(|flag| flag.raised_at).max();
        let moved = match tenant.is_active() {
            true => self.revise(&tenant, &ledger, cursor, last_commit, deadline).await?,
            false => Some(Cursor { pending: None, ..cursor }),
        };
        if let Some(moved) = moved
            && self.save(moved, was.as_ref()).await?.is_none()
        {
            return Ok(());
        }
        rechecked?;
        let removals: Vec<_> = flags.iter().map(|flag| self.remove(flag)).collect();
        concurrently(removals).await.map(drop)
    }

    /// Starts the revisions that changes call for, and returns the cursor if that has to move.
    async fn revise(
        &self,
        tenant: &Stored<Tenant>,
        ledger: &Ledger,
        cursor: Cursor,
        last_commit: Option<Timestamp>,
        deadline: Timestamp,
    ) -> Result<Option<Cursor>> {
        let Some(coverage) = self.coverage(&tenant.id).await? else { return Ok(None) };
        let changes = ledger.changes(coverage.span, cursor.through).await?;
        if changes.is_empty() && cursor.pending.is_none() {
            return Ok(None);
        }
        let orders = self.revisions_for(tenant, &coverage, &changes).await?;
        let now = self.now();
        let first_seen = cursor.pending.map_or(now, |burst| burst.first_seen);
        let quiet_at = last_commit.map(|at| at + QUIET).or(cursor.pending.map(|burst| burst.revise_at));
        let revise_at = quiet_at.unwrap_or(now).min(first_seen + BURST_MAX);
        let postponed =
            |revise_at| Ok(Some(Cursor { pending: Some(Burst { first_seen, revise_at }), ..cursor.clone() }));
        if !orders.is_empty() {
            // A commit that seems to lie ahead was stamped by a clock that was set otherwise.
            if now < revise_at && last_commit.is_none_or(|at| at < now + QUIET) {
                return postponed(revise_at);
            }
            let books = self.open_books(tenant.clone()).await?;
            for (round, orders) in orders.chunks(REVISIONS_A_ROUND).enumerate() {
                if round > 0 && self.is_near(deadline) {
                    return postponed(now);
                }
                self.start_all(&books, orders)
                    .await?
                    .into_iter()
                    .try_for_each(|started| started.map(drop))?;
            }
        }
        Ok(Some(Cursor { through: ledger.version(), pending: None, ..cursor.clone() }))
    }

    /// An order for each period that has a run from before a change, the latest periods first.
    async fn revisions_for(
        &self,
        tenant: &Tenant,
        coverage: &Coverage,
        changes: &[Change],
    ) -> Result<Vec<Order>> {
        let mut candidates = Vec::new();
        for definition in self.named_or_all(tenant, None).await? {
            let mut periods = BTreeMap::new();
            for reader in coverage.readers.iter().filter(|reader| reader.report == definition.name()) {
                for (period, version) in touched(&tenant.calendar, coverage, reader, changes) {
                    let latest = periods.entry(period).or_insert(version);
                    *latest = version.max(*latest);
                }
            }
            candidates.extend(
                periods.into_iter().rev().map(|(period, version)| (definition.clone(), period, version)),
            );
        }
        let checks = candidates
            .iter()
            .map(|(definition, period, version)| self.revision_for(tenant, definition, *period, *version));
        let orders: Vec<_> = concurrently(checks.collect()).await?;
        Ok(orders.into_iter().flatten().collect())
    }

    async fn revision_for(
        &self,
        tenant: &Tenant,
        definition: &Arc<Definition>,
        period: Period,
        version: u64,
    ) -> Result<Option<Order>> {
        let publication = self.publication(&tenant.id, definition.name(), &period).await?;
        let is_behind = publication.is_some_and(|publication| match publication.floor() {
            Some(floor) => floor.watermark < version && definition.schedule().revisions == Revisions::Auto,
            None => publication.watermark < version,
        });
        Ok(is_behind.then(|| Order::new(definition, period, Origin::automatic(Trigger::Changes))))
    }

    async fn recheck_all(
        &self,
        tenant: &Stored<Tenant>,
        ledger: &Ledger,
        rechecks: &[Stored<Recheck>],
    ) -> Result<()> {
        if rechecks.is_empty() {
            return Ok(());
        }
        let definitions = self.named_or_all(tenant, None).await?;
        let each = rechecks.iter().map(|recheck| {
            let current = definitions.iter().find(|definition| definition.name() == recheck.run.report);
            self.recheck(tenant, ledger, recheck, current)
        });
        let outcomes: Vec<_> =
            stream::iter(each.collect::<Vec<_>>()).buffered(REQUESTS_AT_ONCE).collect().await;
        outcomes.into_iter().collect()
    }

    async fn recheck(
        &self,
        tenant: &Stored<Tenant>,
        ledger: &Ledger,
        recheck: &Stored<Recheck>,
        current: Option<&Arc<Definition>>,
    ) -> Result<()> {
        let id = &recheck.run;
        if !tenant.is_active() {
            return self.run_to_continue(id).await.map(drop);
        }
        let Some(current) = current else {
            self.end_run(id, Ending::cancelled("the report was removed")).await?;
            return self.remove(recheck).await;
        };
        let is_as_before = |(end, why): &(Timestamp, String)| {
            why_unready(ledger, current, &id.period, *end).as_ref() == Some(why)
        };
        if current.schedule().period == id.period.kind() && recheck.unready.as_ref().is_some_and(is_as_before)
        {
            return Ok(());
        }
        let needs_checking =
            |run: &Run| run.is_waiting() || run.stage == Stage::Cancelled { interrupted: true };
        // A period has one recheck, which an earlier run that ended later may have written.
        let latest = self.stored_run(&self.publication_of(id).await?.latest).await?;
        if latest.may_leave_a_debt() {
            self.start_if_owed(tenant, &latest).await?;
        }
        let earlier = if latest.id == *id { None } else { self.find_run(id).await? };
        if earlier.iter().chain([&latest]).any(|run| needs_checking(run)) {
            let order = Order::new(current, id.period, Origin::automatic(Trigger::Changes));
            let started = self.start(&self.open_books(tenant.clone()).await?, &order).await?;
            if started.run.is_some_and(|run| run.is_waiting()) {
                return Ok(());
            }
        }
        self.remove(recheck).await
    }
}
