//! A database of one test's own, and an engine that pulls from it as a role that may only select.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use daybook_engine::{
    ApplyOptions, Engine, FeedSettings, FeedView, Host, NewTenant, PullCounts, Scope, Settings, Stored,
    Tenant,
};
use daybook_model::{Convention, DefinitionFile, Zone};
use daybook_readers::{
    database::{Connection, Extract, Failure, SecretName, Secrets},
    postgres::Postgres,
};
use daybook_storage::{Clock, Storage, SystemClock};
use jiff::{SignedDuration, Timestamp, tz::Offset};
use serde_json::{Value, json};
use tokio_postgres::{Client, NoTls};

pub const PASSWORD: &str = "secret-of-reader";
pub const DAY: SignedDuration = SignedDuration::from_hours(24);
const POLLS_MAX: u32 = 600;

pub const DEFINITIONS: &str = r#"
[metrics]
orders = { aggregate = "count" }
gross = { aggregate = "sum", field = "amount" }

[reports.sales]
period = "day"
metrics = ["orders", "gross"]
feeds = ["orders"]
start_at = "+0m"
"#;

const ORDERS: &str = "
    create table orders (
        id int primary key,
        amount numeric,
        shop text,
        created_at timestamptz default now(),
        updated_at timestamptz default now())";

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run tests/run"))
}

/// `server` is `POSTGRES`, `PRIMARY` or `REPLICA`.
pub fn url(server: &str, user: &str, database: &str) -> String {
    let password = if user == "postgres" { "secret-of-postgres" } else { PASSWORD };
    format!(
        "postgresql://{user}:{password}@127.0.0.1:{}/{database}",
        variable(&format!("DAYBOOK_TEST_{server}_PORT"))
    )
}

pub struct Sql(pub Client);

impl Sql {
    pub async fn connect(server: &str, database: &str) -> Self {
        let (client, driver) =
            tokio_postgres::connect(&url(server, "postgres", database), NoTls).await.unwrap();
        tokio::spawn(driver);
        Self(client)
    }

    pub async fn run(&self, statements: &str) -> &Self {
        self.0.batch_execute(statements).await.unwrap();
        self
    }

    pub async fn text(&self, expression: &str) -> String {
        self.0.query_one(&format!("select ({expression})::text"), &[]).await.unwrap().get(0)
    }
}

/// Each secret is named after its server.
struct Servers(String);

#[async_trait]
impl Secrets for Servers {
    async fn reveal(&self, name: &SecretName) -> Result<String, Failure> {
        Ok(url(&name.to_string()["env:".len()..], &self.0, &self.0))
    }
}

pub fn secret(server: &str) -> SecretName {
    SecretName::Variable(server.to_owned())
}

pub struct Shop {
    pub engine: Engine,
    pub storage: Storage,
    pub sql: Sql,
    /// Of the database, and of the role.
    pub name: String,
    server: &'static str,
}

impl Shop {
    pub async fn new() -> Self {
        Self::on("POSTGRES", Settings::default()).await
    }

    pub async fn on(server: &'static str, settings: Settings) -> Self {
        let clock = Arc::new(SystemClock::default());
        let host = Host::system(clock.clone());
        let name = format!("shop_{}", host.unique_name());
        let cluster = Sql::connect(server, "postgres").await;
        cluster.run(&format!("create role {name} login password '{PASSWORD}'")).await;
        cluster.run(&format!("create database {name} template template0")).await;
        let sql = Sql::connect(server, &name).await;
        sql.run(&format!("alter default privileges grant select on tables to {name}; {ORDERS}")).await;
        let storage = Storage::memory(clock);
        let engine = Engine::new(storage.clone(), host, settings);
        let shop = Self { engine, storage, sql, name, server };
        shop.engine.set_database("shop", Connection::new(secret(server))).await.unwrap();
        Self { engine: shop.engine.clone().with_databases(Arc::new(shop.client())), ..shop }
    }

    pub fn client(&self) -> Postgres {
        Postgres::new(Servers(self.name.clone()))
    }

    /// The same store, in a process whose clock is ahead.
    pub fn engine_ahead(&self, by: SignedDuration) -> Engine {
        let host = Host::system(Arc::new(SystemClock::starting_at(self.engine.now() + by)));
        Engine::new(self.storage.clone(), host, Settings::default()).with_databases(Arc::new(self.client()))
    }

    pub async fn session(&self) -> Sql {
        Sql::connect(self.server, &self.name).await
    }

    pub async fn let_it_watch(&self) {
        self.sql.run(&format!("grant pg_read_all_stats to {}", self.name)).await;
    }

    /// A tenant one of whose days ends at that instant.
    pub async fn tenant(&self, name: &str, day_ends: Timestamp) -> Stored<Tenant> {
        let convention = Convention {
            day_starts: Offset::UTC.to_datetime(day_ends).time(),
            ..Convention::new(Zone::utc())
        };
        let tenant = self
            .engine
            .create_tenant(NewTenant { name: name.to_owned(), convention, group: None })
            .await
            .unwrap();
        let first = tenant.calendar.day_of(day_ends - DAY);
        self.define(&tenant, &format!("{DEFINITIONS}since = \"{first}\"")).await;
        tenant
    }

    pub async fn define(&self, tenant: &Tenant, definitions: &str) {
        let options = ApplyOptions { dry_run: false, prune: false, scope: Scope::Tenant(tenant.id.clone()) };
        self.engine.apply(&DefinitionFile::parse(definitions).unwrap(), &options).await.unwrap();
    }

    /// The tenant `acme`, with the feed `orders`.
    pub async fn acme(&self, day_ends: Timestamp, settings: FeedSettings) -> Books<'_> {
        let tenant = self.tenant("acme", day_ends).await;
        self.engine.set_feed("orders", Some(&tenant), settings, false).await.unwrap();
        Books { engine: &self.engine, tenant, day_ends }
    }
}

/// The table `orders`, with no grace to hide a fault.
pub fn orders() -> FeedSettings {
    let source = Extract { table: Some("orders".to_owned()), ..Extract::default() };
    FeedSettings { source, grace_seconds: 0, ..FeedSettings::default() }
}

pub fn queried(query: &str) -> FeedSettings {
    FeedSettings { source: Extract { query: Some(query.to_owned()), ..Extract::default() }, ..orders() }
}

/// So that only the change times can find a row.
pub fn uncompared() -> FeedSettings {
    FeedSettings { compare_days: 0, ..orders() }
}

pub async fn pull(engine: &Engine, tenant: Option<&Tenant>, is_full: bool) -> FeedView {
    let tenant = tenant.map(|tenant| &tenant.id);
    engine.request_pull("orders", tenant, is_full).await.unwrap();
    engine.pull_here("orders", tenant).await.unwrap();
    engine.feed("orders", tenant).await.unwrap()
}

pub struct Books<'a> {
    pub engine: &'a Engine,
    pub tenant: Stored<Tenant>,
    /// The end of the day that is reported on.
    pub day_ends: Timestamp,
}

impl Books<'_> {
    pub async fn pull(&self) -> FeedView {
        pull(self.engine, Some(&self.tenant), false).await
    }

    pub async fn counts(&self) -> PullCounts {
        let feed = self.pull().await;
        assert_eq!(feed.failure, None);
        feed.pull.unwrap()
    }

    pub async fn is_sealed(&self) -> bool {
        self.engine.ledger(&self.tenant.id).await.unwrap().sealed_through("orders") >= Some(self.day_ends)
    }

    fn date(&self) -> String {
        self.tenant.calendar.day_of(self.day_ends - DAY).to_string()
    }

    /// The live figures of all time, by a field.
    pub async fn gross_by(&self, field: &str) -> BTreeMap<String, String> {
        let query = json!({ "metrics": ["gross"], "date": "2020-01-01", "to": "2099-01-01", "by": [field] });
        let figures =
            json!(self.engine.query(&self.tenant, &serde_json::from_value(query).unwrap()).await.unwrap());
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        figures["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| (text(&row[field]), text(&row["gross"])))
            .collect()
    }

    /// Every event, as `id=amount`.
    pub async fn amounts(&self) -> String {
        self.gross_by("id")
            .await
            .iter()
            .map(|(id, gross)| format!("{id}={gross}"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// The day's official gross once the scheduler has done what it can, or else what its run waits for.
    pub async fn official(&self) -> String {
        self.engine.work_until_nothing_is_due().await.unwrap();
        let date = self.date();
        let filter =
            serde_json::from_value(json!({ "report": "sales", "date": date, "newest_first": true })).unwrap();
        let run = json!(self.engine.runs(&self.tenant, &filter, None).await.unwrap().items[0]);
        if let Some(wanted) = run["waiting_for"].as_str() {
            return format!("waiting for {wanted}");
        }
        let edition = daybook_engine::Edition { report: "sales", date: &date, revision: None };
        let report = json!(self.engine.report(&self.tenant, edition).await.unwrap());
        assert_eq!(report["completeness"], "sealed");
        report["totals"][0]["gross"].as_str().unwrap().to_owned()
    }
}

pub fn now() -> Timestamp {
    SystemClock::default().now()
}

pub fn hours_ago(hours: i64) -> Timestamp {
    Timestamp::from_second(now().as_second() - 3600 * hours).unwrap()
}

/// Waits for the next whole second to begin, and gives it.
pub async fn next_second() -> Timestamp {
    let second = Timestamp::from_second(now().as_second() + 1).unwrap();
    eventually("the next second", async || now() > second).await;
    second
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..POLLS_MAX {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    panic!("{what} never came");
}

#[track_caller]
pub fn assert_says(text: Option<&String>, words: &str) {
    assert!(text.is_some_and(|text| text.contains(words)), "`{words}` is not in {text:?}");
}
