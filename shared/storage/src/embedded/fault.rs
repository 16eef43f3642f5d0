//! What can go wrong with a folder, in words that say what to do about it.

use std::{io, path::Path};

use rusqlite::{ErrorCode, ffi};

use super::{QUEUE_FILE, files::parent};
use crate::Error;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it was written by a newer release of Daybook (store format {0}); upgrade Daybook to open it")]
    Newer(u32),
    #[error("its writer has stopped")]
    Stopped,
    #[error("there is none")]
    Absent,
    #[error("it has objects, but its daybook.sqlite is missing or empty")]
    Lost,
}

impl Fault {
    fn code(&self) -> Option<ErrorCode> {
        if let Self::Sqlite(error) = self { error.sqlite_error_code() } else { None }
    }

    fn is_lack_of_room(&self) -> bool {
        match self {
            // The second is what SQLite makes of a full disk as it opens a database.
            Self::Sqlite(error) => error.sqlite_error().is_some_and(|error| {
                error.code == ErrorCode::DiskFull || error.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE
            }),
            Self::Io(error) => {
                matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
            }
            _ => false,
        }
    }

    pub(super) fn is_damage(&self) -> bool {
        matches!(self, Self::Lost)
            || matches!(self.code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
    }
}

pub(super) type Outcome<T> = Result<T, Fault>;

/// `path` is that of one of the folder's databases.
pub(super) fn explain(path: &Path, fault: &Fault) -> Error {
    let folder = parent(path).display();
    match fault.code() {
        _ if fault.is_lack_of_room() => {
            Error::Failed(format!("the disk that holds {folder} is full; free some space and try again"))
        }
        Some(ErrorCode::DatabaseBusy) => {
            Error::Busy(format!("another process is keeping the store in {folder} locked; try again"))
        }
        _ if fault.is_damage() && path.ends_with(QUEUE_FILE) => Error::Failed(format!(
            "the queue in {folder} is damaged ({fault}); stop Daybook and delete {QUEUE_FILE}*, which loses nothing"
        )),
        _ if fault.is_damage() => {
            Error::Failed(format!("the store in {folder} is damaged ({fault}); restore it from a backup"))
        }
        _ => Error::Failed(format!("cannot use the store in {folder}: {fault}")),
    }
}
