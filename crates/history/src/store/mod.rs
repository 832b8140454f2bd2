//! The files under `history/1` in a workspace's state folder. The number is the format's version.
//!
//! | Name | Holds |
//! |---|---|
//! | `blobs/` | File contents, by BLAKE3 hash |
//! | `runs/` | One file for each kept run |
//! | `slots/` | Each recorder's latest snapshot, and the runs that it has begun |
//! | `workspace` | The workspace's path |
//! | `terms` | What the latest run hid, and its limits |
//! | `activity` | Which recorders have a run going |
//! | `lock` | Shared while blobs are added or read, exclusive while they are collected |

mod activity;
mod blobs;
mod codec;
mod collect;
mod runs;
mod slot;
mod terms;

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub(super) use activity::Activity;
pub(super) use collect::Garbage;
pub use runs::{History, Run};
use rustix::io::Errno;
pub(super) use slot::{Begun, Slot};
use stockade_fs::{Context, Result, as_bytes};
pub(super) use terms::Terms;

const FOLDER: &str = "history/1";
const WORKSPACE: &str = "workspace";

/// With less free than this, the record of a run might not fit.
const LEAST_FREE: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub(super) struct Store {
    pub path: PathBuf,
}

/// A locked file.
pub(super) struct Lock(File);

impl Store {
    pub fn at(state: &Path) -> Self {
        Self { path: state.join(FOLDER) }
    }

    pub fn create(&self, workspace: &Path) -> Result<()> {
        for name in ["blobs", "runs", "slots"] {
            stockade_fs::state::create_folder(&self.path.join(name))?;
        }
        let name = self.path.join(WORKSPACE);
        if name.exists() { Ok(()) } else { stockade_fs::state::save(&name, as_bytes(workspace)) }
    }

    /// Keeps every blob from being collected.
    pub fn hold(&self) -> Result<Lock> {
        let path = self.path.join("lock");
        let file = open(&path)?;
        file.lock_shared().doing("lock", &path)?;
        Ok(Lock(file))
    }

    pub fn require_room(&self) -> Result<()> {
        let disk = rustix::fs::statvfs(&self.path).doing("measure", &self.path)?;
        let free = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
        // A file system with no limit reports no blocks at all.
        let is_full = disk.f_blocks > 0 && free.saturating_mul(disk.f_frsize) < LEAST_FREE;
        if is_full { Err(Errno::NOSPC).doing("record a run in", &self.path) } else { Ok(()) }
    }
}

impl Lock {
    /// Gives `None` if somebody else has it.
    fn exclusive(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(std::fs::TryLockError::WouldBlock) => Ok(None),
            Err(std::fs::TryLockError::Error(error)) => Err(error).doing("lock", path),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a process cloned meanwhile shares the lock.
        drop(self.0.unlock());
    }
}

fn open(path: &Path) -> Result<File> {
    OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
        .doing("open", path)
}

/// The paths in a folder of the store, which may not exist yet.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    match std::fs::read_dir(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .doing("list", folder),
    }
}
