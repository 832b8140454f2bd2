//! A small file or a symlink, held in memory so that it can be compared and put back.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use rustix::fs::{AtFlags, Timespec, Timestamps};
use serde::{Deserialize, Serialize};

use super::{FileKind, Folder, as_bytes, read};

/// Settings, hooks and the files of a skill are smaller than this.
const LIMIT: u64 = 64 << 20;

/// A file or a symlink.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    /// A symlink's are its target.
    pub bytes: Vec<u8>,
    /// A regular file's permission bits. `None` is a symlink.
    pub mode: Option<u32>,
}

impl Content {
    /// What is at `path`.
    pub fn read(path: &Path) -> io::Result<Self> {
        let (parent, name) = Folder::parent_of(path)?;
        let status = parent.status(name)?;
        Ok(match status.kind {
            FileKind::Symlink => {
                Self { bytes: as_bytes(&parent.read_link(name)?).to_vec(), mode: None }
            }
            _ => Self { bytes: read(path, LIMIT)?, mode: Some(status.mode) },
        })
    }

    /// Whether it is a symlink.
    pub fn is_symlink(&self) -> bool {
        self.mode.is_none()
    }

    /// Whether a program would take the two alike. Of the mode, only the execute bit matters.
    pub fn same_as(&self, other: &Self) -> bool {
        self.bytes == other.bytes
            && self.mode.map(|mode| mode & 0o100) == other.mode.map(|mode| mode & 0o100)
    }

    /// Another with the same mode.
    pub fn with_bytes(&self, bytes: Vec<u8>) -> Self {
        Self { bytes, mode: self.mode }
    }

    /// Writes it under a name that must be free.
    pub fn write_new(&self, folder: &Folder, name: &OsStr) -> io::Result<()> {
        match self.mode {
            Some(mode) => folder.write_new(name, &self.bytes, mode),
            None => Ok(rustix::fs::symlinkat(&self.bytes[..], folder, name)?),
        }
    }

    /// Puts this at `path` in one step, as a new file.
    pub fn put(&self, path: &Path) -> io::Result<()> {
        self.put_dated(path, None)
    }

    /// The same, with the time at which it was `modified`.
    pub fn put_dated(&self, path: &Path, modified: Option<Timespec>) -> io::Result<()> {
        let folder = Folder::create(path.parent().unwrap_or(path))?;
        folder.replace(path.file_name().unwrap_or_default(), |temporary| {
            self.write_new(&folder, temporary)?;
            if let Some(time) = modified {
                let times = Timestamps { last_access: time, last_modification: time };
                let _ =
                    rustix::fs::utimensat(&folder, temporary, &times, AtFlags::SYMLINK_NOFOLLOW);
            }
            Ok(())
        })
    }
}
