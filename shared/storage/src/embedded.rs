//! Storage in a folder, which several processes may share.
//!
//! | path | holds |
//! |---|---|
//! | `daybook.sqlite` | the table, the list of objects, and the small objects |
//! | `queue.sqlite` | the queue, apart so that it never waits for a sync |
//! | `objects/` | large objects, as plain files |
//! | `incoming/` | large objects that are being written |

pub(crate) mod backup;
mod database;
mod fault;
mod files;
mod objects;
mod queue;
mod table;
#[cfg(test)]
mod tests;

use std::{fs, path::Path, sync::Arc};

use self::{
    database::{Database, Durability},
    fault::{Fault, Outcome},
    files::Files,
    objects::EmbeddedObjects,
    queue::EmbeddedQueue,
    table::EmbeddedTable,
};
use crate::{Clock, Result, Storage};

const RECORDS_FILE: &str = "daybook.sqlite";
const QUEUE_FILE: &str = "queue.sqlite";

fn records_schema() -> String {
    [table::SCHEMA, objects::SCHEMA].concat()
}

/// Makes the folder, unless it is a store that has lost its database, which must not pass for new.
fn prepare(folder: &Path) -> Outcome<()> {
    let has_objects = fs::read_dir(folder.join("objects")).is_ok_and(|mut entries| entries.next().is_some());
    if has_objects && !fs::metadata(folder.join(RECORDS_FILE)).is_ok_and(|file| file.len() > 0) {
        return Err(Fault::Lost);
    }
    Ok(files::create_folder(folder)?)
}

impl Storage {
    /// Opens the store in `folder`, creating it if there is none.
    pub fn embedded(folder: &Path, clock: Arc<dyn Clock>) -> Result<Self> {
        prepare(folder).map_err(|fault| fault::explain(&folder.join(RECORDS_FILE), &fault))?;
        // First, so that nothing is made in a store that is refused.
        let records = Arc::new(Database::open(folder, RECORDS_FILE, &records_schema(), Durability::Synced)?);
        let messages =
            Database::open(folder, QUEUE_FILE, queue::SCHEMA, Durability::Unsynced)?.closing_with(&records);
        let files = Files::open(folder).map_err(|error| records.explain(error))?;
        Ok(Self::new(
            EmbeddedObjects::new(records.clone(), files),
            EmbeddedTable(records),
            EmbeddedQueue::new(messages, clock),
        ))
    }
}
