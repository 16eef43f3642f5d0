//! A deployment, reached over HTTP. Every write has an `Idempotency-Key`, so any request can be retried.

use std::{io::ErrorKind, sync::Arc, time::Duration};

use axum::http::{HeaderValue, Request, StatusCode, Uri, header, request};
use bytes::Bytes;
use daybook_engine::Host;
use daybook_storage::SystemClock;
use daybook_web::IDEMPOTENCY_HEADER;
use ureq::Agent;

use super::Response;
use crate::failure::{Failure, Result};

const ATTEMPTS_MAX: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_MAX: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const ANSWER_BYTES_MAX: u64 = 4 << 30;

pub struct Remote {
    url: String,
    authorization: HeaderValue,
    agent: Agent,
    host: Host,
}

impl Remote {
    pub fn new(url: &str, key: Option<String>) -> Result<Self> {
        let usage = |message: &str| Failure::Usage(message.to_owned());
        if !url.parse::<Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https"))) {
            return Err(usage("--url must start with https:// or http://"));
        }
        let key = key.ok_or_else(|| usage("--url needs a key in DAYBOOK_KEY"))?;
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", key.trim()))
            .map_err(|_| usage("DAYBOOK_KEY does not hold a key"))?;
        authorization.set_sensitive(true);
        let agent = daybook_courier::client_settings()
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(REQUEST_TIMEOUT))
            .build()
            .new_agent();
        let host = Host::system(Arc::new(SystemClock::default()));
        Ok(Self { url: url.trim_end_matches('/').to_owned(), authorization, agent, host })
    }

    pub(super) async fn send(&self, mut request: Request<Bytes>) -> Result<Response> {
        *request.uri_mut() = format!("{}{}", self.url, request.uri()).parse().map_err(Failure::because)?;
        request.headers_mut().insert(header::AUTHORIZATION, self.authorization.clone());
        if !request.method().is_safe() && !request.headers().contains_key(IDEMPOTENCY_HEADER) {
            let key = self.host.unique_name().try_into().map_err(Failure::because)?;
            request.headers_mut().insert(IDEMPOTENCY_HEADER, key);
        }
        self.exchange(request).await
    }

    /// Uses a signed link to storage, which must not be sent the key.
    pub async fn follow_link(&self, request: request::Builder, body: Bytes) -> Result<Bytes> {
        let response = self.exchange(request.body(body).map_err(Failure::because)?).await?;
        // A repeated upload meets its own earlier write. Its checksum is checked on submission.
        if !response.status().is_success() && response.status() != StatusCode::PRECONDITION_FAILED {
            return Err(Failure::because(format!(
                "storage answered a signed link with {}",
                response.status()
            )));
        }
        Ok(response.into_body())
    }

    async fn exchange(&self, request: Request<Bytes>) -> Result<Response> {
        let mut attempt = 1;
        loop {
            let (agent, copy) = (self.agent.clone(), request.clone());
            let answer =
                tokio::task::spawn_blocking(move || run(&agent, copy)).await.map_err(Failure::because)?;
            match pause_before_retry(&answer, attempt) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => {
                    let server = request.uri().authority().map_or("", |authority| authority.as_str());
                    return answer
                        .map_err(|error| Failure::because(format!("cannot reach {server}: {error}")));
                }
            }
            attempt += 1;
        }
    }
}

fn run(agent: &Agent, request: Request<Bytes>) -> std::result::Result<Response, ureq::Error> {
    let (parts, body) = request.into_parts();
    let response = if parts.method.is_safe() {
        agent.run(Request::from_parts(parts, ()))
    } else {
        agent.run(Request::from_parts(parts, &body[..]))
    };
    let (parts, body) = response?.into_parts();
    Ok(Response::from_parts(parts, body.into_with_config().limit(ANSWER_BYTES_MAX).read_to_vec()?.into()))
}

fn pause_before_retry(answer: &std::result::Result<Response, ureq::Error>, attempt: u32) -> Option<Duration> {
    let backoff = (attempt < ATTEMPTS_MAX).then(|| FIRST_PAUSE * 2u32.pow(attempt - 1))?;
    match answer {
        Ok(response) if is_passing(response.status()) => {
            let asked = response
                .headers()
                .get(header::RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse().ok());
            Some(Duration::from_secs(asked.unwrap_or(0)).clamp(backoff, PAUSE_MAX))
        }
        Err(ureq::Error::Io(error)) if is_dropped_connection(error.kind()) => Some(backoff),
        _ => None,
    }
}

fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 502..=504)
}

fn is_dropped_connection(kind: ErrorKind) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(kind, BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
}
