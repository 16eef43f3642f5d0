//! Storage in memory. The same calls always give the same answers, so a simulation can replay.

mod objects;
mod queue;
mod table;

use std::sync::Arc;

use crate::{Clock, Storage};

impl Storage {
    pub fn memory(clock: Arc<dyn Clock>) -> Self {
        Self::new(
            objects::MemoryObjects::default(),
            table::MemoryTable::default(),
            queue::MemoryQueue::new(clock),
        )
    }
}
