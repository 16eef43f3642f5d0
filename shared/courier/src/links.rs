//! Where a notice sends its reader. A link holds no secret: it asks for a key.

use daybook_engine::RunId;
use daybook_model::{Channel, Destination, Invalid};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub(crate) const SETTING: &str = "DAYBOOK_PUBLIC_URL";
/// Where `daybook serve` listens by default.
const DEFAULT: &str = "http://127.0.0.1:8080";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub(crate) struct Links {
    base: String,
}

fn path(RunId { report, period, .. }: &RunId) -> String {
    let period = period.to_string();
    format!("/reports/{}/{}", utf8_percent_encode(report, RESERVED), utf8_percent_encode(&period, RESERVED))
}

impl Links {
    pub(crate) fn new(base: Option<String>) -> Result<Self, Invalid> {
        let base = base.as_deref().unwrap_or(DEFAULT).trim_end_matches('/').to_owned();
        Destination::parse(Channel::Webhook, &base).map_err(|_| {
            Invalid(format!("{SETTING} must be an address such as https://reports.example.com"))
        })?;
        Ok(Self { base })
    }

    pub(crate) fn api(&self, run: &RunId, revision: Option<u32>) -> String {
        let query = revision.map_or_default(|revision| format!("?revision={revision}"));
        format!("{}/api{}{query}", self.base, path(run))
    }

    pub(crate) fn console(&self, tenant: &str, run: Option<&RunId>) -> String {
        let (page, tenant) = (run.map_or_default(path), utf8_percent_encode(tenant, RESERVED));
        format!("{}/console{page}?tenant={tenant}", self.base)
    }
}
