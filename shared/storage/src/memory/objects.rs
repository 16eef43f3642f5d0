use std::{collections::BTreeMap, ops::Range, sync::Mutex};

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Creation, ObjectInfo, Objects, Page, Result, limits, lock, paging};

#[derive(Default)]
pub(super) struct MemoryObjects(Mutex<BTreeMap<Vec<u8>, Bytes>>);

#[async_trait]
impl Objects for MemoryObjects {
    async fn create(&self, key: &str, bytes: Bytes) -> Result<Creation> {
        let held = lock(&self.0).entry(key.into()).or_insert_with(|| bytes.clone()).clone();
        Ok(if held == bytes { Creation::Stored } else { Creation::Taken })
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(lock(&self.0).get(key.as_bytes()).cloned())
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        Ok(self.get(key).await?.map(|bytes| bytes.slice(paging::clamp(range, bytes.len()))))
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Page<ObjectInfo>> {
        let objects = lock(&self.0);
        let listed = objects.range(paging::key_range(prefix, after, false)).map(|(key, bytes)| {
            Ok(ObjectInfo { key: String::from_utf8_lossy(key).into_owned(), size: bytes.len() as u64 })
        });
        paging::page(listed, Some(limits::PAGE_KEYS))
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        let mut objects = lock(&self.0);
        for key in keys {
            objects.remove(key.as_bytes());
        }
        Ok(())
    }
}
