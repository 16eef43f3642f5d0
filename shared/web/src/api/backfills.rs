use axum::http::StatusCode;
use daybook_engine::{
    BackfillRequest, BackfillView, Kind, Stored, Tenant,
    access::{Deed, Log, Permission},
};
use daybook_model::quoted;
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;

use crate::{
    extract::{AnyTenant, Call, Json, List, Paging, Path, Query, Reason, Reasoned},
    problem::{Problem, Result},
    route::{Route, route},
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        route!(start_backfill, Administer),
        route!(list_backfills, ReadEvents),
        route!(cancel_backfill, Administer),
    ]
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Whose {
    /// Every member of this group, in place of one tenant. For operators.
    group: Option<String>,
}

impl Whose {
    async fn tenants(self, call: &Call<AnyTenant>) -> Result<(Vec<Stored<Tenant>>, Log)> {
        let Some(group) = self.group else {
            return Ok((vec![call.clone().in_tenant()?.tenant], Log::of(call.tenant_id())));
        };
        call.caller.require(Permission::Operate)?;
        let members = call.engine.all_tenants(Some(&group)).await?;
        if members.is_empty() {
            return Err(Problem::not_found(format!("no tenant is in the group {}", quoted(&group))));
        }
        Ok((members, Log::Group(group)))
    }
}

/// Queue history in its own lane
#[utoipa::path(post, path = "/api/backfills", tag = "runs", params(Whose), request_body = BackfillRequest,
    responses((status = ACCEPTED, description = "The backfill of each tenant.", body = List<BackfillView>)))]
async fn start_backfill(
    call: Call<AnyTenant>,
    Query(whose): Query<Whose>,
    Json(request): Json<BackfillRequest>,
) -> Result<(StatusCode, Json<List<BackfillView>>)> {
    let (tenants, log) = whose.tenants(&call).await?;
    let actor = &call.caller.actor;
    let work = call.engine.backfill(&tenants, &request, actor);
    let items = if request.dry_run {
        work.await?
    } else {
        call.engine.audited(log, actor, Deed::new("backfill", &request), work).await?
    };
    Ok((StatusCode::ACCEPTED, Json(List { items, next: None })))
}

/// List backfills, with their progress
#[utoipa::path(get, path = "/api/backfills", tag = "runs", params(Paging),
    responses((status = OK, description = "A page of backfills.", body = List<BackfillView>)))]
async fn list_backfills(call: Call, paging: Paging) -> Result<Json<List<BackfillView>>> {
    Ok(call.engine.backfills(&call.tenant, paging.after()).await?.into())
}

/// Cancel a backfill
///
/// What it has published stays.
#[utoipa::path(post, path = "/api/backfills/{backfill}/cancel", tag = "runs",
    params(("backfill" = String, Path), Whose), request_body = Reasoned,
    responses((status = OK, description = "The backfill of each tenant.", body = List<BackfillView>)))]
async fn cancel_backfill(
    call: Call<AnyTenant>,
    Path(backfill): Path<String>,
    Query(whose): Query<Whose>,
    Json(Reasoned { reason: Reason(reason) }): Json<Reasoned>,
) -> Result<Json<List<BackfillView>>> {
    let (tenants, log) = whose.tenants(&call).await?;
    let cancel = async {
        let mut items = Vec::new();
        for tenant in &tenants {
            match call.engine.cancel_backfill(tenant, &backfill, &reason).await {
                // A tenant may have joined the group since.
                Err(error) if error.kind == Kind::NotFound => {}
                cancelled => items.push(cancelled?),
            }
        }
        if items.is_empty() {
            return Err(Kind::NotFound.because(format!("there is no backfill {}", quoted(&backfill))));
        }
        Ok(List { items, next: None })
    };
    let deed = Deed::new("backfill.cancel", &json!({ "backfill": backfill, "reason": reason }));
    Ok(Json(call.engine.audited(log, &call.caller.actor, deed, cancel).await?))
}
