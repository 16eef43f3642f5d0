use std::{io::Write, time::Duration};

use axum::body::Body;
use daybook_web::{BODY_BYTES_MAX, Options};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::world::{World, payment};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn a_body_is_limited_as_sent_and_once_inflated() {
    let world = World::new().await;
    let admin = world.key("admin").await;
    let send = async |headers: &[(&str, &str)], body: Body| {
        world.call_with(&admin, "POST /api/events", headers, body).await
    };
    send(&[], vec![b' '; BODY_BYTES_MAX + 1].into()).await.refused(413, "4 MiB");
    let endless = futures_util::stream::repeat(Ok::<_, !>(vec![b' '; 1 << 16]));
    send(&[], Body::from_stream(endless)).await.refused(413, "4 MiB");

    let encoded = [("content-encoding", "gzip")];
    send(&encoded, gzip(&[b' '; 1 << 20]).repeat(17).into()).await.refused(413, "16 MiB once inflated");
    send(&encoded, "plain".into()).await.refused(400, "gzip");
    send(&[("content-encoding", "br")], "".into()).await.refused(415, "gzip");
    send(&encoded, gzip(payment("a", "1").to_string().as_bytes()).into()).await.expect(202);
    send(&[("content-type", "application/gzip")], gzip(payment("b", "2").to_string().as_bytes()).into())
        .await
        .expect(202);
    assert_eq!(world.gross(&admin).await, "3");
}

#[tokio::test]
async fn fields_text_and_nesting_are_limited() {
    let world = World::new().await;
    let admin = world.key("admin").await;
    let wide: Value =
        (0..5000).map(|number| (format!("f{number}"), "x")).chain([("type".to_owned(), "visit")]).collect();
    let long = json!({ "type": "visit", "note": "x".repeat(1 << 20) });
    let deep = format!(r#"{{"type": "visit", "a": {}1{}}}"#, r#"{"a":"#.repeat(100_000), "}".repeat(100_000));
    for body in [wide.to_string(), long.to_string(), deep.clone()] {
        let detail = world.call(&admin, "POST /api/events", body).await.expect(422).text("detail");
        assert!(detail.len() < 1000 && detail.contains(char::is_numeric), "{detail}");
    }
    world.call(&admin, "POST /api/keys", deep).await.expect(422);
    world
        .call(&admin, "POST /api/events/void", json!({ "events": [], "reason": "x".repeat(1001) }))
        .await
        .refused(422, "1000");
    world.get(&admin, "/api/audit?limit=1001").await.refused(422, "1000");
}

#[tokio::test]
async fn a_tenant_past_its_rate_is_refused_until_the_next_minute() {
    let world = World::with(Options { requests_per_minute_max: 6 }).await;
    let (admin, writer) = (world.key("admin").await, world.key("writer").await);
    let rival = world.key_for("rival", json!({ "role": "writer" })).await;
    world.clock.advance(Duration::from_secs(100));
    for number in 0..6 {
        world.pay(&writer, &number.to_string(), "1").await;
    }
    let refused =
        world.call(&writer, "POST /api/events", payment("x", "1")).await.refused(429, "6 requests a minute");
    assert_eq!(refused.headers["retry-after"], "20");
    world.pay(&rival, "a", "1").await;
    world.get(&admin, "/api/keys").await.expect(200);
    world.clock.advance(Duration::from_secs(20));
    assert_eq!(world.gross(&admin).await, "6");
}

#[tokio::test]
async fn every_mistake_is_a_problem_document_that_names_it() {
    let world = World::new().await;
    let admin = world.key("admin").await;
    world.get(&admin, "/api/nothing").await.refused(404, "/openapi.json");
    let wrong_method = world.call(&admin, "DELETE /api/keys", "").await.refused(405, "DELETE");
    assert!(wrong_method.headers["allow"].to_str().unwrap().contains("POST"));
    world.call(&admin, "POST /api/keys", "{").await.refused(400, "not JSON");
    world
        .call(&admin, "POST /api/keys", json!({ "role": "boss" }))
        .await
        .refused(422, "role: unknown variant");
    world
        .call(&admin, "POST /api/keys", json!({ "role": "viewer", "report": "sales" }))
        .await
        .refused(422, "`reports`");
    world.get(&admin, "/api/reports/sales/2026-06-11?revision=last").await.refused(422, "revision");
    world.get(&admin, "/api/query?metric=gross&date=2026-06-11&where=web").await.refused(422, "FIELD=VALUE");
    world
        .call_with(&admin, "POST /api/keys", &[("idempotency-key", "a, b")], "{}")
        .await
        .refused(400, "once");
}

#[tokio::test]
async fn a_long_report_can_be_read_in_pages() {
    let world = World::new().await;
    let admin = world.key("admin").await;
    let event = |number| json!({ "type": "payment", "time": "2026-06-11", "amount": 1, "channel": format!("c{number:03}") });
    world.call(&admin, "POST /api/events", (0..200).map(event).collect::<Value>()).await.expect(202);
    world.publish(&admin).await;
    let page = world.get(&admin, "/api/reports/sales/2026-06-11?offset=199&limit=5").await.expect(200).body;
    assert_eq!(
        (&page["rows"], &page["totals"]),
        (&json!([{ "channel": "c199", "gross": "1" }]), &json!([{ "gross": "200" }]))
    );
}
