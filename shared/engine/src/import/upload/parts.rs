//! An upload's parts for a reader, which is synchronous. They are fetched ahead of it, and the latest are held.
//!
//! Text needs few. Parquet is read in as many places at once as it has columns, so each part that
//! proves to have been dropped too soon makes room for one more.

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    sync::{Mutex, MutexGuard, PoisonError},
};

use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::runtime::Handle;

use crate::{Engine, Kind, Result, files::sha256};

const AHEAD: usize = 3;
/// With the part that is being read, and the one before it.
const HELD_MIN: usize = AHEAD + 2;
const HELD_MAX: usize = 40;

type Fetch = Shared<BoxFuture<'static, Result<Bytes>>>;

#[derive(Clone)]
pub(super) struct Part {
    pub key: String,
    pub sha256: String,
}

pub(super) struct Parts {
    engine: Engine,
    runtime: Handle,
    parts: Vec<Part>,
    recent: Mutex<Recent>,
}

#[derive(Default)]
struct Recent {
    /// By number, the latest first.
    held: VecDeque<(usize, Fetch)>,
    /// Every part that has been fetched, and whether it has been read.
    is_read: BTreeMap<usize, bool>,
    added_room: usize,
}

impl Part {
    pub async fn fetch(&self, engine: &Engine) -> Result<Bytes> {
        let bytes = engine.fetch(&self.key).await?;
        if sha256(&bytes) != self.sha256 {
            return Err(
                Kind::Invalid.because("a part of the upload does not match its SHA-256; send the file again")
            );
        }
        Ok(bytes)
    }
}

impl Parts {
    pub fn new(engine: &Engine, parts: Vec<Part>) -> Self {
        Self { engine: engine.clone(), runtime: Handle::current(), parts, recent: Mutex::default() }
    }

    /// What was read before is no guide to a new file, nor to a second reading of one.
    pub fn start_afresh(&self) {
        let Recent { held, is_read, added_room } = &mut *self.recent();
        (*is_read, *added_room) = (held.iter().map(|(number, _)| (*number, false)).collect(), 0);
    }

    /// Blocks until the part is there.
    pub fn get(&self, number: usize) -> io::Result<Bytes> {
        let mut recent = self.recent();
        let was_read = recent.is_read.insert(number, true) == Some(true);
        let fetch = recent.take(number).unwrap_or_else(|| {
            recent.added_room += usize::from(was_read);
            self.start(number)
        });
        recent.hold(number, fetch.clone());
        for next in (number + 1..self.parts.len()).take(AHEAD) {
            let is_new = !recent.is_read.contains_key(&next);
            recent.is_read.entry(next).or_default();
            if let Some(fetch) = recent.take(next).or_else(|| is_new.then(|| self.start(next))) {
                recent.hold(next, fetch);
            }
        }
        drop(recent);
        self.runtime.block_on(fetch).map_err(io::Error::other)
    }

    fn recent(&self) -> MutexGuard<'_, Recent> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// On a thread of its own, since the reader that waits for it may hold the only processor.
    fn start(&self, number: usize) -> Fetch {
        let (part, engine, runtime) = (self.parts[number].clone(), self.engine.clone(), self.runtime.clone());
        let fetching = self.runtime.spawn_blocking(move || runtime.block_on(part.fetch(&engine)));
        fetching
            .map(|ended| ended.map_err(|error| Kind::Unavailable.because(error.to_string()))?)
            .boxed()
            .shared()
    }
}

impl Recent {
    fn take(&mut self, number: usize) -> Option<Fetch> {
        let place = self.held.iter().position(|(held, _)| *held == number)?;
        self.held.remove(place).map(|(_, fetch)| fetch)
    }

    fn hold(&mut self, number: usize, fetch: Fetch) {
        self.held.push_front((number, fetch));
        self.held.truncate(HELD_MAX.min(HELD_MIN + self.added_room));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    };

    use daybook_storage::intercept::{Call, Verdict};

    use super::*;
    use crate::ledger::tests::Books;

    const PARTS: usize = 100;

    /// How many parts are fetched for a reader that takes them in these orders, and how many it then holds.
    async fn fetched_and_held(readings: Vec<Vec<usize>>) -> (usize, usize) {
        let (books, fetched) = (Books::new().await, Arc::new(AtomicUsize::new(0)));
        let mut parts = Vec::new();
        for key in (0..PARTS).map(|number| number.to_string()) {
            books.engine.store(&key, key.clone().into()).await.unwrap();
            parts.push(Part { sha256: sha256(key.as_bytes()), key });
        }
        let counter = fetched.clone();
        let counted = books.through(move |call: Call| {
            counter.fetch_add(matches!(call, Call::GetObject(_)).into(), Ordering::Relaxed);
            Verdict::Proceed
        });
        let parts = Parts::new(&counted.engine, parts);
        let read = move || {
            for order in readings {
                parts.start_afresh();
                order
                    .into_iter()
                    .for_each(|number| assert_eq!(parts.get(number).unwrap(), number.to_string()));
            }
            parts.recent().held.len()
        };
        let held = tokio::task::spawn_blocking(read).await.unwrap();
        (fetched.load(Ordering::Relaxed), held)
    }

    #[tokio::test]
    async fn each_reading_of_a_text_fetches_each_part_once_and_holds_few() {
        let with_steps_back: Vec<_> =
            (1..PARTS).flat_map(|number| [number - 1, number, number - 1, number]).collect();
        assert_eq!(fetched_and_held(vec![with_steps_back; 2]).await, (2 * PARTS, HELD_MIN));
    }

    #[tokio::test]
    async fn columns_that_are_read_in_turn_do_not_fetch_their_parts_for_each_page() {
        const PAGES_OF_A_PART: usize = 16;
        for (columns, parts_of_a_column) in [(20, 1), (25, 4)] {
            let mut order = Vec::new();
            for row_group in (0..PARTS).step_by(columns * parts_of_a_column) {
                for page in 0..parts_of_a_column * PAGES_OF_A_PART {
                    let first = row_group + page / PAGES_OF_A_PART;
                    order.extend((first..).step_by(parts_of_a_column).take(columns));
                }
            }
            let (fetched, _) = fetched_and_held(vec![order]).await;
            assert!(fetched <= 2 * PARTS, "{columns} columns fetched {fetched} parts");
        }
    }
}
