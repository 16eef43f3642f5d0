use std::{ops::Range, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Page, Result};

/// Immutable bytes by key, as in S3. A read sees every write that has returned.
#[async_trait]
pub trait Objects: Send + Sync {
    /// Stores the bytes durably, unless the key is taken.
    async fn create(&self, key: &str, bytes: Bytes) -> Result<Creation>;

    async fn get(&self, key: &str) -> Result<Option<Bytes>>;

    /// The part of `range` that the object has, which is empty if the range starts past its end.
    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>>;

    /// Objects whose keys start with `prefix`, in byte order. The pages are no snapshot.
    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Page<ObjectInfo>>;

    /// Deletes any number of keys, not atomically. An absent key counts as deleted.
    async fn delete(&self, keys: &[String]) -> Result<()>;

    /// A link by which a client reaches the object directly, if this back end has such links.
    async fn link(&self, _key: &str, _purpose: LinkPurpose, _lifetime: Duration) -> Result<Option<Link>> {
        Ok(None)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Creation {
    /// The key now holds these bytes, from this call or from an earlier one with the same bytes.
    Stored,
    /// The key holds other bytes.
    Taken,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ObjectInfo {
    pub key: String,
    pub size: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LinkPurpose {
    Download {
        content_disposition: String,
        content_type: String,
    },
    /// A create-only `PUT`.
    Upload,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    pub url: String,
    /// Signed headers, which the client must send verbatim.
    pub headers: Vec<(String, String)>,
}
