//! The tick: wakes workers for whatever is due, and reports the figures that the alarms watch.
//!
//! It also makes operator keys for `infra/deploy`, since only IAM can let a caller in here.

use daybook_engine::{Actor, Engine, Grant, Tick};
use daybook_functions::{Deadline, Error};
use lambda_runtime::{LambdaEvent, service_fn};
use serde::Deserialize;
use serde_json::{Value, json};

/// A tick carries no time. What is due is in the table, so a missed or doubled one is harmless.
#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
enum Request {
    Tick,
    CreateFirstOperatorKey,
    CreateOperatorKey,
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let engine = &daybook_functions::start().await?;
    lambda_runtime::run(service_fn(|event| handle(engine, event))).await
}

async fn handle(
    engine: &Engine,
    LambdaEvent { payload, context }: LambdaEvent<Request>,
) -> Result<Value, Error> {
    Ok(match payload {
        Request::Tick => {
            let tick = engine.tick(Deadline::of(&context, engine.now())?.for_steps).await?;
            println!("{}", metrics(&tick, &context.env_config.function_name, engine.now().as_millisecond()));
            json!(tick)
        }
        Request::CreateFirstOperatorKey => json!(engine.create_first_operator_key().await?),
        Request::CreateOperatorKey => json!(engine.create_key(&Actor::Owner, Grant::operator()).await?),
    })
}

/// CloudWatch's embedded metric format. Each metric is billed, so the rest are plain properties.
fn metrics(tick: &Tick, function: &str, millisecond: i64) -> Value {
    let metrics = [
        ("LateReports", "Count", tick.late_reports),
        ("FailedRuns", "Count", tick.failed_runs),
        ("OldestUnfinishedShardSeconds", "Seconds", tick.oldest_unfinished_shard_seconds),
        ("OldestDueSeconds", "Seconds", tick.oldest_due_seconds),
    ];
    let declared = metrics.map(|(name, unit, _)| json!({ "Name": name, "Unit": unit }));
    let directive = json!({ "Namespace": "Daybook", "Dimensions": [["Function"]], "Metrics": declared });
    let mut line = json!({
        "_aws": { "Timestamp": millisecond, "CloudWatchMetrics": [directive] },
        "Function": function,
        "woken": tick.woken,
        "complete": tick.complete,
    });
    for (name, _, value) in metrics {
        line[name] = value.into();
    }
    line
}
