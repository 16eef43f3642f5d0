//! Tonight's progress over all tenants, the tenants themselves, and one run.

use askama::Template;
use axum::{http::Method, response::Response};
use daybook_engine::{RunState, RunView, Status};
use serde_json::json;

use super::{
    ROOT, Route, get, post,
    visit::{Form, ReasonForm, Visit, address, refreshing},
    words,
};
use crate::{List, api::tenants::TenantView, extract::Path, problem::Result};

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/operations", tonight),
        get("/tenants", tenants),
        get("/runs/{run}", show),
        post("/runs/{run}/retry", retry),
        post("/runs/{run}/cancel", cancel),
    ]
}

fn run_link(run: &RunView, action: &str) -> String {
    let id = run.run.to_string();
    address(ROOT, &["runs", &id, action][..if action.is_empty() { 2 } else { 3 }], &[("tenant", &run.tenant)])
}

fn report_link(run: &RunView) -> String {
    address(ROOT, &["reports", &run.report, &run.period.to_string()], &[("tenant", &run.tenant)])
}

fn tenant_link(name: &str) -> String {
    address(ROOT, &[], &[("tenant", name)])
}

fn can_be_cancelled(run: &RunView) -> bool {
    let is_live = matches!(
        run.state,
        RunState::Waiting | RunState::Computing | RunState::Validating | RunState::Failed
    );
    is_live && run.created_at.is_some()
}

#[derive(Template)]
#[template(path = "operations.html")]
struct TonightPage<'a> {
    visit: &'a Visit,
    status: Status,
}

async fn tonight(visit: Visit) -> Result<Response> {
    let status = visit.get(&["status"], &[]).await?;
    visit.page("Tonight", &TonightPage { visit: &visit, status })
}

#[derive(Template)]
#[template(path = "tenants.html")]
struct TenantsPage<'a> {
    visit: &'a Visit,
    tenants: List<TenantView>,
}

async fn tenants(visit: Visit) -> Result<Response> {
    let tenants = visit.page_of(&["tenants"]).await?;
    visit.page("Tenants", &TenantsPage { visit: &visit, tenants })
}

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage<'a> {
    visit: &'a Visit,
    run: RunView,
}

async fn show(visit: Visit, Path(id): Path<String>) -> Result<Response> {
    let run: RunView = visit.get(&["runs", &id], &[]).await?;
    // Loading it again would wipe a reason that an admin is typing.
    let should_refresh = !run.is_finished() && !visit.is_admin();
    let title = format!("Run of {}, {}", run.report, run.period);
    Ok(refreshing(visit.page(&title, &RunPage { visit: &visit, run })?, should_refresh))
}

async fn retry(visit: Visit, Path(id): Path<String>) -> Result<Response> {
    visit.change(Method::POST, &["runs", &id, "retry"], json!({})).await?;
    Ok(visit.done(&["runs", &id], "retried"))
}

async fn cancel(visit: Visit, Path(id): Path<String>, Form(form): Form<ReasonForm>) -> Result<Response> {
    visit.change(Method::POST, &["runs", &id, "cancel"], json!({ "reason": form.reason })).await?;
    Ok(visit.done(&["runs", &id], "cancelled"))
}
