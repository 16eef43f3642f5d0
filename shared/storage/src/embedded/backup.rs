//! Copying a folder while processes work on it, and verifying its database.
//!
//! The copy is one snapshot of the database, with the files that it lists. Files never change, so
//! the only hazard is one that is deleted before it has been copied. Then a later snapshot is
//! taken, which costs only the files that are new.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    path::{Path, PathBuf},
};

use rusqlite::Connection;

use super::{
    RECORDS_FILE,
    database::{Durability, connect, known_format, open_writer},
    fault::{self, Fault, Outcome},
    files::{Files, create_folder, parent, sync_folder},
    records_schema,
};
use crate::{Error, Result};

const SNAPSHOTS_MAX: usize = 100;
const FAULTS_SHOWN_MAX: u32 = 20;

/// The size of each object that is a file.
type Listed = BTreeMap<String, usize>;

/// Copies the store in `folder` to `target`, which must not exist, and appears only when whole.
///
/// The queue is left out, since the tick wakes workers for whatever is due.
pub fn back_up(folder: &Path, target: &Path) -> Result<()> {
    if target.symlink_metadata().is_ok() {
        return Err(Error::Invalid(format!("{} exists, and a backup replaces nothing", target.display())));
    }
    let source = Source::open(folder).map_err(blaming(folder))?;
    let target = &std::path::absolute(target).map_err(blaming(target))?;
    let unfinished = fs::create_dir_all(parent(target))
        .and_then(|()| tempfile::Builder::new().prefix("unfinished-backup-").tempdir_in(parent(target)))
        .map_err(blaming(target))?;
    let mut copy = Copy::begin(unfinished.path().join("store"), &source, target).map_err(blaming(target))?;
    // Most files are copied before any snapshot, as the source's log grows while one is open.
    let mut absent = copy.add_files(&source.listed(&copy.connection)?)?;
    for _ in 0..SNAPSHOTS_MAX {
        source.wait_for_deletions()?;
        copy.connection.execute_batch("BEGIN").map_err(blaming(target))?;
        let listed = source.listed(&copy.connection)?;
        let absent_before = std::mem::replace(&mut absent, copy.add_files(&listed)?);
        // A file that stays listed without being there is garbage from a crash, or else damage.
        if absent.is_subset(&absent_before) {
            let finished = copy.finish(&listed);
            return finished.map_err(|fault| blaming(if fault.is_damage() { folder } else { target })(fault));
        }
        copy.connection.execute_batch("ROLLBACK").map_err(blaming(target))?;
    }
    Err(Error::Busy("files keep being deleted before they can be copied; try again".to_owned()))
}

/// What SQLite finds wrong with the pages and indexes of the folder's database.
pub fn database_faults(folder: &Path) -> Result<Vec<String>> {
    let find = || -> Outcome<Vec<String>> {
        let connection = Source::open(folder)?.connection;
        let mut check = connection.prepare(&format!("PRAGMA integrity_check({FAULTS_SHOWN_MAX})"))?;
        let lines = check.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()?;
        Ok(lines.into_iter().filter(|line| line != "ok").collect())
    };
    find().map_err(blaming(folder))
}

/// Refuses a folder that holds no store, where opening it would make an empty one.
pub fn require_store(folder: &Path) -> Result<()> {
    Source::open(folder).map(drop).map_err(blaming(folder))
}

fn blaming<Cause: Into<Fault>>(folder: &Path) -> impl Fn(Cause) -> Error {
    move |cause| fault::explain(&folder.join(RECORDS_FILE), &cause.into())
}

struct Source<'a> {
    folder: &'a Path,
    connection: Connection,
    files: Files,
}

impl<'a> Source<'a> {
    fn open(folder: &'a Path) -> Outcome<Self> {
        let path = folder.join(RECORDS_FILE);
        let connection = if path.exists() { connect(&path)? } else { return Err(Fault::Absent) };
        if known_format(&connection)? == 0 {
            return Err(Fault::Absent);
        }
        Ok(Self { folder, connection, files: Files::open(folder)? })
    }

    fn listed(&self, attached: &Connection) -> Result<Listed> {
        let list = || -> rusqlite::Result<Listed> {
            let mut select =
                attached.prepare("SELECT CAST(key AS TEXT), size FROM source.objects WHERE body IS NULL")?;
            select.query_map([], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as usize)))?.collect()
        };
        list().map_err(blaming(self.folder))
    }

    /// A file and then its row go under the write lock.
    fn wait_for_deletions(&self) -> Result<()> {
        self.connection.execute_batch("BEGIN IMMEDIATE; ROLLBACK").map_err(blaming(self.folder))
    }
}

struct Copy<'a> {
    source: &'a Source<'a>,
    target: &'a Path,
    /// Where it is until it is whole.
    folder: PathBuf,
    /// With the source's database attached.
    connection: Connection,
    files: Files,
    copied: BTreeSet<String>,
}

impl<'a> Copy<'a> {
    fn begin(folder: PathBuf, source: &'a Source, target: &'a Path) -> Outcome<Self> {
        create_folder(&folder)?;
        let connection = open_writer(&folder.join(RECORDS_FILE), &records_schema(), Durability::Unsynced)?;
        // A log would double the space that it takes, and an unfinished copy is never used.
        connection.execute_batch("PRAGMA journal_mode = OFF")?;
        let path = std::path::absolute(source.folder.join(RECORDS_FILE))?;
        connection.execute("ATTACH CAST(? AS TEXT) AS source", [path.as_os_str().as_encoded_bytes()])?;
        let files = Files::open(&folder)?;
        Ok(Self { source, target, folder, connection, files, copied: BTreeSet::new() })
    }

    /// Gives the keys of those that the source lacks.
    fn add_files(&mut self, listed: &Listed) -> Result<BTreeSet<String>> {
        let mut absent = BTreeSet::new();
        for (key, size) in listed {
            if self.copied.contains(key) {
                continue;
            }
            match self.source.files.read(key, 0..*size, Vec::new()).map_err(blaming(self.source.folder))? {
                None => absent.insert(key.clone()),
                Some(bytes) => {
                    let staged = self.files.stage(key, &bytes);
                    staged.and_then(|staged| self.files.place(key, staged)).map_err(blaming(self.target))?;
                    self.copied.insert(key.clone())
                }
            };
        }
        Ok(absent)
    }

    /// Copies the rows of the snapshot that is open, which lists these files.
    fn finish(self, listed: &Listed) -> Outcome<()> {
        for key in self.copied.iter().filter(|key| !listed.contains_key(*key)) {
            self.files.remove(key)?;
        }
        self.connection.execute_batch(
            "INSERT INTO main.items SELECT * FROM source.items;
             INSERT INTO main.objects SELECT * FROM source.objects;
             COMMIT; DETACH source; PRAGMA journal_mode = WAL;",
        )?;
        self.connection.close().map_err(|(_, error)| error)?;
        File::options().write(true).open(self.folder.join(RECORDS_FILE))?.sync_all()?;
        sync_folder(&self.folder)?;
        // If something has taken the name meanwhile, this fails, unless that is an empty folder.
        fs::rename(&self.folder, self.target)?;
        Ok(sync_folder(parent(self.target))?)
    }
}
