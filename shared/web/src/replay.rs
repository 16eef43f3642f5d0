//! Gives a repeated write the answer that the first one got.

use axum::{
    body::{Body, to_bytes},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use daybook_engine::access::{Answer, Turn, WriteRequest};

use crate::{
    extract::{AnyTenant, Call},
    problem::{Problem, Result},
};

/// On an answer that holds a secret, which must not be stored: what a repeat is told instead.
#[derive(Clone)]
pub(crate) struct OnRepeat(pub Problem);

pub(crate) async fn once(
    call: &Call<AnyTenant>,
    target: &str,
    body: &[u8],
    work: impl Future<Output = Response>,
) -> Result<Response> {
    let write = WriteRequest {
        actor: &call.caller.actor,
        tenant: call.tenant.as_ref().map(|tenant| tenant.name.as_str()),
        idempotency_key: call.idempotency_key.as_deref().unwrap_or_default(),
        target,
        body,
    };
    let claim = match call.engine.take_turn(write).await? {
        Turn::First(claim) => claim,
        Turn::Repeat(answer) => return Ok(repeat(answer)),
    };
    let (mut parts, body) = work.await.into_parts();
    let body = to_bytes(body, usize::MAX)
        .await
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    let answer = match parts.extensions.remove() {
        Some(OnRepeat(problem)) => {
            Answer { status: problem.status, body: serde_json::json!(problem).to_string() }
        }
        None => Answer { status: parts.status.as_u16(), body: String::from_utf8_lossy(&body).into_owned() },
    };
    // The work is done, so its answer matters more than a failure to keep it.
    if let Err(error) = call.engine.settle(claim, parts.status.is_success().then_some(answer)).await {
        tracing::warn!(%error, "could not keep the answer for an Idempotency-Key");
    }
    Ok(Response::from_parts(parts, Body::from(body)))
}

fn repeat(answer: Answer) -> Response {
    let status = StatusCode::from_u16(answer.status).unwrap_or_default();
    let content_type = if status.is_success() { "application/json" } else { crate::problem::CONTENT_TYPE };
    (status, [(header::CONTENT_TYPE.as_str(), content_type), ("idempotent-replayed", "true")], answer.body)
        .into_response()
}
