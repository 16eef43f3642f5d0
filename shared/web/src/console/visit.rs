//! One request by someone who is signed in: their calls to the API, and their links.

use std::sync::Arc;

use axum::{
    body::{Body, to_bytes},
    extract::FromRequestParts,
    http::{HeaderValue, Method, Request, StatusCode, Uri, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use daybook_engine::{Caller, Tenant, access::Permission};
use daybook_model::Zone;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tower_service::Service;

use super::{Console, ROOT};
use crate::{
    List, TENANT_HEADER,
    api::definitions::ReportSummary,
    extract::RawBody,
    gate::find_tenant,
    problem::{Problem, Result},
};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub(super) type Parameters<'a> = &'a [(&'a str, &'a str)];

/// Everything is escaped, so users' text stays one segment or value. Empty values are left out.
pub(super) fn address(root: &str, path: &[&str], parameters: Parameters) -> String {
    let escape = |text| utf8_percent_encode(text, RESERVED);
    let mut address =
        path.iter().fold(root.to_owned(), |address, part| format!("{address}/{}", escape(part)));
    for (place, (name, value)) in parameters.iter().filter(|(_, value)| !value.is_empty()).enumerate() {
        address += &format!("{}{name}={}", if place == 0 { '?' } else { '&' }, escape(value));
    }
    address
}

/// A field that was left blank is none.
pub(super) fn given(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

/// What any page may have in its address.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Common {
    pub tenant: String,
    /// What has just been done, for the page to confirm.
    pub done: String,
    /// A list's cursor.
    pub after: String,
}

#[derive(Clone)]
pub(super) struct Visit {
    pub console: Console,
    pub caller: Caller,
    /// What forms must send back, against cross-site requests.
    pub token: String,
    pub uri: Uri,
    pub referrer: Option<Uri>,
    pub common: Common,
    pub tenant: Option<Tenant>,
    pub reports: Arc<[ReportSummary]>,
}

impl Visit {
    pub fn new(console: Console, caller: Caller, token: String, parts: &Parts) -> Self {
        let common = parse_form(parts.uri.query().unwrap_or_default().as_bytes()).unwrap_or_default();
        let referrer = parts.headers.get(header::REFERER).and_then(|page| page.as_bytes().try_into().ok());
        let tenant = caller.tenant.as_deref().cloned();
        Self {
            console,
            caller,
            token,
            uri: parts.uri.clone(),
            referrer,
            common,
            tenant,
            reports: Arc::default(),
        }
    }

    /// Finds an operator's chosen tenant and, for a page, the reports of its menu.
    pub async fn look_around(&mut self, is_page: bool) -> Result<()> {
        if self.is_operator() && !self.common.tenant.is_empty() {
            self.tenant = Some(find_tenant(&self.console.engine, &self.common.tenant).await?.record);
        }
        if is_page && self.tenant.is_some() && self.may(Permission::ReadReports) {
            self.reports = self.list(&["reports"], &[]).await?.into();
        }
        Ok(())
    }

    pub fn may(&self, permission: Permission) -> bool {
        self.caller.require(permission).is_ok()
    }

    pub fn is_admin(&self) -> bool {
        self.may(Permission::Administer)
    }

    pub fn is_operator(&self) -> bool {
        self.may(Permission::Operate)
    }

    pub fn tenant(&self) -> Result<&Tenant> {
        self.tenant.as_ref().ok_or_else(|| Problem::malformed("choose a tenant first, under Tenants"))
    }

    pub fn now(&self) -> Timestamp {
        self.console.engine.now()
    }

    /// In the tenant's zone, or else in UTC.
    pub fn time(&self, instant: &Timestamp) -> String {
        self.time_as(instant, "%-d %b %Y, %H:%M %Z")
    }

    pub fn time_as(&self, instant: &Timestamp, format: &str) -> String {
        let zone =
            self.tenant.as_ref().map_or_else(Zone::utc, |tenant| tenant.calendar.zone_at(*instant).clone());
        instant.to_zoned_datetime(zone.rules().clone()).strftime(format).to_string()
    }

    /// A page of the same tenant.
    pub fn link(&self, path: &[&str], parameters: Parameters) -> String {
        address(ROOT, path, &[parameters, &[("tenant", &self.common.tenant)]].concat())
    }

    /// The same, for a path that holds no users' text.
    pub fn to(&self, path: &str) -> String {
        self.link(&path.split('/').collect::<Vec<_>>(), &[])
    }

    /// Where a form does something to one item of a list.
    pub fn action(&self, list: &str, item: impl ToString, verb: &str) -> String {
        self.link(&[list, &item.to_string(), verb], &[])
    }

    /// This page, with some parameters changed.
    pub fn here_with(&self, changes: Parameters) -> String {
        let query = self.uri.query().unwrap_or_default();
        let present: Vec<(String, String)> = parse_form(query.as_bytes()).unwrap_or_default();
        let is_kept = |name: &str| {
            let is_plain = name.bytes().all(|byte| byte.is_ascii_lowercase());
            is_plain && name != "done" && changes.iter().all(|(changed, _)| *changed != name)
        };
        let kept = present.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let parameters: Vec<_> =
            kept.filter(|(name, _)| is_kept(name)).chain(changes.iter().copied()).collect();
        address(self.uri.path(), &[], &parameters)
    }

    pub fn page_after(&self, cursor: &str) -> String {
        self.here_with(&[("after", cursor)])
    }

    /// Where a form leads once it has worked.
    pub fn done(&self, path: &[&str], what: &str) -> Response {
        Redirect::to(&self.link(path, &[("done", what)])).into_response()
    }

    pub fn request(
        &self,
        method: Method,
        path: &[&str],
        parameters: Parameters,
        body: Body,
    ) -> Result<Request<Body>> {
        let mut request = Request::builder().method(method).uri(address("/api", path, parameters));
        if !self.common.tenant.is_empty() {
            request =
                request.header(TENANT_HEADER, utf8_percent_encode(&self.common.tenant, RESERVED).to_string());
        }
        request.extension(self.caller.clone()).body(body).map_err(Problem::malformed)
    }

    /// The API's own answer, or its refusal.
    pub async fn send(&self, request: Request<Body>) -> Result<Response> {
        let Ok(mut response) = self.console.api.clone().call(request).await;
        match response.extensions_mut().remove::<Problem>() {
            Some(problem) => Err(problem),
            None if response.status().is_server_error() => Err(read(response).await?),
            None => Ok(response),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], parameters: Parameters<'_>) -> Result<T> {
        read(self.send(self.request(Method::GET, path, parameters, Body::empty())?).await?).await
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &[&str],
        parameters: Parameters<'_>,
    ) -> Result<Vec<T>> {
        Ok(self.get::<List<T>>(path, parameters).await?.items)
    }

    /// The page of a list that this visit's address asks for.
    pub async fn page_of<T: DeserializeOwned>(&self, path: &[&str]) -> Result<List<T>> {
        self.get(path, &[("after", &self.common.after)]).await
    }

    pub async fn change(&self, method: Method, path: &[&str], body: Value) -> Result<Response> {
        self.send(self.request(method, path, &[], body.to_string().into())?).await
    }
}

pub(super) async fn read<T: DeserializeOwned>(response: Response) -> Result<T> {
    let body = to_bytes(response.into_body(), usize::MAX).await.map_err(internal)?;
    serde_json::from_slice(&body).map_err(internal)
}

pub(super) fn internal(error: impl ToString) -> Problem {
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error)
}

/// Has the browser load the page again while work goes on.
pub(super) fn refreshing(mut page: Response, is_under_way: bool) -> Response {
    if is_under_way {
        page.headers_mut().insert(header::REFRESH, HeaderValue::from_static("3"));
    }
    page
}

impl<S: Sync> FromRequestParts<S> for Visit {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(parts.extensions.remove().expect("every page is behind `admit`"))
    }
}

pub(super) struct Form<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Form<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let RawBody(body) = RawBody::from_request_parts(parts, state).await?;
        parse_form(&body).map(Self)
    }
}

pub(super) fn parse_form<T: DeserializeOwned>(form: &[u8]) -> Result<T> {
    serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(form))
        .map_err(Problem::invalid)
}

#[derive(Deserialize)]
pub(super) struct ReasonForm {
    pub reason: String,
}
