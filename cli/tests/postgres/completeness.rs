//! A day is never sealed over a row that has yet to commit.

use daybook_engine::FeedSettings;
use jiff::SignedDuration;

use crate::shop::{DAY, DEFINITIONS, Shop, assert_says, hours_ago, next_second, now, orders, uncompared};

/// Row 1 is of the day, and shows only after the day has ended.
async fn commit_late(shop: Shop, [before, after]: [&str; 2], obstacle: &str) {
    let slow = shop.session().await;
    slow.run(before).await;
    shop.sql.run("insert into orders values (2, 20)").await;
    let books = shop.acme(next_second().await, uncompared()).await;
    assert_says(books.pull().await.waiting_for.as_ref(), obstacle);
    assert_eq!(books.official().await, "waiting for data");

    slow.run(after).await;
    assert_eq!(books.pull().await.waiting_for, None);
    assert_eq!(books.official().await, "30");
}

const INSERT: &str = "begin; insert into orders values (1, 10)";

#[tokio::test]
async fn a_late_commit_holds_the_seal() {
    let shop = Shop::new().await;
    shop.let_it_watch().await;
    commit_late(shop, [INSERT, "commit"], "has had a transaction open since").await;
}

#[tokio::test]
async fn a_late_commit_holds_the_seal_though_the_role_cannot_see_other_sessions() {
    commit_late(Shop::new().await, [INSERT, "commit"], "pg_read_all_stats").await;
}

#[tokio::test]
async fn a_transaction_that_has_not_yet_written_holds_the_seal() {
    commit_late(
        Shop::new().await,
        ["begin", "insert into orders values (1, 10); commit"],
        "transaction open",
    )
    .await;
}

#[tokio::test]
async fn a_prepared_transaction_holds_the_seal() {
    let shop = Shop::new().await;
    let steps = [
        format!("{INSERT}; prepare transaction '{}'", shop.name),
        format!("commit prepared '{}'", shop.name),
    ];
    commit_late(shop, [&steps[0], &steps[1]], "prepared").await;
}

#[tokio::test]
async fn a_row_that_commits_after_a_later_one_was_pulled_is_picked_up() {
    let shop = Shop::new().await;
    let books = shop.acme(hours_ago(1), uncompared()).await;
    books.pull().await;
    let slow = shop.session().await;
    slow.run(INSERT).await;
    shop.sql.run("insert into orders values (2, 20)").await;
    books.pull().await;
    assert_eq!(books.amounts().await, "2=20");

    // While the horizon is held, scheduled pulls take what is new without reading the rest again.
    shop.sql.run("insert into orders values (3, 30)").await;
    let scheduled = async |minutes| {
        let engine = shop.engine_ahead(SignedDuration::from_mins(minutes));
        engine.pull_here("orders", Some(&books.tenant.id)).await.unwrap();
        engine.feed("orders", Some(&books.tenant.id)).await.unwrap().pull.unwrap().read
    };
    assert_eq!((scheduled(10).await, books.amounts().await.as_str()), (1, "2=20 3=30"));
    slow.run("commit").await;
    assert_eq!((scheduled(20).await, books.amounts().await.as_str()), (3, "1=10 2=20 3=30"));
}

#[tokio::test]
async fn a_transaction_that_began_after_the_day_does_not_hold_it() {
    let shop = Shop::new().await;
    shop.let_it_watch().await;
    shop.sql.run("insert into orders values (2, 20, '', now() - interval '2 hours')").await;
    let slow = shop.session().await;
    slow.run(INSERT).await;
    assert_eq!(shop.acme(hours_ago(1), orders()).await.official().await, "20");
}

#[tokio::test]
async fn the_grace_covers_a_time_that_was_taken_before_its_transaction() {
    let shop = Shop::new().await;
    let books = shop.acme(next_second().await, FeedSettings { grace_seconds: 600, ..uncompared() }).await;
    assert!(books.pull().await.complete_through > Some(now() - DAY));
    assert!(!books.is_sealed().await);
    shop.sql.run("insert into orders values (1, 10, '', now(), now() - interval '1 minute')").await;
    books.pull().await;
    assert_eq!(books.amounts().await, "1=10");
}

#[tokio::test]
async fn an_hourly_report_gets_its_hours_sealed() {
    let shop = Shop::new().await;
    let books = shop.acme(hours_ago(5), orders()).await;
    shop.define(&books.tenant, &DEFINITIONS.replace("sales", "hourly").replace("\"day\"", "\"hour\"")).await;
    let before = hours_ago(1);
    books.pull().await;
    assert!(shop.engine.ledger(&books.tenant.id).await.unwrap().sealed_through("orders") >= Some(before));
}
