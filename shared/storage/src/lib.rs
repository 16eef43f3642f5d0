//! The three things that Daybook stores in: [`Objects`], a [`Table`] and a [`Queue`].
//!
//! Each trait offers only what S3, DynamoDB and SQS can do, so code that is right on one back end
//! is right on all of them.

mod checked;
mod clock;
#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod embedded;
pub mod intercept;
pub mod limits;
mod memory;
mod objects;
mod paging;
mod queue;
mod table;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use clock::{Clock, ManualClock, SystemClock};
pub use objects::{Creation, Link, LinkPurpose, ObjectInfo, Objects};
pub use paging::clamp;
pub use queue::{Delivery, Envelope, Lane, Queue};
pub use table::{Action, Condition, Due, DueItem, DuePlace, Item, Key, Query, Table, Tag, Written};

/// What only a store in a folder has.
pub mod folder {
    pub use crate::embedded::backup::{back_up, database_faults, require_store};
}

/// The format of a store as a whole. A release that changes anything stored raises it.
pub const FORMAT: u32 = 1;

/// One back end's three services.
#[derive(Clone)]
pub struct Storage {
    pub objects: Arc<dyn Objects>,
    pub table: Arc<dyn Table>,
    pub queue: Arc<dyn Queue>,
}

impl Storage {
    /// Puts a back end behind the [`limits`], so that it sees only requests that AWS would accept.
    pub fn new(
        objects: impl Objects + 'static,
        table: impl Table + 'static,
        queue: impl Queue + 'static,
    ) -> Self {
        use checked::Checked;
        Self {
            objects: Arc::new(Checked(objects)),
            table: Arc::new(Checked(table)),
            queue: Arc::new(Checked(queue)),
        }
    }
}

/// Part of a listing. It may be short, or empty, and still have a `next`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass this as `after` to go on. The listing ends only when it is absent.
    pub next: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is past a limit or malformed, and had no effect.
    #[error("storage refused the request: {0}")]
    Invalid(String),
    /// Throttling or conflicts outlasted the retries. One of the earlier tries may have taken effect.
    #[error("storage is busy: {0}")]
    Busy(String),
    /// A write that fails this way may have taken effect, or may still do so.
    #[error("storage failed: {0}")]
    Failed(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// No lock here is held across a step that can panic, so poisoning means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
