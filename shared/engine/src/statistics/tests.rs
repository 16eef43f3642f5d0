mod catalogue;
mod figures;
mod purges;
mod rankings;
mod resets;

use std::{fmt::Debug, time::Duration};

use daybook_model::DefinitionFile;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::{
    Actor, Applied, ApplyOptions, CloseRequest, Closing, Engine, Scope, Settings, Stored, Tenant,
    ledger::tests::{Books, at},
};

/// The tests' clock starts here, and the tenant is in UTC.
const TODAY: &str = "2026-07-15";

/// By way of text, since requests keep their numbers as written.
fn request<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

#[track_caller]
fn refused<T: Debug>(result: Result<T>, kind: Kind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind == kind && error.message.contains(words), "{error:?}");
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn of_orders(more: Value) -> Value {
    with(json!({ "metric_code": "orders" }), more)
}

/// A tenant with the counter `orders` and the dimensions `role` and `user_id`.
async fn shop() -> Books {
    shop_with(Settings::default()).await
}

async fn shop_with(settings: Settings) -> Books {
    let books = Books::with(0, settings).await;
    books.clock.set(at("2026-07-15T10:00:00Z"));
    books.define(json!({ "metric_code": "orders" })).await.unwrap();
    for code in ["role", "user_id"] {
        books
            .engine
            .define_dimension(&books.tenant, &request(json!({ "dimension_code": code })))
            .await
            .unwrap();
    }
    books
}

impl Books {
    /// A process that has just started, on the same store.
    fn restarted(&self) -> Self {
        let Engine { storage, host, settings, .. } = self.engine.clone();
        Self { engine: Engine::new(storage, host, (*settings).clone()), ..self.clone() }
    }

    async fn stored_tenant(&self) -> Stored<Tenant> {
        self.engine.tenant(&self.tenant.name).await.unwrap()
    }

    async fn define(&self, metric: Value) -> Result<MetricView> {
        self.engine.define_metric(&self.tenant, &request(metric)).await
    }

    async fn apply_file(&self, text: &str, prune: bool) -> Result<Applied> {
        let options = ApplyOptions { dry_run: false, prune, scope: Scope::Tenant(self.tenant.id.clone()) };
        self.engine.apply(&DefinitionFile::parse(text).unwrap(), &options).await
    }

    async fn increment(&self, increments: Value) -> Result<crate::Receipt> {
        self.engine.increment(&self.tenant, &request::<Vec<Increment>>(increments), None, None).await
    }

    async fn order(&self, user: &str, delta: i64, date: &str) {
        let values = json!({ "role": "agent", "user_id": user });
        self.increment(json!([of_orders(
            json!({ "dimension_values": values, "delta": delta, "date": date })
        )]))
        .await
        .unwrap();
    }

    async fn counters(&self, selection: Value) -> Result<Vec<Counter>> {
        Ok(self.engine.counters(&self.tenant, &request(of_orders(selection)), None, 1000).await?.items)
    }

    /// Each counter as `period values value/since_reset`.
    async fn shown(&self, selection: Value) -> Vec<String> {
        self.counters(selection).await.unwrap().iter().map(show).collect()
    }

    /// Each as `value=total`.
    async fn top(&self, selection: Value, key: Option<&str>) -> Result<Vec<String>> {
        let leaders = self.engine.leaders(&self.tenant, &request(of_orders(selection)), key, 10).await?;
        let show =
            |leader: Leader| format!("{}={}", leader.dim_value.unwrap_or_default(), text(leader.total));
        Ok(leaders.into_iter().map(show).collect())
    }

    async fn configure(&self, change: Value) -> Result<ConfigView> {
        self.engine.configure(&self.tenant, &request(of_orders(change))).await
    }

    async fn close_report(&self, report: &str, date: &str) -> Closing {
        let request = CloseRequest { report: Some(report.into()), date: date.into(), to: None };
        let mut closings =
            self.engine.close(&self.stored_tenant().await, &request, &Actor::Owner).await.unwrap();
        self.engine.drain().await.unwrap();
        closings.remove(0)
    }

    /// Lets the scheduler work at that time, and long enough after for late facts to be revised.
    async fn work_at(&self, time: &str) {
        self.clock.set(at(time));
        for _ in 0..4 {
            self.engine.work_until_nothing_is_due().await.unwrap();
            self.clock.advance(Duration::from_mins(4));
        }
    }
}

fn text(number: Option<daybook_model::Decimal>) -> String {
    number.map_or("null".to_owned(), |number| number.to_string())
}

fn show(counter: &Counter) -> String {
    let values: Vec<&str> = counter.dimension_values.values().map(String::as_str).collect();
    format!(
        "{} {} {}/{}",
        counter.period_key,
        values.join(","),
        text(counter.value),
        text(counter.since_reset)
    )
}
