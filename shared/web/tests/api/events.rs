use serde_json::json;

use crate::world::{World, payment};

#[tokio::test]
async fn every_shape_of_body_is_counted_by_the_very_next_query() {
    let world = World::new().await;
    let admin = world.key("admin").await;
    let cloud_event = json!({
        "specversion": "1.0", "type": "payment", "id": "c1", "source": "till", "data": { "amount": 1000 },
    });
    let bodies = [
        (r#"{"type": "payment", "amount": 90071992547409.93}"#.to_owned(), 1),
        (json!([payment("a1", "0.01"), payment("a2", "10")]).to_string(), 2),
        (format!("{}\n{}\n", payment("l1", "100"), payment("a2", "10")), 2),
        (cloud_event.to_string(), 1),
    ];
    for (body, accepted) in bodies {
        assert_eq!(
            world.call(&admin, "POST /api/events/", body).await.expect(202).body["accepted"],
            accepted
        );
    }
    let attributes =
        [("ce-specversion", "1.0"), ("ce-type", "payment"), ("ce-id", "c2"), ("ce-source", "till")];
    for _repeat in 0..2 {
        world.call_with(&admin, "POST /api/events", &attributes, r#"{"amount": 0.50}"#).await.expect(202);
    }
    assert_eq!(world.gross(&admin).await, "90071992548520.44");
}

#[tokio::test]
async fn a_batch_with_one_bad_event_is_refused_whole() {
    let world = World::new().await;
    let admin = world.key("admin").await;
    world
        .call(&admin, "POST /api/events", json!([payment("a", "1"), payment("b", "ten")]))
        .await
        .refused(422, "ten");
    assert_eq!(world.gross(&admin).await, "0");
}

#[tokio::test]
async fn only_an_operator_is_told_why_storage_failed() {
    let world = World::new().await;
    let writer = world.key("writer").await;
    world.storage.lock().unwrap().fails_writes = true;
    let answer = world.call(&writer, "POST /api/events", payment("a", "1")).await.refused(503, "its log");
    assert_eq!(answer.headers["retry-after"], "1");
    let as_operator = world.call_with(
        &world.operator,
        "POST /api/events",
        &[("x-tenant-uuid", "acme")],
        payment("a", "1").to_string(),
    );
    as_operator.await.refused(503, "the request was lost");
}

#[tokio::test]
async fn runs_of_all_tenants_come_in_pages() {
    let world = World::new().await;
    world.publish(&world.operator).await;
    let first = world.get(&world.operator, "/api/runs?date=2026-06-11&limit=1").await;
    let second =
        world.get(&world.operator, &format!("/api/runs?date=2026-06-11&after={}", first.text("next"))).await;
    assert_eq!(
        (first.each("tenant"), second.each("tenant")),
        (json!(["acme", "acme"]), json!(["rival", "rival"]))
    );
    assert!(second.body["next"].is_null());
}
