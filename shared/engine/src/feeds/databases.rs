//! The databases that feeds are pulled from. Only the names of their secrets are stored.

use daybook_model::{check_plain_name, quoted, unknown};
use daybook_readers::database::Connection;
use daybook_storage::{Condition, Key, Page, Query};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{FEEDS, Feed};
use crate::{
    Engine, Kind, Result, Stored,
    records::{Race, Record},
};

pub(super) const DATABASES: &str = "databases";
const NAMES_SUGGESTED_MAX: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Database {
    pub database: String,
    pub connection: Connection,
}

impl Record for Database {
    fn key(&self) -> Key {
        Key::new(DATABASES, &self.database)
    }
}

impl Engine {
    pub async fn set_database(&self, name: &str, connection: Connection) -> Result<Database> {
        check_plain_name("database", name)?;
        connection.check()?;
        let database = Database { database: name.to_owned(), connection };
        let mut attempts = self.host.attempts("setting a database");
        loop {
            let mut transaction = self.transaction();
            transaction.put_if(&database, Condition::Always);
            match self.commit(transaction).await? {
                Race::Won => return Ok(database),
                Race::Lost => attempts.lost().await?,
            }
        }
    }

    pub async fn databases(&self, after: Option<&str>, limit: usize) -> Result<Page<Database>> {
        let page = self.stored_databases(after, limit).await?;
        Ok(Page { items: page.items.into_iter().map(|database| database.record).collect(), next: page.next })
    }

    pub async fn remove_database(&self, name: &str) -> Result<Database> {
        let database = self.database_or_only(Some(name)).await?;
        let feeds = self.read_all::<Feed>(FEEDS, "").await?;
        if let Some(feed) = feeds.iter().find(|feed| !feed.is_removed && feed.database() == name) {
            return Err(Kind::Conflict
                .because(format!("feed {} is pulled from it; remove that first", quoted(&feed.name))));
        }
        self.remove(&database).await?;
        Ok(database.record)
    }

    pub(super) async fn database_or_only(&self, name: Option<&str>) -> Result<Stored<Database>> {
        if let Some(name) = name.filter(|name| check_plain_name("database", name).is_ok())
            && let Some(database) = self.read(&Key::new(DATABASES, name)).await?
        {
            return Ok(database);
        }
        let mut all = self.stored_databases(None, NAMES_SUGGESTED_MAX).await?.items;
        match (name, all.len()) {
            (None, 1) => Ok(all.remove(0)),
            (_, 0) => {
                Err(Kind::NotFound.because("there is no database yet; add one with `daybook database set`"))
            }
            (None, _) => {
                Err(Kind::Conflict.because("there are several databases; choose one with --database"))
            }
            (Some(name), _) => Err(Kind::NotFound.because(unknown(
                "database",
                name,
                all.iter().map(|known| &known.database),
            ))),
        }
    }

    async fn stored_databases(&self, after: Option<&str>, limit: usize) -> Result<Page<Stored<Database>>> {
        let (after, limit) = (after.map(str::to_owned), Some(limit));
        self.read_page(&Query { partition: DATABASES.to_owned(), after, limit, ..Query::default() }).await
    }
}
