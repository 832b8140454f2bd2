//! Where a workspace keeps what its commands write to package caches.
//!
//! Each numbered folder is one layer, used by one sandbox at a time: two overlays can't share an
//! upper folder. It holds `upper/`, with each cache at its absolute path, `work/` for the kernel,
//! and a `lock` that names the boot in which it was written.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use stockade_fs::Folder;
use stockade_fs::state::{private_folders, remove_tree};

use super::cache_copy::{CacheCopy, holds_overlay, memory_holds_overlay};
use super::cache_folder::Item;
use crate::Error;
use crate::error::Doing;
use crate::layers::Shareable;

/// In a work folder, what the last overlay left there.
const SPENT: &str = "spent";

/// What must be made in a layer, by its path on the host, before that is used.
#[derive(Debug)]
pub enum LayerStep {
    /// Commands write in upper folders, so a symlink on the way is refused.
    Upper(PathBuf),
    /// A work folder that the kernel will accept.
    Work(PathBuf),
    Put(PathBuf, Item),
    /// It is made once, and kept.
    Copy(PathBuf, CacheCopy),
}

impl LayerStep {
    pub fn apply(&self) -> Result<(), Error> {
        let failed = |path, cause| Error::new(format!("prepare the cache layer {path:?}"), cause);
        match self {
            Self::Upper(path) => make_folders(path)
                .map_err(|errno| failed(path, errno.into()).remedy("run `stockade cache clear`")),
            Self::Work(path) => match set_aside(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => private_folders(path),
                other => other,
            }
            .map_err(|cause| failed(path, cause)),
            Self::Put(path, item) => item.put(path).doing("prepare the cache folder"),
            Self::Copy(path, _) if find_folder(path).is_ok() => Ok(()),
            Self::Copy(path, copy) => {
                Self::Upper(path.parent().unwrap_or(path).into()).apply()?;
                copy.make(path).map_err(|cause| failed(path, cause))
            }
        }
    }
}

pub fn upper_path(layer: &Path, cache: &Path) -> PathBuf {
    layer.join("upper").join(cache.strip_prefix("/").unwrap_or(cache))
}

pub fn work_path(layer: &Path, name: &str) -> PathBuf {
    layer.join("work").join(name)
}

/// A layer that no other sandbox uses while this value lives.
#[derive(Debug)]
pub struct Layer {
    pub(super) folder: PathBuf,
    lock: File,
    is_tidy: AtomicBool,
    /// Whether it is emptied after its one sandbox.
    is_spare: bool,
}

impl Layer {
    /// Takes the first free layer in `layers`, or makes one.
    pub fn take(layers: &Path) -> Result<Self, Error> {
        crate::layers::take(layers, Self::open)
    }

    /// The same for a sandbox that keeps nothing, if its writes can't be held in memory.
    pub fn spare(state: &Path) -> Option<Self> {
        let take = || Self::take(&state.join("spare-layers")).ok();
        let mut layer = (!memory_holds_overlay()).then(take)??;
        layer.is_spare = true;
        layer.empty().ok().map(|()| layer)
    }

    /// Empties the layers in `layers`, and returns how many are in use and were left alone.
    pub fn clear(layers: &Path) -> Result<usize, Error> {
        crate::layers::clear(layers, Self::open, Self::empty)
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
        let layer = Self::with_lock(folder, lock);
        // A volatile overlay syncs nothing, so after a crash any file in it may be torn. Nothing
        // tells a crash from a clean restart.
        if written_in != boot {
            layer.empty()?;
            layer.lock.write_all_at(&boot, 0)?;
        }
        Ok(Some(layer))
    }

    fn empty(&self) -> io::Result<()> {
        ["upper", "work"].into_iter().try_for_each(|name| remove_tree(&self.folder.join(name)))
    }

    pub(super) fn holds_overlay(&self) -> bool {
        holds_overlay(&self.lock)
    }

    /// Whether a command has written to this cache.
    pub(super) fn has(&self, cache: &Path) -> bool {
        find_folder(&upper_path(&self.folder, cache)).is_ok()
    }

    /// What it has in this folder, by the paths that commands use.
    pub(crate) fn folders_in(&self, folder: &Path) -> Vec<PathBuf> {
        let listed = stockade_fs::list(&upper_path(&self.folder, folder)).unwrap_or_default();
        listed.into_iter().map(|(name, _)| folder.join(name)).collect()
    }

    /// Keeps a cache that a command has made among its private files, once no process is left to
    /// change them. It appears in the layer whole or not at all.
    pub(super) fn adopt(&self, made: &Path, cache: &Path) -> io::Result<()> {
        let (staged, upper) = (self.folder.join("work/adopted"), upper_path(&self.folder, cache));
        remove_tree(&staged)?;
        private_folders(&self.folder.join("work"))?;
        copy_tree(made, &staged)?;
        make_folders(upper.parent().unwrap_or(&upper))?;
        fs::rename(staged, upper)
    }

    /// The same for a cache in a session's home folder, which is on the same file system.
    pub(super) fn move_in(&self, made: &Path, cache: &Path) -> io::Result<()> {
        let upper = upper_path(&self.folder, cache);
        make_folders(upper.parent().unwrap_or(&upper))?;
        let ((from, name), (to, new_name)) = (Folder::parent_of(made)?, Folder::parent_of(&upper)?);
        match from.move_to(name, &to, new_name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            moved => moved,
        }
    }

    /// Removes what earlier overlays left in their work folders. That waits for the disk, so call
    /// it while the command runs.
    pub fn tidy(&self) {
        if self.is_tidy.swap(true, Ordering::Relaxed) {
            return;
        }
        for folder in fs::read_dir(self.folder.join("work")).into_iter().flatten().flatten() {
            let _ = remove_spent(&folder.path());
        }
    }

    /// Makes a work folder and an upper one of this name, for a use other than an overlay.
    pub(crate) fn folders(&self, name: &str) -> Result<(PathBuf, PathBuf), Error> {
        let (work, upper) =
            (work_path(&self.folder, name), upper_path(&self.folder, name.as_ref()));
        LayerStep::Work(work.clone()).apply()?;
        LayerStep::Upper(upper.clone()).apply().map(|()| (work, upper))
    }
}

impl Shareable for Layer {
    fn with_lock(folder: PathBuf, lock: File) -> Self {
        Self { folder, lock, is_tidy: false.into(), is_spare: false }
    }

    fn parts(&self) -> (&Path, &File) {
        (&self.folder, &self.lock)
    }
}

impl Drop for Layer {
    fn drop(&mut self) {
        if self.is_spare {
            let _ = self.empty();
        }
        // Closing is not enough: a process cloned meanwhile shares the lock.
        let _ = self.lock.unlock();
    }
}

/// The kernel refuses a work folder that a volatile overlay has used, and is slow to empty any other.
fn set_aside(work: &Path) -> io::Result<()> {
    let rename = || fs::rename(work.join("work"), work.join(SPENT));
    match rename() {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            remove_spent(work).and_then(|()| rename())
        }
        other => other,
    }
}

fn remove_spent(work: &Path) -> io::Result<()> {
    let spent = work.join(SPENT);
    fs::set_permissions(&spent, Permissions::from_mode(0o700))?;
    remove_tree(&spent)
}

fn find_folder(path: &Path) -> Result<(), Errno> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).map(drop)
}

fn make_folders(path: &Path) -> Result<(), Errno> {
    match (find_folder(path), path.parent()) {
        (Err(Errno::NOENT), Some(parent)) => {
            make_folders(parent).and_then(|()| rustix::fs::mkdir(path, Mode::RWXU))
        }
        (found, _) => found,
    }
}

/// Copies folders, files and symlinks. No command may be able to change them meanwhile.
pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let mut waiting = vec![(from.to_owned(), to.to_owned())];
    while let Some((from, to)) = waiting.pop() {
        let found = from.symlink_metadata()?;
        if found.is_dir() {
            fs::DirBuilder::new().mode(found.permissions().mode() | 0o700).create(&to)?;
            for entry in fs::read_dir(&from).into_iter().flatten().flatten() {
                waiting.push((entry.path(), to.join(entry.file_name())));
            }
        } else if found.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(from)?, to)?;
        } else if found.is_file() {
            fs::copy(from, &to).and_then(|_| File::open(to)?.set_modified(found.modified()?))?;
        }
    }
    Ok(())
}
