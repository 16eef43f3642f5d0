//! What can go wrong with a folder, in words that say what to do about it.

use std::{io, path::Path};

use rusqlite::ErrorCode;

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
}

pub(super) type Outcome<T> = Result<T, Fault>;

pub(super) fn explain(folder: &Path, fault: &Fault) -> Error {
    let folder = folder.display();
    let (code, kind) = match fault {
        Fault::Sqlite(error) => (error.sqlite_error_code(), None),
        Fault::Io(error) => (None, Some(error.kind())),
        Fault::Newer(_) | Fault::Stopped => (None, None),
    };
    match (code, kind) {
        (Some(ErrorCode::DiskFull), _)
        | (_, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)) => {
            Error::Failed(format!("the disk that holds {folder} is full; free some space and try again"))
        }
        (Some(ErrorCode::DatabaseBusy), _) => {
            Error::Busy(format!("another process is keeping the store in {folder} locked; try again"))
        }
        (Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase), _) => {
            Error::Failed(format!("the store in {folder} is damaged ({fault}); restore it from a backup"))
        }
        _ => Error::Failed(format!("cannot use the store in {folder}: {fault}")),
    }
}
