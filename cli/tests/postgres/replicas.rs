//! A replica is sealed only as far as it has caught up.

use daybook_engine::Settings;
use daybook_readers::database::Connection;
use tokio::sync::{Mutex, MutexGuard};

use crate::shop::{Shop, Sql, assert_says, eventually, hours_ago, next_second, orders, secret, uncompared};

/// A test has the pair to itself.
struct Pair {
    shop: Shop,
    replica: Sql,
    _alone: MutexGuard<'static, ()>,
}

impl Pair {
    async fn new(may_watch: bool, asks_primary: bool) -> Self {
        static PAIR: Mutex<()> = Mutex::const_new(());
        let (_alone, shop) = (PAIR.lock().await, Shop::on("PRIMARY", Settings::default()).await);
        if may_watch {
            shop.let_it_watch().await;
        }
        let primary_secret = asks_primary.then(|| secret("PRIMARY"));
        let connection = Connection { primary_secret, ..Connection::new(secret("REPLICA")) };
        shop.engine.set_database("shop", connection).await.unwrap();
        let pair = Self { shop, replica: Sql::connect("REPLICA", "postgres").await, _alone };
        pair.catch_up().await;
        pair
    }

    async fn pause(&self) {
        self.replica.run("select pg_wal_replay_pause()").await;
        eventually("the pause", async || {
            self.replica.text("pg_get_wal_replay_pause_state()").await == "paused"
        })
        .await;
    }

    async fn catch_up(&self) {
        self.replica.run("select pg_wal_replay_resume()").await;
        let caught_up = format!(
            "pg_last_wal_replay_lsn() >= '{}'",
            self.shop.sql.text("pg_current_wal_flush_lsn()").await
        );
        eventually("the replay", async || self.replica.text(&caught_up).await == "true").await;
    }
}

/// Nothing is written after the day ends, so no commit can say that the replica is past it.
async fn pause_then_idle(pair: Pair) {
    pair.pause().await;
    pair.shop.sql.run("insert into orders values (1, 10)").await;
    let books = pair.shop.acme(next_second().await, orders()).await;
    next_second().await;
    let feed = books.pull().await;
    assert!(feed.failure.is_none() && feed.complete_through < Some(books.day_ends), "{feed:?}");
    assert!(feed.lag_seconds >= Some(1), "{feed:?}");
    assert_eq!(books.official().await, "waiting for data");

    pair.catch_up().await;
    eventually("the seal", async || books.pull().await.failure.is_none() && books.is_sealed().await).await;
    assert_eq!(books.official().await, "10");
}

#[tokio::test]
async fn a_paused_replica_makes_the_report_wait_and_an_idle_primary_does_not() {
    pause_then_idle(Pair::new(true, false).await).await;
}

#[tokio::test]
async fn so_it_is_when_the_primary_is_asked() {
    pause_then_idle(Pair::new(false, true).await).await;
}

async fn commit_late(pair: Pair, [before, after]: [&str; 2]) {
    let slow = pair.shop.session().await;
    slow.run(before).await;
    let books = pair.shop.acme(next_second().await, uncompared()).await;
    pair.shop.sql.run("insert into orders values (2, 20)").await;
    pair.catch_up().await;
    assert_says(books.pull().await.waiting_for.as_ref(), "transaction");
    assert_eq!(books.official().await, "waiting for data");

    slow.run(after).await;
    pair.catch_up().await;
    eventually("the seal", async || books.pull().await.failure.is_none() && books.is_sealed().await).await;
    assert_eq!((books.official().await.as_str(), books.amounts().await.as_str()), ("10", "1=10 2=20"));
}

#[tokio::test]
async fn a_replica_alone_waits_for_a_transaction_that_has_written() {
    commit_late(Pair::new(true, false).await, ["begin; insert into orders values (1, 10)", "commit"]).await;
}

#[tokio::test]
async fn with_its_primary_it_waits_even_for_one_that_has_not() {
    commit_late(Pair::new(false, true).await, ["begin", "insert into orders values (1, 10); commit"]).await;
}

#[tokio::test]
async fn a_role_that_could_never_tell_an_idle_primary_from_a_lost_one_is_refused() {
    let pair = Pair::new(false, false).await;
    let feed = pair.shop.acme(hours_ago(1), orders()).await.pull().await;
    assert_says(feed.failure.as_ref(), "GRANT pg_read_all_stats");
}

#[tokio::test]
async fn rows_that_a_lagging_replica_lacks_are_not_taken_for_deleted() {
    let pair = Pair::new(true, false).await;
    let read_from =
        async |server| pair.shop.engine.set_database("shop", Connection::new(secret(server))).await.unwrap();
    pair.pause().await;
    pair.shop.sql.run("insert into orders values (1, 10)").await;
    read_from("PRIMARY").await;
    let books = pair.shop.acme(hours_ago(1), orders()).await;
    books.pull().await;
    read_from("REPLICA").await;
    assert_says(books.pull().await.failure.as_ref(), "behind");
    pair.catch_up().await;
    assert_eq!((books.counts().await.removed, books.amounts().await.as_str()), (0, "1=10"));
}
