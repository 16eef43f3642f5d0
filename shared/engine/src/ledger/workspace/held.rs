//! Small objects that wait in this process: in memory, and then in a scratch file.
//!
//! A large file for a thousand tenants is staged as thousands of small segments, which are merged before
//! the commit. Stored, each would cost a sync, and then a deletion.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
};

use bytes::Bytes;
use daybook_storage::clamp;

const OBJECT_BYTES_MAX: usize = 4 << 20;
const MEMORY_BYTES_MAX: usize = 96 << 20;
/// The folder of temporary files may itself be in memory.
const SCRATCH_BYTES_MAX: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Held {
    places: BTreeMap<String, Place>,
    memory_bytes: usize,
    scratch: Option<File>,
    scratch_bytes: u64,
}

enum Place {
    Memory(Bytes),
    Scratch(Range<u64>),
}

impl Held {
    /// Whether it found room for them.
    pub fn put(&mut self, key: &str, bytes: &Bytes) -> bool {
        let place = match bytes.len() {
            size if size > OBJECT_BYTES_MAX => None,
            size if self.memory_bytes + size <= MEMORY_BYTES_MAX => {
                self.memory_bytes += size;
                Some(Place::Memory(bytes.clone()))
            }
            size if self.scratch_bytes + size as u64 <= SCRATCH_BYTES_MAX => self.write(bytes).ok(),
            _ => None,
        };
        place.map(|place| self.places.insert(key.to_owned(), place)).is_some()
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<Place> {
        let file = match &mut self.scratch {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let start = file.seek(SeekFrom::Start(self.scratch_bytes))?;
        file.write_all(bytes)?;
        self.scratch_bytes += bytes.len() as u64;
        Ok(Place::Scratch(start..self.scratch_bytes))
    }

    /// As much of the range as the object has, if it is here.
    pub fn get(&self, key: &str, range: Range<u64>) -> io::Result<Option<Bytes>> {
        match (self.places.get(key), self.scratch.as_ref()) {
            (Some(Place::Memory(bytes)), _) => Ok(Some(bytes.slice(clamp(range, bytes.len())))),
            (Some(Place::Scratch(whole)), Some(mut file)) => {
                let part = clamp(range, (whole.end - whole.start) as usize);
                let mut bytes = vec![0; part.len()];
                file.seek(SeekFrom::Start(whole.start + part.start as u64))?;
                file.read_exact(&mut bytes)?;
                Ok(Some(bytes.into()))
            }
            _ => Ok(None),
        }
    }

    pub fn remove(&mut self, key: &str) {
        if let Some(Place::Memory(bytes)) = self.places.remove(key) {
            self.memory_bytes -= bytes.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_memory_has_no_room_for_comes_back_from_the_scratch_file() {
        let mut held = Held { memory_bytes: MEMORY_BYTES_MAX - 5, ..Held::default() };
        let objects = [("a", "first"), ("b", "second"), ("c", "third")];
        for (key, text) in objects {
            assert!(held.put(key, &text.into()));
            assert_eq!(held.get("b", 2..99).unwrap(), (key > "a").then(|| "cond".into()));
        }
        assert_eq!(held.scratch_bytes, 11);
        for (key, text) in objects {
            assert_eq!(held.get(key, 0..u64::MAX).unwrap().unwrap(), text);
            held.remove(key);
            assert_eq!(held.get(key, 0..u64::MAX).unwrap(), None);
        }
        held.scratch_bytes = SCRATCH_BYTES_MAX;
        assert!(held.put("d", &"small".into()) && !held.put("e", &"more".into()));
    }
}
