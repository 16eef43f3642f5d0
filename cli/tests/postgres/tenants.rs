//! Many tenants on one database.

use std::time::Duration;

use daybook_engine::{FeedSettings, FeedState};
use daybook_readers::database::Connection;
use futures_util::future::join_all;

use crate::shop::{Books, Shop, assert_says, hours_ago, orders, pull, queried, secret};

async fn share(shop: &Shop) {
    let mut settings: FeedSettings = orders();
    settings.source.tenant_column = Some("shop".into());
    shop.engine.set_feed("orders", None, settings, false).await.unwrap();
}

async fn books<'a>(shop: &'a Shop, name: &str) -> Books<'a> {
    let day_ends = hours_ago(1);
    Books { engine: &shop.engine, tenant: shop.tenant(name, day_ends).await, day_ends }
}

#[tokio::test]
async fn one_query_serves_every_tenant_and_a_newcomer_gets_its_history() {
    let shop = Shop::new().await;
    let rows = "insert into orders select id, id, 'shop ' || id % 70, now() - interval '2 hours' from generate_series(1, 140) id;
        insert into orders values (0, 7, E'o''brien; --', now() - interval '2 hours')";
    shop.sql.run(rows).await;
    let mut all = Vec::new();
    for number in 1..=70 {
        all.push(books(&shop, &format!("shop {number}")).await);
    }
    share(&shop).await;
    let counts = pull(&shop.engine, None, false).await.pull.unwrap();
    assert_eq!((counts.read, counts.unclaimed), (138, 3));
    assert!(join_all(all.iter().map(Books::is_sealed)).await.iter().all(|is_sealed| *is_sealed));
    assert_eq!((all[2].amounts().await.as_str(), all[69].amounts().await.as_str()), ("3=3 73=73", ""));

    let newcomer = books(&shop, "o'brien; --").await;
    shop.sql.run("update orders set shop = 'shop 4', updated_at = now() where id = 3").await;
    assert_eq!(pull(&shop.engine, None, false).await.pull.unwrap().read, 2);
    assert_eq!(
        (all[2].amounts().await.as_str(), all[3].amounts().await.as_str()),
        ("73=73", "3=3 4=4 74=74")
    );
    assert_eq!((newcomer.is_sealed().await, newcomer.amounts().await.as_str()), (true, "0=7"));
}

#[tokio::test]
async fn a_faulty_row_holds_back_its_own_tenant_until_it_is_mended() {
    let shop = Shop::new().await;
    let rows = "insert into orders select *, now() - interval '2 hours'
        from (values (1, 10::numeric, 'sound'), (2, 'NaN', 'faulty'), (3, 30, 'faulty')) as given";
    shop.sql.run(rows).await;
    let (sound, faulty) = (books(&shop, "sound").await, books(&shop, "faulty").await);
    share(&shop).await;
    let problems = pull(&shop.engine, None, false).await.pull.unwrap().problems;
    assert_says(problems.first(), "tenant `faulty`, row `2`: column `amount`: `NaN` is not a number");
    assert_eq!(
        (sound.official().await.as_str(), faulty.official().await.as_str()),
        ("10", "waiting for data")
    );
    assert_eq!(faulty.amounts().await, "3=30");

    shop.sql.run("update orders set amount = 20 where id = 2").await;
    assert!(pull(&shop.engine, None, false).await.pull.unwrap().problems.is_empty());
    assert_eq!(faulty.official().await, "50");
}

#[tokio::test]
async fn a_tenants_own_feed_takes_the_place_of_the_shared_one() {
    let shop = Shop::new().await;
    shop.sql.run("insert into orders values (1, 10, 'acme')").await;
    let own = shop.acme(hours_ago(1), queried("select * from orders where false")).await;
    share(&shop).await;
    assert_eq!(pull(&shop.engine, None, false).await.pull.unwrap().unclaimed, 1);
    assert!(!own.is_sealed().await);
}

#[tokio::test]
async fn queries_are_capped_however_many_tenants_are_due() {
    let shop = Shop::new().await;
    shop.sql.run("insert into orders values (1, 10)").await;
    shop.engine
        .set_database("shop", Connection { queries_max: 3, ..Connection::new(secret("POSTGRES")) })
        .await
        .unwrap();
    for number in 0..12 {
        let tenant = shop.tenant(&format!("shop {number}"), hours_ago(1)).await;
        let blocked = queried("select orders.* from orders, pg_advisory_xact_lock_shared(1), pg_sleep(0.1)");
        shop.engine.set_feed("orders", Some(&tenant), blocked, false).await.unwrap();
    }
    shop.sql.run("select pg_advisory_lock(1)").await;
    let running = "select count(*) from pg_stat_activity where datname = current_database()
        and usename <> 'postgres' and state = 'active' and query like 'fetch%'";
    let mut most = 0;
    let watch = async {
        crate::shop::eventually("a full house", async || {
            shop.sql.text(running).await.parse::<u32>().unwrap() >= 3
        })
        .await;
        let mut sample = async || {
            most = most.max(shop.sql.text(running).await.parse().unwrap());
            tokio::time::sleep(Duration::from_millis(20)).await;
        };
        for _ in 0..=20 {
            sample().await;
        }
        shop.sql.run("select pg_advisory_unlock(1)").await;
        loop {
            sample().await;
        }
    };
    tokio::select! {
        () = watch => unreachable!(),
        worked = shop.engine.work_until_nothing_is_due() => drop(worked.unwrap()),
    }
    assert_eq!(most, 3);
    let feeds = shop.engine.feeds(None, None, 100).await.unwrap().items;
    assert_eq!(feeds.len(), 12);
    assert!(
        feeds.iter().all(|feed| feed.state == FeedState::Idle && feed.pull.as_ref().unwrap().read == 1),
        "{feeds:?}"
    );
}
