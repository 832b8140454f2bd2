//! File access that a hostile, changing tree can't redirect or stall.
//!
//! Outside [`state`], no function here reads or writes through a symlink in any component, and none
//! blocks on a FIFO or a device.

#![cfg(unix)]
#![forbid(unsafe_code)]

pub mod aliases;
mod checked_path;
mod content;
pub mod copy;
mod error;
mod folder;
mod inputs;
mod locks;
mod movable;
pub mod overlay;
mod platform;
mod pool;
pub mod remote;
mod resolve;
mod shortage;
mod stamp;
pub mod state;
mod status;
mod tasks;
pub mod watch;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use checked_path::OpenFolder;
pub use checked_path::{CheckedPath, Staged, must_be_regular};
pub use content::Content;
pub use error::{Context, Error, Result};
pub use folder::{Folder, Listing, TEMPORARY, Unlocked, unique};
pub use inputs::Inputs;
pub use locks::{FileLock, RunLock};
pub use platform::{MAX_FOLDER_PATH, memory_file, metadata, reflink};
pub use pool::{map_chunks, work_off};
pub use resolve::{Route, resolve, resolve_from};
use rustix::fs::{CWD, OFlags};
use rustix::io::Errno;
pub use shortage::Shortage;
pub use stamp::{Stamp, booted, changed_at, earliest_ctime, now};
pub use status::{FileInfo, FileKind, Identity, Status};
pub use tasks::TaskQueue;
pub use watch::close_later;

/// What is at `path`.
pub fn status(path: &Path) -> io::Result<Status> {
    let (parent, name) = Folder::parent_of(path)?;
    parent.status(name)
}

/// Which file is at `path`.
pub fn identity(path: &Path) -> io::Result<Identity> {
    status(path).map(|status| status.identity)
}

/// The names in the folder at `path`.
pub fn list(path: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
    let mut entries = Vec::new();
    Listing::open(path)?.each(|name, kind| entries.push((name.to_owned(), kind)))?;
    Ok(entries)
}

/// The paths in `folder`. There are none if it can't be listed.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    list(folder).unwrap_or_default().into_iter().map(|(name, _)| folder.join(name)).collect()
}

/// Calls `visit` with all that is below a folder, by its path from there, until it says not to go
/// in. What can't be listed is passed over.
pub fn walk(top: &Path, mut visit: impl FnMut(&[u8], FileKind) -> bool) {
    let mut pending = vec![PathBuf::new()];
    while let Some(folder) = pending.pop() {
        for (name, kind) in list(&top.join(&folder)).unwrap_or_default() {
            let path = folder.join(name);
            if visit(as_bytes(&path), kind) && kind == FileKind::Folder {
                pending.push(path);
            }
        }
    }
}

/// The bytes of the regular file at `path`, or an error if there are more than `limit`.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, size) = open(path, OFlags::RDONLY)?;
    if size > limit {
        return Err(Errno::FBIG.into());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(Errno::FBIG.into()) } else { Ok(bytes) }
}

/// Opens a regular file, and gives its size.
pub fn open(path: &Path, access: OFlags) -> io::Result<(File, u64)> {
    Inputs::note(path);
    // Opening a FIFO would wake a program that waits at its other end.
    if path.symlink_metadata().is_ok_and(|it| it.file_type().is_fifo()) {
        return Err(Errno::INVAL.into());
    }
    let file = File::from(folder::open_at(CWD, path, access | OFlags::NONBLOCK | OFlags::NOCTTY)?);
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata.len())) } else { Err(Errno::INVAL.into()) }
}

/// Whether the error says that nothing is at the path, short of following a symlink.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

/// The path with these bytes.
pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The bytes of a path.
pub fn as_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// Locks a mutex, even one whose last holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
