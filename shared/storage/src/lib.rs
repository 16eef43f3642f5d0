//! The three things that Daybook stores in: [`Objects`], a [`Table`] and a [`Queue`].
//!
//! Each trait offers only what S3, DynamoDB and SQS can do, so code that is right on one back end
//! is right on all of them.

mod clock;
mod objects;
mod queue;
mod table;

use std::sync::Arc;

pub use clock::{Clock, SystemClock};
pub use objects::{Creation, Link, LinkPurpose, ObjectInfo, Objects};
pub use queue::{Delivery, Envelope, Lane, Queue};
pub use table::{Action, Condition, Due, DueItem, Item, Key, Query, Table, Tag, Written};

/// One back end's three services.
#[derive(Clone)]
pub struct Storage {
    pub objects: Arc<dyn Objects>,
    pub table: Arc<dyn Table>,
    pub queue: Arc<dyn Queue>,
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
    /// Throttling or conflicts outlasted the retries. The request had no effect.
    #[error("storage is busy: {0}")]
    Busy(String),
    /// A write that fails this way may have taken effect, or may still do so.
    #[error("storage failed: {0}")]
    Failed(String),
}

pub type Result<T> = std::result::Result<T, Error>;
