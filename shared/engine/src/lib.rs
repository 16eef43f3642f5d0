//! The one engine behind every function and command: journal, posting, runs and publication.

pub mod access;
mod cache;
mod check;
mod cleaning;
mod definitions;
mod encoding;
mod error;
mod feeds;
mod files;
mod groups;
mod host;
mod import;
mod journal;
mod ledger;
mod live;
mod merging;
mod message;
pub mod notices;
mod objects;
mod records;
mod reports;
mod runs;
mod scanning;
pub mod statistics;
mod tenants;
mod tick;
mod workers;

use std::sync::Arc;

use daybook_storage::Storage;
use jiff::{SignedDuration, Timestamp};

pub use access::{Actor, Caller, Grant, NewKey};
pub use check::{Check, Finding, Remedy};
pub use definitions::{Applied, ApplyOptions, Current, DefinitionAction, DefinitionChange, Scope};
pub use error::{Error, Kind, Result};
pub use feeds::{Database, FeedSettings, FeedState, FeedView, PullCounts};
pub use host::{Host, Processors, Random};
pub use import::{
    Import, ImportCounts, ImportReceipt, ImportRequest, Undone, Upload, UploadFile, UploadState,
};
pub use journal::{EventName, IdempotencyKey, Receipt};
pub use ledger::{Change, Event, Horizons, Ledger, Moved, Pin, Seal};
pub use live::{LiveFigures, LiveQuery};
pub use message::{Message, Worker};
pub use records::Stored;
pub use reports::{
    Content, Diff, Download, Edition, Input, Manifest, MovedCell, OfficialReport, PublishedPeriod, RowChoice,
    RowOrder, Verification,
};
pub use runs::{
    BackfillRequest, BackfillState, BackfillView, Budget, Call, CloseRequest, Closing, DefinitionChoice,
    Mismatch, RerunRequest, RunFilter, RunId, RunState, RunView, ShardCounts, ShardStanding, ShardView,
    Status, Tonight, Trigger, UnfinishedShard, WaitingFor,
};
pub use tenants::{NewTenant, Tenant, TenantStatus};
pub use tick::Tick;

/// Cheap to clone. It holds no state that another process would need.
#[derive(Clone)]
pub struct Engine {
    storage: Storage,
    host: Host,
    settings: Arc<Settings>,
    acceptances: Arc<journal::Acceptances>,
    local: Arc<workers::Local>,
    courier: Option<Arc<dyn notices::Courier>>,
    databases: Option<Arc<dyn daybook_readers::database::Databases>>,
    catalogues: Arc<cache::Cache<definitions::Remembered>>,
    documents: Arc<cache::Cache<daybook_compute::artifact::Document>>,
    group_catalogues: Arc<cache::Cache<definitions::CatalogueVersion>>,
    rollups: Arc<cache::Cache<daybook_compute::kernel::Rollup>>,
}

/// Sizes that change how work is divided, and never a result.
#[derive(Debug, Clone)]
pub struct Settings {
    pub segment_rows_max: usize,
    /// How much of a large posting's working data stays in memory.
    pub spill_bytes_max: usize,
    pub upload_part_bytes: u64,
    /// A shard takes whole segments, up to about this many rows.
    pub shard_rows_max: u64,
    /// From this many rows a shard is worth a processor of its own, and says when it has begun.
    /// A segment that has as many shares its rollups with others.
    pub shard_rows_large: u64,
    /// A run of one shard with fewer rows is computed by its aggregator, and nothing is staged.
    pub direct_rows_below: u64,
    /// How often a shard or an aggregation is tried before its run fails.
    pub attempts_max: u32,
    /// How much a process remembers of the results behind live statistics.
    pub rollup_bytes_max: usize,
    /// More of them take more writes, and make an idle tick dearer. A store's number may only rise.
    pub index_partitions: u8,
    /// How long small batches of today's events may gather in the journal, where live figures
    /// count them already. Without it, they are posted within a second.
    pub journal_patience: Option<SignedDuration>,
    /// How much a live query or a verification holds of its partial results.
    pub partial_bytes_max: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            segment_rows_max: 500_000,
            spill_bytes_max: 128 << 20,
            upload_part_bytes: 16 << 20,
            shard_rows_max: 5_000_000,
            shard_rows_large: 250_000,
            direct_rows_below: 100_000,
            attempts_max: 6,
            rollup_bytes_max: 256 << 20,
            index_partitions: 8,
            journal_patience: None,
            partial_bytes_max: 1 << 30,
        }
    }
}

impl Settings {
    /// For storage that charges for each call, and limits each partition's rate.
    pub fn metered() -> Self {
        Self { index_partitions: 63, journal_patience: Some(SignedDuration::from_mins(5)), ..Self::default() }
    }
}

impl Engine {
    pub fn new(storage: Storage, host: Host, settings: Settings) -> Self {
        let local = Arc::new(workers::Local::new(&host));
        let rollups = Arc::new(cache::Cache::new(settings.rollup_bytes_max));
        Self {
            storage,
            host,
            local,
            rollups,
            catalogues: Arc::new(cache::Cache::new(definitions::REMEMBERED_BYTES_MAX)),
            documents: Arc::new(cache::Cache::new(reports::REMEMBERED_BYTES_MAX)),
            group_catalogues: Arc::new(cache::Cache::new(definitions::REMEMBERED_BYTES_MAX)),
            settings: Arc::new(settings),
            acceptances: Arc::default(),
            databases: None,
            courier: None,
        }
    }

    pub fn now(&self) -> Timestamp {
        // The start of the year 9997, which leaves room to add any lease or delay.
        const LATEST: Timestamp = Timestamp::constant(253_307_692_800, 0);
        self.host.clock.now().min(LATEST)
    }
}
