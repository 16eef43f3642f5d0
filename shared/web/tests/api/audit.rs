use serde_json::json;

use crate::world::{DEFINITIONS, World};

#[tokio::test]
async fn changes_of_definitions_keys_and_history_are_logged_with_who_and_why() {
    let world = World::new().await;
    let admin = world.key("admin").await;
    world.pay(&admin, "p1", "10").await;
    world.publish(&admin).await;
    let void = |id| json!({ "reason": "a test order", "events": [{ "type": "payment", "id": id }] });
    world.call(&admin, "POST /api/events/void", void("p1")).await.expect(200);
    world.call(&admin, "POST /api/events/void", void("never-sent")).await.expect(404);
    world
        .call(&admin, "POST /api/reports/sales/2026-06-11/reruns", json!({ "reason": "audit" }))
        .await
        .expect(202);
    world.call(&admin, "POST /api/definitions", DEFINITIONS).await.expect(200);
    world.call(&admin, "POST /api/definitions", DEFINITIONS.replace("channel", "region")).await.expect(200);

    let log = world.get(&admin, "/api/audit").await.expect(200);
    assert_eq!(log.each("action"), json!(["apply", "rerun", "void", "key.create", "apply"]));
    let (actors, details) = (log.each("actor"), log.each("details"));
    assert_eq!(actors[0], details[3]["id"]);
    assert!(actors[4].as_str().unwrap().starts_with("operator-"));
    assert_eq!(details[0]["changes"][0]["version"], 2);
    assert_eq!(
        (&details[2]["reason"], &details[2]["events"][0]["id"]),
        (&json!("a test order"), &json!("p1"))
    );
    assert!(!log.body.to_string().contains("rival"), "a shared file must not reveal other tenants");
}

#[tokio::test]
async fn a_groups_change_is_in_each_members_log() {
    let world = World::new().await;
    let member = json!({ "tenant": "member", "timezone": "UTC", "group": "shops" });
    world.call(&world.operator, "POST /api/tenants", member).await.expect(201);
    world
        .call(&world.operator, "POST /api/definitions", format!("group = \"shops\"\n{DEFINITIONS}"))
        .await
        .expect(200);
    let admin = world.key_for("member", json!({ "role": "admin" })).await;
    assert_eq!(world.get(&admin, "/api/audit").await.each("action"), json!(["key.create", "apply"]));
}
