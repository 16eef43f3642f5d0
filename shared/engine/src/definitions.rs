//! A tenant's definitions: its group's, which are stored once, and its own.
//!
//! Each change adds one immutable item that holds the owner's whole catalogue. So a change is atomic
//! however much it touches, and two changes race for the same next number.
//!
//! A tenant sees one series of version numbers for a report, even if the report passes between the
//! tenant and its group: each number counts the versions that both have made so far.

mod apply;
mod changes;
mod edit;
mod plan;
#[cfg(test)]
mod tests;
mod version;

use std::sync::Arc;

use daybook_model::{Catalogue, Definition, quoted};
use daybook_storage::Key;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_128;

pub use apply::{ApplyOptions, Scope};
pub use changes::{Applied, DefinitionAction, DefinitionChange};
pub(crate) use edit::Edit;
pub(crate) use version::CatalogueVersion;
use version::Owner;

use crate::{Engine, Kind, Result, Tenant, records::RecordType};

pub(crate) const RECORDS: &[RecordType] = &[RecordType::of::<CatalogueVersion>("*/definitions", "")];

/// A report or ranking that a tenant has now.
#[derive(Debug, Clone, PartialEq)]
pub struct Current {
    pub definition: Definition,
    /// When the tenant got the report, or the report got its present kind of period.
    pub got_at: Timestamp,
}

pub(crate) const REMEMBERED_BYTES_MAX: usize = 32 << 20;
/// About what a metric or a report takes in memory.
const ENTRY_BYTES: usize = 1024;

/// A tenant's whole catalogue, for as long as no item has one of these keys.
pub(crate) struct Remembered {
    catalogue: Arc<Catalogue>,
    next_keys: Vec<Key>,
}

/// The latest catalogues of a tenant and of its group.
struct Catalogues {
    own: CatalogueVersion,
    shared: CatalogueVersion,
}

impl Catalogues {
    fn effective(&self) -> Catalogue {
        effective(&self.own.catalogue, &self.shared.catalogue)
    }

    /// The tenant's number for a version that its group made after all of the tenant's own.
    fn renumbered(&self, mut shared: Definition) -> Definition {
        shared.version += self.own.history(shared.name()).count;
        shared
    }

    fn got_shared_at(&self, report: &str, joined_at: Timestamp) -> Timestamp {
        let (own, shared) = (self.own.history(report), self.shared.history(report));
        let never_lacked_it = own.handed_over_at.is_some_and(|at| at >= shared.got_at);
        if never_lacked_it { own.got_at } else { shared.got_at.max(joined_at) }
    }
}

/// The group's entries, then the tenant's. They share a name only while the group takes one over.
fn effective(own: &Catalogue, shared: &Catalogue) -> Catalogue {
    shared.updated_with(&own.without(shared))
}

impl Engine {
    pub async fn catalogue(&self, tenant: &Tenant) -> Result<Catalogue> {
        Ok(Catalogue::clone(&*self.shared_catalogue(tenant).await?))
    }

    /// The same, without a copy. It is decoded again only once it has a successor.
    pub async fn shared_catalogue(&self, tenant: &Tenant) -> Result<Arc<Catalogue>> {
        let name =
            xxh3_128(format!("{}/{}", tenant.id, tenant.group.as_deref().unwrap_or_default()).as_bytes());
        if let Some(known) = self.catalogues.get(name) {
            let successors = known.next_keys.iter().map(|key| self.storage.table.get(key));
            if try_join_all(successors.collect::<Vec<_>>()).await?.iter().all(Option::is_none) {
                return Ok(known.catalogue.clone());
            }
        }
        let both = self.catalogues(tenant).await?;
        let catalogue = Arc::new(both.effective());
        let shared_key = tenant.group.as_ref().map(|_| both.shared.next_key());
        let next_keys = [both.own.next_key()].into_iter().chain(shared_key).collect();
        let remembered = Remembered { catalogue: catalogue.clone(), next_keys };
        self.catalogues.put(name, Arc::new(remembered), ENTRY_BYTES * catalogue.keys().count());
        Ok(catalogue)
    }

    /// Every report and ranking that the tenant has now, in the order of its catalogue.
    pub async fn definitions(&self, tenant: &Tenant) -> Result<Vec<Current>> {
        let both = self.catalogues(tenant).await?;
        let shared = both.shared.definitions()?.into_iter().map(|definition| Current {
            got_at: both.got_shared_at(definition.name(), tenant.joined_at),
            definition: both.renumbered(definition),
        });
        let own = both.own.definitions()?.into_iter().filter(|own| !both.shared.has(own.name()));
        let own =
            own.map(|definition| Current { got_at: both.own.history(definition.name()).got_at, definition });
        Ok(shared.chain(own).collect())
    }

    /// One version of a report, by default the current one. Numbered versions outlive `--prune`.
    pub async fn definition(
        &self,
        tenant: &Tenant,
        report: &str,
        version: Option<u32>,
    ) -> Result<Definition> {
        let both = self.catalogues(tenant).await?;
        let own = both.own.history(report);
        let latest = both.shared.history(report).count + own.count;
        let Some(version) = version.filter(|_| latest > 0) else {
            if both.shared.has(report) {
                return Ok(both.renumbered(both.shared.definition(report)?));
            }
            both.effective().subject(report).map_err(|unknown| Kind::NotFound.because(unknown))?;
            return both.own.definition(report);
        };
        if !(1..=latest).contains(&version) {
            let problem =
                format!("report {} has definitions 1 to {latest}, and no {version}", quoted(report));
            return Err(Kind::NotFound.because(problem));
        }
        let mut own_before = own.count;
        if version <= own.version {
            let found = self.catalogue_reaching(both.own, report, version).await?;
            if found.history(report).version == version {
                return found.definition(report);
            }
            own_before = found.history(report).count - 1;
        }
        let found = self.catalogue_reaching(both.shared, report, version - own_before).await?;
        Ok(Definition { version, ..found.definition(report)? })
    }

    /// The parts of [`Engine::catalogue`] that are the tenant's own, and its group's.
    pub(crate) async fn own_and_shared(&self, tenant: &Tenant) -> Result<(Catalogue, Catalogue)> {
        let Catalogues { own, shared } = self.catalogues(tenant).await?;
        Ok((own.catalogue.without(&shared.catalogue), shared.catalogue))
    }

    async fn catalogues(&self, tenant: &Tenant) -> Result<Catalogues> {
        let own = self.latest_catalogue(Owner::Tenant(tenant.id.clone()));
        let (own, shared) = futures_util::future::try_join(own, self.group_catalogue(tenant)).await?;
        Ok(Catalogues { own, shared })
    }

    /// Every member's work reads this one partition, so it is asked only whether there is a successor.
    async fn group_catalogue(&self, tenant: &Tenant) -> Result<CatalogueVersion> {
        let Some(group) = &tenant.group else {
            return Ok(CatalogueVersion::empty(Owner::Group(String::new())));
        };
        let name = xxh3_128(group.as_bytes());
        if let Some(known) = self.group_catalogues.get(name)
            && self.storage.table.get(&known.next_key()).await?.is_none()
        {
            return Ok(CatalogueVersion::clone(&known));
        }
        let latest = self.latest_catalogue(Owner::Group(group.clone())).await?;
        self.group_catalogues.put(
            name,
            Arc::new(latest.clone()),
            ENTRY_BYTES * latest.catalogue.keys().count(),
        );
        Ok(latest)
    }
}
