//! An object exists when its row does. A large one's file is in place before the row is committed.

use std::{io, ops::Range, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, params};

use super::{
    database::Database,
    fault::{Fault, Outcome},
    files::Files,
};
use crate::{Creation, ObjectInfo, Objects, Page, Result, limits, paging};

pub(super) const SCHEMA: &str =
    "CREATE TABLE objects (key BLOB NOT NULL UNIQUE, size INTEGER NOT NULL, body BLOB);";

/// Up to this size an object shares a commit's sync, where a file would need two of its own.
const SMALL_BYTES_MAX: usize = 64 * 1024;

pub(super) struct EmbeddedObjects {
    database: Arc<Database>,
    files: Arc<Files>,
}

impl EmbeddedObjects {
    pub(super) fn new(database: Arc<Database>, files: Files) -> Self {
        Self { database, files: Arc::new(files) }
    }

    async fn on_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Files) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let files = self.files.clone();
        let done = tokio::task::spawn_blocking(move || work(&files)).await;
        done.map_err(|_| self.database.explain(Fault::Stopped))?.map_err(|error| self.database.explain(error))
    }

    async fn insert_large(&self, key: String, bytes: Bytes) -> Result<bool> {
        let (name, size) = (key.clone(), bytes.len());
        let staged = self.on_files(move |files| files.stage(&name, &bytes)).await?;
        let files = self.files.clone();
        let place = move |connection: &Connection| match is_file(connection, &key)? {
            Some(true) => Ok(false),
            Some(false) => Ok(files.remove(&key).map(|()| false)?),
            None => {
                files.place(&key, staged)?;
                insert(connection, &key, size, None)
            }
        };
        self.database.write(place).await
    }
}

/// `None` if there is no such object.
fn is_file(connection: &Connection, key: &str) -> rusqlite::Result<Option<bool>> {
    let mut select = connection.prepare_cached("SELECT body IS NULL FROM objects WHERE key = ?")?;
    select.query_row([key.as_bytes()], |row| row.get(0)).optional()
}

fn insert(connection: &Connection, key: &str, size: usize, body: Option<&[u8]>) -> Outcome<bool> {
    let mut insert =
        connection.prepare_cached("INSERT INTO objects VALUES (?, ?, ?) ON CONFLICT DO NOTHING")?;
    Ok(insert.execute(params![key.as_bytes(), size as i64, body])? == 1)
}

#[async_trait]
impl Objects for EmbeddedObjects {
    async fn create(&self, key: &str, bytes: Bytes) -> Result<Creation> {
        let (name, body) = (key.to_owned(), bytes.clone());
        let inserted = if body.len() <= SMALL_BYTES_MAX {
            self.database.write(move |connection| insert(connection, &name, body.len(), Some(&body))).await?
        } else {
            self.insert_large(name, body).await?
        };
        Ok(if inserted || self.get(key).await? == Some(bytes) { Creation::Stored } else { Creation::Taken })
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.get_range(key, 0..u64::MAX).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let row = self.database.read(|connection| {
            let mut select = connection.prepare_cached("SELECT size, body FROM objects WHERE key = ?")?;
            let decode =
                |row: &rusqlite::Row| Ok((row.get::<_, i64>(0)? as usize, row.get::<_, Option<Vec<u8>>>(1)?));
            select.query_row([key.as_bytes()], decode).optional()
        })?;
        match row {
            None => Ok(None),
            Some((_, Some(body))) => {
                let range = paging::clamp(range, body.len());
                Ok(Some(Bytes::from(body).slice(range)))
            }
            Some((size, None)) => {
                let (key, range) = (key.to_owned(), paging::clamp(range, size));
                // Taken here, memory is used again. Each of the many reading threads would get its own.
                let room = Vec::with_capacity(range.len());
                Ok(self.on_files(move |files| files.read(&key, range, room)).await?.map(Bytes::from))
            }
        }
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Page<ObjectInfo>> {
        let keys = paging::key_range(prefix, after, false);
        self.database.read(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT CAST(key AS TEXT), size FROM objects WHERE key >= ? AND key < ? ORDER BY key",
            )?;
            let decode =
                |row: &rusqlite::Row| Ok(ObjectInfo { key: row.get(0)?, size: row.get::<_, i64>(1)? as u64 });
            paging::page(select.query_map([keys.start, keys.end], decode)?, Some(limits::PAGE_KEYS))
        })
    }

    /// The file goes first. After a crash its row is still listed, so the next clean-up finds it.
    async fn delete(&self, keys: &[String]) -> Result<()> {
        for keys in keys.chunks(limits::PAGE_KEYS) {
            let (keys, files) = (keys.to_vec(), self.files.clone());
            let delete = move |connection: &Connection| {
                let mut delete = connection.prepare_cached("DELETE FROM objects WHERE key = ?")?;
                for key in keys {
                    if is_file(connection, &key)? == Some(true) {
                        files.remove(&key)?;
                    }
                    delete.execute([key.as_bytes()])?;
                }
                Ok(())
            };
            self.database.write(delete).await?;
        }
        Ok(())
    }
}
