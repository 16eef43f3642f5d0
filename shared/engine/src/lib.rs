//! The one engine behind every function and command: journal, posting, runs and publication.

pub mod access;
mod definitions;
mod encoding;
mod error;
mod groups;
mod host;
mod journal;
mod ledger;
mod message;
mod objects;
mod records;
mod runs;
mod tenants;

use std::sync::Arc;

use daybook_storage::Storage;
use jiff::Timestamp;

pub use access::{Actor, Caller, Grant, NewKey};
pub use definitions::{Applied, ApplyOptions, Current, DefinitionAction, DefinitionChange, Scope};
pub use error::{Error, Kind, Result};
pub use host::{Host, Processors, Random};
pub use journal::{EventName, IdempotencyKey, Receipt};
pub use ledger::{Change, Event, Ledger, Moved, Pin, Seal};
pub use message::Message;
pub use records::Stored;
pub use tenants::{NewTenant, Tenant, TenantStatus};

/// Cheap to clone. It holds no state that another process would need.
#[derive(Clone)]
pub struct Engine {
    storage: Storage,
    host: Host,
    settings: Arc<Settings>,
    acceptances: Arc<journal::Acceptances>,
}

/// Sizes that change how work is divided, and never a result.
#[derive(Debug, Clone)]
pub struct Settings {
    pub segment_rows_max: usize,
    /// How much of a large posting's working data stays in memory.
    pub spill_bytes_max: usize,
    pub upload_part_bytes: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { segment_rows_max: 500_000, spill_bytes_max: 128 << 20, upload_part_bytes: 16 << 20 }
    }
}

impl Engine {
    pub fn new(storage: Storage, host: Host, settings: Settings) -> Self {
        Self { storage, host, settings: Arc::new(settings), acceptances: Arc::default() }
    }

    pub fn now(&self) -> Timestamp {
        self.host.clock.now()
    }
}
