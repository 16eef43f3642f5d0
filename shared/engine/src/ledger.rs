//! A tenant's events, each once: immutable segments, listed by a versioned manifest.

mod branches;
mod changes;
mod claims;
mod contents;
mod days;
mod draft;
mod examine;
mod horizon;
mod index;
mod merge;
mod moved;
mod purge;
mod remnant;
mod spill;
mod stage;
#[cfg(test)]
pub(crate) mod tests;
mod workspace;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use daybook_compute::{
    posting::{IndexRun, Origin},
    segment::{Columns, Segment, SegmentData},
};
use daybook_model::{Decimal, TenantId, Window};
use daybook_storage::Key;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use branches::Branch;
pub use changes::Change;
pub(crate) use draft::Draft;
pub(crate) use examine::{Examined, Posting};
pub use horizon::Horizons;
pub(crate) use horizon::{Earliest, Horizon, earliest_before};
pub use moved::{Event, Moved};
pub(crate) use remnant::{Remnant, Totals, rollup_question};
pub(crate) use stage::{Staged, Stager, with_few_fields};
pub(crate) use workspace::Workspace;

use crate::{Engine, Result, encoding, records::Record};

/// One version of a ledger, which never changes.
#[derive(Clone)]
pub struct Ledger {
    engine: Engine,
    tenant: TenantId,
    pin: Pin,
    manifest: Arc<Manifest>,
}

/// Names a version. Clean-up spares the files of any version that a run holds a pin to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub version: u64,
    /// Version 0 is empty, and has none.
    pub manifest: Option<String>,
}

/// A feed's statement that it is complete through the end of a day.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Seal {
    pub feed: String,
    pub window: Window,
    /// Control totals, by metric, for the feed's events of that day.
    pub expected: BTreeMap<String, Decimal>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Manifest {
    days: days::Page,
    index: Vec<IndexRun>,
    undone: BTreeSet<Origin>,
    sealed_through: BTreeMap<String, Timestamp>,
    /// The latest acceptance posted.
    latest: Origin,
    purged: horizon::Purged,
}

/// The item that posting swaps.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Head {
    tenant: TenantId,
    pub(crate) pin: Pin,
    /// Journal entries that this version holds and that may not be deleted yet: their origins, sorted
    /// and run together. It only saves work, since posting an entry again changes nothing.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    absorbed: String,
}

impl Head {
    pub(crate) fn key_of(tenant: &TenantId) -> Key {
        Key::new(format!("t/{tenant}/ledger"), "head")
    }
}

impl Record for Head {
    fn key(&self) -> Key {
        Self::key_of(&self.tenant)
    }
}

impl Engine {
    /// The latest version, without what is still in the journal.
    pub async fn ledger(&self, tenant: &TenantId) -> Result<Ledger> {
        let head = self.read::<Head>(&Head::key_of(tenant)).await?;
        self.ledger_at(tenant, &head.map_or_default(|head| head.record.pin)).await
    }

    pub async fn ledger_at(&self, tenant: &TenantId, pin: &Pin) -> Result<Ledger> {
        let manifest = match &pin.manifest {
            Some(key) => encoding::from_bytes(key, &self.fetch(key).await?)?,
            None => Manifest::default(),
        };
        Ok(Ledger {
            engine: self.clone(),
            tenant: tenant.clone(),
            pin: pin.clone(),
            manifest: Arc::new(manifest),
        })
    }

    /// A key for a new file of the ledger, such as `new_key(tenant, "segments", "parquet")`.
    pub(crate) fn new_key(&self, tenant: &TenantId, folder: &str, extension: &str) -> String {
        format!("t/{tenant}/ledger/{folder}/{}.{extension}", self.host.unique_name())
    }
}

impl Ledger {
    pub fn version(&self) -> u64 {
        self.pin.version
    }

    pub fn pin(&self) -> Pin {
        self.pin.clone()
    }

    /// The segments that may hold events of the window. They hold no duplicates and no voids.
    pub async fn segments(&self, window: Window) -> Result<Vec<Segment>> {
        let days = self.days(|summary| summary.span.overlaps(&window)).await?;
        Ok(days
            .into_values()
            .flat_map(|day| day.live)
            .filter(|segment| segment.span.overlaps(&window))
            .collect())
    }

    pub async fn fetch(&self, segment: &Segment, columns: &Columns) -> Result<SegmentData> {
        self.engine.fetch_segment(segment, columns).await
    }

    /// Where events changed after a version. Merging segments is no change.
    pub async fn changes(&self, within: Window, after_version: u64) -> Result<Vec<Change>> {
        let days =
            self.days(|summary| summary.version > after_version && summary.span.overlaps(&within)).await?;
        let changes = days.into_values().flat_map(|day| day.changes);
        Ok(changes.filter(|change| change.version > after_version && change.span.overlaps(&within)).collect())
    }

    pub fn sealed_through(&self, feed: &str) -> Option<Timestamp> {
        self.manifest.sealed_through.get(feed).copied()
    }

    /// The latest seal of each feed for each day that overlaps the window.
    pub async fn seals(&self, window: Window) -> Result<Vec<Seal>> {
        let days = self.days(|summary| summary.span.overlaps(&window)).await?;
        let seals = days.into_values().flat_map(|day| day.seals.into_values()).map(|(_, seal)| seal);
        Ok(seals.filter(|seal| seal.window.overlaps(&window)).collect())
    }

    /// Anything accepted from now on must be stamped later than this.
    pub(crate) fn latest_origin(&self) -> Origin {
        self.manifest.latest
    }
}
