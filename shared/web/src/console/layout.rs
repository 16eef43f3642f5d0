//! What surrounds every page, and the page that tells of a problem.

use askama::Template;
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use daybook_engine::access::Permission;

use super::{
    ROOT, assets,
    visit::{Visit, address, internal},
    words,
};
use crate::problem::{Problem, Result};

#[derive(Template)]
#[template(path = "layout.html")]
struct Layout<'a> {
    title: &'a str,
    visit: Option<&'a Visit>,
    menu: Vec<(&'static str, Vec<Choice>)>,
    /// Rendered by a template, and so escaped already.
    content: String,
}

/// A link among its fellows, one of which may be the present page.
pub(super) struct Choice {
    pub label: String,
    pub link: String,
    pub is_current: bool,
}

const TENANT_PAGES: &[(&str, &str, &str, Permission)] = &[
    ("Data", "live", "Live", Permission::ReadEvents),
    ("Data", "imports", "Imports", Permission::Send),
    ("Manage", "metrics", "Metrics", Permission::Administer),
    ("Manage", "settings", "Settings", Permission::Administer),
    ("Manage", "subscriptions", "Subscriptions", Permission::Administer),
    ("Manage", "keys", "Keys", Permission::Administer),
    ("Manage", "audit", "Audit log", Permission::Administer),
];
const OPERATOR_PAGES: [(&str, &str); 4] = [
    ("operations", "Tonight"),
    ("tenants", "Tenants"),
    ("keys", "Operators’ keys"),
    ("audit", "Operators’ log"),
];

fn menu(visit: &Visit) -> Vec<(&'static str, Vec<Choice>)> {
    let choice = |label: &str, path: &[&str], link| Choice {
        label: label.to_owned(),
        link,
        is_current: format!("{}/", visit.uri.path()).starts_with(&format!("{}/", address(ROOT, path, &[]))),
    };
    let mut menu: Vec<(&str, Vec<Choice>)> = Vec::new();
    let mut add = |group, choice| match menu.last_mut() {
        Some((last, choices)) if *last == group => choices.push(choice),
        _ => menu.push((group, vec![choice])),
    };
    for report in visit.reports.iter() {
        let path = ["reports", &report.report];
        add("Reports", choice(&words::title(&report.name), &path, visit.link(&path, &[])));
    }
    for &(group, page, label, permission) in TENANT_PAGES {
        if visit.tenant.is_some() && visit.may(permission) {
            add(group, choice(label, &[page], visit.to(page)));
        }
    }
    if visit.is_operator() {
        // Within a tenant, keys and the log are that tenant's.
        for (page, label) in OPERATOR_PAGES.into_iter().take(if visit.tenant.is_some() { 2 } else { 4 }) {
            add("All tenants", choice(label, &[page], address(ROOT, &[page], &[])));
        }
    }
    menu
}

fn render(visit: Option<&Visit>, title: &str, content: &impl Template) -> Result<Response> {
    let (menu, content) = (visit.map_or_default(menu), content.render().map_err(internal)?);
    Ok(Html(Layout { title, visit, menu, content }.render().map_err(internal)?).into_response())
}

pub(super) fn bare(title: &str, content: &impl Template) -> Result<Response> {
    render(None, title, content)
}

impl Visit {
    pub(super) fn page(&self, title: &str, content: &impl Template) -> Result<Response> {
        render(Some(self), title, content)
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    heading: &'a str,
    detail: &'a str,
    back: &'a str,
}

pub(super) fn problem(visit: Option<&Visit>, problem: Problem) -> Response {
    let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut detail = problem.detail.as_str();
    if status.is_server_error() && !visit.is_some_and(Visit::is_operator) {
        tracing::error!(detail, "a page failed");
        detail = "the cause is in the server's log; try again in a moment";
    }
    let heading = match status {
        StatusCode::FORBIDDEN => "That is not allowed",
        StatusCode::NOT_FOUND => "Nothing here",
        StatusCode::TOO_MANY_REQUESTS => "Too many requests",
        _ if status.is_server_error() => "Something went wrong",
        _ => "That did not work",
    };
    let referrer = visit.and_then(|visit| visit.referrer.as_ref()?.path_and_query());
    let back = referrer.map(|page| page.as_str()).filter(|page| page.starts_with(ROOT)).unwrap_or(ROOT);
    (status, render(visit, heading, &ProblemPage { heading, detail, back })).into_response()
}
