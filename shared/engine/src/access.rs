//! Who may do what: roles, keys, the audit log, repeated requests and each tenant's request rate.

mod audit;
mod keys;
mod rate;
mod requests;
#[cfg(test)]
mod tests;

use daybook_model::TenantId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use audit::{AuditEntry, Deed, Log, Outcome};
pub use keys::{Grant, KeyId, KeyInfo, NewKey};
pub use rate::{Admission, RequestMeter};
pub use requests::{Answer, Claim, Turn, WriteRequest};

use crate::{Kind, Result, Stored, Tenant, records::RecordType};

pub(crate) const RECORDS: &[RecordType] = &[
    RecordType::of::<keys::KeptKey>("*/keys", ""),
    RecordType::of::<audit::Logged>("*/audit", ""),
    RecordType::of::<audit::LoggedKey>("*/audit-keys", ""),
    RecordType::of::<requests::Request>("*/requests", ""),
    RecordType::of::<rate::Spent>("t/*/rate", ""),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Everything, for all tenants.
    Operator,
    /// Everything within one tenant.
    Admin,
    /// Sends events, and reads nothing.
    Writer,
    /// Reads, and changes nothing.
    Viewer,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Operator, Self::Admin, Self::Writer, Self::Viewer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Admin => "admin",
            Self::Writer => "writer",
            Self::Viewer => "viewer",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    /// Send events, files and seals.
    Send,
    /// Read reports and their runs.
    ReadReports,
    /// Read events, live figures and whatever else goes beyond a named report.
    ReadEvents,
    /// Change a tenant's definitions, keys and history.
    Administer,
    /// Act on tenants themselves, and on the whole deployment.
    Operate,
}

impl Permission {
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Send => &[Role::Operator, Role::Admin, Role::Writer],
            Self::ReadReports | Self::ReadEvents => &[Role::Operator, Role::Admin, Role::Viewer],
            Self::Administer => &[Role::Operator, Role::Admin],
            Self::Operate => &[Role::Operator],
        }
    }
}

/// Who asked for something: `owner` for whoever holds the folder or the account, or else a key's id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Actor {
    Owner,
    Key(KeyId),
}

const OWNER: &str = "owner";

impl std::fmt::Display for Actor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Owner => formatter.write_str(OWNER),
            Self::Key(id) => id.fmt(formatter),
        }
    }
}

impl utoipa::PartialSchema for Actor {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        String::schema()
    }
}

impl ToSchema for Actor {}

impl From<Actor> for String {
    fn from(actor: Actor) -> Self {
        actor.to_string()
    }
}

impl TryFrom<String> for Actor {
    type Error = crate::Error;

    fn try_from(text: String) -> Result<Self> {
        if text == OWNER { Ok(Self::Owner) } else { KeyId::try_from(text).map(Self::Key) }
    }
}

/// Someone whose key has just been checked.
#[derive(Debug, Clone)]
pub struct Caller {
    pub actor: Actor,
    pub role: Role,
    /// The key's own tenant. An operator has none.
    pub tenant: Option<Stored<Tenant>>,
    /// The only reports that this viewer may read. Empty means all.
    pub reports: Vec<String>,
}

impl Caller {
    /// Whoever can open the storage itself, and so needs no key.
    pub fn owner() -> Self {
        Self { actor: Actor::Owner, role: Role::Operator, tenant: None, reports: Vec::new() }
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        if !permission.roles().contains(&self.role) {
            let roles: Vec<_> = permission.roles().iter().map(|role| role.name()).collect();
            let (own, needed) = (self.role.name(), roles.join(" or "));
            return Err(Kind::Forbidden.because(format!("this key's role is {own}, and this needs {needed}")));
        }
        if permission == Permission::ReadEvents && !self.reports.is_empty() {
            return Err(self.limited_to_reports());
        }
        Ok(())
    }

    pub fn may_read(&self, report: &str) -> bool {
        self.reports.is_empty() || self.reports.iter().any(|allowed| allowed == report)
    }

    pub fn require_report(&self, report: &str) -> Result<()> {
        if self.may_read(report) { Ok(()) } else { Err(self.limited_to_reports()) }
    }

    fn limited_to_reports(&self) -> crate::Error {
        Kind::Forbidden.because(format!("this key may read only these reports: {}", self.reports.join(", ")))
    }
}

const KEYS: &str = "keys";
const AUDIT: &str = "audit";
const REQUESTS: &str = "requests";
const RATE: &str = "rate";

/// Without a tenant, it is the operators' own.
fn partition(tenant: Option<&TenantId>, subject: &str) -> String {
    tenant.map_or_else(|| format!("operators/{subject}"), |tenant| format!("t/{tenant}/{subject}"))
}
