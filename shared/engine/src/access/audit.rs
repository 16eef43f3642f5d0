//! The audit log: who changed what, and when.

use daybook_model::TenantId;
use daybook_storage::{Condition, Key, Page, Query};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{AUDIT, Actor, partition};
use crate::{
    Engine, ImportRequest, Kind, Result, Tenant,
    records::{Race, Record, Transaction},
};

/// Longer details are cut, so that an entry always fits in an item.
const DETAILS_BYTES_MAX: usize = 64 * 1024;

/// Whose entry it is. A tenant reads its own entries together with its group's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Log {
    Operators,
    Tenant(TenantId),
    Group(String),
}

impl Log {
    pub fn of(tenant: Option<&TenantId>) -> Self {
        tenant.cloned().map_or(Self::Operators, Self::Tenant)
    }

    fn partition(&self) -> String {
        match self {
            Self::Operators => partition(None, AUDIT),
            Self::Tenant(tenant) => partition(Some(tenant), AUDIT),
            Self::Group(group) => format!("g/{group}/{AUDIT}"),
        }
    }
}

/// Something done, as the log tells it.
#[derive(Debug, Clone)]
pub struct Deed {
    action: &'static str,
    details: Value,
    once_for: Option<String>,
}

impl Deed {
    pub fn new(action: &'static str, details: &impl Serialize) -> Self {
        let details = serde_json::json!(details);
        let text = details.to_string();
        if text.len() <= DETAILS_BYTES_MAX {
            return Self { action, details, once_for: None };
        }
        let start = &text[..text.floor_char_boundary(DETAILS_BYTES_MAX)];
        Self { action, details: serde_json::json!({ "cut_short": start }), once_for: None }
    }

    /// For work that is done once for each key: a repeat changes nothing, and so is not logged.
    pub fn once_for(self, key: Option<&str>) -> Self {
        Self { once_for: key.map(|key| format!("{}/{key}", self.action)), ..self }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub actor: Actor,
    /// Such as `apply`, `key.create`, `void` or `rerun`.
    pub action: String,
    pub outcome: Outcome,
    pub details: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    /// It is still going on, or it was interrupted and may have taken effect.
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Logged {
    log: Log,
    name: String,
    entry: AuditEntry,
}

impl Record for Logged {
    fn key(&self) -> Key {
        Key::new(self.log.partition(), &self.name)
    }
}

/// Marks a key whose deed has its entry.
#[derive(Serialize, Deserialize)]
pub(super) struct LoggedKey {
    log: Log,
    key: String,
}

impl Record for LoggedKey {
    fn key(&self) -> Key {
        Key::new(format!("{}-keys", self.log.partition()), &self.key)
    }
}

impl Engine {
    /// Logs a deed in the transaction that does it.
    pub(crate) fn audit_in(&self, transaction: &mut Transaction, log: Log, by: &Actor, deed: Deed) {
        transaction.put_if(&self.logged(log, by, deed, Outcome::Done), Condition::Always);
    }

    /// Logs a deed that is already done.
    pub async fn audit(&self, log: Log, by: &Actor, deed: Deed) -> Result<()> {
        self.keep(&self.logged(log, by, deed, Outcome::Done)).await
    }

    /// Does `work`, and logs it. The entry is written first, so that no crash leaves a change unlogged,
    /// and is taken back if the work is refused.
    pub async fn audited<T>(
        &self,
        log: Log,
        by: &Actor,
        deed: Deed,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mark = deed.once_for.clone().map(|key| LoggedKey { log: log.clone(), key });
        let mut logged = self.logged(log, by, deed, Outcome::Unknown);
        self.keep(&logged).await?;
        let result = work.await;
        logged.entry.outcome = Outcome::Done;
        let settled = match &result {
            Ok(_) => self.keep_unless_marked(&logged, mark).await,
            Err(error) if matches!(error.kind, Kind::Unavailable | Kind::Damaged) => Ok(()),
            Err(_) => self.take_back(&logged).await,
        };
        if let Err(error) = settled {
            tracing::warn!(%error, "could not settle an entry of the audit log");
        }
        result
    }

    async fn keep_unless_marked(&self, logged: &Logged, mark: Option<LoggedKey>) -> Result<()> {
        let mut transaction = self.transaction();
        mark.iter().for_each(|mark| transaction.put(mark, None));
        transaction.put_if(logged, Condition::Always);
        match self.commit(transaction).await? {
            Race::Won => Ok(()),
            Race::Lost => self.take_back(logged).await,
        }
    }

    async fn take_back(&self, logged: &Logged) -> Result<()> {
        Ok(self.storage.table.delete(&[logged.key()]).await?)
    }

    /// An import that replaces withdraws events, as a void does. Any other only adds to the list of imports.
    pub async fn audited_import<T>(
        &self,
        by: &Actor,
        request: &ImportRequest,
        files: &[&str],
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if !request.replace || request.dry_run {
            return work.await;
        }
        let log = match &request.tenant {
            Some(name) => Log::Tenant(self.tenant(name).await?.record.id),
            None => Log::Operators,
        };
        let details =
            serde_json::json!({ "files": files, "flags": request.flags, "mapping": request.mapping });
        self.audited(log, by, Deed::new("import.replace", &details), work).await
    }

    /// A tenant's log, or else the operators'. The newest entry comes first.
    pub async fn audit_log(
        &self,
        tenant: Option<&Tenant>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<AuditEntry>> {
        let own = Log::of(tenant.map(|tenant| &tenant.id));
        let group = tenant.and_then(|tenant| tenant.group.clone()).map(Log::Group);
        let (mut entries, mut next) = (Vec::new(), None);
        for log in [own].into_iter().chain(group) {
            let (after, limit) = (after.map(str::to_owned), Some(limit));
            let query =
                Query { partition: log.partition(), after, descending: true, limit, ..Query::default() };
            let page = self.read_page::<Logged>(&query).await?;
            entries.extend(page.items.into_iter().map(|logged| logged.record));
            next = next.max(page.next);
        }
        // Past the point at which either page ends, the other's entries would be out of order.
        entries.retain(|logged| next.as_ref().is_none_or(|end| logged.name >= *end));
        entries.sort_by(|first, second| second.name.cmp(&first.name));
        if entries.len() > limit {
            entries.truncate(limit);
            next = entries.last().map(|logged| logged.name.clone());
        }
        Ok(Page { items: entries.into_iter().map(|logged| logged.entry).collect(), next })
    }

    fn logged(&self, log: Log, by: &Actor, deed: Deed, outcome: Outcome) -> Logged {
        // A set clock must not be able to backdate an entry.
        let at = self.host.clock.true_now();
        let entry = AuditEntry {
            at,
            actor: by.clone(),
            action: deed.action.to_owned(),
            outcome,
            details: deed.details,
        };
        Logged { log, name: self.host.unique_name(), entry }
    }

    /// Writes a record that has no other writer to race with.
    pub(super) async fn keep(&self, record: &impl Record) -> Result<()> {
        let mut transaction = self.transaction();
        transaction.put_if(record, Condition::Always);
        self.commit(transaction).await.map(drop)
    }
}
