//! Asking for runs, and following them.

use axum::http::StatusCode;
use daybook_engine::{
    CloseRequest, Closing, Kind, RerunRequest, RunFilter, RunId, RunView, Status, Tick,
    access::{Deed, Log},
};
use daybook_model::quoted;
use daybook_storage::Page;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;

use super::reports::ReportPath;
use crate::{
    extract::{AnyTenant, Call, Json, List, Paging, Path, Query, Reason, Reasoned},
    problem::{Problem, Result},
    route::{Route, route},
};

/// Well within the 30 seconds that API Gateway waits.
const TICK_TIME_MAX: SignedDuration = SignedDuration::from_secs(20);
const TENANTS_SEARCHED_MAX: usize = 100;

pub(super) fn routes() -> Vec<Route> {
    vec![
        route!(close_periods, Administer),
        route!(rerun_report, Administer).replaying_itself(),
        route!(request_report, ReadReports),
        route!(list_runs, ReadReports),
        route!(get_run, ReadReports),
        route!(retry_run, Administer),
        route!(cancel_run, Administer),
        route!(get_status, ReadEvents),
        route!(tick, Operate),
    ]
}

type Accepted<T> = (StatusCode, Json<T>);

/// Publish periods now
///
/// What is up to date is left alone. An operator who names no tenant closes a page of tenants.
#[utoipa::path(post, path = "/api/close", tag = "runs", params(Paging), request_body = CloseRequest,
    responses((status = ACCEPTED, description = "Each period's run, or why it has none.", body = List<Closing>)))]
async fn close_periods(
    call: Call<AnyTenant>,
    paging: Paging,
    Json(request): Json<CloseRequest>,
) -> Result<Accepted<List<Closing>>> {
    let by = &call.caller.actor;
    let page = match &call.tenant {
        Some(tenant) => Page { items: call.engine.close(tenant, &request, by).await?, next: None },
        None => call.engine.close_all(paging.after(), paging.limit(), &request, by).await?,
    };
    Ok((StatusCode::ACCEPTED, page.into()))
}

/// Make a new revision
///
/// There is one for each `Idempotency-Key`, however often it is sent.
#[utoipa::path(post, path = "/api/reports/{report}/{period}/reruns", tag = "runs", params(ReportPath),
    request_body = RerunRequest, responses((status = ACCEPTED, description = "The run.", body = RunView)))]
async fn rerun_report(
    call: Call,
    Path(path): Path<ReportPath>,
    Json(request): Json<RerunRequest>,
) -> Result<Accepted<RunView>> {
    let ReportPath { report, period } = &path;
    let key = call.idempotency_key.as_deref();
    let details = json!({ "report": report, "period": period, "request": request, "key": key });
    let rerun = call.engine.rerun(&call.tenant, report, period, &request, key, &call.caller.actor);
    let (log, deed) = (Log::of(Some(&call.tenant.id)), Deed::new("rerun", &details).once_for(key));
    Ok((StatusCode::ACCEPTED, Json(call.engine.audited(log, &call.caller.actor, deed, rerun).await?)))
}

/// Ask for a period that is due and missing
///
/// It joins the period's one run, or creates it.
#[utoipa::path(post, path = "/api/reports/{report}/{period}/runs", tag = "runs", params(ReportPath),
    responses((status = ACCEPTED, description = "The run.", body = RunView)))]
async fn request_report(call: Call, Path(path): Path<ReportPath>) -> Result<Accepted<RunView>> {
    Ok((
        StatusCode::ACCEPTED,
        Json(call.engine.request_report(&call.tenant, &path.report, &path.period).await?),
    ))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct WhichRuns {
    report: Option<String>,
    /// A period's label, or any date in it.
    date: Option<String>,
    #[serde(default)]
    newest_first: bool,
}

/// List runs
///
/// An operator who names no tenant sees every tenant's.
#[utoipa::path(get, path = "/api/runs", tag = "runs", params(WhichRuns, Paging),
    responses((status = OK, description = "A page of runs.", body = List<RunView>)))]
async fn list_runs(
    call: Call<AnyTenant>,
    Query(which): Query<WhichRuns>,
    paging: Paging,
) -> Result<Json<List<RunView>>> {
    which.report.iter().try_for_each(|report| call.caller.require_report(report))?;
    let filter = RunFilter { report: which.report, date: which.date, newest_first: which.newest_first };
    let mut page = match &call.tenant {
        Some(tenant) => call.engine.runs(tenant, &filter, paging.after()).await?,
        None => runs_of_all_tenants(&call, &filter, &paging).await?,
    };
    page.items.retain(|run| call.caller.may_read(&run.report));
    Ok(page.into())
}

/// The cursor is the last tenant that is done, a slash, and the place in the next tenant's runs.
async fn runs_of_all_tenants(
    call: &Call<AnyTenant>,
    filter: &RunFilter,
    paging: &Paging,
) -> Result<Page<RunView>> {
    let (mut done, place) = paging.after().and_then(|after| after.split_once('/')).unwrap_or_default();
    let given = |text| Some(text).filter(|text: &&str| !text.is_empty());
    let tenants = call.engine.tenants(given(done), TENANTS_SEARCHED_MAX).await?;
    let is_one_of_many = tenants.items.len() > 1 || !done.is_empty();
    let (mut items, mut place) = (Vec::new(), given(place));
    for tenant in &tenants.items {
        if items.len() >= paging.limit() {
            return Ok(Page { items, next: Some(format!("{done}/")) });
        }
        let page = match call.engine.runs(tenant, filter, place.take()).await {
            Err(lacks_report) if lacks_report.kind == Kind::NotFound && is_one_of_many => {
                Page { items: Vec::new(), next: None }
            }
            page => page?,
        };
        items.extend(page.items);
        if let Some(place) = page.next {
            return Ok(Page { items, next: Some(format!("{done}/{place}")) });
        }
        done = &tenant.name;
    }
    Ok(Page { items, next: tenants.next.map(|done| format!("{done}/")) })
}

/// Read a run
#[utoipa::path(get, path = "/api/runs/{run}", tag = "runs", params(("run" = String, Path)),
    responses((status = OK, description = "The run, with its progress.", body = RunView)))]
async fn get_run(call: Call<AnyTenant>, Path(run): Path<String>) -> Result<Json<RunView>> {
    Ok(Json(call.engine.run(&visible_run(&call, &run)?).await?))
}

/// Resume a failed run
///
/// Only the shards that failed are computed again.
#[utoipa::path(post, path = "/api/runs/{run}/retry", tag = "runs", params(("run" = String, Path)),
    responses((status = ACCEPTED, description = "The run.", body = RunView)))]
async fn retry_run(call: Call<AnyTenant>, Path(run): Path<String>) -> Result<Accepted<RunView>> {
    let run = visible_run(&call, &run)?;
    let retried =
        call.audited_in(&run.tenant, "run.retry", &json!({ "run": run }), call.engine.retry(&run)).await?;
    Ok((StatusCode::ACCEPTED, Json(retried)))
}

/// Cancel a run
#[utoipa::path(post, path = "/api/runs/{run}/cancel", tag = "runs", params(("run" = String, Path)),
    request_body = Reasoned, responses((status = OK, description = "The run.", body = RunView)))]
async fn cancel_run(
    call: Call<AnyTenant>,
    Path(run): Path<String>,
    Json(request): Json<Reasoned>,
) -> Result<Json<RunView>> {
    let (run, Reason(reason)) = (visible_run(&call, &run)?, request.reason);
    let cancel = call.engine.cancel(&run, &reason, &call.caller.actor);
    Ok(Json(
        call.audited_in(&run.tenant, "run.cancel", &json!({ "run": run, "reason": reason }), cancel).await?,
    ))
}

/// A run of another tenant, or of a report that the key may not read, does not exist.
fn visible_run(call: &Call<AnyTenant>, text: &str) -> Result<RunId> {
    let is_visible = |run: &RunId| {
        call.tenant_id().is_none_or(|own| *own == run.tenant) && call.caller.may_read(&run.report)
    };
    text.parse()
        .ok()
        .filter(is_visible)
        .ok_or_else(|| Problem::not_found(format!("there is no run {}", quoted(text))))
}

/// See what is late, waiting or failed
///
/// An operator who names no tenant sees all tenants.
#[utoipa::path(get, path = "/api/status", tag = "operations",
    responses((status = OK, description = "The counts, and the worst runs.", body = Status)))]
async fn get_status(call: Call<AnyTenant>) -> Result<Json<Status>> {
    Ok(Json(call.engine.status(call.tenant_id()).await?))
}

/// Make one pass of the scheduler
#[utoipa::path(post, path = "/api/tick", tag = "operations",
    responses((status = OK, description = "What the pass found.", body = Tick)))]
async fn tick(call: Call<AnyTenant>) -> Result<Json<Tick>> {
    let deadline = call.engine.now().checked_add(TICK_TIME_MAX).unwrap_or(Timestamp::MAX);
    Ok(Json(call.engine.tick(deadline).await?))
}
