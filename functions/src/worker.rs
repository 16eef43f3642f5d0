//! A function that SQS wakes. Each message succeeds or fails by itself.

use std::panic::AssertUnwindSafe;

use daybook_engine::{Engine, Message, Worker};
use futures_util::{FutureExt, future::join_all};
use lambda_runtime::{LambdaEvent, service_fn};
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::{Instrument, Span, field};

use crate::{Deadline, Error};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Batch {
    records: Vec<Record>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    message_id: String,
    body: String,
}

/// Handles the worker's messages, for as long as Lambda keeps the function.
pub async fn serve(worker: Worker) -> Result<(), Error> {
    serve_with(&crate::start().await?, worker).await
}

/// The same, on an engine that has been given more than storage.
pub async fn serve_with(engine: &Engine, worker: Worker) -> Result<(), Error> {
    lambda_runtime::run(service_fn(|event: LambdaEvent<Batch>| async move {
        let deadline = Deadline::of(&event.context, engine.now())?;
        let handle = async |body: &str| handle(engine, worker, body, deadline).await;
        Ok::<_, Error>(reply(&event.payload, deadline, handle).await)
    }))
    .await
}

async fn handle(engine: &Engine, worker: Worker, body: &str, deadline: Deadline) -> Result<(), Error> {
    let message = Message::decode(body)?;
    Span::current()
        .record("tenant", message.tenant().map(field::display))
        .record("run", message.run().map(field::display));
    let misplaced = || format!("this message belongs in the {} queue", message.lane().name());
    Ok(worker(engine, &message, deadline.for_steps).ok_or_else(misplaced)?.await?)
}

/// Names the messages that SQS should deliver again.
async fn reply(batch: &Batch, deadline: Deadline, handle: impl AsyncFn(&str) -> Result<(), Error>) -> Value {
    let attempt = async |Record { message_id, body }: &Record| {
        let handled = tokio::time::timeout(deadline.patience, AssertUnwindSafe(handle(body)).catch_unwind());
        let error = match handled.await {
            Ok(Ok(Ok(()))) => {
                tracing::info!(work = body, "handled a message");
                return None;
            }
            Ok(Ok(Err(error))) => error.to_string(),
            Ok(Err(_panic)) => "it panicked".to_owned(),
            Err(_elapsed) => "the function ran out of time".to_owned(),
        };
        tracing::error!(work = body, error, "a message failed");
        Some(json!({ "itemIdentifier": message_id }))
    };
    let span = || tracing::info_span!("message", tenant = field::Empty, run = field::Empty);
    let failures = join_all(batch.records.iter().map(|record| attempt(record).instrument(span()))).await;
    json!({ "batchItemFailures": Vec::from_iter(failures.into_iter().flatten()) })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::Timestamp;

    use super::*;

    #[tokio::test]
    async fn a_message_that_fails_panics_or_hangs_fails_alone() {
        let records = ["works", "fails", "panics", "hangs"]
            .map(|body| Record { message_id: format!("id {body}"), body: body.into() });
        let deadline = Deadline { for_steps: Timestamp::MAX, patience: Duration::from_millis(1) };
        let handle = async |body: &str| match body {
            "works" => Ok(()),
            "fails" => Err("no".into()),
            "panics" => panic!("on purpose"),
            _ => std::future::pending().await,
        };
        let failures = ["id fails", "id panics", "id hangs"].map(|id| json!({ "itemIdentifier": id }));
        assert_eq!(
            reply(&Batch { records: records.into() }, deadline, handle).await,
            json!({ "batchItemFailures": failures })
        );
    }
}
