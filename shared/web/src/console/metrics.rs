//! Metrics and dimensions, and the settings of a tenant and of each of its metrics.

use askama::Template;
use axum::{http::Method, response::Response};
use daybook_engine::{
    access::Permission,
    statistics::{ConfigView, DimensionView, MetricView},
};
use daybook_model::Convention;
use futures_util::future::try_join;
use serde::Deserialize;
use serde_json::json;

use super::{
    Route, get, post,
    visit::{Form, Visit, given},
    words,
};
use crate::{extract::Path, problem::Result};

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/metrics", list),
        post("/metrics", define_metric),
        post("/metrics/{code}/remove", |visit: Visit, Path(code): Path<String>| {
            withdraw(visit, "metric", code)
        }),
        post("/dimensions", define_dimension),
        post("/dimensions/{code}/remove", |visit: Visit, Path(code): Path<String>| {
            withdraw(visit, "dimension", code)
        }),
        get("/settings", settings),
        post("/settings/metrics", configure),
        post("/settings/calendar", change_calendar),
    ]
}

#[derive(Template)]
#[template(path = "metrics.html")]
struct MetricsPage<'a> {
    visit: &'a Visit,
    metrics: Vec<MetricView>,
    dimensions: Vec<DimensionView>,
}

async fn list(visit: Visit) -> Result<Response> {
    visit.caller.require(Permission::Administer)?;
    let (metrics, dimensions) =
        try_join(visit.list(&["stats", "metric"], &[]), visit.list(&["stats", "dimension"], &[])).await?;
    visit.page("Metrics", &MetricsPage { visit: &visit, metrics, dimensions })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    code: String,
    name: String,
    kind: String,
    unit: String,
    formula: String,
}

async fn define_metric(visit: Visit, Form(form): Form<Entry>) -> Result<Response> {
    let metric = json!({
        "metric_code": form.code.trim(), "metric_name": given(&form.name), "metric_type": given(&form.kind),
        "unit": given(&form.unit), "formula": given(&form.formula),
    });
    visit.change(Method::POST, &["stats", "metric"], metric).await?;
    Ok(visit.done(&["metrics"], "saved"))
}

async fn define_dimension(visit: Visit, Form(form): Form<Entry>) -> Result<Response> {
    let dimension = json!({ "dimension_code": form.code.trim(), "dimension_name": given(&form.name) });
    visit.change(Method::POST, &["stats", "dimension"], dimension).await?;
    Ok(visit.done(&["metrics"], "saved"))
}

async fn withdraw(visit: Visit, kind: &str, code: String) -> Result<Response> {
    visit.change(Method::DELETE, &["stats", kind, &code], json!({})).await?;
    Ok(visit.done(&["metrics"], "removed"))
}

#[derive(Template)]
#[template(path = "settings.html")]
struct SettingsPage<'a> {
    visit: &'a Visit,
    convention: &'a Convention,
    configs: Vec<ConfigView>,
}

async fn settings(visit: Visit) -> Result<Response> {
    visit.caller.require(Permission::Administer)?;
    let configs = visit.list(&["stats", "config"], &[]).await?;
    visit.page(
        "Settings",
        &SettingsPage { visit: &visit, convention: visit.tenant()?.calendar.current(), configs },
    )
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigForm {
    code: String,
    ranked: bool,
    top: Option<u32>,
    by: String,
    reset: bool,
    cron: String,
    retention_days: Option<u32>,
}

async fn configure(visit: Visit, Form(form): Form<ConfigForm>) -> Result<Response> {
    let change = json!({
        "metric_code": form.code, "enable_ranking": form.ranked, "ranking_top_n": form.top,
        "ranking_dimension_key": given(&form.by), "auto_reset": form.reset, "reset_cron": given(&form.cron),
        "retention_days": form.retention_days,
    });
    visit.change(Method::POST, &["stats", "config"], change).await?;
    Ok(visit.done(&["settings"], "saved"))
}

#[derive(Deserialize)]
struct CalendarForm {
    timezone: String,
    day_starts: String,
    week_starts: String,
}

async fn change_calendar(visit: Visit, Form(form): Form<CalendarForm>) -> Result<Response> {
    let change = json!({
        "timezone": given(&form.timezone), "day_starts": given(&form.day_starts), "week_starts": given(&form.week_starts),
    });
    visit.change(Method::PATCH, &["tenants", &visit.tenant()?.name], change).await?;
    Ok(visit.done(&["settings"], "saved"))
}
