//! Signing in and out, and what every other request must prove: a session, and for a change, that
//! it came from one of the console's own pages.

use askama::Template;
use axum::{
    Extension, Router,
    body::Body,
    extract::Request,
    http::{HeaderMap, StatusCode, Uri, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
    routing,
};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{
    Console, ROOT, Route, layout, post,
    visit::{Visit, address, parse_form},
};
use crate::{
    api::imports::PART_BYTES_MAX,
    body,
    extract::{Query, RawBody},
    problem::{Problem, Result},
};

const COOKIE: &str = "daybook_session";
const TOKEN_HEADER: &str = "x-csrf-token";
const FORM_BYTES_MAX: usize = 1 << 20;

pub(super) fn routes() -> Vec<Route> {
    vec![post("/sign-out", sign_out)]
}

pub(super) fn open_routes() -> Router {
    let form = async |Query(SignIn { next, .. }): Query<SignIn>| {
        layout::bare("Sign in", &SignInPage { next, problem: None })
    };
    Router::new().route(&format!("{ROOT}/sign-in"), routing::get(form).post(sign_in))
}

pub(super) async fn admit(Extension(console): Extension<Console>, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let secret = cookie(&parts.headers).unwrap_or_default().to_owned();
    let mut visit = match console.engine.resume_session(&secret).await {
        Ok(Some(caller)) => Visit::new(console, caller, token_of(&secret), &parts),
        Ok(None) => return to_sign_in(&parts).into_response(),
        Err(error) => return layout::problem(None, error.into()),
    };
    let is_from_script = parts.headers.contains_key(TOKEN_HEADER);
    let admitted = async {
        if !parts.method.is_safe() {
            let body = verified_body(&parts, body, &visit.token).await?;
            parts.extensions.insert(body);
        }
        visit.look_around(!is_from_script).await?;
        parts.extensions.insert(visit.clone());
        Ok::<_, Problem>(next.run(Request::from_parts(parts, Body::empty())).await)
    };
    let mut response = admitted.await.into_response();
    match response.extensions_mut().remove::<Problem>() {
        Some(problem) if !is_from_script => layout::problem(Some(&visit), problem),
        _ => response,
    }
}

fn to_sign_in(parts: &Parts) -> Redirect {
    let wanted = parts.uri.path_and_query().filter(|_| parts.method.is_safe());
    Redirect::to(&address(ROOT, &["sign-in"], &[("next", wanted.map_or("", |wanted| wanted.as_str()))]))
}

fn cookie(headers: &HeaderMap) -> Option<&str> {
    let lists = headers.get_all(header::COOKIE).into_iter().filter_map(|list| list.to_str().ok());
    lists
        .flat_map(|list| list.split(';'))
        .find_map(|pair| pair.trim().strip_prefix(COOKIE)?.strip_prefix('='))
}

/// Only someone who knows the session's secret can work it out, and it does not reveal that secret.
fn token_of(secret: &str) -> String {
    hex::encode(Sha256::digest(format!("csrf/{secret}")))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn forged() -> Problem {
    Problem::forbidden("this form is out of date, or came from another site; open the page again")
}

fn require_same_origin(headers: &HeaderMap) -> Result<()> {
    let is_same = match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(headers, "host"))
        }
        (None, None) => true,
    };
    if is_same { Ok(()) } else { Err(forged()) }
}

async fn verified_body(parts: &Parts, body: Body, token: &str) -> Result<RawBody> {
    #[derive(Deserialize)]
    struct Signed {
        csrf: Option<String>,
    }
    // Digests are compared, so that timing tells nothing of the token.
    let require =
        |given: &str| if Sha256::digest(given) == Sha256::digest(token) { Ok(()) } else { Err(forged()) };
    require_same_origin(&parts.headers)?;
    if let Some(given) = text(&parts.headers, TOKEN_HEADER) {
        require(given)?;
        return Ok(RawBody(body::read(&parts.headers, body, PART_BYTES_MAX).await?));
    }
    let form = body::read(&parts.headers, body, FORM_BYTES_MAX).await?;
    require(&parse_form::<Signed>(&form)?.csrf.unwrap_or_default())?;
    Ok(RawBody(form))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SignIn {
    key: String,
    next: String,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    next: String,
    problem: Option<String>,
}

async fn sign_in(Extension(console): Extension<Console>, headers: HeaderMap, body: Body) -> Response {
    let form = body::read(&headers, body, FORM_BYTES_MAX).await.and_then(|form| parse_form(&form));
    let SignIn { key, next } = form.unwrap_or_default();
    match open_session(&console, &headers, key.trim()).await {
        Ok(cookie) => {
            let is_own_page = |uri: &Uri| uri.authority().is_none() && uri.path().starts_with(ROOT);
            let next = next.parse().ok().filter(is_own_page).map_or(ROOT.to_owned(), |uri| uri.to_string());
            ([(header::SET_COOKIE, cookie)], Redirect::to(&next)).into_response()
        }
        Err(problem) if problem.status == StatusCode::FORBIDDEN => {
            let page = SignInPage { next, problem: Some(problem.detail) };
            (StatusCode::FORBIDDEN, layout::bare("Sign in", &page)).into_response()
        }
        Err(problem) => layout::problem(None, problem),
    }
}

async fn open_session(console: &Console, headers: &HeaderMap, key: &str) -> Result<String> {
    require_same_origin(headers)?;
    let attributes = cookie_attributes(headers)?;
    let secret = console.engine.sign_in(key).await?;
    let secret = secret.ok_or_else(|| Problem::forbidden("this key is unknown, or has been revoked"))?;
    Ok(format!("{COOKIE}={secret}; {attributes}"))
}

/// The cookie is `Secure` unless the browser is on plain loopback, where Safari would drop it.
fn cookie_attributes(headers: &HeaderMap) -> Result<String> {
    let origin = text(headers, "origin").and_then(|origin| origin.parse::<Uri>().ok());
    let secure =
        match origin.as_ref().filter(|origin| origin.scheme_str() == Some("http")).and_then(Uri::host) {
            None => "; Secure",
            Some("localhost" | "127.0.0.1" | "[::1]") => "",
            Some(_) => return Err(Problem::forbidden("the console needs HTTPS, except on localhost")),
        };
    Ok(format!("Path={ROOT}; HttpOnly; SameSite=Lax{secure}"))
}

async fn sign_out(visit: Visit, headers: HeaderMap) -> Result<Response> {
    visit.console.engine.sign_out(cookie(&headers).unwrap_or_default()).await?;
    let expired = format!("{COOKIE}=; Max-Age=0; {}", cookie_attributes(&headers)?);
    Ok(([(header::SET_COOKIE, expired)], Redirect::to(&address(ROOT, &["sign-in"], &[]))).into_response())
}
