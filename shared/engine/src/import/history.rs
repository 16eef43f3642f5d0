//! The record of each import, and undoing one.

use daybook_compute::posting::Origin;
use daybook_model::{TenantId, Window};
use daybook_storage::{Key, Page, Query};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ImportCounts;
use crate::{
    Engine, Kind, Result, Tenant,
    check::Reference,
    ledger::Head,
    records::{Race, Record},
    tenants::checked_reason,
};

/// With this, the most files that an import takes still fit an item.
const FILE_NAME_BYTES_MAX: usize = 200;
const PAGE_ITEMS_MAX: usize = 100;

/// One tenant's part of an import.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Import {
    #[schema(value_type = String)]
    pub import: Origin,
    #[schema(value_type = String)]
    tenant_id: TenantId,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub files: Vec<String>,
    /// From its first event to its last.
    pub span: Window,
    /// The time of the earliest event that it replaced or removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub replaced_from: Option<Timestamp>,
    #[serde(flatten)]
    pub counts: ImportCounts,
    pub undone: Option<Undone>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Undone {
    /// Later imports that repeated rows in its time span. Any that were its rows went with it.
    #[schema(value_type = Vec<String>)]
    pub repeated_by: Vec<Origin>,
    pub reason: String,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
}

impl Import {
    pub(super) fn new<'a>(
        tenant: &TenantId,
        import: Origin,
        at: Timestamp,
        files: impl Iterator<Item = &'a str>,
        span: Window,
        replaced_from: Option<Timestamp>,
        counts: ImportCounts,
    ) -> Self {
        let ending = |name: &str| {
            name[name.ceil_char_boundary(name.len().saturating_sub(FILE_NAME_BYTES_MAX))..].to_owned()
        };
        Self {
            import,
            tenant_id: tenant.clone(),
            at,
            files: files.map(ending).collect(),
            span,
            replaced_from,
            counts,
            undone: None,
        }
    }

    pub(crate) fn partition(tenant: &TenantId) -> String {
        format!("t/{tenant}/imports")
    }

    pub(super) fn key_of(tenant: &TenantId, import: Origin) -> Key {
        Key::new(Self::partition(tenant), import)
    }
}

impl Record for Import {
    fn key(&self) -> Key {
        Self::key_of(&self.tenant_id, self.import)
    }

    fn references(&self) -> Vec<Reference> {
        let has_changed_the_ledger = self.counts.added + self.counts.corrected > 0;
        Vec::from_iter(has_changed_the_ledger.then(|| Reference::Item(Head::key_of(&self.tenant_id))))
    }
}

impl Engine {
    /// Newest first.
    pub async fn imports(&self, tenant: &Tenant, after: Option<&str>) -> Result<Page<Import>> {
        let (partition, after) = (Import::partition(&tenant.id), after.map(str::to_owned));
        let query =
            Query { partition, after, descending: true, limit: Some(PAGE_ITEMS_MAX), ..Query::default() };
        let page = self.read_page::<Import>(&query).await?;
        Ok(Page { items: page.items.into_iter().map(|import| import.record).collect(), next: page.next })
    }

    async fn repeaters_of(&self, import: &Import) -> Result<Vec<Origin>> {
        let imports = self.read_all::<Import>(&Import::partition(&import.tenant_id), "").await?;
        let later = imports.iter().filter(|other| other.import > import.import && other.undone.is_none());
        let repeaters = later.filter(|other| other.counts.repeated > 0 && other.span.overlaps(&import.span));
        Ok(repeaters.map(|other| other.import).take(PAGE_ITEMS_MAX).collect())
    }

    /// What the import added goes, what it replaced returns, and its files can be imported again.
    pub async fn undo_import(&self, tenant: &Tenant, import: &str, reason: &str) -> Result<Import> {
        let reason = checked_reason(reason)?;
        let unknown = || {
            Kind::NotFound.because(format!(
                "tenant {} has no import `{import}`; `daybook imports` lists them",
                tenant.name
            ))
        };
        let key = Import::key_of(&tenant.id, Origin::parse(import).ok_or_else(unknown)?);
        let mut attempts = self.host.attempts("undoing an import");
        loop {
            let stored = self.read::<Import>(&key).await?.ok_or_else(unknown)?;
            if stored.undone.is_some() {
                self.post(tenant).await?;
                return Ok(stored.record);
            }
            // A purge that begins after this commit posts the undoing first.
            let owner = self.existing_tenant(&tenant.id).await?;
            self.ledger(&tenant.id).await?.require_undoable(&stored, &owner.horizons)?;
            let undone = Some(Undone {
                repeated_by: self.repeaters_of(&stored).await?,
                reason: reason.to_owned(),
                at: self.now(),
            });
            let mut transaction = self.transaction();
            transaction.put(&Import { undone, ..stored.record.clone() }, Some(&stored));
            transaction.check(&owner);
            if self.append_undo(tenant, stored.import, stored.span, transaction).await? == Race::Lost {
                attempts.lost().await?;
            }
        }
    }
}
