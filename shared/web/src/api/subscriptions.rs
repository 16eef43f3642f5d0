use axum::{Extension, http::StatusCode, response::IntoResponse};
use daybook_engine::notices::{Delivery, SigningSecret, SubscriptionRequest, SubscriptionView};
use daybook_model::Destination;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::{
    extract::{Call, Json, List, Paging, Path},
    problem::{Problem, Result},
    replay::OnRepeat,
    route::{Route, route},
};

type Queued = Result<(StatusCode, Json<Delivery>)>;

pub(super) fn routes() -> Vec<Route> {
    vec![
        route!(list_subscriptions, Administer),
        route!(subscribe, Administer),
        route!(unsubscribe, Administer),
        route!(test_subscription, Administer),
        route!(show_secret, Administer),
        route!(rotate_secret, Administer),
        route!(mail_code, Administer),
        route!(list_deliveries, Administer),
        route!(get_delivery, Administer),
        route!(resend, Administer),
    ]
}

/// List subscriptions
#[utoipa::path(get, path = "/api/subscriptions", tag = "notices",
    responses((status = OK, description = "The tenant's own, then its group's.", body = List<SubscriptionView>)))]
async fn list_subscriptions(call: Call) -> Result<Json<List<SubscriptionView>>> {
    Ok(Json(List { items: call.engine.subscriptions(&call.tenant, &call.caller).await?, next: None }))
}

/// Create or replace a subscription
///
/// From an admin, a new e-mail address needs its `code`, and a new SNS topic is refused.
#[utoipa::path(put, path = "/api/subscriptions/{subscription}", tag = "notices",
    params(("subscription" = String, Path)), request_body = SubscriptionRequest,
    responses((status = OK, description = "The subscription.", body = SubscriptionView)))]
async fn subscribe(
    call: Call,
    Path(name): Path<String>,
    Json(request): Json<SubscriptionRequest>,
) -> Result<Json<SubscriptionView>> {
    let to = Destination::parse(request.channel, &request.to)?.to_string();
    let work = call.engine.subscribe(&call.tenant, &call.caller, &name, &request);
    Ok(Json(call.audited("subscription.set", &json!({ "subscription": name, "to": to }), work).await?))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Removal {
    /// False if there was none of that name.
    pub removed: bool,
}

/// Remove a subscription
///
/// Its secret goes with it, and its waiting notices are cancelled.
#[utoipa::path(delete, path = "/api/subscriptions/{subscription}", tag = "notices",
    params(("subscription" = String, Path)),
    responses((status = OK, description = "There is no such subscription any more.", body = Removal)))]
async fn unsubscribe(call: Call, Path(name): Path<String>) -> Result<Json<Removal>> {
    let work = call.engine.unsubscribe(&call.tenant, &name);
    Ok(Json(Removal {
        removed: call.audited("subscription.remove", &json!({ "subscription": name }), work).await?,
    }))
}

/// Send a sample
#[utoipa::path(post, path = "/api/subscriptions/{subscription}/test", tag = "notices",
    params(("subscription" = String, Path)),
    responses((status = ACCEPTED, description = "It is queued, and will be tried once.", body = Delivery)))]
async fn test_subscription(call: Call, Path(name): Path<String>) -> Queued {
    Ok((StatusCode::ACCEPTED, Json(call.engine.test_subscription(&call.tenant, &call.caller, &name).await?)))
}

/// Read a webhook's signing secret
///
/// Each reading goes in the audit log.
#[utoipa::path(get, path = "/api/subscriptions/{subscription}/secret", tag = "notices",
    params(("subscription" = String, Path)),
    responses((status = OK, description = "The secret.", body = SigningSecret)))]
async fn show_secret(call: Call, Path(name): Path<String>) -> Result<Json<SigningSecret>> {
    let work = call.engine.signing_secret(&call.tenant, &call.caller, &name, false);
    Ok(Json(call.audited("secret.read", &json!({ "subscription": name }), work).await?))
}

/// Replace a webhook's signing secret
///
/// For a day, notices are signed with the old one too.
#[utoipa::path(post, path = "/api/subscriptions/{subscription}/secret", tag = "notices",
    params(("subscription" = String, Path)),
    responses((status = OK, description = "The new secret.", body = SigningSecret)))]
async fn rotate_secret(call: Call, Path(name): Path<String>) -> Result<impl IntoResponse> {
    let work = call.engine.signing_secret(&call.tenant, &call.caller, &name, true);
    let secret = call.audited("secret.rotate", &json!({ "subscription": name }), work).await?;
    let repeat =
        Problem::new(StatusCode::CONFLICT, "this request already replaced the secret; read it with GET");
    Ok((Extension(OnRepeat(repeat)), Json(secret)))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CodeRequest {
    email: String,
}

/// Mail a code to an address
///
/// Its owner agrees to a subscription by passing the code on.
#[utoipa::path(post, path = "/api/email-codes", tag = "notices", request_body = CodeRequest,
    responses((status = ACCEPTED, description = "It is queued, and will be tried once.", body = Delivery)))]
async fn mail_code(call: Call, Json(request): Json<CodeRequest>) -> Queued {
    let work = call.engine.mail_code(&call.tenant, &request.email);
    Ok((StatusCode::ACCEPTED, Json(call.audited("subscription.code", &request, work).await?)))
}

/// List deliveries
#[utoipa::path(get, path = "/api/deliveries", tag = "notices", params(Paging),
    responses((status = OK, description = "A page of deliveries, newest first.", body = List<Delivery>)))]
async fn list_deliveries(call: Call, paging: Paging) -> Result<Json<List<Delivery>>> {
    Ok(call.engine.deliveries(&call.tenant, paging.after(), paging.limit()).await?.into())
}

/// Read a delivery
#[utoipa::path(get, path = "/api/deliveries/{delivery}", tag = "notices", params(("delivery" = String, Path)),
    responses((status = OK, description = "How it stands.", body = Delivery)))]
async fn get_delivery(call: Call, Path(id): Path<String>) -> Result<Json<Delivery>> {
    Ok(Json(call.engine.delivery(&call.tenant, &id).await?))
}

/// Send a notice again
///
/// It keeps its id, and goes to the subscription's present address.
#[utoipa::path(post, path = "/api/deliveries/{delivery}/resend", tag = "notices",
    params(("delivery" = String, Path)),
    responses((status = ACCEPTED, description = "It is queued.", body = Delivery)))]
async fn resend(call: Call, Path(id): Path<String>) -> Queued {
    let work = call.engine.resend(&call.tenant, &call.caller, &id);
    Ok((StatusCode::ACCEPTED, Json(call.audited("resend", &json!({ "delivery": id }), work).await?)))
}
