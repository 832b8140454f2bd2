//! Where a workspace keeps its commands' package caches.
//!
//! Each numbered folder is used by one sandbox at a time, since the package managers' own locks
//! are not in it. It holds a `lock`, and `upper/` with a folder and a note for each cache.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use stockade_fs::state::private_folders;

use super::scratch::remove;
use crate::Error;
use crate::layers::Shareable;

/// A layer that no other sandbox uses while this value lives.
#[derive(Debug)]
pub struct Layer {
    upper: PathBuf,
    lock: File,
}

impl Layer {
    /// Takes the first free layer in `layers`, or makes one.
    pub fn take(layers: &Path) -> Result<Self, Error> {
        crate::layers::take(layers, Self::open)
    }

    /// Empties the layers in `layers`, and returns how many are in use and were left alone.
    pub fn clear(layers: &Path) -> Result<usize, Error> {
        crate::layers::clear(layers, Self::open, |layer| remove(&layer.upper))
    }

    fn open(folder: PathBuf) -> io::Result<Option<Self>> {
        private_folders(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            other => Ok(other.map(|()| Some(Self::with_lock(folder, lock)))?),
        }
    }

    /// Where it is noted whether the cache at `path` has been cloned.
    pub(super) fn note(&self, path: &Path) -> PathBuf {
        self.upper.join("notes").join(self.place(path).file_name().unwrap_or_default())
    }

    /// Where the cache at `path` is kept. None lies in another, where a command could plant a link.
    pub(super) fn place(&self, path: &Path) -> PathBuf {
        let flat = path
            .as_os_str()
            .as_encoded_bytes()
            .iter()
            .map(|&byte| if byte == b'/' { b'%' } else { byte });
        let flat: Vec<_> = flat.collect();
        self.upper.join(OsString::from_vec(flat[flat.len().saturating_sub(255)..].into()))
    }
}

impl Shareable for Layer {
    fn with_lock(folder: PathBuf, lock: File) -> Self {
        Self { upper: folder.join("upper"), lock }
    }

    fn parts(&self) -> (&Path, &File) {
        (self.upper.parent().unwrap_or(&self.upper), &self.lock)
    }
}
