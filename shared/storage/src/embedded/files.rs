//! Large objects as plain files, so that other tools can read a ledger's segments where they lie.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};

/// The longest file name that common file systems hold.
const PLAIN_KEY_BYTES_MAX: usize = 255;
/// An incoming file that has not changed for this long was left by a process that died.
const ABANDONED_AFTER: Duration = Duration::from_hours(1);

pub(super) struct Files {
    objects: PathBuf,
    incoming: PathBuf,
    swept: Once,
}

/// Its temporary name is deleted when it is dropped.
pub(super) struct Staged {
    file: TempPath,
    is_linked: bool,
}

impl Files {
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        let folder = std::path::absolute(folder)?;
        let files =
            Self { objects: folder.join("objects"), incoming: folder.join("incoming"), swept: Once::new() };
        if !(files.objects.is_dir() && files.incoming.is_dir()) {
            create_folder(&files.objects)?;
            create_folder(&files.incoming)?;
            sync_folder(&folder)?;
            // Its parent need not be readable.
            let _as_far_as_allowed = sync_folder(parent(&folder));
        }
        Ok(files)
    }

    /// A key is its own path if no file system could confuse it with another, or lead it elsewhere.
    fn path(&self, key: &str) -> PathBuf {
        let is_plain = |name: &str| {
            !name.is_empty()
                && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'='))
        };
        // Only files have an extension, so no key's file is another key's folder.
        let (stem, extension) = key.split_once('.').unwrap_or((key, ""));
        if key.len() <= PLAIN_KEY_BYTES_MAX && stem.split('/').chain(extension.split('.')).all(is_plain) {
            self.objects.join(key)
        } else {
            self.objects.join("~").join(hex::encode(Sha256::digest(key)))
        }
    }

    /// Writes the bytes durably under a temporary name. If the key's path is free, it links them
    /// there too, so that the folders are synced alongside other writers and not under the lock.
    pub(super) fn stage(&self, key: &str, bytes: &[u8]) -> io::Result<Staged> {
        self.swept.call_once(|| self.sweep());
        let mut file = NamedTempFile::new_in(&self.incoming)?;
        file.write_all(bytes)?;
        let path = self.path(key);
        let linked = create_folder(parent(&path)).and_then(|()| fs::hard_link(&file, &path));
        file.as_file().sync_all()?;
        let is_linked = linked.and_then(|()| self.sync_folders_above(&path)).is_ok();
        Ok(Staged { file: file.into_temp_path(), is_linked })
    }

    /// Makes sure that the key's path holds the staged bytes, and not those of a create that never
    /// committed. The caller holds the write lock.
    pub(super) fn place(&self, key: &str, staged: Staged) -> io::Result<()> {
        let path = self.path(key);
        if staged.is_linked && is_same_file(&staged.file, &path) {
            return Ok(());
        }
        // Renaming a file to another of its own names would leave both.
        self.remove(key)?;
        create_folder(parent(&path))?;
        staged.file.persist(&path)?;
        self.sync_folders_above(&path)
    }

    fn sync_folders_above(&self, path: &Path) -> io::Result<()> {
        path.ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(&self.objects))
            .try_for_each(sync_folder)
    }

    /// Appends the range to `bytes`.
    pub(super) fn read(
        &self,
        key: &str,
        range: Range<usize>,
        mut bytes: Vec<u8>,
    ) -> io::Result<Option<Vec<u8>>> {
        let Some(mut file) = unless_absent(File::open(self.path(key)))? else { return Ok(None) };
        file.seek(io::SeekFrom::Start(range.start as u64))?;
        file.take(range.len() as u64).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    /// Also removes the folders that this leaves empty. The caller holds the write lock.
    pub(super) fn remove(&self, key: &str) -> io::Result<()> {
        let path = self.path(key);
        unless_absent(fs::remove_file(&path))?;
        for folder in path.ancestors().skip(1).take_while(|folder| *folder != self.objects) {
            if fs::remove_dir(folder).is_err() {
                break;
            }
        }
        Ok(())
    }

    fn sweep(&self) {
        for entry in fs::read_dir(&self.incoming).into_iter().flatten().flatten() {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|modified| modified.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)) {
                let _next_process_tries_again = fs::remove_file(entry.path());
            }
        }
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

#[cfg(unix)]
fn is_same_file(first: &Path, second: &Path) -> bool {
    let inode = |path| fs::metadata(path).map(|metadata| std::os::unix::fs::MetadataExt::ino(&metadata));
    matches!((inode(first), inode(second)), (Ok(first), Ok(second)) if first == second)
}

#[cfg(not(unix))]
fn is_same_file(_first: &Path, _second: &Path) -> bool {
    false
}

/// Creates the folder and those above it, for their owner alone.
pub(super) fn create_folder(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Windows cannot open a folder, and journals its entries unasked.
pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
