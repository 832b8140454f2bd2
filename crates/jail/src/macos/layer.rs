//! Where a workspace keeps its commands' package caches.
//!
//! Each numbered folder is used by one sandbox at a time, since the package managers' own locks
//! are not in it. It holds a `lock`, and `upper/` with a folder for each cache.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::scratch::{private_folders, remove};
use crate::Error;

/// A layer that no other sandbox uses while this value lives.
#[derive(Debug)]
pub struct Layer {
    upper: PathBuf,
    _lock: File,
}

impl Layer {
    /// Takes the first free layer in `layers`, or makes one.
    pub fn take(layers: &Path) -> Result<Self, Error> {
        let mut numbered = (0..).map(|number: u32| Self::open(&layers.join(number.to_string())));
        let found =
            numbered.find_map(Result::transpose).unwrap_or(Err(io::ErrorKind::WouldBlock.into()));
        found.map_err(|cause| Error::new(format!("open a cache layer in {layers:?}"), cause))
    }

    /// Empties the layers in `layers`, and returns how many are in use and were left alone.
    pub fn clear(layers: &Path) -> Result<usize, Error> {
        let mut in_use = 0;
        for folder in fs::read_dir(layers).into_iter().flatten().flatten().map(|entry| entry.path())
        {
            let cleared =
                Self::open(&folder).and_then(|it| it.map(|layer| remove(&layer.upper)).transpose());
            in_use += usize::from(
                cleared.map_err(|cause| Error::new(format!("clear {folder:?}"), cause))?.is_none(),
            );
        }
        Ok(in_use)
    }

    fn open(folder: &Path) -> io::Result<Option<Self>> {
        private_folders(folder)?;
        let lock = File::create(folder.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            other => Ok(other.map(|()| Some(Self { upper: folder.join("upper"), _lock: lock }))?),
        }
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
