//! Where a workspace keeps what its commands write to package caches.
//!
//! Each numbered folder is one layer, used by one sandbox at a time: two overlays can't share an
//! upper folder. It holds `upper/`, with each cache at its absolute path, `work/` for the kernel,
//! and a `lock` that names the boot in which it was written.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::Error;

/// A layer that no other sandbox uses while this value lives.
#[derive(Debug)]
pub struct Layer {
    folder: PathBuf,
    _lock: File,
}

impl Layer {
    /// Takes the first free layer in `layers`, or makes one.
    pub fn take(layers: &Path) -> Result<Self, Error> {
        let mut numbered = (0..).map(|number: u32| Self::open(layers.join(number.to_string())));
        let found =
            numbered.find_map(Result::transpose).unwrap_or(Err(io::ErrorKind::WouldBlock.into()));
        found.map_err(|cause| Error::new(format!("open a cache layer in {layers:?}"), cause))
    }

    /// Empties the layers in `layers`, and returns how many are in use and were left alone.
    pub fn clear(layers: &Path) -> Result<usize, Error> {
        let mut in_use = 0;
        let clear = |folder: PathBuf| Self::open(folder)?.map(|layer| layer.empty()).transpose();
        for entry in fs::read_dir(layers).into_iter().flatten().flatten() {
            let cleared = clear(entry.path())
                .map_err(|cause| Error::new(format!("clear {:?}", entry.path()), cause));
            in_use += usize::from(cleared?.is_none());
        }
        Ok(in_use)
    }

    fn open(folder: PathBuf) -> io::Result<Option<Self>> {
        let open = || {
            File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(folder.join("lock"))
        };
        let mut lock = open().or_else(|_| private_folders(&folder).and_then(|()| open()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            other => other?,
        }
        let (mut written_in, mut boot) = ([0; 36], [0; 36]);
        let _ = lock.read(&mut written_in)?;
        File::open("/proc/sys/kernel/random/boot_id")?.read_exact(&mut boot)?;
        let layer = Self { folder, _lock: lock };
        // A volatile overlay syncs nothing, so after a crash any file in it may be torn. Nothing
        // tells a crash from a clean restart.
        if written_in != boot {
            layer.empty()?;
            layer._lock.write_all_at(&boot, 0)?;
        }
        Ok(Some(layer))
    }

    fn empty(&self) -> io::Result<()> {
        ["upper", "work"].into_iter().try_for_each(|name| remove_tree(&self.folder.join(name)))
    }

    /// The upper folder for a cache. What is in it was written by commands, so a symlink on the
    /// way is refused.
    pub(super) fn upper(&self, cache: &Path) -> Result<PathBuf, Error> {
        let path = self.folder.join("upper").join(cache.strip_prefix("/").unwrap_or(cache));
        make_folders(&path).map_err(|cause| {
            Error::new(format!("prepare the cache layer {path:?}"), cause)
                .remedy("run `stockade cache clear`")
        })?;
        Ok(path)
    }

    /// A work folder, without the mark by which the kernel refuses to reuse a volatile overlay's.
    pub(super) fn work(&self, name: &str) -> Result<PathBuf, Error> {
        let path = self.folder.join("work").join(name);
        let inner = path.join("work");
        let cleared = match fs::set_permissions(&inner, Permissions::from_mode(0o700)) {
            Ok(()) => remove_tree(&inner.join("incompat")),
            Err(_) => private_folders(&path),
        };
        cleared.map_err(|cause| Error::new(format!("prepare the cache layer {path:?}"), cause))?;
        Ok(path)
    }
}

fn private_folders(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn make_folders(path: &Path) -> Result<(), Errno> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    match (
        rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS),
        path.parent(),
    ) {
        (Err(Errno::NOENT), Some(parent)) => {
            make_folders(parent).and_then(|()| rustix::fs::mkdir(path, Mode::RWXU))
        }
        (opened, _) => opened.map(drop),
    }
}

/// Removes a tree that may hold read-only folders, as Go's module cache does.
fn remove_tree(root: &Path) -> io::Result<()> {
    match fs::remove_dir_all(root) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
        other => return other,
    }
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        let entries = fs::read_dir(folder)?.flatten();
        folders.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|e| e.path()),
        );
    }
    fs::remove_dir_all(root)
}
