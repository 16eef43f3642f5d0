//! Where a file's bytes come from.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    path::Path,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;

/// Bytes that can be read at any place, and more than once.
pub trait Source: Send + Sync {
    fn name(&self) -> &str;
    fn size(&self) -> u64;
    /// All of the range, which lies within the size.
    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes>;
}

pub struct FileSource {
    name: String,
    size: u64,
    file: Mutex<File>,
}

impl FileSource {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (name, file) = (path.display().to_string(), File::open(path)?);
        match file.metadata()? {
            metadata if metadata.is_file() => Ok(Self { name, size: metadata.len(), file: file.into() }),
            _ => Self::spool(name, file),
        }
    }

    /// Copies what can be read only once, such as standard input, to a temporary file.
    pub fn spool(name: impl Into<String>, mut input: impl Read) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        let size = io::copy(&mut input, &mut file)?;
        Ok(Self { name: name.into(), size, file: file.into() })
    }
}

impl Source for FileSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        let length = range.end - range.start;
        let mut bytes = Vec::with_capacity(length as usize);
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(range.start))?;
        if file.by_ref().take(length).read_to_end(&mut bytes)? as u64 != length {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the file shrank while it was read"));
        }
        Ok(bytes.into())
    }
}

pub struct BytesSource {
    name: String,
    bytes: Bytes,
}

impl BytesSource {
    pub fn new(name: impl Into<String>, bytes: impl Into<Bytes>) -> Self {
        Self { name: name.into(), bytes: bytes.into() }
    }
}

impl Source for BytesSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        Ok(self.bytes.slice(range.start as usize..range.end as usize))
    }
}

/// A source that remembers its own failure, which a library that reads it would pass off as damage.
#[derive(Clone)]
pub(crate) struct Input {
    source: Arc<dyn Source>,
    failure: Arc<OnceLock<String>>,
    reached: Arc<AtomicU64>,
}

impl Input {
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self { source, failure: Arc::default(), reached: Arc::default() }
    }

    pub fn of_bytes(bytes: impl Into<Bytes>) -> Self {
        Self::new(Arc::new(BytesSource::new("", bytes)))
    }

    pub fn name(&self) -> &str {
        self.source.name()
    }

    pub fn size(&self) -> u64 {
        self.source.size()
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.get().cloned()
    }

    /// Where the latest read ended.
    pub fn reached(&self) -> u64 {
        self.reached.load(Ordering::Relaxed)
    }

    /// That many bytes, or fewer at the end.
    pub fn read(&self, start: u64, length: usize) -> io::Result<Bytes> {
        let end = start.saturating_add(length as u64).min(self.size());
        if start >= end {
            return Ok(Bytes::new());
        }
        self.reached.store(end, Ordering::Relaxed);
        self.source.read_at(start..end).inspect_err(|error| _ = self.failure.set(error.to_string()))
    }

    pub fn cursor(&self, position: u64) -> Cursor {
        Cursor { input: self.clone(), position, ahead: Bytes::new() }
    }
}

/// An [`Input`] as a buffered stream.
pub(crate) struct Cursor {
    input: Input,
    position: u64,
    ahead: Bytes,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const READ_AHEAD_BYTES: usize = 64 << 10;
        if self.ahead.is_empty() {
            self.ahead = self.input.read(self.position, buffer.len().max(READ_AHEAD_BYTES))?;
        }
        let length = buffer.len().min(self.ahead.len());
        buffer[..length].copy_from_slice(&self.ahead.split_to(length));
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.input.size().checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        let position = position.ok_or(io::ErrorKind::InvalidInput)?;
        if position != self.position {
            *self = self.input.cursor(position);
        }
        Ok(position)
    }
}
