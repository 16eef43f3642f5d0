//! What an operator says of a database, and of the rows to take from it.

use std::{fmt, path::Path, str::FromStr, time::Duration};

use daybook_model::{Invalid, Mapping, Zone};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    interpret::DEFAULT_TYPE,
    limits::{IDENTITY_BYTES_MAX, NAME_BYTES_MAX},
    values::currency,
};

const SECRET_NAME_BYTES_MAX: usize = 1024;
const AUTHORITY_BYTES_MAX: usize = 32 << 10;
const QUERY_BYTES_MAX: usize = 32 << 10;
const ID_COLUMNS_MAX: usize = 8;
const QUERIES_MAX: u32 = 64;
/// A function must outlive its query.
const TIMEOUT_SECONDS_MAX: u32 = 480;

/// Where a connection string is kept.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum SecretName {
    Variable(String),
    File(String),
    SecretsManager(String),
}

impl FromStr for SecretName {
    type Err = Invalid;

    /// The error does not repeat the text, which may be the secret itself.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_made_of = |name: &str, signs: &str| {
            !name.is_empty()
                && name.chars().all(|letter| letter.is_ascii_alphanumeric() || signs.contains(letter))
        };
        match text.split_once(':').filter(|_| text.len() <= SECRET_NAME_BYTES_MAX && !text.contains("://")) {
            Some(("env", name)) if is_made_of(name, "_") => Ok(Self::Variable(name.to_owned())),
            Some(("file", path)) if Path::new(path).is_absolute() => Ok(Self::File(path.to_owned())),
            Some(("secretsmanager", name)) if is_made_of(name, "/_+=.@-:!") => {
                Ok(Self::SecretsManager(name.to_owned()))
            }
            _ => Err(Invalid(
                "give where the connection string is kept, and never the string itself: \
                 env:NAME, file:/FULL/PATH or secretsmanager:NAME"
                    .to_owned(),
            )),
        }
    }
}

impl fmt::Display for SecretName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(formatter, "env:{name}"),
            Self::File(path) => write!(formatter, "file:{path}"),
            Self::SecretsManager(name) => write!(formatter, "secretsmanager:{name}"),
        }
    }
}

impl From<SecretName> for String {
    fn from(name: SecretName) -> Self {
        name.to_string()
    }
}

impl TryFrom<String> for SecretName {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

/// How to reach a database, and how hard it may be worked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    /// Where the connection string is kept: `env:NAME`, `file:/FULL/PATH` or `secretsmanager:NAME`.
    #[schema(value_type = String, example = "env:DATABASE_URL")]
    pub secret: SecretName,
    /// The same for a replica's primary, which is asked only what transactions are open.
    #[schema(value_type = Option<String>)]
    pub primary_secret: Option<SecretName>,
    /// The certificates, as PEM, of the authorities to trust in place of the public ones.
    pub authority: Option<String>,
    /// The most queries at once, over all feeds and processes.
    #[serde(default = "Connection::usual_queries_max")]
    #[schema(minimum = 1, maximum = 64, default = 4)]
    pub queries_max: u32,
    /// How long one query may take.
    #[serde(default = "Connection::usual_timeout_seconds")]
    #[schema(minimum = 1, maximum = 480, default = 120)]
    pub timeout_seconds: u32,
}

impl Connection {
    pub fn new(secret: SecretName) -> Self {
        Self {
            secret,
            primary_secret: None,
            authority: None,
            queries_max: Self::usual_queries_max(),
            timeout_seconds: Self::usual_timeout_seconds(),
        }
    }

    fn usual_queries_max() -> u32 {
        4
    }

    fn usual_timeout_seconds() -> u32 {
        120
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.into())
    }

    pub fn check(&self) -> Result<(), Invalid> {
        let is_public = |pem: &String| pem.contains("BEGIN CERTIFICATE") && !pem.contains("PRIVATE KEY");
        require((1..=QUERIES_MAX).contains(&self.queries_max), || {
            format!("allow 1 to {QUERIES_MAX} queries at once")
        })?;
        require((1..=TIMEOUT_SECONDS_MAX).contains(&self.timeout_seconds), || {
            format!("a timeout is 1 to {TIMEOUT_SECONDS_MAX} seconds")
        })?;
        require(self.authority.iter().all(|pem| is_public(pem) && pem.len() <= AUTHORITY_BYTES_MAX), || {
            format!("an authority is up to {} KB of PEM certificates, with no key", AUTHORITY_BYTES_MAX >> 10)
        })
    }
}

/// Which rows to take, and what their columns mean. Columns are named in any letter case.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Extract {
    /// A table or view. Give this or `query`.
    #[schema(example = "orders")]
    pub table: Option<String>,
    pub query: Option<String>,
    /// The columns that together identify a row; by default `id`.
    pub id_column: Vec<String>,
    /// When the event happened; by default `time`, or else `created_at`.
    pub time_column: Option<String>,
    /// When the row was last written; by default `updated_at`.
    pub change_column: Option<String>,
    /// The column that holds each row's tenant.
    pub tenant_column: Option<String>,
    /// Every row's type. Without it, the column `type`, or else `event`.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    pub type_column: Option<String>,
    /// The currency of the rows that name none.
    pub currency: Option<String>,
    /// By default `currency`, if there is one.
    pub currency_column: Option<String>,
    /// The zone that `timestamp without time zone` columns are in.
    pub timezone: Option<String>,
}

impl Extract {
    pub fn check(&self) -> Result<(), Invalid> {
        require(self.table.is_some() != self.query.is_some(), || {
            "give either a table or a query".to_owned()
        })?;
        require(self.id_column.len() <= ID_COLUMNS_MAX, || {
            format!("an id has at most {ID_COLUMNS_MAX} columns")
        })?;
        let columns = [&self.time_column, &self.change_column, &self.tenant_column, &self.type_column];
        let names = columns.into_iter().chain([&self.currency_column, &self.table]).flatten();
        for name in names.chain(&self.id_column) {
            require_text("a table's or a column's name", name, NAME_BYTES_MAX)?;
        }
        self.query.iter().try_for_each(|query| require_text("a query", query, QUERY_BYTES_MAX))?;
        self.event_type.iter().try_for_each(|name| require_text("a type", name, IDENTITY_BYTES_MAX))?;
        require(self.currency.iter().all(|code| currency::code(code).is_some()), || {
            "a currency is three letters, such as USD".to_owned()
        })?;
        self.zone().map(drop)
    }

    pub fn zone(&self) -> Result<Option<Zone>, Invalid> {
        self.timezone.as_deref().map(Zone::named).transpose()
    }

    /// The same choices, for the rules that rows share with files.
    pub(super) fn mapping(&self, feed: &str) -> Mapping {
        let is_untyped = self.event_type.is_none() && self.type_column.is_none();
        Mapping {
            feed: Some(feed.to_owned()),
            event_type: if is_untyped { Some(DEFAULT_TYPE.to_owned()) } else { self.event_type.clone() },
            type_column: self.type_column.clone(),
            id_column: self.id_column.clone(),
            time_column: self.time_column.iter().cloned().collect(),
            currency: self.currency.clone(),
            currency_column: self.currency_column.clone(),
            ..Mapping::default()
        }
    }
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid(otherwise())) }
}

fn require_text(what: &str, text: &str, bytes_max: usize) -> Result<(), Invalid> {
    require(!text.trim().is_empty() && text.len() <= bytes_max && !text.contains('\0'), || {
        format!("{what} has 1 to {bytes_max} bytes")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_only_ever_named() {
        for name in ["env:DATABASE_URL", "file:/run/secrets/shop", "secretsmanager:daybook/shop"] {
            assert_eq!(name.parse::<SecretName>().unwrap().to_string(), name);
        }
        let url = "postgres://ann:hunter2@db/shop";
        for secret in [url, &format!("env:{url}"), &format!("secretsmanager:{url}"), "password=hunter2"] {
            assert!(!secret.parse::<SecretName>().unwrap_err().0.contains("hunter2"));
        }
    }
}
