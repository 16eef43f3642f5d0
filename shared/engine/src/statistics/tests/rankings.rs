use super::*;
use crate::Edition;

async fn make(books: &Books, more: Value) -> Result<Snapshot> {
    books.engine.make_snapshot(&books.stored_tenant().await, &request(of_orders(more)), &Actor::Owner).await
}

async fn read(books: &Books, more: Value) -> Result<Snapshot> {
    books.engine.snapshot(&books.tenant, &request(of_orders(more))).await
}

async fn name(books: &Books, id: &str, name: &str) {
    let target = json!({ "dimension_key": "user_id", "target_id": id, "target_name": name, "target_avatar": "/a.png" });
    books.engine.describe_target(&books.tenant, &request(target)).await.unwrap();
}

fn rows(snapshot: &Snapshot) -> Vec<String> {
    let row = |row: &SnapshotRow| {
        format!("{} {} {}", row.rank, row.target_name.as_ref().unwrap_or(&row.target_id), row.rank_value)
    };
    snapshot.items.iter().map(row).collect()
}

#[tokio::test]
async fn todays_snapshot_is_frozen_until_it_is_made_again() {
    let books = shop().await;
    refused(read(&books, json!({})).await, Kind::NotFound, "no such snapshot");
    for (user, delta) in [("a", 101), ("b", 100), ("c", 99), ("d", 100)] {
        books.order(user, delta, TODAY).await;
    }
    books
        .increment(json!([of_orders(json!({ "dimension_values": { "role": "boss", "user_id": "a" } }))]))
        .await
        .unwrap();
    name(&books, "a", "Ada").await;
    let agents = json!({ "dimension_filter": { "role": "agent" } });
    let made = make(&books, agents.clone()).await.unwrap();
    assert_eq!(
        (made.state, rows(&made).join(", ")),
        (SnapshotState::Provisional, "1 Ada 101, 2 b 100, 2 d 100, 4 c 99".into())
    );

    name(&books, "a", "Grace").await;
    books.order("c", 9, TODAY).await;
    assert_eq!(rows(&read(&books, json!({})).await.unwrap()), rows(&made));
    make(&books, json!({ "top_n": 2 })).await.unwrap();
    assert_eq!(rows(&read(&books, json!({})).await.unwrap()), ["1 c 108", "2 Grace 102"]);
    assert_eq!(rows(&read(&books, with(agents, json!({ "top_n": 1 }))).await.unwrap()), ["1 Ada 101"]);

    let script =
        json!({ "dimension_key": "user_id", "target_id": "a", "target_avatar": "javascript:alert(1)" });
    refused(books.engine.describe_target(&books.tenant, &request(script)).await, Kind::Invalid, "http");
}

#[tokio::test]
async fn scheduled_snapshots_rank_the_finished_period_and_are_revised() {
    let books = shop().await;
    books.configure(json!({ "enable_ranking": true, "ranking_top_n": 2 })).await.unwrap();
    books.order("a", 1, TODAY).await;
    make(&books, json!({})).await.unwrap();
    books.order("b", 3, TODAY).await;
    books.order("c", 2, TODAY).await;
    for (id, called) in [("a", "Ada"), ("a1", "Other"), ("a2", "Other"), ("b", "Bo")] {
        name(&books, id, called).await;
    }
    books.work_at("2026-07-16T02:00:00Z").await;
    let day = json!({ "ranking_date": TODAY });
    let first = read(&books, day.clone()).await.unwrap();
    assert_eq!(
        (first.state, first.revision, rows(&first).join(", ")),
        (SnapshotState::Published, Some(1), "1 Bo 3, 2 c 2".into())
    );

    name(&books, "b", "Bob").await;
    books.order("a", 9, TODAY).await;
    assert!(read(&books, day.clone()).await.unwrap().stale);
    books.work_at("2026-07-16T03:00:00Z").await;
    let second = read(&books, day).await.unwrap();
    assert_eq!((second.revision, rows(&second).join(", ")), (Some(2), "1 Ada 10, 2 Bob 3".into()));
    let edition = Edition { report: "orders.daily", date: TODAY, revision: Some(1) };
    assert!(books.engine.verify(&books.tenant, edition).await.unwrap().matches);

    books.work_at("2026-08-01T02:00:00Z").await;
    books.configure(json!({ "enable_ranking": false })).await.unwrap();
    let month =
        read(&books, json!({ "ranking_period": "monthly", "ranking_date": "2026-07" })).await.unwrap();
    assert_eq!(rows(&month), rows(&second));
}

#[tokio::test]
async fn a_finished_period_on_demand_is_a_run_that_nothing_schedules() {
    let books = shop().await;
    books.order("a", 1, "2026-07-01").await;
    let day = json!({ "ranking_date": "2026-07-01", "dimension_key": "role" });
    for _again in 0..2 {
        let made = make(&books, day.clone()).await.unwrap();
        assert_eq!(
            (made.state, made.revision, rows(&made)),
            (SnapshotState::Published, Some(1), vec!["1 agent 1".into()])
        );
    }
    books.order("a", 1, "2026-07-01").await;
    books.work_at("2026-07-20T00:00:00Z").await;
    assert_eq!(rows(&read(&books, day).await.unwrap()), ["1 agent 2"]);
    let runs = books.engine.runs(&books.tenant, &crate::RunFilter::default(), None).await.unwrap().items;
    assert_eq!(runs.iter().map(|run| run.period.to_string()).collect::<Vec<_>>(), ["2026-07-01"; 2]);
    refused(make(&books, json!({ "ranking_date": "2026-08-01" })).await, Kind::Conflict, "has not begun");
}
