//! Every route against every role and a second tenant.

mod console;
mod routes;

use std::collections::BTreeSet;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::world::World;
use routes::{Least, ROUTES};

const FILE: &str = "type,id,time,amount\npayment,i1,2026-06-11,5\n";
const WEBHOOK: &str = r#"{"channel": "webhook", "to": "https://books.test/hush"}"#;
const ACME: (&str, &str) = ("x-tenant-uuid", "acme");

/// A world in which `acme` has one of everything that a path can name.
struct Furnished {
    world: World,
    admin: String,
    names: Vec<(&'static str, String)>,
}

impl Furnished {
    async fn new() -> Self {
        let world = World::new().await;
        let admin = world.key("admin").await;
        let sha256 = hex::encode(Sha256::digest(FILE));
        let upload = async || {
            let files = json!({ "files": [{ "name": "a.csv", "size": FILE.len() }] });
            let upload = world.call(&admin, "POST /api/uploads", files).await.expect(201).text("upload");
            world.call(&admin, &format!("PUT /api/uploads/{upload}/parts/0"), FILE).await.expect(204);
            upload
        };
        world
            .call(
                &admin,
                &format!("POST /api/uploads/{}/submit", upload().await),
                json!({ "sha256": [sha256] }),
            )
            .await
            .expect(202);
        world.engine.drain().await.unwrap();
        world.publish(&admin).await;
        world.pay(&admin, "p1", "10").await;
        world.publish(&admin).await;

        for (target, body) in [
            ("PUT /api/databases/spare", r#"{"secret": "env:SPARE"}"#),
            ("PUT /api/databases/shop", r#"{"secret": "env:SHOP"}"#),
            ("PUT /api/feeds/orders", r#"{"database": "shop", "source": {"table": "orders"}}"#),
        ] {
            world.call_with(&world.operator, target, &[ACME], body).await.expect(200);
        }

        let report = "/api/reports/sales/2026-06-11";
        let open_run =
            world.call(&admin, &format!("POST {report}/reruns"), json!({ "reason": "a test" })).await;
        let backfill =
            json!({ "report": "sales", "date": "2026-04-01", "to": "2026-04-02", "reason": "a test" });
        world.call(&admin, "PUT /api/subscriptions/books", WEBHOOK).await.expect(200);
        let names = [
            (
                "{delivery}",
                world.call(&admin, "POST /api/subscriptions/books/test", "").await.body["delivery"].clone(),
            ),
            ("{run}", open_run.body["run"].clone()),
            (
                "{backfill}",
                world.call(&admin, "POST /api/backfills", backfill).await.each("backfill")[0].clone(),
            ),
            ("{import}", world.get(&admin, "/api/imports").await.each("import")[0].clone()),
            (
                "{file}",
                world.get(&admin, &format!("{report}/manifest")).await.body["inputs"][0]["file"].clone(),
            ),
            (
                "{id}",
                world.call(&admin, "POST /api/keys", json!({ "role": "writer" })).await.body["id"].clone(),
            ),
            ("{upload}", upload().await.into()),
            ("{sha256}", sha256.into()),
        ];
        let fixed = [
            ("{report}", "sales"),
            ("{period}", "2026-06-11"),
            ("{tenant}", "acme"),
            ("{part}", "0"),
            ("{code}", "absent"),
            ("{subscription}", "books"),
            ("{database}", "spare"),
            ("{feed}", "orders"),
        ];
        let names = names.iter().map(|(name, value)| (*name, value.as_str().expect(name))).chain(fixed);
        Self { names: names.map(|(name, value)| (name, value.to_owned())).collect(), world, admin }
    }

    fn fill(&self, text: &str) -> String {
        self.names.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
    }

    async fn limited_viewer(&self, report: &str) -> String {
        self.world.key_for("acme", json!({ "role": "viewer", "reports": [report] })).await
    }

    async fn status(&self, key: &str, target: &str, headers: &[(&str, &str)], body: &str) -> u16 {
        self.world.call_with(key, &self.fill(target), headers, self.fill(body)).await.status
    }
}

#[test]
fn every_route_is_listed() {
    let document = json!(daybook_web::openapi());
    let mut served = BTreeSet::new();
    for (path, methods) in
        document["paths"].as_object().unwrap().iter().filter(|(path, _)| *path != "/health")
    {
        served.extend(
            methods.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())),
        );
    }
    let listed = ROUTES.iter().map(|(target, ..)| target.split('?').next().unwrap().to_owned()).collect();
    assert_eq!(served, listed);
}

#[tokio::test]
async fn each_role_may_do_just_what_is_listed() {
    for &(target, least, body, success) in ROUTES {
        let acme = Furnished::new().await;
        let callers: [(String, &[Least]); 5] = [
            (acme.world.key("writer").await, &[Least::Writer]),
            (acme.limited_viewer("sales").await, &[Least::LimitedViewer]),
            (acme.world.key("viewer").await, &[Least::LimitedViewer, Least::Viewer]),
            (acme.admin.clone(), &[Least::Writer, Least::LimitedViewer, Least::Viewer, Least::Admin]),
            (acme.world.operator.clone(), &[least]),
        ];
        let mut is_first = true;
        for (key, may) in &callers {
            let status = acme.status(key, target, &[ACME], body).await;
            if may.contains(&least) {
                // The first caller may have left nothing for the later ones to do.
                assert!(status == success || (status == 409 && !is_first), "{target} as {may:?}: {status}");
                is_first = false;
            } else {
                assert_eq!(status, 403, "{target} as {may:?}");
            }
        }
    }
}

#[tokio::test]
async fn no_route_is_open_without_a_key_in_force() {
    let acme = Furnished::new().await;
    let revoked = acme.world.call(&acme.admin, "POST /api/keys", json!({ "role": "admin" })).await;
    acme.world.call(&acme.admin, &format!("DELETE /api/keys/{}", revoked.text("id")), "").await.expect(200);
    let wrong_secret = format!("{}{}", &acme.admin[..acme.admin.len() - 8], "0".repeat(8));
    for &(target, _, body, _) in ROUTES {
        let answer =
            acme.world.send(&acme.fill(target), &[ACME], acme.fill(body)).await.refused(401, "Bearer");
        assert_eq!(answer.headers["www-authenticate"], "Bearer");
        for key in ["owner", &wrong_secret, &revoked.text("key")] {
            assert_eq!(acme.status(key, target, &[ACME], body).await, 401, "{target}");
        }
    }
    acme.world.send("GET /health", &[], "").await.expect(200);
    acme.world.send("GET /openapi.json", &[], "").await.expect(200);
}

#[tokio::test]
async fn a_second_tenant_never_reaches_the_firsts_data() {
    let acme = Furnished::new().await;
    let rival = acme.world.key_for("rival", json!({ "role": "admin" })).await;
    let acmes_data = format!("t/{}/", acme.world.engine.tenant("acme").await.unwrap().id);
    acme.world.storage.lock().unwrap().calls.clear();
    for &(target, least, body, _) in ROUTES {
        assert_eq!(acme.status(&rival, target, &[ACME], body).await, 403, "{target} with the header");
        let status = acme.status(&rival, target, &[], body).await;
        if ["{run}", "{upload}", "{import}", "{backfill}", "{id}", "{file}", "{delivery}"]
            .iter()
            .any(|name| target.contains(name))
        {
            assert_eq!(status, 404, "{target}");
        }
        assert_eq!(status == 403, least == Least::Operator, "{target}");
        let calls = std::mem::take(&mut acme.world.storage.lock().unwrap().calls);
        assert!(!calls.is_empty() && calls.iter().all(|call| !call.contains(&acmes_data)), "{target}");
    }
}

#[tokio::test]
async fn a_viewer_is_not_shown_where_notices_go() {
    let Furnished { world, .. } = Furnished::new().await;
    let definitions = world.get(&world.key("viewer").await, "/api/definitions").await.expect(200).body;
    assert!(!definitions.to_string().contains("books"), "{definitions}");
}

#[tokio::test]
async fn a_disabled_tenants_keys_are_refused_with_the_reason() {
    let acme = Furnished::new().await;
    let World { operator, .. } = &acme.world;
    acme.world
        .call(operator, "POST /api/tenants/acme/disable", json!({ "reason": "unpaid" }))
        .await
        .expect(200);
    for &(target, _, body, _) in ROUTES.iter().filter(|route| route.1 != Least::Operator) {
        acme.world.call(&acme.admin, &acme.fill(target), acme.fill(body)).await.refused(403, "unpaid");
    }
    let download = "GET /api/reports/sales/2026-06-11/download";
    acme.world.call_with(operator, download, &[ACME], "").await.refused(403, "unpaid");
}

#[tokio::test]
async fn a_limited_viewer_learns_nothing_of_other_reports_or_of_events() {
    let acme = Furnished::new().await;
    let viewer = acme.limited_viewer("secrets").await;
    for &(target, _, body, _) in ROUTES.iter().filter(|route| route.0.contains("{report}")) {
        assert_eq!(acme.status(&viewer, target, &[], body).await, 403, "{target}");
    }
    let world = &acme.world;
    world.get(&viewer, &acme.fill("/api/runs/{run}")).await.refused(404, "no run");
    assert_eq!(world.get(&viewer, "/api/reports").await.each("report"), json!(["secrets"]));
    assert_eq!(world.get(&viewer, "/api/runs").await.each("report"), json!(["secrets", "secrets"]));

    let diff = async |key| world.get(key, "/api/reports/secrets/2026-06-11/diff").await.expect(200).body;
    let (limited, full) = (diff(&viewer).await, diff(&acme.admin).await);
    assert_eq!((&limited["cells"], &limited["events"]), (&full["cells"], &json!([])));
    assert_eq!(full["events"][0]["after"]["id"], "p1");
}

#[tokio::test]
async fn no_key_can_reach_past_itself() {
    let world = World::new().await;
    let (admin, writer) = (world.key("admin").await, world.key("writer").await);
    world.call(&admin, "POST /api/keys", json!({ "role": "operator" })).await.refused(403, "operator");
    world
        .call(&admin, "POST /api/definitions", "[tenants.rival]\ntimezone = \"Asia/Tokyo\"")
        .await
        .refused(403, "acme");
    world.call(&admin, "POST /api/definitions", "group = \"shops\"").await.refused(403, "acme");
    let backfill = json!({ "report": "sales", "date": "2026-04-01", "to": "2026-04-02", "reason": "a test" });
    world.call(&admin, "POST /api/backfills?group=shops", backfill).await.refused(403, "operator");
    let operators_key = world.get(&world.operator, "/api/keys").await.each("id")[0].clone();
    world
        .call(&admin, &format!("DELETE /api/keys/{}", operators_key.as_str().unwrap()), "")
        .await
        .refused(404, "no key");

    let upload = |import| json!({ "files": [{ "name": "a.csv", "size": 9 }], "import": import });
    world.call(&writer, "POST /api/uploads", upload(json!({ "tenant": "rival" }))).await.refused(403, "acme");
    world.call(&writer, "POST /api/uploads", upload(json!({ "replace": true }))).await.refused(403, "admin");
    world.get(&world.operator, "/api/reports").await.refused(400, "X-Tenant-UUID");
}

#[tokio::test]
async fn a_rerun_stops_when_its_requesters_key_is_revoked() {
    let acme = Furnished::new().await;
    let (world, run) = (&acme.world, acme.fill("/api/runs/{run}"));
    let requester = world.get(&acme.admin, &run).await.text("requester");
    world.call(&world.operator, &format!("DELETE /api/keys/{requester}"), "").await.expect(200);
    world.engine.drain().await.unwrap();
    let ended = world.get(&world.operator, &run).await;
    assert!(ended.text("state") == "cancelled" && ended.text("reason").contains("revoked"), "{}", ended.body);
}
