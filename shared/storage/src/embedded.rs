//! Storage in a folder, which several processes may share.
//!
//! | path | holds |
//! |---|---|
//! | `daybook.sqlite` | the table, the list of objects, and the small objects |
//! | `queue.sqlite` | the queue, apart so that it never waits for a sync |
//! | `objects/` | large objects, as plain files |
//! | `incoming/` | large objects that are being written |

mod database;
mod fault;
mod files;
mod objects;
mod queue;
mod table;
#[cfg(test)]
mod tests;

use std::{path::Path, sync::Arc};

use self::{
    database::{Database, Durability},
    files::Files,
    objects::EmbeddedObjects,
    queue::EmbeddedQueue,
    table::EmbeddedTable,
};
use crate::{Clock, Result, Storage};

impl Storage {
    /// Opens the store in `folder`, creating it if there is none.
    pub fn embedded(folder: &Path, clock: Arc<dyn Clock>) -> Result<Self> {
        let files = Files::open(folder).map_err(|error| fault::explain(folder, &error.into()))?;
        let schema = [table::SCHEMA, objects::SCHEMA].concat();
        let records = Arc::new(Database::open(folder, "daybook.sqlite", &schema, Durability::Synced)?);
        let messages = Database::open(folder, "queue.sqlite", queue::SCHEMA, Durability::Unsynced)?;
        Ok(Self::new(
            EmbeddedObjects::new(records.clone(), files),
            EmbeddedTable(records),
            EmbeddedQueue::new(messages, clock),
        ))
    }
}
