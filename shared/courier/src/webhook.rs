//! Posting a notice, signed as Standard Webhooks specifies.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use daybook_engine::notices::{Letter, Retry, Setback, SigningSecret};
use jiff::Timestamp;
use ring::hmac;
use ureq::{
    Agent, Body,
    config::ConfigBuilder,
    http::{Response, StatusCode, header},
    tls::{RootCerts, TlsConfig},
    typestate::AgentScope,
    unversioned::{resolver::Resolver, transport::DefaultConnector},
};

use crate::guard::Guard;

/// For every HTTP client: it trusts the system's authorities, and follows no redirect.
pub fn client_settings() -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(crate::cryptography()));
    Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("daybook/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls.build())
}

pub(crate) struct Webhooks {
    agent: Agent,
}

impl Webhooks {
    pub(crate) fn new(guard: Guard<impl Resolver>, patience: Duration) -> Self {
        let config = client_settings()
            // A proxy would look the name up itself, behind the guard's back.
            .proxy(None)
            .max_idle_connections(0)
            .timeout_global(Some(patience));
        Self { agent: Agent::with_parts(config.build(), DefaultConnector::default(), guard) }
    }

    pub(crate) async fn post(
        &self,
        url: &str,
        letter: &Letter,
        body: String,
        now: Timestamp,
    ) -> Result<(), Setback> {
        let signed = format!("{}.{}.{body}", letter.id, now.as_second());
        let signatures: Vec<String> =
            letter.secrets.iter().filter_map(|secret| sign(secret, &signed)).collect();
        let request = (self.agent.post(url))
            .content_type("application/json")
            .header("webhook-id", &letter.id)
            .header("webhook-timestamp", now.as_second())
            .header("webhook-signature", signatures.join(" "));
        let answer =
            tokio::task::spawn_blocking(move || request.send(body)).await.map_err(Setback::passing)?;
        judge(&answer.map_err(explain)?, now)
    }
}

fn sign(secret: &SigningSecret, signed: &str) -> Option<String> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, &secret.key()?);
    Some(format!("v1,{}", STANDARD.encode(hmac::sign(&key, signed.as_bytes()))))
}

/// The answer's body is never read, so a webhook cannot be used to fetch anything.
fn judge(answer: &Response<Body>, now: Timestamp) -> Result<(), Setback> {
    let status = answer.status();
    let cause = format!("the receiver answered {status}");
    match status {
        _ if status.is_success() => Ok(()),
        _ if status.is_redirection() => {
            Err(Setback::passing(format!("{cause}, and redirects are not followed")))
        }
        StatusCode::GONE => Err(Setback::lasting(cause)),
        _ => Err(Setback { cause, retry: Retry::After(retry_after(answer, now).unwrap_or_default()) }),
    }
}

fn retry_after(answer: &Response<Body>, now: Timestamp) -> Option<Duration> {
    let text = answer.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    let until_date = || {
        let date = Timestamp::try_from(httpdate::parse_http_date(text).ok()?).ok()?;
        date.duration_since(now).try_into().ok()
    };
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// No cause repeats the address, which may hold a token.
fn explain(error: ureq::Error) -> Setback {
    Setback::passing(match error {
        ureq::Error::Timeout(_) => "the receiver did not answer in time".to_owned(),
        ureq::Error::BadUri(_) => "the address cannot be used".to_owned(),
        ureq::Error::Io(error) => error.to_string(),
        error => error.to_string(),
    })
}
