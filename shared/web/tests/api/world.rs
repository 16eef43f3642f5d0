//! Two tenants with the same definitions, and a way to call the router.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{HeaderMap, Request},
};
use daybook_engine::{Engine, Host, Settings};
use daybook_storage::{
    ManualClock, Storage,
    intercept::{Call, Verdict},
};
use daybook_web::Options;
use serde_json::{Value, json};
use tower_service::Service;

pub const DEFINITIONS: &str = r#"
[metrics]
gross = { event = "payment", aggregate = "sum", field = "amount" }
visits = { type = "count" }

[reports.sales]
period = "day"
by = ["channel"]
metrics = ["gross"]

[reports.secrets]
period = "day"
metrics = ["gross"]
"#;

const TENANTS: &str = "[tenants.acme]\ntimezone = \"UTC\"\n[tenants.rival]\ntimezone = \"UTC\"\n";

pub struct World {
    pub engine: Engine,
    pub clock: Arc<ManualClock>,
    pub operator: String,
    pub storage: Arc<Mutex<Watch>>,
    router: Router,
}

#[derive(Default)]
pub struct Watch {
    /// Every call to storage, as text.
    pub calls: Vec<String>,
    pub fails_writes: bool,
    pub fails_shards: bool,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// Null unless it is JSON.
    pub body: Value,
    pub page: String,
}

impl World {
    pub async fn new() -> Self {
        Self::with(Options::default()).await
    }

    pub async fn with(options: Options) -> Self {
        let clock = ManualClock::new("2026-06-12T12:00:00Z".parse().unwrap());
        let storage = Arc::<Mutex<Watch>>::default();
        let watch = storage.clone();
        let watcher = move |call: Call| {
            let mut watch = watch.lock().unwrap();
            watch.calls.push(format!("{call:?}"));
            if watch.fails_writes && matches!(call, Call::Write(_))
                || watch.fails_shards
                    && matches!(call, Call::CreateObject(key, _) if key.contains("/staged/"))
            {
                Verdict::Fail
            } else {
                Verdict::Proceed
            }
        };
        let watched = Storage::memory(clock.clone()).intercepted(Arc::new(watcher));
        // Small runs are staged too, so that their shards can be seen, and made to fail.
        let settings = Settings { direct_rows_below: 0, ..Settings::default() };
        let engine = Engine::new(watched, Host::system(clock.clone()), settings);
        let operator = engine.create_first_operator_key().await.unwrap().unwrap().key;
        let world =
            Self { router: daybook_web::router(engine.clone(), options), engine, clock, operator, storage };
        world
            .call(&world.operator, "POST /api/definitions", format!("{TENANTS}{DEFINITIONS}"))
            .await
            .expect(200);
        world
    }

    /// `target` is a method and an address.
    pub async fn send(&self, target: &str, headers: &[(&str, &str)], body: impl Into<Body>) -> Answer {
        let (method, address) = target.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(address);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (parts, body) =
            self.router.clone().call(request.body(body.into()).unwrap()).await.unwrap().into_parts();
        let page = String::from_utf8_lossy(&to_bytes(body, usize::MAX).await.unwrap()).into_owned();
        let body = serde_json::from_str(&page).unwrap_or_default();
        Answer { status: parts.status.as_u16(), headers: parts.headers, body, page }
    }

    pub async fn call_with(
        &self,
        key: &str,
        target: &str,
        headers: &[(&str, &str)],
        body: impl Into<Body>,
    ) -> Answer {
        self.send(target, &[&[("authorization", format!("Bearer {key}").as_str())], headers].concat(), body)
            .await
    }

    pub async fn call(&self, key: &str, target: &str, body: impl ToString) -> Answer {
        self.call_with(key, target, &[], body.to_string()).await
    }

    pub async fn get(&self, key: &str, address: &str) -> Answer {
        self.call(key, &format!("GET {address}"), "").await
    }

    pub async fn key_for(&self, tenant: &str, grant: Value) -> String {
        let made = self
            .call_with(&self.operator, "POST /api/keys", &[("x-tenant-uuid", tenant)], grant.to_string())
            .await;
        made.expect(201).text("key")
    }

    /// A key of `acme`.
    pub async fn key(&self, role: &str) -> String {
        self.key_for("acme", json!({ "role": role })).await
    }

    pub async fn pay(&self, key: &str, id: &str, amount: &str) {
        self.call(key, "POST /api/events", payment(id, amount)).await.expect(202);
    }

    pub async fn publish(&self, key: &str) {
        self.call(key, "POST /api/close", json!({ "date": "2026-06-11" })).await.expect(202);
        self.engine.drain().await.unwrap();
    }

    pub async fn gross(&self, key: &str) -> Value {
        self.get(key, "/api/query?metric=gross&date=2026-06").await.expect(200).body["totals"][0]["gross"]
            .clone()
    }
}

pub fn payment(id: &str, amount: &str) -> Value {
    json!({ "type": "payment", "id": id, "time": "2026-06-11T09:00:00Z", "amount": amount, "channel": "web" })
}

impl Answer {
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.page);
        self
    }

    /// Requires a problem document with this status, whose detail has these words.
    #[track_caller]
    pub fn refused(self, status: u16, words: &str) -> Self {
        let answer = self.expect(status);
        assert_eq!(answer.headers["content-type"], "application/problem+json");
        assert_eq!(answer.body["status"], status);
        assert!(answer.text("detail").contains(words), "`{words}` is not in {}", answer.body);
        answer
    }

    #[track_caller]
    pub fn text(&self, field: &str) -> String {
        self.body[field].as_str().unwrap().to_owned()
    }

    /// One field of each item of a list.
    pub fn each(&self, field: &str) -> Value {
        self.body["items"].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
    }
}
