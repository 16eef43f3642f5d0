//! The tick: finds due work in the index, and wakes workers for it.
//!
//! It writes nothing for each item. One record says when the index was last swept, and an item's
//! age says whether that sweep has sent it already, so a backlog does not fill with duplicates.

use std::collections::{BTreeMap, BTreeSet};

use daybook_storage::{DueItem, Key};
use futures_util::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    Engine, Message, Result, encoding,
    objects::REQUESTS_AT_ONCE,
    records::{Record, RecordType, TROUBLE_PARTITION, Work},
    runs::Standing,
};

pub(crate) const RECORDS: &[RecordType] = &[RecordType::of::<Sweep>("tick", "")];

/// Work that stays due is sent again at these ages, and then as often as the last says.
const RESEND_MINUTES: [i64; 5] = [0, 2, 6, 14, 30];
/// Work that was written just before a sweep may not have been in the index yet.
const INDEX_LAG: SignedDuration = SignedDuration::from_secs(2);
/// A step stops this long before its deadline, to record how far it got.
const DEADLINE_MARGIN: SignedDuration = SignedDuration::from_secs(5);

/// What a tick did, and the figures that alarms watch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Tick {
    /// Messages sent.
    pub woken: u64,
    /// False if it stopped at its deadline. The next tick goes on from there.
    pub complete: bool,
    pub late_reports: u64,
    pub failed_runs: u64,
    /// The age of the oldest run that has outlived its lease, backfills aside.
    pub oldest_unfinished_shard_seconds: u64,
    /// How long the most overdue work of any sort has been due.
    pub oldest_due_seconds: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Sweep {
    /// Whatever was due before this has been sent.
    swept_at: Option<Timestamp>,
    unfinished: Option<Pass>,
}

/// One pass through the index.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Pass {
    until: Timestamp,
    /// The partitions that have more, and where.
    cursors: BTreeMap<u8, Option<String>>,
}

impl Record for Sweep {
    fn key(&self) -> Key {
        Key::new("tick", "sweep")
    }
}

/// How often work of this age should have been sent.
fn sendings(age: SignedDuration) -> i64 {
    let (minutes, last) = (age.as_mins(), RESEND_MINUTES[RESEND_MINUTES.len() - 1]);
    let early = RESEND_MINUTES.iter().filter(|at| **at <= minutes).count() as i64;
    if age.is_negative() { 0 } else { early + (minutes / last - 1).max(0) }
}

/// Work that cannot be read is a newer release's, and is left for it.
fn decode(item: &DueItem) -> Option<(Timestamp, Work)> {
    let work = encoding::from_bytes(&item.key.partition, item.due.work.as_bytes());
    Some((item.due.at, work.inspect_err(|error| tracing::error!(%error, "due work cannot be read")).ok()?))
}

impl Tick {
    fn observe(&mut self, at: Timestamp, work: &Work, now: Timestamp) {
        let seconds_since = |then: Timestamp| now.duration_since(then).as_secs().max(0) as u64;
        self.oldest_due_seconds = self.oldest_due_seconds.max(seconds_since(at.max(work.written_at)));
        let Some(watch) = &work.watch else { return };
        self.late_reports += u64::from(watch.is_late(now));
        self.failed_runs += u64::from(watch.standing == Standing::Failed);
        if let (Standing::UnderwaySince(since), Message::Advance { backfill: false, .. }) =
            (watch.standing, &work.message)
        {
            self.oldest_unfinished_shard_seconds =
                self.oldest_unfinished_shard_seconds.max(seconds_since(since));
        }
    }
}

/// The messages of the work, the longest due first, and equal ones once. `sent` holds their hashes.
pub(crate) fn messages_of(mut due: Vec<(Timestamp, Work)>, sent: &mut BTreeSet<u128>) -> Vec<Message> {
    due.sort_by_key(|(at, _)| *at);
    due.into_iter()
        .map(|(_, work)| work.message)
        .filter(|message| sent.insert(xxh3_128(encoding::plain(message).as_bytes())))
        .collect()
}

impl Engine {
    pub(crate) fn is_near(&self, deadline: Timestamp) -> bool {
        deadline.duration_since(self.now()) < DEADLINE_MARGIN
    }

    /// One pass of the scheduler. Missed, doubled and overlapping ticks are all harmless.
    pub async fn tick(&self, deadline: Timestamp) -> Result<Tick> {
        let was = self.read::<Sweep>(&Sweep::default().key()).await?;
        let Sweep { swept_at, unfinished } = was.as_ref().map_or_default(|was| was.record.clone());
        let (now, is_resumed) = (self.now(), unfinished.is_some());
        let mut pass = unfinished.unwrap_or_else(|| self.pass_until(now));
        let (mut tick, mut sent) = (Tick::default(), BTreeSet::new());
        loop {
            let mut due = self.next_pages(&mut pass).await?;
            due.iter().for_each(|(at, work)| tick.observe(*at, work, now));
            due.retain(|(at, work)| {
                let due_since = work.written_at.max(*at).min(pass.until);
                let sent = swept_at
                    .filter(|swept_at| *swept_at <= pass.until)
                    .map_or(0, |at| sendings(at.duration_since(due_since)));
                *at <= pass.until && sent < sendings(pass.until.duration_since(due_since))
            });
            let messages = messages_of(due, &mut sent);
            self.send(&messages).await?;
            tick.woken += messages.len() as u64;
            tick.complete = pass.cursors.is_empty();
            if tick.complete || self.is_near(deadline) {
                break;
            }
        }
        let sweep = match tick.complete {
            true if tick.woken == 0 && !is_resumed => return Ok(tick),
            true => Sweep { swept_at: Some(pass.until - INDEX_LAG), unfinished: None },
            false => Sweep { swept_at, unfinished: Some(pass) },
        };
        self.save(sweep, was.as_ref()).await.map(|_| tick)
    }

    pub(crate) fn index_partitions(&self) -> impl Iterator<Item = u8> {
        TROUBLE_PARTITION..=self.settings.index_partitions
    }

    fn pass_until(&self, until: Timestamp) -> Pass {
        Pass { until, cursors: self.index_partitions().map(|partition| (partition, None)).collect() }
    }

    /// A page of each of the first partitions that have more, which is as much as can be sent
    /// between two looks at the deadline. Runs in trouble are all read, due or not, for the alarms.
    async fn next_pages(&self, pass: &mut Pass) -> Result<Vec<(Timestamp, Work)>> {
        let until = |partition| if partition == TROUBLE_PARTITION { Timestamp::MAX } else { pass.until };
        let reads = pass.cursors.iter().take(REQUESTS_AT_ONCE).map(|(partition, after)| {
            self.storage.table.due(*partition, until(*partition), after.as_deref())
        });
        let pages = try_join_all(reads.collect::<Vec<_>>()).await?;
        let due = pages.iter().flat_map(|page| &page.items).filter_map(decode).collect();
        let mut pages = pages.into_iter();
        pass.cursors.retain(|_, after| {
            let Some(page) = pages.next() else { return true };
            *after = page.next;
            after.is_some()
        });
        Ok(due)
    }

    pub(crate) async fn all_work(&self, partition: u8, until: Timestamp) -> Result<Vec<(Timestamp, Work)>> {
        let (mut work, mut after) = (Vec::new(), None);
        loop {
            let page = self.storage.table.due(partition, until, after.as_deref()).await?;
            work.extend(page.items.iter().filter_map(decode));
            after = page.next;
            if after.is_none() {
                return Ok(work);
            }
        }
    }

    /// Everything that is due now, whenever it was last sent, and the alarms' figures.
    pub(crate) async fn survey(&self) -> Result<(Vec<(Timestamp, Work)>, Tick)> {
        let now = self.now();
        let mut pass = self.pass_until(now);
        let (mut due, mut tick) = (Vec::new(), Tick { complete: true, ..Tick::default() });
        while !pass.cursors.is_empty() {
            due.extend(self.next_pages(&mut pass).await?);
        }
        due.iter().for_each(|(at, work)| tick.observe(*at, work, now));
        due.retain(|(at, _)| *at <= now);
        Ok((due, tick))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resending_slows_down_to_twice_an_hour() {
        let sent_at = (0..130).filter(|minute| {
            sendings(SignedDuration::from_mins(*minute)) > sendings(SignedDuration::from_mins(minute - 1))
        });
        assert_eq!(sent_at.collect::<Vec<_>>(), [0, 2, 6, 14, 30, 60, 90, 120]);
    }
}
