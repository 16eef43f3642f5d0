use axum::{Extension, http::StatusCode, response::IntoResponse};
use daybook_engine::access::{Grant, KeyId, KeyInfo, NewKey, Permission, Role};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::{
    extract::{AnyTenant, Call, Json, List, Paging, Path},
    problem::{Problem, Result},
    replay::OnRepeat,
    route::{Route, route},
};

pub(super) fn routes() -> Vec<Route> {
    // A runaway writer must not keep its admin from finding and revoking its key.
    vec![
        route!(create_key, Administer),
        route!(list_keys, Administer).unmetered(),
        route!(revoke_key, Administer).unmetered(),
    ]
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct KeyRequest {
    role: Role,
    /// Limits a viewer to these reports, without live queries or events.
    #[serde(default)]
    reports: Vec<String>,
    /// Says in lists whom the key is for.
    name: Option<String>,
}

/// Create a key
///
/// The secret is shown once and never stored, so a repeat of the request gets a 409 that names the key.
#[utoipa::path(post, path = "/api/keys", tag = "access", request_body = KeyRequest,
    responses((status = CREATED, description = "The new key.", body = NewKey)))]
async fn create_key(call: Call<AnyTenant>, Json(request): Json<KeyRequest>) -> Result<impl IntoResponse> {
    let KeyRequest { role, reports, name } = request;
    let tenant = if role == Role::Operator {
        call.caller.require(Permission::Operate)?;
        call.tenant.clone()
    } else {
        Some(call.clone().in_tenant()?.tenant)
    };
    let grant = Grant { role, tenant: tenant.map(|tenant| tenant.record), reports, name };
    let new = call.engine.create_key(&call.caller.actor, grant).await?;
    let repeat = format!("this request already made the key {}; if its secret is lost, revoke it", new.id);
    Ok((StatusCode::CREATED, Extension(OnRepeat(Problem::new(StatusCode::CONFLICT, repeat))), Json(new)))
}

/// List keys
///
/// An operator who names no tenant sees the operators' keys.
#[utoipa::path(get, path = "/api/keys", tag = "access", params(Paging),
    responses((status = OK, description = "A page of keys, without their secrets.", body = List<KeyInfo>)))]
async fn list_keys(call: Call<AnyTenant>, paging: Paging) -> Result<Json<List<KeyInfo>>> {
    Ok(call.engine.keys(call.tenant_id(), paging.after(), paging.limit()).await?.into())
}

/// Revoke a key
///
/// The very next request with it is refused, and reruns that it asked for stop.
#[utoipa::path(delete, path = "/api/keys/{id}", tag = "access", params(("id" = String, Path)),
    responses((status = OK, description = "The revoked key.", body = KeyInfo)))]
async fn revoke_key(call: Call<AnyTenant>, Path(id): Path<KeyId>) -> Result<Json<KeyInfo>> {
    Ok(Json(call.engine.revoke_key(&call.caller, &id).await?))
}
