//! What rows become, and what becomes of them when they change or go.

use daybook_engine::{EventName, FeedSettings, Kind, Settings};
use daybook_model::Window;
use daybook_readers::database::Extract;

use crate::shop::{Books, Shop, assert_says, hours_ago, orders, pull, queried, uncompared};

const THREE: &str =
    "insert into orders select id, id * 10, '', now() - interval '2 hours' from generate_series(1, 3) id";

#[tokio::test]
async fn values_are_exact() {
    let shop = Shop::new().await;
    let table = r#"
        create table "Sale" ("Id" uuid, amount numeric, currency char(4), paid bool, fee money, rate float8,
            note jsonb, scan bytea, created_at timestamptz default now(), updated_at timestamptz);
        insert into "Sale" values
            (gen_random_uuid(), 90071992547409.93, 'usd', true, 1234.5, 0.1, '{"a": "张三"}', '\xff'),
            (gen_random_uuid(), 0.010000000000000000001, 'USD', true, 1234.5, 0.1, '{"a": "张三"}', null)"#;
    shop.sql.run(table).await;
    let source = Extract { table: Some("Sale".into()), ..Extract::default() };
    let books = shop.acme(hours_ago(1), FeedSettings { source, ..orders() }).await;
    assert_eq!(books.counts().await.read, 2);
    for (field, value) in
        [("paid", "true"), ("fee", "1234.50"), ("rate", "0.1"), ("note", r#"{"a": "张三"}"#), ("scan", "")]
    {
        let sum = "90071992547409.940000000000000000001";
        assert_eq!(books.gross_by(field).await, [(value.to_owned(), sum.to_owned())].into());
    }
    let again = books.counts().await;
    assert_eq!((again.read, again.repaired, again.removed), (0, 0, 0));
}

#[tokio::test]
async fn only_changed_rows_are_read_and_they_revise_the_report() {
    let shop = Shop::new().await;
    shop.sql.run(THREE).await;
    let books = shop.acme(hours_ago(1), uncompared()).await;
    assert_eq!(books.official().await, "60");
    shop.sql.run("update orders set amount = 5, updated_at = now() where id = 2").await;
    shop.sql.run("insert into orders values (4, 1, '', now(), null)").await;
    assert_eq!((books.counts().await.read, books.amounts().await.as_str()), (2, "1=10 2=5 3=30 4=1"));
    shop.engine_ahead(jiff::SignedDuration::from_mins(20)).work_until_nothing_is_due().await.unwrap();
    assert_eq!(books.official().await, "45");
}

#[tokio::test]
async fn a_deleted_row_stops_counting_until_it_comes_back_and_a_void_outlasts_pulls() {
    let shop = Shop::new().await;
    shop.sql.run(THREE).await;
    let books = shop.acme(hours_ago(1), orders()).await;
    books.pull().await;
    let third = EventName { feed: Some("orders".into()), event_type: "event".into(), id: "3".into() };
    shop.engine.void(&books.tenant, &[third], "a test order").await.unwrap();
    shop.sql.run("create table kept as table orders; delete from orders where id in (2, 3)").await;
    assert_eq!((books.counts().await.removed, books.amounts().await.as_str()), (1, "1=10"));

    shop.sql.run("insert into orders select * from kept where id > 1").await;
    books.pull().await;
    assert_eq!(books.amounts().await, "1=10 2=20");
}

#[tokio::test]
async fn a_scheduled_pull_compares_before_it_seals_a_day() {
    let shop = Shop::new().await;
    shop.sql.run(THREE).await;
    let day_ends = hours_ago(1);
    let books = shop.acme(day_ends, FeedSettings { grace_seconds: 7200, ..orders() }).await;
    assert_eq!(books.official().await, "waiting for data");
    shop.sql.run("delete from orders where id = 1").await;
    shop.engine.set_feed("orders", Some(&books.tenant), orders(), false).await.unwrap();
    assert_eq!(books.official().await, "50");
}

#[tokio::test]
async fn archived_rows_stay_until_a_full_pull_which_goes_slice_by_slice() {
    let shop = Shop::on("POSTGRES", Settings { segment_rows_max: 4, ..Settings::default() }).await;
    shop.sql.run("insert into orders select id, 1, '', now() - (10 + id) * interval '1 day' from generate_series(1, 30) id").await;
    let books = shop.acme(hours_ago(1), orders()).await;
    books.pull().await;
    // Two swap their times, behind the change column's back.
    let edits = "delete from orders where id % 3 = 0;
        update orders set created_at = now() - (40 - id) * interval '1 day' where id in (1, 29)";
    shop.sql.run(edits).await;
    assert_eq!(books.counts().await.removed, 0);
    pull(&shop.engine, Some(&books.tenant), true).await;
    let kept: Vec<String> = books.gross_by("id").await.into_keys().collect();
    assert!(kept.len() == 20 && kept.iter().all(|id| id.parse::<u32>().unwrap() % 3 != 0), "{kept:?}");
    let again = pull(&shop.engine, Some(&books.tenant), true).await.pull.unwrap();
    assert_eq!((again.repaired, again.removed), (0, 0));
}

#[tokio::test]
async fn rows_of_purged_days_are_left_out() {
    let shop = Shop::new().await;
    shop.sql.run(THREE).await.run("update orders set created_at = '2025-01-15' where id < 3").await;
    let books = shop.acme(hours_ago(1), orders()).await;
    books.pull().await;
    let purge = serde_json::from_str(r#"{"before_date": "2025-06-01"}"#).unwrap();
    shop.engine.purge(&books.tenant, &purge).await.unwrap();
    let books = Books { tenant: shop.engine.tenant("acme").await.unwrap(), ..books };
    let stored_rows = async || {
        let ledger = shop.engine.ledger(&books.tenant.id).await.unwrap();
        ledger.segments(Window::ALL_TIME).await.unwrap().iter().map(|segment| segment.rows).sum::<u64>()
    };

    shop.sql.run("update orders set amount = amount + 1, updated_at = now()").await;
    assert_says(books.counts().await.warnings.first(), "2 rows were left out");
    assert_eq!(stored_rows().await, 1);
    assert_eq!(pull(&shop.engine, Some(&books.tenant), true).await.failure, None);
    assert_eq!((stored_rows().await, books.official().await.as_str()), (1, "31"));
}

#[tokio::test]
async fn another_source_takes_consent_and_then_replaces_the_events() {
    let shop = Shop::new().await;
    shop.sql.run(THREE).await;
    let books = shop.acme(hours_ago(1), orders()).await;
    books.pull().await;
    let mut narrower = queried("select * from orders where id > 1; ");
    narrower.source.event_type = Some("payment".into());
    let set = async |may_replace| {
        shop.engine.set_feed("orders", Some(&books.tenant), narrower.clone(), may_replace).await
    };
    assert_eq!(set(false).await.unwrap_err().kind, Kind::Conflict);
    set(true).await.unwrap();
    books.pull().await;
    assert_eq!(books.gross_by("type").await, [("payment".to_owned(), "50".to_owned())].into());
}

#[tokio::test]
async fn local_times_need_their_zone_and_a_date_is_that_business_day() {
    let shop = Shop::new().await;
    let table =
        "create table days (id int, amount int, created_at timestamp, day date, updated_at timestamptz);
        insert into days values (1, 10, '2025-11-02 23:30', '2025-11-02'), (2, 20, null, 'infinity')";
    shop.sql.run(table).await;
    let mut settings = queried("table days");
    let books = shop.acme("2025-11-02T04:15:00Z".parse().unwrap(), settings.clone()).await;
    assert_says(books.pull().await.failure.as_ref(), "--timezone");

    settings.source.timezone = Some("America/New_York".into());
    for (column, day) in [("created_at", "2025-11-03"), ("day", "2025-11-02")] {
        settings.source.time_column = Some(column.into());
        shop.engine.set_feed("orders", Some(&books.tenant), settings.clone(), true).await.unwrap();
        assert_eq!(books.counts().await.timeless, 1);
        assert_eq!(books.gross_by("time.day").await, [(day.to_owned(), "10".to_owned())].into());
    }
}

#[tokio::test]
async fn ids_that_repeat_or_are_missing_hold_the_seal() {
    for (id, problem) in [("id / 2", "the same id"), ("nullif(id, 2)", "the id is missing")] {
        let shop = Shop::new().await;
        shop.sql.run(THREE).await;
        let query = format!("select {id} as id, amount, created_at, updated_at from orders");
        let books = shop.acme(hours_ago(1), queried(&query)).await;
        for _ in 0..2 {
            assert_says(books.counts().await.problems.first(), problem);
        }
        assert_eq!(books.official().await, "waiting for data");
    }
}

#[tokio::test]
async fn a_reading_goes_on_past_a_full_fetch() {
    let shop = Shop::new().await;
    let rows =
        "insert into orders select id, 1, '', now() - interval '2 hours' from generate_series(1, 20001) id";
    shop.sql.run(rows).await;
    assert_eq!(shop.acme(hours_ago(1), uncompared()).await.official().await, "20001");
}
