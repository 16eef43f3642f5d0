//! Asking the servers what moves the [`Horizon`].

use std::time::Duration;

use super::link::{APPLICATION, Link, Row, unexpected};
use crate::database::{Failure, Horizon, Primary, Replica, Session};

const VERSION_MIN: u32 = 130_000;
/// The pauses double, and come to just over a second: enough for the usual transaction to end.
const PAUSES_MAX: u32 = 7;
const FIRST_PAUSE: Duration = Duration::from_millis(10);

const SERVER: &str = "
    select current_setting('server_version_num'), pg_is_in_recovery(),
        system_identifier || '/' || current_database(), pg_has_role('pg_read_all_stats', 'usage'), current_user
    from pg_control_system()";

/// Every transaction holds a lock on its own virtual id, which any role may see.
const SESSIONS: &str = "
    select pid, virtualxid, xact_start
    from pg_locks join pg_stat_activity using (pid)
    where locktype = 'virtualxid' and virtualxid = virtualtransaction
      and datname = current_database() and usesysid is not null";

const PREPARED: &str = "
    select string_agg(transaction::text, ' ') from pg_prepared_xacts where database = current_database()";

/// The insert position is past an asynchronous commit, which the written one may not be. At the
/// start of a page it is also past the page's header, which no replica reaches until more is written.
const LOG_END: &str = "
    select inserted - case
            when inserted % pg_size_bytes(current_setting('wal_segment_size')) = 40 then 40
            when inserted % current_setting('wal_block_size')::int = 24 then 24
            else 0 end
    from pg_wal_lsn_diff(pg_current_wal_insert_lsn(), '0/0') as inserted";

/// An idle primary still answers the replica's pings. One that has more to send follows its answer
/// with it at once. Until its first message a receiver gives its own start as both times.
const REPLAY: &str = "
    select clock_timestamp(), pg_last_xact_replay_timestamp(),
        (select last_msg_send_time from pg_stat_wal_receiver
         where status = 'streaming' and latest_end_lsn <= pg_last_wal_replay_lsn()
           and last_msg_send_time <> last_msg_receipt_time
           and last_msg_receipt_time < clock_timestamp() - interval '200 milliseconds'),
        pg_last_wal_replay_lsn() - '0/0'";

/// Only `age` counts the transactions that are newer than any that has ended.
const WRITERS: &str = "
    select oldest, oldest::text::numeric + age(oldest::xid) from pg_snapshot_xmin(pg_current_snapshot()) as oldest";

pub(super) struct Server {
    pub is_replica: bool,
    cluster: String,
    may_watch: bool,
    role: String,
}

impl Server {
    pub async fn of(link: &Link) -> Result<Self, Failure> {
        let [row] = exactly(ask(link, &[SERVER]).await?)?;
        if row.get::<u32>(0)? < VERSION_MIN {
            return Err(Failure(format!("pulls need PostgreSQL {} or later", VERSION_MIN / 10_000)));
        }
        Ok(Self {
            is_replica: row.is_true(1),
            cluster: row.get(2)?,
            may_watch: row.is_true(3),
            role: row.get(4)?,
        })
    }

    /// Whether this server, with the primary if there is one, can ever be known to be complete.
    async fn check(&self, primary: Option<&Link>) -> Result<(), Failure> {
        let fault = match primary {
            Some(primary) => {
                let primary = Self::of(primary).await?;
                (primary.is_replica || primary.cluster != self.cluster).then(|| {
                    "--primary-secret does not lead to this replica's primary and database".to_owned()
                })
            }
            None => (self.is_replica && !self.may_watch).then(|| {
                format!(
                    "this is a replica, and the role cannot see whether it is keeping up; run \
                     `GRANT pg_read_all_stats TO {}` on the primary, or give --primary-secret",
                    postgres_protocol::escape::escape_identifier(&self.role)
                )
            }),
        };
        fault.map_or(Ok(()), |fault| Err(Failure(fault)))
    }
}

/// Moves the horizon as near to the present as a short wait allows.
pub(super) async fn advance(
    horizon: &mut Horizon,
    server: &Server,
    link: &Link,
    primary: Option<Link>,
) -> Result<(), Failure> {
    server.check(primary.as_ref()).await?;
    if horizon.cluster != server.cluster {
        *horizon = Horizon::default();
        horizon.cluster.clone_from(&server.cluster);
    }
    let (primary_link, replica_link) =
        if server.is_replica { (primary.as_ref(), Some(link)) } else { (Some(link), None) };
    let mut began = None;
    for pauses in 0..=PAUSES_MAX {
        let primary = match primary_link {
            Some(link) => Some(ask_primary(link).await?),
            None => None,
        };
        let replica = match replica_link {
            Some(link) => Some(ask_replica(link).await?),
            None => None,
        };
        // It would undo corrections, and what it lacks would be taken for deleted.
        if replica.as_ref().is_some_and(|replica| replica.position < horizon.position) {
            return Err(Failure("the replica is behind the server that the last pull read".to_owned()));
        }
        horizon.observe(primary.as_ref(), replica.as_ref());
        began = began.or(primary.map(|primary| primary.now)).or(horizon.latest);
        if pauses == PAUSES_MAX || !began.is_some_and(|began| horizon.is_held_before(began)) {
            break;
        }
        tokio::time::sleep(FIRST_PAUSE * (1 << pauses)).await;
    }
    Ok(())
}

/// As the first query of a transaction, this takes its snapshot, which holds no more of the log.
pub(super) async fn position(link: &Link) -> Result<u64, Failure> {
    let position =
        "case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_lsn() end";
    link.row(&format!("select {position} - '0/0'")).await?.get(0)
}

async fn ask_primary(link: &Link) -> Result<Primary, Failure> {
    let others = format!(
        "{SESSIONS} and pid <> pg_backend_pid() and not (application_name = '{APPLICATION}' and usename = session_user)"
    );
    let rows = ask(link, &["select clock_timestamp()", &others, PREPARED, LOG_END]).await?;
    let [clock, sessions @ .., prepared, log] = rows.as_slice() else { return Err(unexpected()) };
    let session =
        |row: &Row| Ok(Session { process: row.get(0)?, transaction: row.get(1)?, began: row.optional(2)? });
    let prepared: String = prepared.optional(0)?.unwrap_or_default();
    Ok(Primary {
        now: clock.get(0)?,
        sessions: sessions.iter().map(session).collect::<Result<_, Failure>>()?,
        prepared: prepared.split_whitespace().map(str::to_owned).collect(),
        position: log.get(0)?,
    })
}

async fn ask_replica(link: &Link) -> Result<Replica, Failure> {
    let [replay, writers] = exactly(ask(link, &[REPLAY, WRITERS]).await?)?;
    Ok(Replica {
        now: replay.get(0)?,
        last_commit: replay.optional(1)?,
        caught_up: replay.optional(2)?,
        position: replay.get(3)?,
        oldest_writer: writers.get(0)?,
        next_writer: writers.get(1)?,
    })
}

/// The rows of some queries, each of which sees what came after the one before.
async fn ask(link: &Link, queries: &[&str]) -> Result<Vec<Row>, Failure> {
    let begin = "begin isolation level read committed read only; set local datestyle = 'ISO'";
    link.run(&format!("{begin}; {}; {}; commit", link.limits(), queries.join(";"))).await
}

fn exactly<const COUNT: usize>(rows: Vec<Row>) -> Result<[Row; COUNT], Failure> {
    rows.try_into().map_err(|_| unexpected())
}
