//! One SQLite file: reads on the caller's thread, and writes committed in groups by one thread.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::fault::{self, Fault, Outcome};
use crate::{Error, FORMAT, Result, lock};

/// Writes in one commit. It bounds how long other processes wait for the lock.
const GROUP_WRITES_MAX: usize = 1024;
const LOCK_PAUSE: Duration = Duration::from_micros(500);
/// At least half a minute.
const LOCK_ATTEMPTS_MAX: i32 = 60_000;
const CHECKPOINT_PAGES: u32 = 4096;
const WRITER_CACHE_KIBIBYTES: i32 = 16 * 1024;

#[derive(Clone, Copy)]
pub(super) enum Durability {
    Synced,
    /// A power cut may undo the last commits, but cannot damage the file.
    Unsynced,
}

pub(super) struct Database {
    path: PathBuf,
    /// No more than the threads that have read at one moment.
    idle_readers: Mutex<Vec<Connection>>,
    /// Each waiting caller holds one place in the channel.
    writes: mpsc::Sender<Box<dyn Write>>,
    /// Its own, and any that it [closes with](Self::closing_with). Last, so that the channel has closed by then.
    writers: Vec<Arc<Joined>>,
}

/// Lets the writer close its connection, which folds the log into the file.
struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        let _already_reported = self.0.take().map(JoinHandle::join);
    }
}

impl Database {
    pub(super) fn open(folder: &Path, name: &str, schema: &str, durability: Durability) -> Result<Self> {
        let path = folder.join(name);
        let start = || -> Outcome<_> {
            let connection = open_writer(&path, schema, durability)?;
            let (writes, waiting) = mpsc::channel();
            let path = path.clone();
            let writer = thread::Builder::new().spawn(move || commit_groups(connection, &waiting, &path))?;
            Ok((writes, Joined(Some(writer))))
        };
        let (writes, writer) = start().map_err(|fault| fault::explain(&path, &fault))?;
        Ok(Self { path, idle_readers: Mutex::default(), writes, writers: vec![Arc::new(writer)] })
    }

    /// If the other is dropped first, the two close at the same time.
    pub(super) fn closing_with(mut self, other: &Self) -> Self {
        self.writers.extend_from_slice(&other.writers);
        self
    }

    pub(super) fn explain(&self, fault: impl Into<Fault>) -> Error {
        fault::explain(&self.path, &fault.into())
    }

    /// Readers wait for no writer, and take less time than moving to another thread would.
    pub(super) fn read<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let idle = lock(&self.idle_readers).pop();
        let connection = idle.map_or_else(|| connect(&self.path), Ok).map_err(|error| self.explain(error))?;
        let outcome = read(&connection);
        lock(&self.idle_readers).push(connection);
        outcome.map_err(|error| self.explain(error))
    }

    /// Makes the change under the folder's write lock, in one commit with whatever else is waiting.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        let write = Pending { change: Some(change), outcome: Err(Fault::Stopped), reply };
        self.writes.send(Box::new(write)).map_err(|_| self.explain(Fault::Stopped))?;
        replied.await.map_err(|_| self.explain(Fault::Stopped))?
    }
}

pub(super) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(path)?;
    // SQLite's own handler backs off for so long that a busy process would starve the others.
    connection.busy_handler(Some(|attempts| {
        thread::sleep(LOCK_PAUSE);
        attempts < LOCK_ATTEMPTS_MAX
    }))?;
    Ok(connection)
}

/// 0 for a database that is new.
pub(super) fn known_format(connection: &Connection) -> Outcome<u32> {
    let format = connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?;
    if format > FORMAT { Err(Fault::Newer(format)) } else { Ok(format) }
}

pub(super) fn open_writer(path: &Path, schema: &str, durability: Durability) -> Outcome<Connection> {
    // SQLite does not wait for its locks while a new file changes to WAL.
    let opening = File::create(path.with_file_name("opening.lock"))?;
    opening.lock()?;
    let connection = connect(path)?;
    let format = known_format(&connection)?;
    let synchronous = match durability {
        Durability::Synced => "FULL",
        Durability::Unsynced => "NORMAL",
    };
    connection.execute_batch(&format!(
        "PRAGMA synchronous = {synchronous}; PRAGMA fullfsync = ON;
         PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES}; PRAGMA cache_size = -{WRITER_CACHE_KIBIBYTES};"
    ))?;
    if format < FORMAT {
        connection.execute_batch(&format!(
            "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {schema} PRAGMA user_version = {FORMAT}; COMMIT;"
        ))?;
    }
    Ok(connection)
}

/// A caller's change and its way back, whatever the change returns.
trait Write: Send {
    /// Fails only if SQLite did, which spoils the whole group.
    fn apply(&mut self, connection: &Connection) -> rusqlite::Result<()>;

    fn reply(self: Box<Self>, commit: &Outcome<()>, path: &Path);
}

struct Pending<Change, T> {
    change: Option<Change>,
    outcome: Outcome<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<Change: FnOnce(&Connection) -> Outcome<T> + Send, T: Send> Write for Pending<Change, T> {
    fn apply(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        match self.change.take().map(|change| change(connection)) {
            Some(Err(Fault::Sqlite(error))) => return Err(error),
            Some(outcome) => self.outcome = outcome,
            None => {}
        }
        Ok(())
    }

    fn reply(self: Box<Self>, commit: &Outcome<()>, path: &Path) {
        let result = match commit {
            Ok(()) => self.outcome.map_err(|fault| fault::explain(path, &fault)),
            Err(fault) => Err(fault::explain(path, fault)),
        };
        let _caller_may_have_left = self.reply.send(result);
    }
}

/// Writes that arrive during one sync share the next.
fn commit_groups(mut connection: Connection, waiting: &mpsc::Receiver<Box<dyn Write>>, path: &Path) {
    while let Ok(first) = waiting.recv() {
        let mut group = vec![first];
        let commit = commit_group(&mut connection, &mut group, waiting);
        for write in group {
            write.reply(&commit, path);
        }
    }
}

fn commit_group(
    connection: &mut Connection,
    group: &mut Vec<Box<dyn Write>>,
    waiting: &mpsc::Receiver<Box<dyn Write>>,
) -> Outcome<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // A newer release may have taken the store over since it was opened.
    known_format(&transaction)?;
    let mut applied = 0;
    while let Some(write) = group.get_mut(applied) {
        write.apply(&transaction)?;
        applied += 1;
        group.extend(waiting.try_iter().take(GROUP_WRITES_MAX - group.len()));
    }
    Ok(transaction.commit()?)
}
