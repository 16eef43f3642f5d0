//! Objects that are not yet part of any ledger. Small ones are held back, since many are merged or
//! dropped before a commit, and a live query never commits at all.

mod held;

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use daybook_storage::{self as storage, Creation, Link, LinkPurpose, ObjectInfo, Objects, Page};
use jiff::Timestamp;

use crate::{Engine, Result, objects::concurrently};
use held::Held;

const WHOLE: Range<u64> = 0..u64::MAX;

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
    held: Held,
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
        let mut stores = Vec::new();
        for key in keys {
            self.overlay.contents().stored.remove(key);
            stores.push(async move {
                if let Some(bytes) = self.overlay.held(key, WHOLE)? {
                    self.overlay.beneath.store(key, bytes).await?;
                    self.overlay.contents().held.remove(key);
                }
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

    fn held(&self, key: &str, range: Range<u64>) -> storage::Result<Option<Bytes>> {
        let unreadable = |error| storage::Error::Failed(format!("a scratch file cannot be read: {error}"));
        self.contents().held.get(key, range).map_err(unreadable)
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
            if contents.held.put(key, &bytes) {
                return Ok(Creation::Stored);
            }
            contents.stored.insert(key.to_owned());
        }
        self.objects().create(key, bytes).await
    }

    async fn get(&self, key: &str) -> storage::Result<Option<Bytes>> {
        match self.held(key, WHOLE)? {
            Some(bytes) => Ok(Some(bytes)),
            None => self.objects().get(key).await,
        }
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> storage::Result<Option<Bytes>> {
        match self.held(key, range.clone())? {
            Some(bytes) => Ok(Some(bytes)),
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
