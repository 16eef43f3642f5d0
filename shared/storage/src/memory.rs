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

#[cfg(test)]
mod tests {
    use crate::{ManualClock, Storage, conformance::Subject, conformance_tests};

    async fn subject() -> (Subject, ()) {
        let clock = ManualClock::new(jiff::Timestamp::UNIX_EPOCH);
        (Subject { storage: Storage::memory(clock.clone()), clock }, ())
    }

    conformance_tests!(subject());
    conformance_tests!(subject(), queue: groups_take_turns, a_stale_receipt_does_nothing);
}
