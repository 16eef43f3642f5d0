//! An upload's parts for a reader, which is synchronous. They are fetched ahead of it, and the latest are held.
//!
//! Text needs few. Parquet is read in as many places at once as it has columns, so each part that
//! proves to have been dropped too soon makes room for one more.

use std::{
    collections::VecDeque,
    io,
    sync::{Mutex, PoisonError},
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
    /// By number, the latest first. Those for which there is no room are only remembered.
    parts: VecDeque<(usize, Option<Fetch>)>,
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

    /// Blocks until the part is there.
    pub fn get(&self, number: usize) -> io::Result<Bytes> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let known = recent.place_of(number).and_then(|place| recent.parts.remove(place));
        recent.added_room += usize::from(matches!(known, Some((_, None))));
        let fetch = known.and_then(|(_, fetch)| fetch).unwrap_or_else(|| self.start(number));
        recent.add(number, fetch.clone());
        for next in (number + 1..self.parts.len()).take(AHEAD) {
            if recent.place_of(next).is_none() {
                recent.add(next, self.start(next));
            }
        }
        drop(recent);
        self.runtime.block_on(fetch).map_err(io::Error::other)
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
    fn place_of(&self, number: usize) -> Option<usize> {
        self.parts.iter().position(|(known, _)| *known == number)
    }

    fn add(&mut self, number: usize, fetch: Fetch) {
        self.parts.push_front((number, Some(fetch)));
        self.parts.truncate(HELD_MAX);
        self.parts.iter_mut().skip(HELD_MIN + self.added_room).for_each(|(_, fetch)| *fetch = None);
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

    /// How many parts are fetched for a reader that takes them in this order, and how many it then holds.
    async fn fetched_and_held(order: Vec<usize>) -> (usize, usize) {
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
            order.into_iter().for_each(|number| assert_eq!(parts.get(number).unwrap(), number.to_string()));
            parts.recent.lock().unwrap().parts.iter().filter(|(_, fetch)| fetch.is_some()).count()
        };
        let held = tokio::task::spawn_blocking(read).await.unwrap();
        (fetched.load(Ordering::Relaxed), held)
    }

    #[tokio::test]
    async fn text_fetches_each_part_once_and_holds_few() {
        let with_steps_back = (1..PARTS).flat_map(|number| [number - 1, number, number - 1, number]);
        assert_eq!(fetched_and_held(with_steps_back.collect()).await, (PARTS, HELD_MIN));
    }

    #[tokio::test]
    async fn columns_that_are_read_in_turn_do_not_fetch_their_parts_for_each_page() {
        let row_groups = (0..PARTS).step_by(20).flat_map(|first| (first..first + 20).cycle().take(20 * 16));
        let (fetched, held) = fetched_and_held(row_groups.collect()).await;
        assert!(fetched < PARTS * 3 / 2 && held < 30, "{fetched} were fetched, and {held} are held");
    }
}
