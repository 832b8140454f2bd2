//! The folder in which a session keeps its home and its `/var/tmp`.
//!
//! | Name | Holds |
//! |---|---|
//! | `files/` | Each lasting folder at its path. Commands write here, so no symlink in it is followed |
//! | `given-1` | What Stockade has put there, as it was then |
//! | `pinned/` | A mark for each path that leads to a grant of some sandbox |
//! | `open` | Locked by each process that has the session. Its mtime is the last use |
//! | `sandboxes` | Locked by each sandbox |
//! | `forgotten` | Tells the last of those processes to delete it all |

mod given;
mod set_up;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use stockade_fs::state::{private_folders, remove_tree};
use stockade_fs::{FileLock, Folder};

pub(crate) use self::given::{Given, Layout};
pub use self::set_up::is_pinned;
pub(crate) use self::set_up::{HomeInUse, search_own_programs};

/// Names the cache layer that the sandboxes share, where they have no mounts.
pub(crate) const LAYER: &str = "layer";
const FILES: &str = "files";
const OPEN: &str = "open";
const FORGOTTEN: &str = "forgotten";

type MergeSettings = fn(&Path, [&[u8]; 3]) -> Option<Vec<u8>>;

/// What a home needs done by those who know more than its folders.
#[derive(Clone, Copy)]
pub struct HomeHandlers {
    /// Carries the host's change of a settings file, from the first content to the second, into the
    /// session's own version of it. `None` leaves that as it is.
    pub merge: MergeSettings,
    /// Clears the session's files out of the host's `/var/tmp`, and keeps them if told to.
    pub clear_var_tmp: fn(&Path, bool),
}

/// A session's lasting folders, held by this process. Any number of processes may hold them.
pub struct SessionHome {
    folder: PathBuf,
    root: Folder,
    open: FileLock,
    handlers: HomeHandlers,
}

fn open_lock(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}

impl SessionHome {
    /// Opens the one in `folder`, which is made if it is missing.
    pub fn open(folder: PathBuf, handlers: HomeHandlers) -> io::Result<Arc<Self>> {
        let open = loop {
            private_folders(&folder.join(FILES))?;
            let lock = FileLock::shared(open_lock(&folder.join(OPEN))?)?;
            // It may have been deleted while this waited.
            if lock.metadata()?.nlink() > 0 {
                break lock;
            }
        };
        open.set_modified(SystemTime::now())?;
        let root = Folder::open(&folder.join(FILES))?;
        Ok(Arc::new(Self { folder, root, open, handlers }))
    }

    /// Where it is. The caller may keep files of its own there.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The folder that stands for `/`.
    pub fn root(&self) -> PathBuf {
        self.folder.join(FILES)
    }

    /// When the one in `folder` was last opened or closed.
    pub fn last_used(folder: &Path) -> Option<SystemTime> {
        let found = folder.join(OPEN).metadata().or_else(|_| folder.metadata());
        found.and_then(|it| it.modified()).ok()
    }

    /// Deletes the one in `folder`, unless a process holds it. Says whether it is gone.
    pub fn delete(folder: &Path, handlers: HomeHandlers) -> io::Result<bool> {
        let lock = match open_lock(&folder.join(OPEN)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
            opened => FileLock::try_exclusive(opened?)?,
        };
        lock.map_or(Ok(false), |_lock| remove(folder, handlers).map(|()| true))
    }

    /// Finishes what the last holder of the one in `folder` has left undone, if that was killed.
    pub fn tidy(folder: &Path, handlers: HomeHandlers) {
        if let Ok(Some(_lock)) = File::open(folder.join(OPEN)).and_then(FileLock::try_exclusive) {
            after_last_holder(folder, handlers);
        }
    }

    /// Has the last process that holds the one in `folder` delete it.
    pub fn delete_when_closed(folder: &Path) -> io::Result<()> {
        match fs::write(folder.join(FORGOTTEN), "") {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            written => written,
        }
    }
}

/// The lock goes last, so that nobody opens what is half gone.
fn remove(folder: &Path, handlers: HomeHandlers) -> io::Result<()> {
    (handlers.clear_var_tmp)(folder, false);
    for path in stockade_fs::children(folder).iter().filter(|it| !it.ends_with(OPEN)) {
        fs::remove_file(path).or_else(|_| remove_tree(path))?;
    }
    fs::remove_file(folder.join(OPEN)).map(|()| drop(fs::remove_dir(folder)))
}

impl AsFd for SessionHome {
    /// The folder that stands for `/`.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }
}

impl Drop for SessionHome {
    fn drop(&mut self) {
        let _ = self.open.set_modified(SystemTime::now());
        if self.open.try_lock().is_ok() {
            after_last_holder(&self.folder, self.handlers);
        }
    }
}

/// What fails here is left for `gc`.
fn after_last_holder(folder: &Path, handlers: HomeHandlers) {
    match folder.join(FORGOTTEN).exists() {
        true => drop(remove(folder, handlers)),
        false => (handlers.clear_var_tmp)(folder, true),
    }
}
