//! The files under `history/2` in a workspace's state folder. The number is the format's version.
//!
//! | Name | Holds |
//! |---|---|
//! | `open/` | The journal of each step in progress |
//! | `runs/` | The journals of the kept steps, each with its record added |
//! | `files/` | For each step, the copies that are not in its journal |
//! | `scan/` | With no broker, the snapshot of the workspace |
//! | `workspace` | The workspace's path |
//! | `checkpoints` | Their names and times |
//! | `hidden` | What the latest kept run hid |
//! | `added` | How much has been kept since the last collection |
//! | `lock` | Shared while records are read, exclusive while they are dropped |

mod checkpoints;
mod collect;
mod journal;
mod records;

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use stockade_fs::state::list;
use stockade_fs::{Context, FileLock, Result, Shortage, as_bytes, as_path};

pub use self::checkpoints::Checkpoint;
pub(crate) use self::journal::{Abandoned, Journal, MAX_INLINE};
pub(crate) use self::records::{StepHeader, StepRecord};
use crate::Secrets;
use crate::paths::{self, Name};

const FOLDER: &str = "history/2";
pub(crate) const FOLDER_OF_VERSION_1: &str = "history/1";
const WORKSPACE: &str = "workspace";

#[derive(Clone, Debug)]
pub(crate) struct HistoryStore {
    pub path: PathBuf,
    pub workspace: PathBuf,
}

impl HistoryStore {
    /// `state` is the workspace's own folder in the state folder.
    pub fn at(workspace: &Path, state: &Path) -> Self {
        Self { path: state.join(FOLDER), workspace: workspace.into() }
    }

    /// The workspace whose history is in `state`.
    pub fn owner(state: &Path) -> Option<PathBuf> {
        let read = |folder| fs::read(state.join(folder).join(WORKSPACE)).ok();
        Some(as_path(&read(FOLDER).or_else(|| read(FOLDER_OF_VERSION_1))?).into())
    }

    pub fn absolute(&self, name: &[u8]) -> PathBuf {
        paths::absolute(&self.workspace, name)
    }

    pub fn create(&self) -> Result<()> {
        let name = self.path.join(WORKSPACE);
        if name.exists() {
            return Ok(());
        }
        for folder in ["open", "runs", "files"] {
            stockade_fs::state::create_folder(&self.path.join(folder))?;
        }
        stockade_fs::state::save(&name, as_bytes(&self.workspace))
    }

    /// Keeps every record from being dropped.
    pub fn lock_records(&self) -> Result<FileLock> {
        lock(&self.path.join("lock"), FileLock::shared)
    }

    /// `undo` and `diff` are not given a run's options, and must not store or show what those hid.
    pub fn hidden(&self) -> Result<Secrets> {
        let (paths, globs): (Vec<Name>, _) = load(&self.path.join("hidden"))?;
        Ok(Secrets::new(paths.iter().map(|path| as_path(path).into()), globs))
    }

    pub fn set_hidden(&self, secrets: &Secrets) -> Result<()> {
        let is_same = |it: Secrets| (&it.hidden, &it.globs) == (&secrets.hidden, &secrets.globs);
        if self.hidden().is_ok_and(is_same) {
            return Ok(());
        }
        let paths = Vec::from_iter(secrets.hidden.iter().map(|path| as_bytes(path)));
        save(&self.path.join("hidden"), &(paths, &secrets.globs))
    }
}

/// Locks the file at `path` with one of [`FileLock`]'s functions, and makes it if need be.
pub(crate) fn lock<T>(path: &Path, how: fn(File) -> io::Result<T>) -> Result<T> {
    how(open(path)?).doing("lock", path)
}

fn open(path: &Path) -> Result<File> {
    let existing = || File::options().read(true).write(true).open(path);
    let opened = existing().or_else(|_| match create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => existing(),
        created => created,
    });
    opened.doing("open", path)
}

/// A broker's thread has the command's umask, so the mode is set outright.
pub(crate) fn create(path: &Path) -> io::Result<File> {
    let file = File::options()
        .read(true)
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
        .inspect_err(Shortage::note)?;
    file.set_permissions(Permissions::from_mode(0o600)).map(|()| file)
}

/// Gives the default if there is no such file.
pub(crate) fn load<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    stockade_fs::state::load(path, |bytes| postcard::from_bytes(bytes).ok())
}

pub(crate) fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_stdvec(value).map_err(io::Error::other).doing("write", path)?;
    stockade_fs::state::save(path, &bytes)?;
    fs::set_permissions(path, Permissions::from_mode(0o600)).doing("write", path)
}

/// Removes a file or a folder of the store, if it is there.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.doing("remove", path),
    }
}

/// The free and the total bytes of the disk that has `path`. `None` if it has no limit.
pub(crate) fn disk(path: &Path) -> Option<(u64, u64)> {
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
    Some((disk.f_bavail.saturating_mul(disk.f_frsize), disk.f_blocks.saturating_mul(disk.f_frsize)))
}

/// Whether a disk can spare `kept` bytes for the history, when `free` are left beside them.
pub(crate) fn can_spare((free, total): (u64, u64), kept: u64) -> bool {
    free >= (total / 20).min(1 << 30) || free / 4 >= kept.max(1)
}
