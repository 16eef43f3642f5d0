//! Objects that are not yet part of any ledger. Small ones wait in memory, since many are merged or
//! dropped before a commit, and a live query never commits at all.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use daybook_storage::{self as storage, Creation, Link, LinkPurpose, ObjectInfo, Objects, Page};
use jiff::Timestamp;

use crate::{Engine, Result, objects::concurrently};

const HELD_OBJECT_BYTES_MAX: usize = 4 << 20;
const HELD_BYTES_MAX: usize = 96 << 20;

#[derive(Clone)]
pub(crate) struct Workspace {
    /// Reads and writes objects through the workspace.
    pub engine: Engine,
    /// No object that this work made is older.
    pub started_at: Timestamp,
    overlay: Arc<Overlay>,
}

struct Overlay {
    beneath: Engine,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    held: BTreeMap<String, Bytes>,
    held_bytes: usize,
    /// Stored, and so far referred to by nothing that could be committed.
    stored: BTreeSet<String>,
}

impl Workspace {
    pub fn new(engine: &Engine) -> Self {
        Self::since(engine, engine.host.clock.true_now())
    }

    /// For work that goes on from objects made earlier.
    pub fn since(engine: &Engine, started_at: Timestamp) -> Self {
        let overlay = Arc::new(Overlay { beneath: engine.clone(), contents: Mutex::default() });
        let mut through = engine.clone();
        through.storage.objects = overlay.clone();
        Self { engine: through, started_at, overlay }
    }

    /// Makes durable those of the objects that this work made, and spares them from [`Self::discard`].
    pub async fn keep(&self, keys: &[String]) -> Result<()> {
        let held: Vec<(&String, Bytes)> = {
            let mut contents = self.overlay.contents();
            keys.iter().for_each(|key| _ = contents.stored.remove(key));
            keys.iter().filter_map(|key| Some((key, contents.held.get(key)?.clone()))).collect()
        };
        let mut stores = Vec::new();
        for (key, bytes) in held {
            stores.push(async move {
                self.overlay.beneath.store(key, bytes).await?;
                let mut contents = self.overlay.contents();
                contents.held_bytes -= contents.held.remove(key).map_or(0, |bytes| bytes.len());
                Ok(())
            });
        }
        concurrently(stores).await.map(drop)
    }

    /// Deletes what was stored and not kept. Clean-up takes whatever this misses.
    pub async fn discard(&self) {
        let keys: Vec<String> = std::mem::take(&mut self.overlay.contents().stored).into_iter().collect();
        if !keys.is_empty()
            && let Err(error) = self.overlay.delete(&keys).await
        {
            tracing::warn!(%error, "could not delete unused files");
        }
    }
}

impl Overlay {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn held(&self, key: &str) -> Option<Bytes> {
        self.contents().held.get(key).cloned()
    }

    fn objects(&self) -> &dyn Objects {
        &*self.beneath.storage.objects
    }
}

#[async_trait]
impl Objects for Overlay {
    async fn create(&self, key: &str, bytes: Bytes) -> storage::Result<Creation> {
        {
            let mut contents = self.contents();
            if bytes.len() <= HELD_OBJECT_BYTES_MAX && contents.held_bytes + bytes.len() <= HELD_BYTES_MAX {
                contents.held_bytes += bytes.len();
                contents.held.insert(key.to_owned(), bytes);
                return Ok(Creation::Stored);
            }
            contents.stored.insert(key.to_owned());
        }
        self.objects().create(key, bytes).await
    }

    async fn get(&self, key: &str) -> storage::Result<Option<Bytes>> {
        match self.held(key) {
            Some(bytes) => Ok(Some(bytes)),
            None => self.objects().get(key).await,
        }
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> storage::Result<Option<Bytes>> {
        match self.held(key) {
            Some(bytes) => Ok(Some(
                bytes.slice(bytes.len().min(range.start as usize)..bytes.len().min(range.end as usize)),
            )),
            None => self.objects().get_range(key, range).await,
        }
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> storage::Result<Page<ObjectInfo>> {
        self.objects().list(prefix, after).await
    }

    async fn delete(&self, keys: &[String]) -> storage::Result<()> {
        self.objects().delete(keys).await
    }

    async fn link(
        &self,
        key: &str,
        purpose: LinkPurpose,
        lifetime: Duration,
    ) -> storage::Result<Option<Link>> {
        self.objects().link(key, purpose, lifetime).await
    }
}
