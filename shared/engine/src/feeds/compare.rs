//! Comparing a span of the database with the ledger, for what change times cannot show: deleted
//! rows, rows that have left a query, and changes that were made without touching the column.
//!
//! A deleted row gets a removal mark and not a void, so it counts again if it comes back, while an
//! operator's void outlasts any pull.

use std::collections::{BTreeMap, HashMap};

use daybook_compute::{
    batch::{Batch, Column},
    identity::content_digests,
    posting::Mark,
    segment::{Columns, Damaged, Segment, SegmentData},
};
use daybook_model::{Window, event, instant};
use daybook_readers::database::{Faults, Selection, Snapshot};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::{
    pull::{Stage, Worker},
    roster::{Member, Standing, joined},
    seconds,
};
use crate::{Error, Result, objects::concurrently};

/// They share each query.
const TENANTS_AT_A_TIME: usize = 200;
/// About this many full segments are held in memory, as identities and digests.
const SEGMENTS_HELD: u64 = 2;
/// Mending a row need not touch its change time, so faulty rows are looked at again this often.
const FAULTS_INTERVAL: SignedDuration = SignedDuration::from_mins(15);

/// Some tenants' comparison, which goes through its span a slice at a time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Comparison {
    tenants: Vec<String>,
    /// The start of what is left.
    from: Timestamp,
    /// An older row that is gone may have been archived, and its event stays.
    removes_from: Timestamp,
    faults: BTreeMap<String, Faults>,
}

/// A tenant's live events of the feed, in one slice.
#[derive(Default)]
struct Held {
    /// As much of them as a removal mark needs.
    batches: Vec<Batch>,
    /// By identity, the content of those that the database has not yet shown. Never iterated.
    unseen: HashMap<u128, u64>,
}

impl Worker<'_, '_> {
    /// Says whether it finished.
    pub async fn compare(&mut self, snapshot: &mut dyn Snapshot) -> Result<bool> {
        while let Stage::Compare(unfinished) = self.pull.stage.clone() {
            let Some(mut comparison) = unfinished.or_else(|| self.next_comparison()) else {
                self.pull.stage = Stage::Seal { after: None };
                break;
            };
            self.pull.stage = Stage::Compare(Some(comparison.clone()));
            self.compare_slice(snapshot, &mut comparison).await?;
            let rest = if comparison.from == Timestamp::MAX {
                self.conclude(comparison).await.map(|()| None)?
            } else {
                Some(comparison)
            };
            if !self.reach(Stage::Compare(rest)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn next_comparison(&self) -> Option<Comparison> {
        let (feed, pull) = (&self.lease.feed, &self.pull);
        let days = SignedDuration::from_hours(24 * i64::from(feed.settings.compare_days));
        let removes_from = match feed.settings.compare_days {
            _ if pull.is_full => Timestamp::MIN,
            0 => Timestamp::MAX,
            // From the last pull, so that an outage leaves no day uncompared.
            _ => feed.complete_through.unwrap_or(pull.complete_through).min(pull.counts.started_at) - days,
        };
        let from = |member: &Member| {
            member.standing.faults.as_ref().map_or(removes_from, |faults| faults.span.start.min(removes_from))
        };
        let mut due = self.roster.values().filter(|member| self.is_due(member)).peekable();
        let first = from(due.peek()?);
        let alike = due.filter(|member| from(member) == first).take(TENANTS_AT_A_TIME);
        let tenants = alike.map(|member| member.tenant.name.clone()).collect();
        Some(Comparison { tenants, from: first, removes_from, faults: BTreeMap::new() })
    }

    fn is_due(&self, Member { tenant, standing, .. }: &Member) -> bool {
        let (settings, pull) = (&self.lease.feed.settings, &self.pull);
        let is_older =
            |age| pull.is_requested || pull.counts.started_at.duration_since(standing.compared_at) >= age;
        let day = |instant| tenant.calendar.day_of(instant);
        let ends_a_day =
            standing.considered_at.is_some_and(|earlier| day(earlier) < day(pull.complete_through));
        let is_recent_due =
            settings.compare_days > 0 && (ends_a_day || is_older(seconds(settings.compare_every_seconds)));
        standing.compared_in != pull.id
            && (pull.is_full || is_recent_due || standing.faults.is_some() && is_older(FAULTS_INTERVAL))
    }

    async fn conclude(&mut self, mut comparison: Comparison) -> Result<()> {
        let (engine, pull) = (self.lease.engine, &self.pull);
        let mut updates = Vec::new();
        for (name, member) in self.roster.iter_mut().filter(|(name, _)| comparison.tenants.contains(name)) {
            let faults = comparison.faults.remove(name);
            updates.push(member.update(engine, move |standing: &mut Standing| {
                (standing.compared_in, standing.compared_at) = (pull.id, pull.counts.started_at);
                if std::mem::replace(&mut standing.faults, faults) != standing.faults {
                    standing.considered_at = None;
                }
            }));
        }
        concurrently(updates).await.map(drop)
    }

    async fn compare_slice(
        &mut self,
        snapshot: &mut dyn Snapshot,
        comparison: &mut Comparison,
    ) -> Result<()> {
        self.renew().await?;
        let (window, mut held) = self.hold(comparison).await?;
        self.renew().await?;
        snapshot.select(&Selection::Within { window, tenants: comparison.tenants.clone() }).await?;
        while let Some(page) = snapshot.next_page().await? {
            let mut differing = BTreeMap::new();
            for (name, delivery) in self.deliver(page, window).await? {
                let Some(held) = held.get_mut(&name) else { continue };
                if let Some(faults) = delivery.faults {
                    let faults = joined(comparison.faults.remove(&name), faults);
                    comparison.faults.insert(name.clone(), faults);
                }
                let keyed =
                    self.lease.engine.host.compute(move || (fingerprints(&delivery.events), delivery.events));
                let (fingerprints, events) = keyed.await;
                differing.insert(name, events.take(held.check_off(fingerprints)));
            }
            self.pull.counts.repaired += self.write_counting(differing).await?;
        }
        // A faulty row is left out of its page, and is not deleted for that.
        held.retain(|name, _| !comparison.faults.contains_key(name));
        let marks = held.into_iter().map(|(name, held)| (name, held.removals(comparison.removes_from)));
        self.pull.counts.removed += self.write_counting(marks.collect()).await?;
        comparison.from = window.end;
        Ok(())
    }

    async fn write_counting(&mut self, batches: BTreeMap<String, Batch>) -> Result<u64> {
        let rows = batches.values().map(|batch| batch.rows() as u64).sum();
        let origin = self.next_origin().await?;
        self.write(batches, origin).await.map(|()| rows)
    }

    /// The next slice, and what the ledgers have there. They are posted first, or a row that an
    /// earlier slice has claimed would look deleted from this one.
    async fn hold(&self, comparison: &Comparison) -> Result<(Window, BTreeMap<String, Held>)> {
        let (engine, feed) = (self.lease.engine, &self.lease.feed.name);
        let rest = Window { start: comparison.from, end: Timestamp::MAX };
        let (mut held, mut listings) = (BTreeMap::<String, Held>::new(), Vec::new());
        for member in comparison.tenants.iter().filter_map(|name| self.roster.get(name)) {
            held.insert(member.tenant.name.clone(), Held::default());
            listings.push(async move {
                let segments = engine.post(&member.tenant).await?.segments(rest).await?;
                Ok(segments
                    .into_iter()
                    .map(|segment| (member.tenant.name.clone(), segment))
                    .collect::<Vec<_>>())
            });
        }
        let mut segments = concurrently(listings).await?.concat();
        let rows_max = SEGMENTS_HELD * engine.settings.segment_rows_max as u64;
        let window = slice(rest, &segments.iter().map(|(_, segment)| segment).collect::<Vec<_>>(), rows_max);
        segments.retain(|(_, segment)| segment.span.overlaps(&window));

        let mut reads = Vec::new();
        for (name, segment) in &segments {
            reads.push(async move {
                let (data, feed) = (engine.fetch_segment(segment, &Columns::All).await?, feed.clone());
                Ok::<_, Error>((
                    name.clone(),
                    engine.host.compute(move || Held::of(&data, &feed, window)).await?,
                ))
            });
        }
        let at_once = engine.segments_at_once(segments.iter().map(|(_, segment)| segment));
        let mut reads = stream::iter(reads).buffered(at_once);
        while let Some((name, more)) = reads.try_next().await? {
            let held = held.entry(name).or_default();
            held.batches.extend(more.batches);
            held.unseen.extend(more.unseen);
        }
        Ok((window, held))
    }
}

/// As much of the start of `rest` as holds about `rows_max`, if each segment's rows are evenly spread.
fn slice(rest: Window, segments: &[&Segment], rows_max: u64) -> Window {
    let all = rest.microseconds();
    let rows_before = |end: i64| {
        let share = |segment: &&Segment| {
            let span = segment.span.microseconds();
            let overlap = (span.end.min(end) - span.start.max(all.start)).max(0);
            i128::from(segment.rows) * i128::from(overlap) / i128::from((span.end - span.start).max(1))
        };
        segments.iter().map(share).sum::<i128>()
    };
    if rows_before(all.end) <= i128::from(rows_max) {
        return rest;
    }
    let (mut fits, mut overflows) = (all.start + 1, all.end);
    while overflows - fits > 1 {
        let middle = fits.midpoint(overflows);
        *(if rows_before(middle) <= i128::from(rows_max) { &mut fits } else { &mut overflows }) = middle;
    }
    Window { end: instant(fits), ..rest }
}

fn identities(events: &Batch) -> impl Iterator<Item = u128> {
    let types = events.map(event::TYPE, |name| xxh3_64(name.as_bytes()));
    let ids = events.map(event::ID, |id| xxh3_128_with_seed(id.as_bytes(), 0));
    types.into_iter().zip(ids).map(|(event_type, id)| id ^ u128::from(event_type))
}

/// Each event's identity and content.
fn fingerprints(events: &Batch) -> Vec<(u128, u64)> {
    let content = events.columns().filter(|(name, _)| !name.starts_with(event::RESERVED_PREFIX));
    identities(events)
        .zip(content_digests(events.rows(), content))
        .map(|(identity, content)| (identity, content as u64))
        .collect()
}

fn rows_where(holds: impl IntoIterator<Item = bool>) -> impl Iterator<Item = u32> {
    (0..).zip(holds).filter_map(|(row, holds)| holds.then_some(row))
}

impl Held {
    fn of(data: &SegmentData, feed: &str, window: Window) -> Result<Self, Damaged> {
        let (mut held, window) = (Self::default(), window.microseconds());
        for batch in data.batches()? {
            let batch = batch?;
            let wanted = batch.map(event::FEED, |name| name == feed).into_iter().zip(batch.times());
            let events = batch.take(rows_where(wanted.map(|(is_fed, time)| is_fed && window.contains(time))));
            held.unseen.extend(fingerprints(&events));
            let mut kept = Batch::new(events.rows());
            for name in [event::FEED, event::TYPE, event::ID, event::TIME, event::VERSION] {
                events.column(name).into_iter().for_each(|column| kept.set(name, column.clone()));
            }
            held.batches.push(kept);
        }
        Ok(held)
    }

    /// Notes these as seen, and gives the places of those that the ledger lacks or has otherwise.
    fn check_off(&mut self, fingerprints: Vec<(u128, u64)>) -> impl Iterator<Item = u32> {
        rows_where(
            fingerprints
                .into_iter()
                .map(|(identity, content)| self.unseen.remove(&identity) != Some(content)),
        )
    }

    fn removals(self, from: Timestamp) -> Batch {
        let gone = |events: &Batch| {
            let rows = identities(events).zip(events.times());
            events.take(rows_where(
                rows.map(|(identity, time)| self.unseen.contains_key(&identity) && instant(*time) >= from),
            ))
        };
        let mut marks = Batch::concat(&self.batches.iter().map(gone).collect::<Vec<_>>());
        marks.set(event::MARK, Column::constant(Mark::Removal.name(), marks.rows()));
        marks
    }
}
