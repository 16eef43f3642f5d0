//! The console's sessions, its guards, and what its pages show and read.

use std::time::Duration;

use serde_json::json;

use crate::world::{Answer, World, payment};

const REPORT: &str = "GET /console/reports/sales/2026-06-11";

pub struct Visitor<'a> {
    world: &'a World,
    cookie: String,
    token: String,
}

impl World {
    pub async fn sign_in(&self, key: &str) -> Visitor<'_> {
        let answer = self.send("POST /console/sign-in", &[], format!("key={key}")).await.expect(303);
        let cookie = answer.header("set-cookie").split(';').next().unwrap().to_owned();
        let page = self.send("GET /console/nowhere", &[("cookie", &cookie)], "").await.page;
        let token =
            page.split_once(r#"name="csrf" value=""#).unwrap().1.split('"').next().unwrap().to_owned();
        Visitor { world: self, cookie, token }
    }
}

impl Visitor<'_> {
    pub async fn without_token(&self, target: &str, body: &str) -> Answer {
        self.world.send(target, &[("cookie", &self.cookie)], body.to_owned()).await
    }

    /// As a form would, or for an upload as its script would.
    pub async fn send(&self, target: &str, body: &str) -> Answer {
        if target.contains("/uploads") {
            let headers = [("cookie", self.cookie.as_str()), ("x-csrf-token", &self.token)];
            return self.world.send(target, &headers, body.to_owned()).await;
        }
        self.without_token(target, &format!("csrf={}&{body}", self.token)).await
    }

    async fn open(&self, target: &str) -> Answer {
        self.send(target, "").await
    }
}

impl Answer {
    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    #[track_caller]
    fn shows(self, words: &[&str]) -> Self {
        words.iter().for_each(|word| assert!(self.page.contains(word), "`{word}` is not in {}", self.page));
        self
    }
}

async fn published() -> (World, String) {
    let world = World::new().await;
    let admin = world.key("admin").await;
    world.pay(&admin, "p1", "1250.50").await;
    world.publish(&admin).await;
    (world, admin)
}

#[tokio::test]
async fn signing_in_gives_a_guarded_cookie_that_is_not_the_key() {
    let world = World::new().await;
    let sign_in = async |headers: &[(&str, &str)], next: &str| {
        world.send("POST /console/sign-in", headers, format!("key={}&next={next}", world.operator)).await
    };
    let answer = sign_in(&[], "/console/keys").await.expect(303);
    assert!(answer.header("set-cookie").ends_with("; HttpOnly; SameSite=Lax; Secure"));
    assert!(answer.header("content-security-policy").starts_with("default-src 'none';"));
    assert_eq!(answer.header("location"), "/console/keys");
    let secret = answer.header("set-cookie").split(['=', ';']).nth(1).unwrap();
    world.get(secret, "/api/tenants").await.expect(401);

    for elsewhere in ["https://example.com/console", "//example.com/console", "/api/keys"] {
        assert_eq!(sign_in(&[], elsewhere).await.header("location"), "/console");
    }
    sign_in(&[("sec-fetch-site", "cross-site")], "").await.expect(403);
    sign_in(&[("origin", "https://example.com"), ("host", "reports.test")], "").await.expect(403);
    sign_in(&[("origin", "http://reports.test"), ("host", "reports.test")], "").await.shows(&["needs HTTPS"]);
    world.send("POST /console/sign-in", &[], "key=wrong").await.expect(403).shows(&["unknown"]);
}

#[tokio::test]
async fn a_session_ends_by_signing_out_by_revoking_its_key_and_by_age() {
    let (world, admin) = published().await;
    let (leaving, staying) = (world.sign_in(&admin).await, world.sign_in(&admin).await);
    leaving.send("POST /console/sign-out", "").await.expect(303);
    assert!(leaving.open(REPORT).await.header("location").starts_with("/console/sign-in?next="));
    staying.open(REPORT).await.expect(200);

    let id = world.get(&admin, "/api/keys").await.each("id")[0].clone();
    world.call(&world.operator, &format!("DELETE /api/keys/{}", id.as_str().unwrap()), "").await.expect(200);
    staying.open(REPORT).await.expect(303);

    let operator = world.sign_in(&world.operator).await;
    operator.open("GET /console/tenants").await.expect(200);
    world.clock.advance(Duration::from_hours(12));
    operator.open("GET /console/tenants").await.expect(303);
}

#[tokio::test]
async fn the_last_complete_revision_stays_while_a_rerun_sent_twice_makes_one() {
    let (world, admin) = published().await;
    let visitor = world.sign_in(&admin).await;
    world.pay(&admin, "p2", "100").await;
    for _ in 0..2 {
        visitor
            .send("POST /console/reports/sales/2026-06-11/reruns", "reason=late+sale&follows=1")
            .await
            .expect(303);
    }
    visitor.open(REPORT).await.shows(&["1,250.50", "Revision 2 is being made"]);
    world.engine.drain().await.unwrap();
    visitor.open(REPORT).await.shows(&["1,350.50"]);
    visitor.open(&format!("{REPORT}?revision=1")).await.shows(&["1,250.50", "was replaced"]);
    visitor.open(&format!("{REPORT}?revision=3")).await.expect(404);
    visitor.open(&format!("{REPORT}/calendar")).await.shows(&["Thursday, 11 June 2026 Revised"]);
    assert_eq!(world.get(&admin, "/api/audit").await.each("action")[0], "rerun");
}

#[tokio::test]
async fn rows_sort_by_value_and_come_in_pages() {
    let world = World::new().await;
    let admin = world.key("admin").await;
    let sales = (1..=60).map(|number| {
        let mut sale = payment(&format!("p{number}"), &number.to_string());
        sale["channel"] = json!(format!("shop{number}"));
        sale
    });
    world.call(&admin, "POST /api/events", json!(sales.collect::<Vec<_>>())).await.expect(202);
    world.publish(&admin).await;
    let second = format!("{REPORT}?sort=gross&order=descending&page=2");
    let page = world.sign_in(&admin).await.open(&second).await.shows(&["Rows 51 to 60 of 60", "1,830"]).page;
    let shops: Vec<_> = page.split(">shop").skip(1).map(|rest| rest.split('<').next().unwrap()).collect();
    assert_eq!(shops, ["10", "9", "8", "7", "6", "5", "4", "3", "2", "1"]);
    let beyond = world.sign_in(&admin).await.open(&format!("{REPORT}?page=9")).await;
    beyond.shows(&["fewer rows", "?page=2"]);

    let part = "/api/reports/sales/2026-06-11?offset=1&limit=1&sort=";
    let answer = world.get(&admin, &format!("{part}channel")).await.expect(200).body;
    assert_eq!(
        (&answer["rows"], &answer["row_count"]),
        (&json!([{ "channel": "shop10", "gross": "10" }]), &json!(60))
    );
    world.get(&admin, &format!("{part}gros")).await.refused(422, "did you mean `gross`");
}

#[tokio::test]
async fn a_page_reads_no_more_as_history_and_tenants_grow() {
    let (world, admin) = published().await;
    let mut earlier = payment("p0", "1000");
    earlier["time"] = json!("2026-06-10T09:00:00Z");
    world.call(&admin, "POST /api/events", earlier).await.expect(202);
    let operator = world.sign_in(&world.operator).await;
    let mut reads = Vec::new();
    for (first, tenants) in [("2026-06-10", 0..1), ("2026-05-01", 1..30)] {
        let days = json!({ "report": "sales", "date": first, "to": "2026-06-10" });
        world.call(&admin, "POST /api/close", days).await.expect(202);
        for number in tenants {
            let tenant = json!({ "tenant": format!("shop{number}"), "timezone": "UTC" });
            world.call(&world.operator, "POST /api/tenants", tenant).await.expect(201);
        }
        world.engine.drain().await.unwrap();
        world.storage.lock().unwrap().calls.clear();
        operator.open(&format!("{REPORT}?tenant=acme")).await.shows(&["▲ +25.1%", "10 Jun: 1,000"]);
        operator.open("GET /console/operations").await.expect(200);
        reads.push(world.storage.lock().unwrap().calls.len());
    }
    assert!(reads[1] <= reads[0], "{reads:?}");
}

#[tokio::test]
async fn tonight_shows_the_progress_and_a_failed_run_whose_retry_publishes() {
    let world = World::new().await;
    let admin = world.key("admin").await;
    world.engine.work_until_nothing_is_due().await.unwrap();
    let sale = json!({ "type": "payment", "amount": "7.50", "channel": "web" });
    world.call(&admin, "POST /api/events", sale).await.expect(202);
    world.engine.work_until_nothing_is_due().await.unwrap();
    world.clock.advance(Duration::from_hours(14));
    world.storage.lock().unwrap().fails_shards = true;
    for _ in 0..7 {
        world.engine.work_until_nothing_is_due().await.unwrap();
        world.clock.advance(Duration::from_mins(20));
    }
    world.storage.lock().unwrap().fails_shards = false;

    let operator = world.sign_in(&world.operator).await;
    let tonight = operator.open("GET /console/operations").await;
    let page = tonight.shows(&["0 of 4</strong>", "0 of 2 tenants", "Shard 0: Failed"]).page;
    let links = page.split('"').filter(|link| link.contains("/retry?")).collect::<Vec<_>>();
    assert_eq!(links.len(), 4);
    operator.open(&format!("GET {}", links[0].replace("/retry", ""))).await.shows(&["Unfinished shards"]);
    for link in links.iter().filter(|link| link.ends_with("acme")) {
        operator.send(&format!("POST {link}"), "").await.expect(303);
    }
    world.engine.drain().await.unwrap();
    operator.open("GET /console/operations").await.shows(&["2 of 4</strong>", "1 of 2 tenants"]);
    operator.open("GET /console/reports/sales/2026-06-12?tenant=acme").await.shows(&["7.50", "Revision 1"]);
}

#[tokio::test]
async fn live_figures_and_their_ranking_include_what_is_not_published() {
    let (world, admin) = published().await;
    world.pay(&admin, "p2", "100").await;
    let live = world.sign_in(&admin).await.open("GET /console/live?span=yesterday&metric=gross").await;
    live.shows(&["<strong>1,350.50", "09:00: 1,350.50", "<td>web</td>"]);
}

#[tokio::test]
async fn what_is_missing_or_wrong_is_explained() {
    let (world, admin) = published().await;
    let visitor = world.sign_in(&admin).await;
    assert_eq!(visitor.open("GET /console/reports/sales").await.header("location"), &REPORT["GET ".len()..]);
    visitor.open("GET /console/reports/sales/2026-06-12").await.expect(200).shows(&["Not published yet"]);
    visitor.open("GET /console/reports/sale/2026-06-11").await.expect(404).shows(&["did you mean"]);
    let hostile = visitor.open(&format!("{REPORT}?sort=%3Ci%3E%60%3Cb%3E")).await.expect(422);
    hostile.shows(&["<code>&#60;i&#62;</code>&#60;b&#62;"]);
    visitor.open("GET /console/reports/sales/soon").await.expect(422);
    visitor
        .send("POST /console/reports/sales/2026-06-11/reruns", "reason=")
        .await
        .expect(422)
        .shows(&["reason"]);
    world.storage.lock().unwrap().fails_writes = true;
    visitor.send("POST /console/keys", "role=viewer").await.expect(503).shows(&["try again"]);
}
