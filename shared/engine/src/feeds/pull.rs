//! One pull: copy what has changed, compare recent days, then seal.
//!
//! Its horizon is fixed before its first snapshot. So it may stop after any page and go on in a
//! later snapshot: whatever changes meanwhile is past that horizon, where the next pull begins.

use std::{collections::BTreeMap, ops::Bound};

use daybook_compute::{batch::Batch, posting::Origin};
use daybook_model::{Window, quoted};
use daybook_readers::database::{Delivery, Failure, Page, Selection, Snapshot};
use futures_util::future::join;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Feed, PullCounts,
    compare::Comparison,
    roster::{Member, Roster, joined},
    seconds,
    turns::{Turn, taken_over},
    view::REMARKS_MAX,
};
use crate::{Engine, Error, Kind, Result, Stored, objects::concurrently};

const SEALS_AT_A_TIME: usize = 64;
const RETRY_FIRST: SignedDuration = SignedDuration::from_secs(10);
const RETRY_MAX: SignedDuration = SignedDuration::from_mins(5);
/// How soon the database is asked again while a report is waiting for it.
const WAITING_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
/// The database's clock may be a little behind.
const BOUNDARY_DELAY: SignedDuration = SignedDuration::from_secs(2);
const FAILURE_BYTES_MAX: usize = 2000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Pull {
    pub id: Origin,
    pub complete_through: Timestamp,
    read_through: Option<Timestamp>,
    pub is_requested: bool,
    pub is_full: bool,
    pub stage: Stage,
    pub counts: PullCounts,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    Copy { since: Option<Timestamp>, from_id: Option<Vec<String>> },
    Compare(Option<Comparison>),
    Seal { after: Option<String> },
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Kind::Unavailable.because(failure)
    }
}

/// A feed, leased to this worker.
pub(super) struct Lease<'a> {
    pub engine: &'a Engine,
    turn: &'a mut Turn,
    deadline: Timestamp,
    stored: Stored<Feed>,
    pub feed: Feed,
    /// Whether the present snapshot has brought the pull any further.
    has_advanced: bool,
}

pub(super) struct Worker<'a, 'b> {
    pub lease: &'b mut Lease<'a>,
    pub pull: Pull,
    pub roster: Roster,
}

impl Engine {
    /// A failure goes in the feed's item, with the time of the next attempt.
    pub(super) async fn work_on_feed(
        &self,
        stored: Stored<Feed>,
        turn: &mut Turn,
        deadline: Timestamp,
    ) -> Result<()> {
        if self.forget_orphan(&stored).await? {
            return Ok(());
        }
        let feed = stored.record.clone();
        let mut lease = Lease { engine: self, turn, deadline, stored, feed, has_advanced: false };
        let outcome = loop {
            lease.has_advanced = false;
            let outcome = lease.work().await;
            // A dropped connection, or a replica's cancelling of a snapshot, only calls for a new one.
            let goes_on = match &outcome {
                Ok(_) => lease.feed.is_requested,
                Err(error) => error.kind == Kind::Unavailable && lease.has_advanced,
            };
            if !goes_on || self.is_near(deadline) {
                break outcome;
            }
        };
        let Lease { mut feed, stored, .. } = lease;
        match outcome {
            Ok(next) => {
                (feed.failure, feed.failures_in_a_row) = (None, 0);
                feed.due_at = if feed.is_requested { self.now() } else { next };
            }
            Err(Error { kind: Kind::Conflict, .. }) => return Ok(()),
            Err(Error { mut message, .. }) => {
                tracing::warn!(
                    feed = feed.name,
                    database = feed.database(),
                    error = message,
                    "a pull failed"
                );
                message.truncate(message.floor_char_boundary(FAILURE_BYTES_MAX));
                feed.due_at = self.now() + RETRY_MAX.min(RETRY_FIRST * (1 << feed.failures_in_a_row.min(8)));
                (feed.failure, feed.failures_in_a_row) = (Some(message), feed.failures_in_a_row + 1);
            }
        }
        self.save(feed, Some(&stored)).await.map(drop)
    }
}

impl Lease<'_> {
    /// Stores the feed, and makes sure that it and the slot stay this worker's through a query.
    async fn renew(&mut self) -> Result<()> {
        self.turn.renew(self.engine).await?;
        self.feed.due_at = self.engine.now() + self.turn.database.lease();
        self.stored =
            self.engine.save(self.feed.clone(), Some(&self.stored)).await?.ok_or_else(taken_over)?;
        Ok(())
    }

    /// Works in one snapshot, and says when the feed is next due.
    async fn work(&mut self) -> Result<Timestamp> {
        self.renew().await?;
        let Self { engine, turn, feed, .. } = self;
        let databases = engine.databases.as_ref();
        let databases =
            databases.ok_or_else(|| Kind::Invalid.because("this process has no database client"))?;
        let snapshot =
            databases.open(&turn.database.connection, &feed.settings.source, &mut feed.horizon).await?;
        let is_beginning = feed.pull.is_none();
        let Some(pull) = feed.pull.clone().or_else(|| feed.plan(engine)) else {
            feed.is_requested = false;
            return Ok(engine.now() + WAITING_INTERVAL);
        };
        let roster = engine.roster(feed, pull.id, is_beginning).await?;
        if is_beginning {
            (feed.is_requested, feed.needs_full, feed.failure) = (false, false, None);
        }
        let mut worker = Worker { lease: self, pull, roster };
        let outcome = worker.work(snapshot).await;
        if matches!(outcome, Ok(true)) {
            return Ok(worker.finish());
        }
        self.feed.pull = Some(worker.pull);
        outcome.map(|_| self.engine.now())
    }
}

impl Feed {
    /// There is none while nothing is known to be complete, as a later pull could not tell where to begin.
    fn plan(&self, engine: &Engine) -> Option<Pull> {
        let graced = |instant: Option<Timestamp>| instant?.checked_sub(self.settings.grace()).ok();
        let complete_through = graced(self.horizon.complete)?;
        // While one long transaction holds the horizon, reading everything since it began can wait.
        let is_held = self.complete_through == Some(complete_through) && !self.is_requested;
        let since =
            if is_held { self.read_through } else { self.complete_through.min(Some(complete_through)) };
        Some(Pull {
            id: engine.new_origin(self.origin),
            complete_through,
            read_through: graced(self.horizon.latest),
            is_requested: self.is_requested,
            is_full: self.needs_full,
            stage: Stage::Copy { since, from_id: None },
            counts: PullCounts { started_at: engine.now(), ..PullCounts::default() },
        })
    }
}

impl Worker<'_, '_> {
    /// Says whether the pull is finished, and not stopped by the deadline.
    async fn work(&mut self, mut snapshot: Box<dyn Snapshot>) -> Result<bool> {
        if !(self.copy(&mut *snapshot).await? && self.compare(&mut *snapshot).await?) {
            return Ok(false);
        }
        drop(snapshot);
        self.seal().await
    }

    pub async fn renew(&mut self) -> Result<()> {
        self.lease.feed.pull = Some(self.pull.clone());
        self.lease.renew().await
    }

    /// Notes how far the pull has got, and says whether there is time for more.
    pub fn reach(&mut self, stage: Stage) -> bool {
        if stage == self.pull.stage {
            return true;
        }
        (self.pull.stage, self.lease.has_advanced) = (stage, true);
        !self.lease.engine.is_near(self.lease.deadline)
    }

    async fn copy(&mut self, snapshot: &mut dyn Snapshot) -> Result<bool> {
        let Stage::Copy { since, from_id } = self.pull.stage.clone() else { return Ok(true) };
        let newcomers =
            self.roster.iter().filter(|(_, member)| since.is_some() && member.standing.joining_in.is_some());
        let newcomers = newcomers.map(|(name, _)| name.clone()).collect();
        self.renew().await?;
        snapshot.select(&Selection::Changed { since, newcomers, from_id }).await?;
        let mut next = snapshot.next_page().await;
        while let Some(mut page) = next? {
            let from_id = page.last_id.take();
            let origin = self.next_origin().await?;
            let copied;
            (next, copied) = join(snapshot.next_page(), self.copy_page(page, origin)).await;
            copied?;
            if from_id.is_some() && !self.reach(Stage::Copy { since, from_id }) && !matches!(next, Ok(None)) {
                return Ok(false);
            }
        }
        self.pull.stage = Stage::Compare(None);
        Ok(true)
    }

    async fn copy_page(&mut self, page: Page, origin: Origin) -> Result<()> {
        let (mut batches, mut read) = (BTreeMap::new(), 0);
        for (name, delivery) in self.deliver(page, Window::ALL_TIME).await? {
            if let Some((faults, member)) = delivery.faults.zip(self.roster.get_mut(&name)) {
                let faults = joined(member.standing.faults.clone(), faults);
                member.update(self.lease.engine, |standing| standing.faults = Some(faults)).await?;
            }
            self.pull.counts.timeless += delivery.timeless;
            read += delivery.events.rows() as u64;
            batches.insert(name, delivery.events);
        }
        self.write(batches, origin).await?;
        self.pull.counts.read += read;
        Ok(())
    }

    /// Each member's events of the page.
    pub async fn deliver(&mut self, page: Page, window: Window) -> Result<Vec<(String, Delivery)>> {
        let (engine, feed) = (self.lease.engine, &self.lease.feed);
        let owner = feed.tenant.as_ref().map(|(_, name)| name.clone());
        let parts = engine.host.compute(move || page.by_tenant()).await.into_iter();
        let mut parts: BTreeMap<_, _> =
            parts.map(|(name, part)| (name.or(owner.clone()).unwrap_or_default(), part)).collect();
        let mut deliveries = Vec::new();
        for (name, member) in &mut self.roster {
            let (Some(part), feed) = (parts.remove(name), &feed.name) else { continue };
            deliveries.push(async move {
                let (feed, recipient) = (feed.clone(), member.recipient(engine).await?);
                Ok((name.clone(), engine.host.compute(move || part.deliver(&feed, recipient, window)).await?))
            });
        }
        let mut deliveries = concurrently(deliveries).await?;
        let counts = &mut self.pull.counts;
        counts.unclaimed += parts.values().map(|part| part.rows() as u64).sum::<u64>();
        for (_, delivery) in &mut deliveries {
            let room = REMARKS_MAX - counts.warnings.len();
            counts.warnings.extend(std::mem::take(&mut delivery.warnings).into_iter().take(room));
        }
        Ok(deliveries)
    }

    /// The stamp of the next rows, which outranks that of any earlier worker's, even a stalled one's.
    pub async fn next_origin(&mut self) -> Result<Origin> {
        self.lease.feed.origin = self.lease.engine.new_origin(self.lease.feed.origin);
        self.renew().await.map(|()| self.lease.feed.origin)
    }

    pub async fn write(&mut self, batches: BTreeMap<String, Batch>, origin: Origin) -> Result<()> {
        let mut writes = Vec::new();
        for (name, batch) in batches.into_iter().filter(|(_, batch)| batch.rows() > 0) {
            let Some(member) = self.roster.get_mut(&name) else { continue };
            member.has_entries = true;
            let (engine, tenant) = (self.lease.engine, member.tenant.id.clone());
            writes.push(async move { engine.append_rows(&tenant, origin, batch).await });
        }
        let left_out: usize = concurrently(writes).await?.into_iter().sum();
        let warnings = &mut self.pull.counts.warnings;
        if left_out > 0 && warnings.len() < REMARKS_MAX {
            warnings.insert(format!("{left_out} rows were left out, since their days have been purged"));
        }
        Ok(())
    }

    async fn seal(&mut self) -> Result<bool> {
        while let Stage::Seal { after } = self.pull.stage.clone() {
            self.renew().await?;
            let (engine, feed, pull) = (self.lease.engine, &self.lease.feed.name, &self.pull);
            let rest = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
            let (mut seals, mut last) = (Vec::new(), None);
            for (name, member) in self.roster.range_mut::<String, _>(rest).take(SEALS_AT_A_TIME) {
                seals.push(member.seal(engine, feed, pull.complete_through, pull.is_requested));
                last = Some(name.clone());
            }
            if concurrently(seals).await?.len() < SEALS_AT_A_TIME {
                break;
            }
            if !self.reach(Stage::Seal { after: last }) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Says when the next pull is due: at the latest, as soon as it could seal another period.
    fn finish(self) -> Timestamp {
        let Self { lease: Lease { engine, feed, .. }, pull, roster } = self;
        let problem = |member: &Member| {
            Some(format!(
                "tenant {}, {}",
                quoted(&member.tenant.name),
                member.standing.faults.as_ref()?.problem
            ))
        };
        let problems: Vec<String> = roster.values().filter_map(problem).take(REMARKS_MAX).collect();
        problems
            .iter()
            .for_each(|problem| tracing::warn!(feed = feed.name, problem, "a faulty row holds back a seal"));
        (feed.complete_through, feed.read_through) = (Some(pull.complete_through), pull.read_through);
        (feed.pull, feed.last) = (None, Some(PullCounts { problems, ..pull.counts }));

        let (now, usual) = (engine.now(), seconds(feed.settings.every_seconds));
        let boundary = roster.values().map(|member| member.next_boundary(pull.complete_through)).min();
        let wait =
            boundary.map(|boundary| boundary.duration_since(now) + feed.settings.grace() + BOUNDARY_DELAY);
        now + wait.map_or(usual, |wait| if wait.is_positive() { wait } else { WAITING_INTERVAL }.min(usual))
    }
}
