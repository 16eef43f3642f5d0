//! What handlers take and give. Whatever is wrong with a request becomes a [`Problem`].

use axum::{
    extract::FromRequestParts,
    http::{Uri, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use daybook_engine::{
    Caller, Engine, IdempotencyKey, Stored, Tenant,
    access::{Deed, Log},
};
use daybook_model::TenantId;
use daybook_storage::Page;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use utoipa::{IntoParams, ToSchema};

use crate::{
    TENANT_HEADER,
    problem::{Problem, Result},
};

const PAGE_ITEMS_DEFAULT: usize = 100;
pub const PAGE_ITEMS_MAX: usize = 1000;
const CURSOR_BYTES_MAX: usize = 1000;
const REASON_BYTES_MAX: usize = 1000;

/// A request that has passed the gate. It is for one tenant, unless it is a `Call<AnyTenant>`.
#[derive(Clone)]
pub(crate) struct Call<T = Stored<Tenant>> {
    pub engine: Engine,
    pub caller: Caller,
    pub tenant: T,
    pub idempotency_key: Option<String>,
}

/// Absent only for an operator who chose no tenant.
pub(crate) type AnyTenant = Option<Stored<Tenant>>;

impl Call<AnyTenant> {
    pub(crate) fn tenant_id(&self) -> Option<&TenantId> {
        self.tenant.as_ref().map(|tenant| &tenant.id)
    }

    pub(crate) fn in_tenant(self) -> Result<Call> {
        let Self { engine, caller, tenant, idempotency_key } = self;
        let tenant = tenant.ok_or_else(|| {
            Problem::malformed(format!("choose a tenant, with {TENANT_HEADER}"))
                .of_type(Problem::TENANT_REQUIRED)
        })?;
        Ok(Call { engine, caller, tenant, idempotency_key })
    }
}

impl<T> Call<T> {
    /// For an operator's route that names its tenant in the path.
    pub(crate) async fn on_tenant(self, name: &str) -> Result<Call> {
        let Self { engine, caller, idempotency_key, .. } = self;
        Ok(Call { tenant: crate::gate::find_tenant(&engine, name).await?, engine, caller, idempotency_key })
    }

    /// Does `work`, and puts it in a tenant's audit log.
    pub(crate) async fn audited_in<Output>(
        &self,
        tenant: &TenantId,
        action: &'static str,
        details: &impl Serialize,
        work: impl Future<Output = daybook_engine::Result<Output>>,
    ) -> Result<Output> {
        Ok(self
            .engine
            .audited(Log::of(Some(tenant)), &self.caller.actor, Deed::new(action, details), work)
            .await?)
    }
}

impl Call {
    /// For a route that [replays itself](crate::route::Route::replaying_itself).
    pub(crate) fn key_for(&self, body: &[u8]) -> Option<IdempotencyKey> {
        let key = self.idempotency_key.clone()?;
        Some(IdempotencyKey { key, request_digest: hex::encode(Sha256::digest(body)) })
    }

    pub(crate) async fn audited<Output>(
        &self,
        action: &'static str,
        details: &impl Serialize,
        work: impl Future<Output = daybook_engine::Result<Output>>,
    ) -> Result<Output> {
        self.audited_in(&self.tenant.id, action, details, work).await
    }
}

fn from_gate<T: Send + Sync + 'static>(parts: &mut Parts) -> T {
    parts.extensions.remove().expect("every handler is behind the gate")
}

impl<S: Sync> FromRequestParts<S> for Call<AnyTenant> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(from_gate(parts))
    }
}

impl<S: Sync> FromRequestParts<S> for Call {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        from_gate::<Call<AnyTenant>>(parts).in_tenant()
    }
}

/// The body, within its limit and inflated.
#[derive(Clone)]
pub(crate) struct RawBody(pub Bytes);

impl<S: Sync> FromRequestParts<S> for RawBody {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(from_gate(parts))
    }
}

/// As a request, it needs no `Content-Type`, and no body counts as `{}`.
pub(crate) struct Json<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Json<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::parse(&from_gate::<RawBody>(parts).0)
    }
}

impl<T: DeserializeOwned> Json<T> {
    pub(crate) fn parse(body: &[u8]) -> Result<Self> {
        let mut json = serde_json::Deserializer::from_slice(if body.is_empty() { b"{}" } else { body });
        let not_json =
            |error: &serde_json::Error| Problem::malformed(format!("the body is not JSON: {error}"));
        let value = serde_path_to_error::deserialize(&mut json).map_err(|error| {
            if error.inner().is_data() { Problem::invalid(error) } else { not_json(error.inner()) }
        })?;
        json.end().map_err(|error| not_json(&error))?;
        Ok(Self(value))
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

/// The query string. A list is its name, repeated.
pub(crate) struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::besides(&parts.uri, &[])
    }
}

impl<T: DeserializeOwned> Query<T> {
    /// Passes over the parameters that another extractor reads, so that `T` can refuse unknown ones.
    pub(crate) fn besides(uri: &Uri, others: &[&str]) -> Result<Self> {
        let is_own = |pair: &&str| !others.contains(&pair.split('=').next().unwrap_or_default());
        let own = uri.query().unwrap_or_default().split('&').filter(is_own).collect::<Vec<_>>().join("&");
        let query = serde_html_form::Deserializer::from_bytes(own.as_bytes());
        serde_path_to_error::deserialize(query).map(Self).map_err(Problem::invalid)
    }
}

pub(crate) struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Problem::not_found(rejection.body_text()))
    }
}

/// Which page of a list is wanted.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Paging {
    /// The `next` of the page before.
    after: Option<String>,
    /// The most items in a page.
    #[param(minimum = 1, maximum = 1000, default = 100, required = false)]
    #[serde(default = "default_limit")]
    limit: usize,
}

fn default_limit() -> usize {
    PAGE_ITEMS_DEFAULT
}

impl Paging {
    pub(crate) fn after(&self) -> Option<&str> {
        self.after.as_deref().filter(|after| !after.is_empty())
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit
    }
}

impl<S: Sync> FromRequestParts<S> for Paging {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Query(paging) = Query::<Self>::from_request_parts(parts, state).await?;
        if !(1..=PAGE_ITEMS_MAX).contains(&paging.limit()) {
            return Err(Problem::invalid(format!("limit: a page has 1 to {PAGE_ITEMS_MAX} items")));
        }
        if paging.after().is_some_and(|after| after.len() > CURSOR_BYTES_MAX) {
            return Err(Problem::invalid("after: this is not the `next` of any page"));
        }
        Ok(paging)
    }
}

/// A page of a list. It may be short, or empty, and still have a `next`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
    /// Pass this as `after` for the next page. It is null at the end.
    #[schema(required)]
    pub next: Option<String>,
}

impl<T> List<T> {
    pub(crate) fn of<Item>(page: Page<Item>, view: impl FnMut(Item) -> T) -> Json<Self> {
        Json(Self { items: page.items.into_iter().map(view).collect(), next: page.next })
    }
}

impl<T> From<Page<T>> for Json<List<T>> {
    fn from(page: Page<T>) -> Self {
        List::of(page, |item| item)
    }
}

/// Why something is done, in up to 1,000 bytes. It goes in the audit log.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(pattern = r"\S")]
pub(crate) struct Reason(pub String);

impl TryFrom<String> for Reason {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Self, String> {
        if text.trim().is_empty() || text.len() > REASON_BYTES_MAX {
            return Err(format!("a reason cannot be blank, and may have at most {REASON_BYTES_MAX} bytes"));
        }
        Ok(Self(text))
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reasoned {
    pub reason: Reason,
}
