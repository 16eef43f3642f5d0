//! How far a database is known to be complete.
//!
//! A row bears the time of its transaction, and shows only when that commits. So the database is
//! complete through an instant once every transaction that had begun by then has ended, and a
//! replica once it has replayed them too. A *barrier* is such an instant with what it still waits
//! for. Barriers outlive a pull, so no pull has to wait for a long transaction.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

const BARRIERS_MAX: usize = 8;
/// A primary ships what an open transaction has written within about 15 seconds, even when idle.
const SHIPPING_DELAY_MAX: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Horizon {
    /// Every transaction that began before this has ended, and shows.
    pub complete: Option<Timestamp>,
    /// Every transaction that committed before this shows.
    pub latest: Option<Timestamp>,
    /// On a replica, the age of its latest news of the primary.
    pub lag_seconds: Option<u64>,
    /// What keeps `complete` behind, for people.
    pub obstacle: Option<String>,
    /// Positions and transaction numbers mean something only within one cluster.
    pub(crate) cluster: String,
    /// How much of the log the last snapshot may have seen.
    pub(crate) position: u64,
    barriers: Vec<Barrier>,
}

/// What a primary said, in this order.
#[derive(Debug, Clone, Default)]
pub struct Primary {
    pub now: Timestamp,
    /// Those in a transaction. One that has written nothing may yet write rows with its start time.
    pub sessions: Vec<Session>,
    pub prepared: BTreeSet<String>,
    /// The end of its log.
    pub position: u64,
}

#[derive(Debug, Clone)]
pub struct Session {
    pub process: u32,
    pub transaction: String,
    /// Hidden from a role that may not watch others.
    pub began: Option<Timestamp>,
}

/// What a replica said, in this order.
#[derive(Debug, Clone, Default)]
pub struct Replica {
    pub now: Timestamp,
    /// When the last transaction that it replayed was committed.
    pub last_commit: Option<Timestamp>,
    /// When the primary last had nothing more to send, if all that it had sent is replayed.
    pub caught_up: Option<Timestamp>,
    /// How much of the log it has replayed.
    pub position: u64,
    /// The number of the oldest open transaction that has written, or else `next_writer`.
    pub oldest_writer: u64,
    pub next_writer: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Barrier {
    at: Timestamp,
    wait: Wait,
}

/// With a primary to ask, a barrier goes through the first three in turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Wait {
    Sessions(BTreeSet<String>),
    /// A session may have left its transaction prepared, so these are listed after it has ended.
    Prepared(BTreeSet<String>),
    Replay(u64),
    /// A replica alone knows only the transactions that have written: here, those below a number.
    Writers(u64),
}

impl Wait {
    /// What is left of it, if anything.
    fn after(self, primary: Option<&Primary>, replica: Option<&Replica>) -> Option<Self> {
        let (open, next) = match (&self, primary, replica) {
            (Self::Sessions(waited), Some(primary), _) => {
                let open = primary.sessions.iter().map(|session| &session.transaction);
                let open: BTreeSet<_> = open.filter(|open| waited.contains(*open)).cloned().collect();
                ((!open.is_empty()).then_some(Self::Sessions(open)), Self::Prepared(primary.prepared.clone()))
            }
            (Self::Prepared(waited), Some(primary), _) => {
                let open = waited & &primary.prepared;
                ((!open.is_empty()).then_some(Self::Prepared(open)), Self::Replay(primary.position))
            }
            (Self::Replay(end), _, _) => {
                return replica.is_some_and(|replica| replica.position < *end).then_some(self);
            }
            (Self::Writers(next), _, Some(replica)) => {
                return (replica.oldest_writer < *next).then_some(self);
            }
            _ => return Some(self),
        };
        open.or_else(|| next.after(primary, replica))
    }

    fn describe(&self, primary: Option<&Primary>) -> String {
        let sessions = primary.iter().flat_map(|primary| &primary.sessions);
        match self {
            Self::Sessions(waited) => {
                let waited = sessions.filter(|session| waited.contains(&session.transaction));
                match waited.map(|session| (session.began, session.process)).min() {
                    Some((Some(began), process)) => {
                        format!("process {process} has had a transaction open since {began:.0}")
                    }
                    Some((None, process)) => format!(
                        "process {process} has a transaction open, and only a role with pg_read_all_stats can see since when"
                    ),
                    None => "a transaction is open".to_owned(),
                }
            }
            Self::Prepared(_) => "a prepared transaction is neither committed nor rolled back".to_owned(),
            Self::Replay(_) => "the replica is behind its primary".to_owned(),
            Self::Writers(_) => {
                "a transaction is open on the primary, as far as the replica knows".to_owned()
            }
        }
    }
}

impl Horizon {
    /// Takes what a primary said, what a replica said, or both, the primary first.
    pub fn observe(&mut self, primary: Option<&Primary>, replica: Option<&Replica>) {
        let mut barriers = std::mem::take(&mut self.barriers);
        // After a failover, those of the other kind could never pass.
        barriers.retain(|barrier| matches!(barrier.wait, Wait::Writers(_)) == primary.is_none());
        barriers.extend(
            primary.map_or_else(|| Vec::from_iter(replica.and_then(Replica::barrier)), Primary::barriers),
        );
        for Barrier { at, wait } in barriers {
            match wait.after(primary, replica) {
                Some(wait) => self.barriers.push(Barrier { at, wait }),
                None => self.complete = self.complete.max(Some(at)),
            }
        }
        self.prune();

        let is_current =
            |primary: &&Primary| replica.is_none_or(|replica| replica.position >= primary.position);
        let heard = replica.and_then(|replica| replica.last_commit.max(replica.caught_up));
        self.latest = primary.filter(is_current).map(|primary| primary.now).or(heard).max(self.complete);
        self.lag_seconds = replica.zip(self.latest).map(|(replica, latest)| {
            primary.map_or(replica.now, |primary| primary.now).duration_since(latest).as_secs().max(0) as u64
        });
        self.obstacle = match self.barriers.first() {
            None if self.complete.is_none() => {
                Some("the replica has not yet heard from its primary".to_owned())
            }
            oldest => oldest.map(|barrier| barrier.wait.describe(primary)),
        };
    }

    /// The oldest are kept, as they pass first. Of two that wait for the same, the later says more.
    fn prune(&mut self) {
        self.barriers.retain(|barrier| Some(barrier.at) > self.complete);
        self.barriers.sort_by_key(|barrier| barrier.at);
        self.barriers.dedup_by(|later, earlier| {
            later.wait == earlier.wait && {
                earlier.at = later.at;
                true
            }
        });
        self.barriers.truncate(BARRIERS_MAX);
    }

    /// Whether a barrier that was raised by this instant has yet to pass.
    pub fn is_held_before(&self, instant: Timestamp) -> bool {
        !self.barriers.is_empty() && self.complete.is_none_or(|complete| complete < instant)
    }
}

impl Primary {
    /// One for now, and one for the start of the oldest open transaction, if every start is known.
    fn barriers(&self) -> Vec<Barrier> {
        let open = self.sessions.iter().map(|session| session.transaction.clone()).collect();
        let oldest = self.sessions.iter().map(|session| session.began).min().flatten();
        let earlier =
            oldest.map(|at| Barrier { at: at.min(self.now), wait: Wait::Sessions(BTreeSet::new()) });
        earlier.into_iter().chain([Barrier { at: self.now, wait: Wait::Sessions(open) }]).collect()
    }
}

impl Replica {
    /// The log is in order, so whatever was written before a commit came before it.
    fn barrier(&self) -> Option<Barrier> {
        let shipped = self.caught_up.and_then(|at| at.checked_sub(SHIPPING_DELAY_MAX).ok());
        Some(Barrier { at: self.last_commit.max(shipped)?, wait: Wait::Writers(self.next_writer) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// The seconds in which it begins, leaves its session, and commits. Between the last two it is prepared.
    type Life = [i64; 3];

    /// The log's position is the second.
    fn primary_at(now: i64, lives: &[Life], shows_starts: bool) -> Primary {
        let within = |from: usize| {
            (0..).zip(lives).filter(move |(_, life)| (life[from]..life[from + 1]).contains(&now))
        };
        let session = |(process, life): (u32, &Life)| Session {
            process,
            transaction: process.to_string(),
            began: shows_starts.then(|| at(life[0])),
        };
        Primary {
            now: at(now),
            sessions: within(0).map(session).collect(),
            prepared: within(1).map(|(number, _)| number.to_string()).collect(),
            position: now as u64,
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_never_passes_a_transaction_that_does_not_show_and_passes_all_in_the_end(
            spans in prop::collection::vec((0..200i64, 0..40i64, prop_oneof![Just(0), 0..40i64]), 0..30),
            (every, lag, shows_starts) in (1..20usize, prop_oneof![Just(0), 1..50i64], any::<bool>()),
        ) {
            let lives: Vec<Life> = spans.iter().map(|(start, open, held)| [*start, start + open, start + open + held]).collect();
            let mut horizon = Horizon::default();
            for now in (50..500).step_by(every) {
                let replica = Replica { position: (now - lag) as u64, ..Replica::default() };
                horizon.observe(Some(&primary_at(now, &lives, shows_starts)), (lag > 0).then_some(&replica));
                for life in lives.iter().filter(|life| life[2] > now - lag) {
                    prop_assert!(horizon.complete <= Some(at(life[0])), "{life:?} at {now}: {horizon:?}");
                }
            }
            prop_assert!(horizon.complete > Some(at(300)));
        }
    }

    #[test]
    fn overlapping_transactions_of_hidden_age_do_not_hold_it_for_ever() {
        let lives: Vec<Life> = (0..100).map(|start| [start, start + 5, start + 5]).collect();
        let mut horizon = Horizon::default();
        (10..=50).step_by(10).for_each(|now| horizon.observe(Some(&primary_at(now, &lives, false)), None));
        assert_eq!(horizon.complete, Some(at(40)));
    }

    #[test]
    fn a_replica_alone_waits_for_the_writers_that_it_knows_of() {
        let replica = |last_commit, caught_up: Option<i64>, oldest_writer| Replica {
            now: at(500),
            last_commit: Some(at(last_commit)),
            caught_up: caught_up.map(at),
            oldest_writer,
            next_writer: 9,
            ..Replica::default()
        };
        let mut horizon = Horizon::default();
        horizon.observe(None, Some(&replica(100, None, 7)));
        assert_eq!((horizon.complete, horizon.lag_seconds), (None, Some(400)));
        horizon.observe(None, Some(&replica(110, None, 9)));
        assert_eq!(horizon.complete, Some(at(110)));
        horizon.observe(None, Some(&replica(110, Some(499), 9)));
        assert_eq!((horizon.complete, horizon.lag_seconds), (Some(at(469)), Some(1)));
    }
}
