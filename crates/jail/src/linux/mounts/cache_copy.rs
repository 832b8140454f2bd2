//! A cache's copy, which takes the place of an overlay where no upper folder can be had.
//!
//! An overlay keeps its marks in user attributes, which a tmpfs has only from Linux 6.6. It mounts
//! without them, and then gives `EIO` when a folder is removed and `EXDEV` when one is renamed.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{self, Mode};
use rustix::io::Errno;
use stockade_fs::overlay::OPAQUE;
use stockade_fs::state::{disk_bytes, private_folders, remove_tree};
use stockade_fs::{FileKind, Folder, copy};

/// A copy may take one part in so many of the free space.
const SHARE_OF_SPACE: u64 = 4;
/// What it may take of a file system that tells no size, as a ramfs and some FUSE ones do.
const ROOM_IF_UNKNOWN: u64 = 256 << 20;

fn has_user_attributes(file: impl AsFd) -> bool {
    fs::fgetxattr(file, OPAQUE, &mut [0_u8; 0]) != Err(Errno::OPNOTSUPP)
}

/// Whether a tmpfs can hold an overlay's upper folder.
pub fn memory_holds_overlay() -> bool {
    static HOLDS: LazyLock<bool> =
        LazyLock::new(|| stockade_fs::memory_file("probe").map_or(true, has_user_attributes));
    *HOLDS
}

/// Whether the file system of this file can.
pub fn holds_overlay(file: impl AsFd) -> bool {
    let refused = [libc::OVERLAYFS_SUPER_MAGIC, libc::NFS_SUPER_MAGIC, libc::FUSE_SUPER_MAGIC];
    let is_refused = |found: fs::StatFs| refused.iter().any(|&it| it as u64 == found.f_type as u64);
    has_user_attributes(&file) && !fs::fstatfs(file).is_ok_and(is_refused)
}

/// What is to be copied into a layer.
#[derive(Debug)]
pub struct CacheCopy {
    pub cache: PathBuf,
    /// The paths in it that commands may not read. Each becomes an empty file or folder.
    pub hidden: Vec<PathBuf>,
    pub staged: PathBuf,
}

impl CacheCopy {
    /// Makes the folder `to`, whole or not at all. It is empty if the cache has no room there.
    pub fn make(&self, to: &Path) -> io::Result<()> {
        remove_tree(&self.staged)?;
        private_folders(&self.staged)?;
        let space = fs::statvfs(&self.staged)?;
        let room = match space.f_blocks {
            0 => ROOM_IF_UNKNOWN,
            _ => space.f_bavail * space.f_frsize / SHARE_OF_SPACE,
        };
        if disk_bytes(&self.cache) <= room {
            self.fill()?;
        }
        let (folder, name) = Folder::parent_of(to)?;
        Ok(fs::renameat(fs::CWD, &self.staged, folder, name)?)
    }

    fn fill(&self) -> io::Result<()> {
        let mut waiting = vec![(self.cache.clone(), self.staged.clone())];
        while let Some((from, to)) = waiting.pop() {
            let listed = Folder::open(&from).and_then(|it| Ok((it, stockade_fs::list(&from)?)));
            let Some((source, entries)) = if_readable(listed)? else { continue };
            let target = Folder::open(&to)?;
            for (name, kind) in entries {
                let is_hidden = self.hidden.contains(&from.join(&name));
                if kind == FileKind::Folder {
                    fs::mkdirat(&target, &name, Mode::from_raw_mode(0o755))?;
                    waiting.extend((!is_hidden).then(|| (from.join(&name), to.join(&name))));
                } else if is_hidden {
                    target.write_new(&name, b"", 0o600)?;
                } else {
                    if_readable(copy::entry(&source, &name, &target))?;
                }
            }
        }
        Ok(())
    }
}

/// The host may be changing its cache, and another user may own a part of it.
fn if_readable<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{PermissionDenied, StaleNetworkFileHandle};
    match result {
        Err(error) if stockade_fs::is_absent(&error) => Ok(None),
        Err(error) if matches!(error.kind(), PermissionDenied | StaleNetworkFileHandle) => Ok(None),
        other => other.map(Some),
    }
}
