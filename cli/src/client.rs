//! Commands are clients of the API: in this process on a folder, and over HTTP on a deployment.

mod download;
mod folder;
mod remote;

use axum::http::{self, Method, header};
use bytes::Bytes;
use daybook_engine::Engine;
use daybook_web::{
    CHECKSUM_HEADER, IDEMPOTENCY_HEADER, List, PAGE_ITEMS_MAX, Problem, TENANT_HEADER,
    api::tenants::TenantView,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::OnceCell;

pub use download::{File, plain_file_name};
pub use folder::Folder;
pub use remote::Remote;

use crate::failure::{Failure, Result};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// Closing this many tenants stays well within the time that a gateway waits.
const REMOTE_PAGE_ITEMS: usize = 200;
const TENANTS_NAMED_MAX: usize = 5;

pub type Response = http::Response<Bytes>;

pub enum Place {
    Folder(Folder),
    Remote(Remote),
}

pub struct Client {
    pub place: Place,
    /// As given by `--tenant`.
    pub tenant: Option<String>,
    only_tenant: OnceCell<String>,
}

impl Client {
    pub fn new(place: Place, tenant: Option<String>) -> Self {
        Self { place, tenant, only_tenant: OnceCell::new() }
    }

    /// For what can be done only on a folder.
    pub fn folder(&self, command: &str) -> Result<&Folder> {
        match &self.place {
            Place::Folder(folder) => Ok(folder),
            Place::Remote(_) => {
                Err(Failure::Usage(format!("`{command}` works on a folder, and not with --url")))
            }
        }
    }

    pub fn engine(&self, command: &str) -> Result<&Engine> {
        Ok(&self.folder(command)?.engine)
    }

    /// `path` is what follows `/api/`, in segments.
    pub fn request(&self, method: Method, path: &[&str]) -> Request<'_> {
        let path: String =
            path.iter().map(|segment| format!("/{}", utf8_percent_encode(segment, RESERVED))).collect();
        Request {
            client: self,
            method,
            path,
            query: Vec::new(),
            tenant: self.tenant.clone(),
            idempotency_key: None,
            content_type: "application/json",
            body: Bytes::new(),
        }
    }

    pub fn get(&self, path: &[&str]) -> Request<'_> {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &[&str], body: &impl Serialize) -> Request<'_> {
        self.request(Method::POST, path).json_body(body)
    }

    /// The tenant of `--tenant`, or else the only one there is.
    async fn tenant_name(&self) -> Result<&str> {
        match &self.tenant {
            Some(tenant) => Ok(tenant),
            None => self.only_tenant.get_or_try_init(|| self.find_only_tenant()).await.map(String::as_str),
        }
    }

    /// The same, or None for a tenant's key, which names its own and may not list the others.
    pub async fn tenant_unless_keyed(&self) -> Result<Option<&str>> {
        match self.tenant_name().await {
            Err(Failure::Refused(problem)) if problem.status == 403 => Ok(None),
            name => name.map(Some),
        }
    }

    async fn find_only_tenant(&self) -> Result<String> {
        let request = self.get(&["tenants"]).query(&[("limit", TENANTS_NAMED_MAX)]);
        let tenants: List<TenantView> = decode(&request.send_as_is().await?)?;
        let mut names: Vec<String> = tenants.items.into_iter().map(|tenant| tenant.tenant).collect();
        match names.len() {
            0 => Err(Failure::because(
                "there is no tenant yet; make one with `daybook apply` or `daybook tenant create`",
            )),
            1 => Ok(names.remove(0)),
            _ => {
                let more = if tenants.next.is_some() { ", ..." } else { "" };
                Err(Failure::Usage(format!("choose a tenant with --tenant: {}{more}", names.join(", "))))
            }
        }
    }
}

#[derive(Clone)]
#[must_use]
pub struct Request<'a> {
    client: &'a Client,
    method: Method,
    path: String,
    query: Vec<String>,
    tenant: Option<String>,
    idempotency_key: Option<String>,
    content_type: &'static str,
    body: Bytes,
}

impl Request<'_> {
    pub fn query(mut self, parameters: &impl Serialize) -> Self {
        self.query.push(serde_html_form::to_string(parameters).expect("parameters are flat"));
        self.query.retain(|part| !part.is_empty());
        self
    }

    pub fn tenant(self, tenant: Option<&str>) -> Self {
        Self { tenant: tenant.map(str::to_owned), ..self }
    }

    pub fn idempotency_key(self, idempotency_key: Option<String>) -> Self {
        Self { idempotency_key, ..self }
    }

    pub fn body(self, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { content_type, body: body.into(), ..self }
    }

    pub fn json_body(self, body: &impl Serialize) -> Self {
        self.body("application/json", serde_json::to_vec(body).expect("requests have string keys"))
    }

    /// Where the route needs a tenant and none was named, it tries again with the only one.
    pub async fn send(self) -> Result<Response> {
        match self.send_as_is().await {
            Err(Failure::Refused(problem)) if problem.kind == Problem::TENANT_REQUIRED => {
                let tenant = self.client.tenant_name().await?;
                self.tenant(Some(tenant)).send_as_is().await
            }
            answer => answer,
        }
    }

    pub async fn json<T: DeserializeOwned>(self) -> Result<T> {
        decode(&self.send().await?)
    }

    /// The items of a list that has no pages.
    pub async fn whole_list<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        Ok(self.json::<List<T>>().await?.items)
    }

    /// A list's items, from as many pages as it takes.
    pub async fn items<T: DeserializeOwned>(self, items_max: usize) -> Result<Vec<T>> {
        let page_items =
            if matches!(self.client.place, Place::Remote(_)) { REMOTE_PAGE_ITEMS } else { PAGE_ITEMS_MAX };
        let (mut items, mut after) = (Vec::new(), None::<String>);
        loop {
            let limit = page_items.min(items_max - items.len());
            let page: List<T> =
                self.clone().query(&[("limit", limit)]).query(&[("after", after)]).json().await?;
            items.extend(page.items);
            after = page.next;
            if after.is_none() || items.len() >= items_max {
                items.truncate(items_max);
                return Ok(items);
            }
        }
    }

    async fn send_as_is(&self) -> Result<Response> {
        let request =
            self.build().map_err(|error| Failure::Usage(format!("this cannot be sent: {error}")))?;
        let response = match &self.client.place {
            Place::Folder(folder) => folder.send(request).await?,
            Place::Remote(remote) => remote.send(request).await?,
        };
        if response.status().is_success() || response.headers().contains_key(CHECKSUM_HEADER) {
            return Ok(response);
        }
        Err(match serde_json::from_slice(response.body()) {
            Ok(problem) => Failure::Refused(problem),
            Err(_) => Failure::because(format!(
                "the server answered {}; is --url a Daybook deployment?",
                response.status()
            )),
        })
    }

    fn build(&self) -> http::Result<http::Request<Bytes>> {
        let mark = if self.query.is_empty() { "" } else { "?" };
        let address = format!("/api{}{mark}{}", self.path, self.query.join("&"));
        let mut request = http::Request::builder().method(&self.method).uri(address);
        if !self.body.is_empty() {
            request = request.header(header::CONTENT_TYPE, self.content_type);
        }
        if let Some(tenant) = &self.tenant {
            request = request.header(TENANT_HEADER, utf8_percent_encode(tenant, RESERVED).to_string());
        }
        if let Some(key) = &self.idempotency_key {
            request = request.header(IDEMPOTENCY_HEADER, key);
        }
        request.body(self.body.clone())
    }
}

pub fn decode<T: DeserializeOwned>(response: &Response) -> Result<T> {
    serde_json::from_slice(response.body()).map_err(|error| {
        Failure::because(format!("the answer is not what this release of daybook expects: {error}"))
    })
}
