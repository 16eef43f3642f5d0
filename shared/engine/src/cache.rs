//! What one process remembers of things that never change. Nothing is lost with it.

use std::sync::{Arc, Mutex, PoisonError};

use lru::LruCache;

/// What an entry costs beyond its value.
const ENTRY_BYTES: usize = 512;

pub(crate) struct Cache<T> {
    bytes_max: usize,
    contents: Mutex<Contents<T>>,
}

struct Contents<T> {
    /// Each with its size.
    entries: LruCache<u128, (Arc<T>, usize)>,
    bytes: usize,
}

impl<T> Cache<T> {
    pub fn new(bytes_max: usize) -> Self {
        Self { bytes_max, contents: Mutex::new(Contents { entries: LruCache::unbounded(), bytes: 0 }) }
    }

    pub fn get(&self, key: u128) -> Option<Arc<T>> {
        let mut contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        contents.entries.get(&key).map(|(value, _)| value.clone())
    }

    /// Makes room by forgetting what has gone unused for longest.
    pub fn put(&self, key: u128, value: Arc<T>, bytes: usize) {
        let bytes = bytes + ENTRY_BYTES;
        if bytes > self.bytes_max {
            return;
        }
        let mut contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        contents.bytes += bytes;
        contents.bytes -= contents.entries.put(key, (value, bytes)).map_or(0, |(_, replaced)| replaced);
        while contents.bytes > self.bytes_max
            && let Some((_, (_, freed))) = contents.entries.pop_lru()
        {
            contents.bytes -= freed;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_goes_first() {
        let cache = Cache::new(2 * (ENTRY_BYTES + 10));
        (1..=2).for_each(|key| cache.put(key, Arc::new(key), 10));
        cache.get(1);
        cache.put(3, Arc::new(3), 10);
        cache.put(4, Arc::new(4), 10_000);
        assert_eq!([1, 2, 3, 4].map(|key| cache.get(key).is_some()), [true, false, true, false]);
    }
}
