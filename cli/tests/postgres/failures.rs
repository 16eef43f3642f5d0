//! Whatever interrupts a pull, it seals nothing early and loses nothing.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU32, Ordering},
};

use async_trait::async_trait;
use daybook_engine::{FeedState, Message};
use daybook_readers::{
    database::{Connection, Databases, Extract, Failure, Horizon, Page, Selection, Snapshot},
    postgres::Postgres,
};
use futures_util::future::BoxFuture;

use crate::shop::{Books, Shop, assert_says, eventually, hours_ago, orders, queried, secret, uncompared};

/// Three pages' worth.
const WIDE_ROWS: &str = "insert into orders select id, 1, repeat('x', 60000), now() - interval '2 hours' from generate_series(1, 700) id";

/// Runs something before one page is read.
struct Interrupted {
    client: Postgres,
    interruption: Arc<Interruption>,
}

struct Interruption {
    pages_before: AtomicU32,
    what: Mutex<Option<BoxFuture<'static, ()>>>,
}

struct InterruptedSnapshot(Box<dyn Snapshot>, Arc<Interruption>);

#[async_trait]
impl Databases for Interrupted {
    async fn open(
        &self,
        connection: &Connection,
        extract: &Extract,
        horizon: &mut Horizon,
    ) -> Result<Box<dyn Snapshot>, Failure> {
        let snapshot = self.client.open(connection, extract, horizon).await?;
        Ok(Box::new(InterruptedSnapshot(snapshot, self.interruption.clone())))
    }
}

#[async_trait]
impl Snapshot for InterruptedSnapshot {
    async fn select(&mut self, selection: &Selection) -> Result<(), Failure> {
        self.0.select(selection).await
    }

    async fn next_page(&mut self) -> Result<Option<Page>, Failure> {
        if self.1.pages_before.fetch_sub(1, Ordering::Relaxed) == 0 {
            let what = self.1.what.lock().unwrap().take().unwrap();
            what.await;
        }
        self.0.next_page().await
    }
}

/// Pulls, with `what` happening after some pages have been read.
async fn pull_with(
    shop: &Shop,
    books: &Books<'_>,
    pages: u32,
    what: impl Future<Output = ()> + Send + 'static,
) -> daybook_engine::FeedView {
    let interruption =
        Arc::new(Interruption { pages_before: pages.into(), what: Mutex::new(Some(Box::pin(what))) });
    let databases = Interrupted { client: shop.client(), interruption: interruption.clone() };
    let feed = crate::shop::pull(
        &shop.engine.clone().with_databases(Arc::new(databases)),
        Some(&books.tenant),
        false,
    )
    .await;
    assert!(interruption.what.lock().unwrap().is_none(), "the pull ended first");
    feed
}

async fn dropping_connection(shop: &Shop) -> impl Future<Output = ()> + Send + use<> {
    let sql = shop.session().await;
    let terminate = format!(
        "select pg_terminate_backend(pid, 10000) from pg_stat_activity where usename = '{}'",
        shop.name
    );
    async move { _ = sql.run(&terminate).await }
}

#[tokio::test]
async fn a_dropped_connection_seals_nothing_and_removes_nothing() {
    let shop = Shop::new().await;
    shop.sql.run("insert into orders values (1, 10, '', now() - interval '2 hours')").await;
    let books = shop.acme(hours_ago(1), orders()).await;
    let feed = pull_with(&shop, &books, 0, dropping_connection(&shop).await).await;
    assert_eq!((feed.state, books.is_sealed().await), (FeedState::Failed, false));
    shop.engine_ahead(jiff::SignedDuration::from_mins(1)).work_until_nothing_is_due().await.unwrap();
    assert_eq!(books.official().await, "10");

    // The second reading is the comparison.
    let feed = pull_with(&shop, &books, 1, dropping_connection(&shop).await).await;
    assert_eq!((feed.state, books.amounts().await.as_str()), (FeedState::Failed, "1=10"));
}

#[tokio::test]
async fn after_a_dropped_connection_a_pull_goes_on_from_its_last_page() {
    let shop = Shop::new().await;
    shop.sql.run(WIDE_ROWS).await;
    let books = shop.acme(hours_ago(1), uncompared()).await;
    let feed = pull_with(&shop, &books, 1, dropping_connection(&shop).await).await;
    assert_eq!((feed.failure, feed.pull.unwrap().read), (None, 701));
    assert_eq!(books.official().await, "700");
}

#[tokio::test]
async fn a_pull_stops_at_its_deadline_and_misses_nothing_that_changes_between_its_steps() {
    let shop = Shop::new().await;
    shop.sql.run(WIDE_ROWS).await;
    let books = shop.acme(hours_ago(1), uncompared()).await;
    let step = async || {
        let message = Message::Pull { feed: format!("orders/{}", books.tenant.id) };
        shop.engine.handle(message, shop.engine.now()).await.unwrap();
        shop.engine.feed("orders", Some(&books.tenant.id)).await.unwrap().state
    };
    assert_eq!((step().await, books.is_sealed().await), (FeedState::Pulling, false));
    shop.sql.run("update orders set amount = 2, updated_at = now() where id in (1, 700)").await;
    assert_eq!((step().await, step().await), (FeedState::Pulling, FeedState::Idle));
    assert_eq!((books.counts().await.read, books.official().await.as_str()), (2, "702"));
}

#[tokio::test]
async fn a_stalled_worker_cannot_bring_back_an_old_row() {
    let shop = Shop::new().await;
    shop.sql.run("insert into orders values (1, 10)").await;
    let books = shop.acme(hours_ago(1), uncompared()).await;
    let (sql, engine, tenant) = (shop.session().await, shop.engine.clone(), books.tenant.clone());
    let overtake = async move {
        sql.run("update orders set amount = 20, updated_at = now()").await;
        crate::shop::pull(&engine, Some(&tenant), false).await;
    };
    pull_with(&shop, &books, 0, overtake).await;
    assert_eq!(books.amounts().await, "1=20");
}

#[tokio::test]
async fn a_table_that_is_reloaded_under_a_snapshot_is_not_taken_for_empty() {
    let shop = Shop::new().await;
    shop.sql.run("insert into orders values (1, 10)").await;
    let books = shop.acme(hours_ago(1), orders()).await;
    books.pull().await;
    let reloader = shop.session().await;
    reloader.run("begin; create temporary table kept as table orders; truncate orders; insert into orders table kept").await;
    let commit = async {
        let blocked = "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
        eventually("the wait for the lock", async || shop.sql.text(blocked).await == "1").await;
        reloader.run("commit").await;
    };
    assert_says(tokio::join!(books.pull(), commit).0.failure.as_ref(), "rewritten");
    assert_eq!((books.counts().await.removed, books.amounts().await.as_str()), (0, "1=10"));
}

#[tokio::test]
async fn what_cannot_be_read_safely_fails_with_its_cause() {
    let shop = Shop::new().await;
    let furniture = "insert into orders values (1, 10); create table guarded as table orders;
        alter table guarded enable row level security; create sequence counter; grant all on counter to public";
    shop.sql.run(furniture).await;
    let books = shop.acme(hours_ago(1), orders()).await;
    for (query, timeout_seconds, cause) in [
        ("select orders.* from orders, pg_sleep(600)", 2, "statement timeout"),
        ("table guarded", 60, "BYPASSRLS"),
        ("select *, nextval('counter') from orders", 60, "read-only"),
        ("table orders) as one; select * from (table orders", 60, "multiple commands"),
        ("select id, created_at, updated_at as updatedat from orders", 60, "did you mean `updatedat`"),
        ("select id, 1 as created_at, updated_at from orders", 60, "no timestamp"),
    ] {
        let connection = Connection { timeout_seconds, ..Connection::new(secret("POSTGRES")) };
        shop.engine.set_database("shop", connection).await.unwrap();
        shop.engine.set_feed("orders", Some(&books.tenant), queried(query), false).await.unwrap();
        assert_says(books.pull().await.failure.as_ref(), cause);
        assert!(!books.is_sealed().await);
    }
}
