//! Keys and the audit log: a tenant's, or without one the operators'.

use askama::Template;
use axum::{http::Method, response::Response};
use daybook_engine::{
    NewKey,
    access::{AuditEntry, KeyInfo, Outcome},
};
use serde::Deserialize;
use serde_json::json;

use super::{
    Route, get, post,
    visit::{Form, Visit, given, read},
    words,
};
use crate::{List, extract::Path, problem::Result};

pub(super) fn routes() -> Vec<Route> {
    vec![get("/keys", keys), post("/keys", create), post("/keys/{id}/revoke", revoke), get("/audit", audit)]
}

#[derive(Template)]
#[template(path = "keys.html")]
struct KeysPage<'a> {
    visit: &'a Visit,
    keys: List<KeyInfo>,
}

async fn keys(visit: Visit) -> Result<Response> {
    let keys = visit.page_of(&["keys"]).await?;
    visit.page("Keys", &KeysPage { visit: &visit, keys })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KeyForm {
    name: String,
    role: String,
    report: Vec<String>,
}

/// Shows a secret once, in answer to a form, so that it is in no address and no history.
#[derive(Template)]
#[template(path = "secret.html")]
pub(super) struct SecretPage<'a> {
    pub heading: &'a str,
    pub advice: &'a str,
    pub secret: &'a str,
    pub back: String,
}

async fn create(visit: Visit, Form(form): Form<KeyForm>) -> Result<Response> {
    let body = json!({ "role": form.role, "reports": form.report, "name": given(&form.name) });
    let new: NewKey = read(visit.change(Method::POST, &["keys"], body).await?).await?;
    let (heading, advice) = ("Your new key", "Copy it now. It is not stored, and cannot be shown again.");
    visit.page(heading, &SecretPage { heading, advice, secret: &new.key, back: visit.to("keys") })
}

async fn revoke(visit: Visit, Path(id): Path<String>) -> Result<Response> {
    visit.change(Method::DELETE, &["keys", &id], json!({})).await?;
    Ok(visit.done(&["keys"], "revoked"))
}

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage<'a> {
    visit: &'a Visit,
    entries: List<AuditEntry>,
}

async fn audit(visit: Visit) -> Result<Response> {
    let entries = visit.page_of(&["audit"]).await?;
    visit.page("Audit log", &AuditPage { visit: &visit, entries })
}
