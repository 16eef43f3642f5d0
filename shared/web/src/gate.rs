//! What every request under `/api/` passes before its handler: key, role, tenant, rate and size.

use std::sync::Arc;

use axum::{
    RequestPartsExt,
    body::Body,
    extract::{RawPathParams, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use daybook_engine::{
    Actor, Caller, Engine, Stored, Tenant,
    access::{Admission, Permission, RequestMeter, Role},
};
use percent_encoding::percent_decode;

use crate::{
    IDEMPOTENCY_HEADER, TENANT_HEADER, body,
    extract::{Call, RawBody},
    problem::{Problem, Result},
    replay,
    route::Policy,
};

pub(crate) const IDEMPOTENCY_KEY_BYTES_MAX: usize = 255;

pub(crate) struct Gate {
    pub engine: Engine,
    pub meter: RequestMeter,
}

pub(crate) async fn pass(
    State((gate, policy)): State<(Arc<Gate>, Policy)>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let uri = parts.uri.clone();
    let caller = gate.identify(&mut parts).await;
    let is_operator = caller.as_ref().is_ok_and(|caller| caller.role == Role::Operator);
    let answer = async { gate.serve(policy, caller?, parts, body, next).await };
    let mut response = answer.await.into_response();
    if response.status().is_server_error()
        && let Some(problem) = response.extensions_mut().remove::<Problem>()
    {
        tracing::error!(path = uri.path(), detail = problem.detail, "a request failed");
        if !is_operator {
            // The cause may name buckets, tables and paths.
            let detail = "the request failed on the server's side, and the cause is in its log; try again";
            response = Problem::new(response.status(), detail).into_response();
        }
    }
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

impl Gate {
    async fn identify(&self, parts: &mut Parts) -> Result<Caller> {
        // Only code in this process can attach one: nothing on the network becomes an extension.
        if let Some(caller) = parts.extensions.remove::<Caller>() {
            return Ok(caller);
        }
        let refusal = |detail| Problem::new(StatusCode::UNAUTHORIZED, detail);
        let key =
            bearer(&parts.headers).ok_or_else(|| refusal("send a key, as `Authorization: Bearer KEY`"))?;
        self.engine
            .authenticate(key)
            .await?
            .ok_or_else(|| refusal("this key is unknown, or has been revoked"))
    }

    async fn serve(
        &self,
        policy: Policy,
        caller: Caller,
        mut parts: Parts,
        body: Body,
        next: Next,
    ) -> Result<Response> {
        caller.require(policy.permission)?;
        if !caller.reports.is_empty() {
            require_named_report(&caller, &mut parts).await?;
        }
        let tenant = self.tenant(&caller, &parts.headers).await?;
        tracing::Span::current().record("tenant", tenant.as_ref().map(|tenant| tenant.id.to_string()));
        if let Some(tenant) = &tenant
            && policy.is_metered
            && policy.permission != Permission::Operate
            && caller.actor != Actor::Owner
        {
            self.meter(tenant).await?;
        }
        let idempotency_key = if parts.method.is_safe() { None } else { idempotency_key(&parts.headers)? };
        let body = body::read(&parts.headers, body, policy.body_bytes_max).await?;
        let call = Call { engine: self.engine.clone(), caller, tenant, idempotency_key };
        let needs_replay = call.idempotency_key.is_some() && !policy.replays_itself;
        let replay =
            needs_replay.then(|| (call.clone(), format!("{} {}", parts.method, parts.uri), body.clone()));
        parts.extensions.insert(call);
        parts.extensions.insert(RawBody(body));
        let work = next.run(Request::from_parts(parts, Body::empty()));
        match replay {
            Some((call, target, body)) => replay::once(&call, &target, &body, work).await,
            None => Ok(work.await),
        }
    }

    /// A tenant's key names its tenant, and the header can only agree with it.
    async fn tenant(&self, caller: &Caller, headers: &HeaderMap) -> Result<Option<Stored<Tenant>>> {
        let chosen = only(headers, TENANT_HEADER)?.map(|name| percent_decode(name).decode_utf8_lossy());
        match (&caller.tenant, chosen) {
            (Some(own), Some(chosen)) if chosen != own.name => {
                Err(Problem::forbidden(format!("this key is for the tenant `{}` only", own.name)))
            }
            (Some(own), _) => own.require_active().map(|()| Some(own.clone())).map_err(Problem::forbidden),
            (None, Some(chosen)) => find_tenant(&self.engine, &chosen).await.map(Some),
            (None, None) => Ok(None),
        }
    }

    async fn meter(&self, tenant: &Tenant) -> Result<()> {
        match self.meter.admit(&self.engine, &tenant.id).await? {
            Admission::Admitted => Ok(()),
            Admission::Refused { per_minute_max, retry_after_seconds } => {
                let detail = format!("a tenant may make at most {per_minute_max} requests a minute");
                Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, detail).retry_after(retry_after_seconds))
            }
        }
    }
}

/// For operators only, since a misspelling reveals the nearest tenant's name.
pub(crate) async fn find_tenant(engine: &Engine, name: &str) -> Result<Stored<Tenant>> {
    if let Some(tenant) = engine.find_tenant(name).await? {
        return Ok(tenant);
    }
    Err(Problem::not_found(daybook_model::unknown("tenant", name, engine.nearest_tenant(name).await?)))
}

/// Covers every route with `{report}` in its path, so that no handler can forget to.
async fn require_named_report(caller: &Caller, parts: &mut Parts) -> Result<()> {
    let parameters = parts.extract::<RawPathParams>().await.map_err(Problem::malformed)?;
    let report = parameters.iter().find(|(name, _)| *name == "report");
    Ok(report.map_or(Ok(()), |(_, report)| caller.require_report(report))?)
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let value = only(headers, header::AUTHORIZATION.as_str()).ok()??;
    let (scheme, key) = str::from_utf8(value).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>> {
    let Some(key) = only(headers, IDEMPOTENCY_HEADER)? else {
        return Ok(None);
    };
    let is_printable = key.iter().all(|byte| (b' '..=b'~').contains(byte));
    if key.is_empty() || key.len() > IDEMPOTENCY_KEY_BYTES_MAX || !is_printable {
        return Err(Problem::invalid(format!(
            "an Idempotency-Key has 1 to {IDEMPOTENCY_KEY_BYTES_MAX} printable ASCII characters"
        )));
    }
    Ok(Some(String::from_utf8_lossy(key).into_owned()))
}

/// API Gateway joins repeated headers with commas, so a comma counts as a repeat in both modes.
fn only<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a [u8]>> {
    let mut values = headers.get_all(name).into_iter().map(HeaderValue::as_bytes);
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(value), None) if !value.contains(&b',') => Ok(Some(value)),
        _ => Err(Problem::malformed(format!("send {name} once, and without a comma"))),
    }
}
