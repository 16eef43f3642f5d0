use axum::http::StatusCode;
use daybook_engine::{
    NewTenant, Stored, Tenant, TenantStatus,
    access::{Deed, Log},
};
use daybook_model::{Convention, Zone, parse_clock_time};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use crate::{
    extract::{AnyTenant, Call, Json, List, Paging, Path, Query, Reason, Reasoned},
    problem::{Problem, Result},
    route::{Route, route},
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        route!(create_tenant, Operate),
        route!(list_tenants, Operate),
        route!(get_tenant, Operate),
        route!(change_calendar, Operate),
        route!(disable_tenant, Operate),
        route!(enable_tenant, Operate),
        route!(delete_tenant, Operate),
    ]
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Tenant)]
pub struct TenantView {
    pub tenant: String,
    pub timezone: String,
    pub day_starts: String,
    pub week_starts: String,
    pub group: Option<String>,
    /// `active` or `disabled`.
    pub state: String,
    /// Why it is disabled.
    pub reason: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

impl From<Stored<Tenant>> for TenantView {
    fn from(Stored { record: tenant, .. }: Stored<Tenant>) -> Self {
        let convention = tenant.calendar.current();
        let (state, reason) = match tenant.status {
            TenantStatus::Active => ("active", None),
            TenantStatus::Disabled { reason, .. } => ("disabled", Some(reason)),
        };
        Self {
            tenant: tenant.name,
            timezone: convention.timezone.name().to_owned(),
            day_starts: convention.day_starts.strftime("%H:%M").to_string(),
            week_starts: convention.week_starts.to_string(),
            group: tenant.group,
            state: state.to_owned(),
            reason,
            created_at: tenant.created_at,
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TenantRequest {
    #[schema(example = "acme")]
    tenant: String,
    #[schema(example = "Asia/Shanghai")]
    timezone: String,
    #[schema(example = "00:00")]
    day_starts: Option<String>,
    #[schema(example = "monday")]
    week_starts: Option<String>,
    /// The tenant gets every definition of this group.
    group: Option<String>,
}

/// What is left out stays as it is.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CalendarChange {
    #[schema(example = "America/New_York")]
    timezone: Option<String>,
    day_starts: Option<String>,
    week_starts: Option<String>,
}

impl CalendarChange {
    fn applied_to(&self, base: &Convention) -> Result<Convention> {
        Ok(Convention {
            timezone: self.timezone.as_deref().map_or(Ok(base.timezone.clone()), Zone::named)?,
            day_starts: self.day_starts.as_deref().map_or(Ok(base.day_starts), parse_clock_time)?,
            week_starts: self.week_starts.as_deref().map_or(Ok(base.week_starts), str::parse)?,
        })
    }
}

/// Create a tenant
///
/// Creating the same tenant again changes nothing.
#[utoipa::path(post, path = "/api/tenants", tag = "tenants", request_body = TenantRequest,
    responses((status = CREATED, description = "The tenant.", body = TenantView)))]
async fn create_tenant(
    call: Call<AnyTenant>,
    Json(request): Json<TenantRequest>,
) -> Result<(StatusCode, Json<TenantView>)> {
    let deed = Deed::new("tenant.create", &request);
    let TenantRequest { tenant: name, timezone, day_starts, week_starts, group } = request;
    let change = CalendarChange { timezone: Some(timezone), day_starts, week_starts };
    let new = NewTenant { name, convention: change.applied_to(&Convention::new(Zone::utc()))?, group };
    let tenant =
        call.engine.audited(Log::Operators, &call.caller.actor, deed, call.engine.create_tenant(new)).await?;
    Ok((StatusCode::CREATED, Json(tenant.into())))
}

/// List tenants
#[utoipa::path(get, path = "/api/tenants", tag = "tenants", params(Paging),
    responses((status = OK, description = "A page of tenants, by name.", body = List<TenantView>)))]
async fn list_tenants(call: Call<AnyTenant>, paging: Paging) -> Result<Json<List<TenantView>>> {
    Ok(List::of(call.engine.tenants(paging.after(), paging.limit()).await?, TenantView::from))
}

/// Read a tenant
#[utoipa::path(get, path = "/api/tenants/{tenant}", tag = "tenants", params(("tenant" = String, Path)),
    responses((status = OK, description = "The tenant.", body = TenantView)))]
async fn get_tenant(call: Call<AnyTenant>, Path(name): Path<String>) -> Result<Json<TenantView>> {
    Ok(Json(call.on_tenant(&name).await?.tenant.into()))
}

/// Change a tenant's calendar
///
/// The change takes effect at a day boundary, after every window that is past or planned.
#[utoipa::path(patch, path = "/api/tenants/{tenant}", tag = "tenants", params(("tenant" = String, Path)),
    request_body = CalendarChange, responses((status = OK, description = "The tenant.", body = TenantView)))]
async fn change_calendar(
    call: Call<AnyTenant>,
    Path(name): Path<String>,
    Json(change): Json<CalendarChange>,
) -> Result<Json<TenantView>> {
    let call = call.on_tenant(&name).await?;
    let convention = change.applied_to(call.tenant.calendar.current())?;
    Ok(Json(
        call.audited("tenant.update", &change, call.engine.change_calendar(&name, convention)).await?.into(),
    ))
}

/// Disable a tenant
///
/// Its keys are refused, its runs stop and its reports cannot be read, each with this reason.
#[utoipa::path(post, path = "/api/tenants/{tenant}/disable", tag = "tenants", params(("tenant" = String, Path)),
    request_body = Reasoned, responses((status = OK, description = "The tenant.", body = TenantView)))]
async fn disable_tenant(
    call: Call<AnyTenant>,
    Path(name): Path<String>,
    Json(request): Json<Reasoned>,
) -> Result<Json<TenantView>> {
    let call = call.on_tenant(&name).await?;
    let Reason(reason) = &request.reason;
    Ok(Json(
        call.audited("tenant.disable", &request, call.engine.disable_tenant(&name, reason)).await?.into(),
    ))
}

/// Enable a tenant again
#[utoipa::path(post, path = "/api/tenants/{tenant}/enable", tag = "tenants", params(("tenant" = String, Path)),
    responses((status = OK, description = "The tenant.", body = TenantView)))]
async fn enable_tenant(call: Call<AnyTenant>, Path(name): Path<String>) -> Result<Json<TenantView>> {
    let call = call.on_tenant(&name).await?;
    Ok(Json(call.audited("tenant.enable", &json!({}), call.engine.enable_tenant(&name)).await?.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Confirmation {
    /// The tenant's name, again.
    confirm: String,
}

/// Delete a tenant
///
/// Its events, reports, keys and audit log go for good. Its name is free at once.
#[utoipa::path(delete, path = "/api/tenants/{tenant}", tag = "tenants",
    params(("tenant" = String, Path), Confirmation),
    responses((status = OK, description = "The tenant as it was.", body = TenantView)))]
async fn delete_tenant(
    call: Call<AnyTenant>,
    Path(name): Path<String>,
    Query(Confirmation { confirm }): Query<Confirmation>,
) -> Result<Json<TenantView>> {
    let Call { engine, caller, tenant, .. } = call.on_tenant(&name).await?;
    if confirm != name {
        return Err(Problem::invalid("confirm: this is not the tenant's name, so nothing was deleted"));
    }
    let deed = Deed::new("tenant.delete", &json!({ "tenant": name }));
    engine.audited(Log::Operators, &caller.actor, deed, engine.delete_tenant(&name)).await?;
    Ok(Json(tenant.into()))
}
