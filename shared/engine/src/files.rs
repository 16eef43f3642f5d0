//! Objects that are named together with their checksum.

use std::sync::Arc;

use bytes::Bytes;
use daybook_compute::{
    artifact::{Document, Format},
    segment::Segment,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Engine, Kind, Result, RunId};

/// Hashing less than this takes less time than handing it to a processor.
const HASH_INLINE_BYTES_MAX: usize = 64 * 1024;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct File {
    pub(crate) key: String,
    pub(crate) size: u64,
    pub(crate) sha256: String,
}

impl File {
    pub(crate) fn of(segment: &Segment) -> Self {
        Self { key: segment.key.clone(), size: segment.size, sha256: segment.sha256.clone() }
    }

    /// Refuses bytes whose checksum is not the file's.
    pub(crate) fn require(&self, sha256: &str) -> Result<()> {
        let damaged =
            || Kind::Damaged.because(format!("object {} is damaged: its checksum is wrong", self.key));
        (sha256 == self.sha256).ok_or_else(damaged)
    }

    /// The last part of its key.
    pub(crate) fn name(&self) -> &str {
        self.key.rsplit(['/', '=']).next().unwrap_or_default()
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Engine {
    pub(crate) async fn checksum(&self, bytes: Bytes) -> String {
        if bytes.len() <= HASH_INLINE_BYTES_MAX {
            return sha256(&bytes);
        }
        self.host.compute(move || sha256(&bytes)).await
    }

    /// Stores the bytes under a unique name, which clean-up's fence applies to.
    pub(crate) async fn store_file(&self, prefix: &str, extension: &str, bytes: Bytes) -> Result<File> {
        let key = format!("{prefix}{}.{extension}", self.host.unique_name());
        let size = bytes.len() as u64;
        let (stored, sha256) = tokio::join!(biased; self.store(&key, bytes.clone()), self.checksum(bytes));
        stored.map(|()| File { key, size, sha256 })
    }

    pub(crate) async fn fetch_file(&self, file: &File) -> Result<Bytes> {
        let bytes = self.fetch(&file.key).await?;
        file.require(&self.checksum(bytes.clone()).await).map(|()| bytes)
    }

    pub(crate) async fn render(&self, document: Arc<Document>, format: Format) -> Result<Bytes> {
        self.host.compute(move || document.render(format)).await.map_err(|cause| Kind::Invalid.because(cause))
    }

    pub(crate) async fn store_artifact(
        &self,
        run: &RunId,
        document: Arc<Document>,
        format: Format,
    ) -> Result<File> {
        let bytes = self.render(document, format).await?;
        self.store_file(&run.prefix_in("artifacts"), &format.to_string(), bytes).await
    }
}
