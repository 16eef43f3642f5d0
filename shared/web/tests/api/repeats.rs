//! `Idempotency-Key`.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::world::{Answer, World};

async fn keyed(world: &World, key: &str, target: &str, body: &Value) -> Answer {
    world.call_with(key, target, &[("idempotency-key", "k1")], body.to_string()).await
}

#[tokio::test]
async fn an_event_without_an_id_counts_once_for_its_key() {
    let world = World::new().await;
    let (admin, event) = (world.key("admin").await, json!({ "type": "payment", "amount": 1 }));
    let answers = join_all((0..4).map(|_| keyed(&world, &admin, "POST /api/events", &event))).await;
    assert!(answers.iter().all(|answer| answer.status == 202 && answer.body == answers[0].body));
    keyed(&world, &admin, "POST /api/events", &json!({ "type": "payment", "amount": 2 }))
        .await
        .refused(409, "different");
    assert_eq!(world.gross(&admin).await, "1");
}

#[tokio::test]
async fn any_other_write_is_done_once_and_its_answer_is_repeated() {
    let world = World::new().await;
    let admin = world.key("admin").await;
    let backfill = |to| json!({ "report": "sales", "date": "2026-04-01", "to": to, "reason": "a test" });
    keyed(&world, &admin, "POST /api/backfills", &backfill("April")).await.expect(422);

    let request = backfill("2026-04-02");
    let racing = join_all((0..4).map(|_| keyed(&world, &admin, "POST /api/backfills", &request))).await;
    let first = racing.iter().find(|answer| answer.status == 202).unwrap();
    let repeat = keyed(&world, &admin, "POST /api/backfills", &request).await.expect(202);
    assert_eq!((&repeat.body, repeat.headers["idempotent-replayed"].as_bytes()), (&first.body, &b"true"[..]));
    assert_eq!(world.get(&admin, "/api/backfills").await.each("backfill"), first.each("backfill"));
    keyed(&world, &admin, "POST /api/backfills", &backfill("2026-04-03")).await.refused(409, "different");

    let colleague = world.key("admin").await;
    let own = keyed(&world, &colleague, "POST /api/backfills", &request).await.expect(202);
    assert_ne!(own.each("backfill"), first.each("backfill"));
}

#[tokio::test]
async fn a_repeat_makes_no_second_key_and_the_secret_is_never_stored() {
    let world = World::new().await;
    let (admin, grant) = (world.key("admin").await, json!({ "role": "writer" }));
    let new = keyed(&world, &admin, "POST /api/keys", &grant).await.expect(201);
    keyed(&world, &admin, "POST /api/keys", &grant).await.refused(409, &new.text("id"));
    assert_eq!(world.get(&admin, "/api/keys").await.each("id").as_array().unwrap().len(), 2);
    assert!(world.storage.lock().unwrap().calls.iter().all(|call| !call.contains(&new.text("key"))));
}

#[tokio::test]
async fn a_rerun_with_a_repeated_key_makes_one_revision() {
    let world = World::new().await;
    let admin = world.key("admin").await;
    world.publish(&admin).await;
    let (target, request) = ("POST /api/reports/sales/2026-06-11/reruns", json!({ "reason": "audit" }));
    let answers = join_all((0..3).map(|_| keyed(&world, &admin, target, &request))).await;
    assert!(answers.iter().all(|answer| answer.status == 202 && answer.body["revision"] == 2));
    assert_eq!(world.get(&admin, "/api/audit").await.each("action"), json!(["rerun", "key.create", "apply"]));
}
