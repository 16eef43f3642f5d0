//! Who is to hear what about a tenant's reports.

use std::{collections::BTreeSet, fmt, str::FromStr};

use http::Uri;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, names::choose, quoted};

const URL_BYTES_MAX: usize = 1000;
const HOST_BYTES_MAX: usize = 253;
const EMAIL_BYTES_MAX: usize = 254;
const TOPIC_BYTES_MAX: usize = 400;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    #[serde(flatten)]
    pub to: Destination,
    pub on: BTreeSet<News>,
    /// Empty means all, present and future.
    pub reports: Vec<String>,
    /// Tells of each revision at once, even one with the same figures.
    pub every_revision: bool,
}

impl Subscription {
    pub fn wants(&self, news: News, report: &str) -> bool {
        self.on.contains(&news) && (self.reports.is_empty() || self.reports.iter().any(|name| name == report))
    }
}

/// What subscribers can be told.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum News {
    Published,
    Revised,
    /// Once for a period, however many runs it takes.
    Late,
    Failed,
}

impl News {
    pub const ALL: [Self; 4] = [Self::Published, Self::Revised, Self::Late, Self::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Published => "published",
            Self::Revised => "revised",
            Self::Late => "late",
            Self::Failed => "failed",
        }
    }
}

impl FromStr for News {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        choose("news", text, &Self::ALL.map(|news| (news.name(), news)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    Webhook,
    Email,
    Sns,
}

impl Channel {
    pub const ALL: [Self; 3] = [Self::Webhook, Self::Email, Self::Sns];
}

impl fmt::Display for Channel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Destination {
    Webhook(String),
    Email(String),
    Sns(String),
}

impl Destination {
    pub fn parse(channel: Channel, text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        match channel {
            Channel::Webhook if origin(text).is_some() => Ok(Self::Webhook(text.to_owned())),
            Channel::Email if is_email(text) => Ok(Self::Email(text.to_owned())),
            Channel::Sns if is_topic(text) => Ok(Self::Sns(text.to_owned())),
            Channel::Webhook => Err(Invalid(format!(
                "a webhook is an https:// or http:// address of up to {URL_BYTES_MAX} ASCII characters, \
                 without a user name"
            ))),
            Channel::Email => Err(Invalid(format!(
                "{} is not one plain e-mail address; each person needs a subscription",
                quoted(text)
            ))),
            Channel::Sns => Err(Invalid(format!("{} is not the ARN of a standard SNS topic", quoted(text)))),
        }
    }

    pub fn channel(&self) -> Channel {
        match self {
            Self::Webhook(_) => Channel::Webhook,
            Self::Email(_) => Channel::Email,
            Self::Sns(_) => Channel::Sns,
        }
    }
}

/// A webhook shows only its origin, since the rest often holds a token.
impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Webhook(url) => write!(formatter, "{}/…", origin(url).unwrap_or_default()),
            Self::Email(text) | Self::Sns(text) => formatter.write_str(text),
        }
    }
}

impl fmt::Debug for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

fn origin(url: &str) -> Option<String> {
    let uri: Uri = (url.len() <= URL_BYTES_MAX && url.is_ascii()).then(|| url.parse().ok())??;
    let scheme = uri.scheme_str().filter(|scheme| ["https", "http"].contains(scheme))?;
    let host = uri.host().filter(|host| (1..=HOST_BYTES_MAX).contains(&host.len()))?;
    let authority = uri.port_u16().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
    // They differ if there is a user name, or a port that is none.
    (uri.authority()?.as_str() == authority).then(|| format!("{scheme}://{}", authority.to_lowercase()))
}

fn is_made_of(text: &str, signs: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || signs.contains(letter))
}

/// Nothing passes that could name a second recipient, route mail on, or end a header.
fn is_email(text: &str) -> bool {
    let is_dotted = |part: &str, signs| part.split('.').all(|word| is_made_of(word, signs));
    let is_sound = |(name, domain)| is_dotted(name, "+-_'=&") && is_dotted(domain, "-");
    text.len() <= EMAIL_BYTES_MAX && text.split_once('@').is_some_and(is_sound)
}

fn is_topic(text: &str) -> bool {
    let parts: Vec<&str> = text.splitn(6, ':').collect();
    text.len() <= TOPIC_BYTES_MAX
        && matches!(parts[..], ["arn", _, "sns", _, _, _])
        && parts.iter().all(|part| is_made_of(part, "-_"))
}
