//! A database's rows to events, and how far they are known to be complete.
//!
//! The engine sees only the traits here, so it needs no client and a simulation needs no server.

mod horizon;
mod page;
mod settings;

use async_trait::async_trait;
use daybook_model::Window;
use jiff::Timestamp;

pub use horizon::{Horizon, Primary, Replica, Session};
pub use page::{Delivery, Faults, Page, PageBuilder, Part};
pub use settings::{Connection, Extract, SecretName};

/// Why a database could not be read. It never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

#[async_trait]
pub trait Databases: Send + Sync {
    /// Moves the horizon on, and only then takes a snapshot, which so holds all that it promises.
    async fn open(
        &self,
        connection: &Connection,
        extract: &Extract,
        horizon: &mut Horizon,
    ) -> Result<Box<dyn Snapshot>, Failure>;
}

/// The database at one moment. It runs one query at a time.
#[async_trait]
pub trait Snapshot: Send {
    /// Begins to read these rows, and perhaps others, in the order of their identities.
    async fn select(&mut self, selection: &Selection) -> Result<(), Failure>;

    async fn next_page(&mut self) -> Result<Option<Page>, Failure>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Selection {
    Changed {
        /// Without it, every row.
        since: Option<Timestamp>,
        /// Tenants all of whose rows are wanted.
        newcomers: Vec<String>,
        /// An earlier reading's [`Page::last_id`]. Rows with lower ids are left out.
        from_id: Option<Vec<String>>,
    },
    Within {
        window: Window,
        tenants: Vec<String>,
    },
}

/// Where connection strings are kept. One is fetched for each pull, so it may be rotated freely.
#[async_trait]
pub trait Secrets: Send + Sync {
    async fn reveal(&self, name: &SecretName) -> Result<String, Failure>;
}

/// This process's environment and files.
pub struct LocalSecrets;

#[async_trait]
impl Secrets for LocalSecrets {
    async fn reveal(&self, name: &SecretName) -> Result<String, Failure> {
        const SECRET_BYTES_MAX: u64 = 64 << 10;
        let secret = match name {
            SecretName::Variable(variable) => {
                std::env::var(variable).map_err(|_| "the variable is not set for this process".to_owned())
            }
            SecretName::File(path) => std::fs::File::open(path)
                .and_then(|file| std::io::read_to_string(std::io::Read::take(file, SECRET_BYTES_MAX)))
                .map_err(|error| error.to_string()),
            SecretName::SecretsManager(_) => Err("on a folder, use env:NAME or file:PATH".to_owned()),
        };
        secret.map_err(|cause| Failure(format!("cannot read the secret {name}: {cause}")))
    }
}
