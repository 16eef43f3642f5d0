//! Sending events, withdrawing them, and vouching that a feed is complete.

use std::collections::BTreeMap;

use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use daybook_engine::{EventName, Receipt, Seal};
use daybook_model::Decimal;
use daybook_readers::Recipient;
use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use crate::{
    extract::{Call, Json, RawBody, Reason},
    problem::{Problem, Result},
    route::{Route, route},
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        route!(send_events, Send).replaying_itself(),
        route!(seal_feed, Send),
        route!(void_events, Administer),
        route!(restore_events, Administer),
    ]
}

/// Send events
///
/// The body is one event, an array, JSON Lines or CloudEvents, whose `source` is the feed. It is taken whole
/// or not at all. An event has a `type`, and may have `id`, `time`, `feed`, `event_version`, `currency` and any
/// other fields.
#[utoipa::path(post, path = "/api/events", tag = "events",
    request_body(content = Value, example = json!(
        {"type": "payment", "id": "p1", "time": "2026-06-11T09:30:00+08:00", "amount": "19.90", "channel": "web"})),
    responses((status = ACCEPTED, description = "The events are durable.", body = Receipt)))]
async fn send_events(
    call: Call,
    RawBody(body): RawBody,
    request: axum::extract::Request,
) -> Result<(StatusCode, Json<Receipt>)> {
    let body = with_cloud_event_headers(request.into_parts().0.headers, body)?;
    if body.is_empty() {
        return Err(Problem::malformed("the body is empty; send one event, an array or JSON Lines"));
    }
    let (key, Call { engine, tenant, .. }) = (call.key_for(&body), call);
    let recipient = Recipient::new(tenant.calendar.clone(), engine.shared_catalogue(&tenant).await?);
    let events = daybook_readers::events(&body, &recipient, engine.now()).map_err(Problem::invalid)?;
    Ok((StatusCode::ACCEPTED, Json(engine.accept(&tenant, events, key.as_ref()).await?)))
}

/// In CloudEvents' binary mode the attributes are headers, and the body is only the data.
fn with_cloud_event_headers(headers: HeaderMap, body: Bytes) -> Result<Bytes> {
    if !headers.contains_key("ce-specversion") {
        return Ok(body);
    }
    let not_json = |error| Problem::malformed(format!("a CloudEvent's data must be JSON: {error}"));
    let mut event = BTreeMap::<&str, Box<RawValue>>::new();
    for (name, value) in &headers {
        if let Some(attribute) = name.as_str().strip_prefix("ce-") {
            let text = percent_decode(value.as_bytes()).decode_utf8().map_err(Problem::malformed)?;
            event.insert(attribute, to_raw_value(&text).map_err(not_json)?);
        }
    }
    if !body.is_empty() {
        event.insert("data", serde_json::from_slice(&body).map_err(not_json)?);
    }
    Ok(serde_json::to_vec(&event).map_err(not_json)?.into())
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SealRequest {
    #[schema(example = "orders")]
    feed: String,
    /// The feed is complete through this day.
    #[schema(example = "2026-06-11")]
    date: String,
    /// Control totals: what each metric must come to over the feed's events of that day.
    #[serde(default)]
    expect: BTreeMap<String, Decimal>,
}

/// Seal a feed through a day
#[utoipa::path(post, path = "/api/seals", tag = "events", request_body = SealRequest,
    responses((status = OK, description = "The seal.", body = Seal)))]
async fn seal_feed(call: Call, Json(request): Json<SealRequest>) -> Result<Json<Seal>> {
    let seal = call.engine.seal(&call.tenant, &request.feed, &request.date, request.expect.clone());
    Ok(Json(call.audited("seal", &request, seal).await?))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NamedEvents {
    reason: Reason,
    events: Vec<EventName>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Changed {
    /// How many of the events were not already so.
    pub changed: u64,
}

/// Void events
///
/// They count no more, even if they are sent again.
#[utoipa::path(post, path = "/api/events/void", tag = "events", request_body = NamedEvents,
    responses((status = OK, description = "How many were voided.", body = Changed)))]
async fn void_events(call: Call, Json(request): Json<NamedEvents>) -> Result<Json<Changed>> {
    let void = call.engine.void(&call.tenant, &request.events, &request.reason.0);
    Ok(Json(Changed { changed: call.audited("void", &request, void).await? }))
}

/// Restore voided events
#[utoipa::path(post, path = "/api/events/restore", tag = "events", request_body = NamedEvents,
    responses((status = OK, description = "How many were restored.", body = Changed)))]
async fn restore_events(call: Call, Json(request): Json<NamedEvents>) -> Result<Json<Changed>> {
    let restore = call.engine.restore(&call.tenant, &request.events, &request.reason.0);
    Ok(Json(Changed { changed: call.audited("restore", &request, restore).await? }))
}
