//! The folder that is one command's own, and is removed whatever the command did to it.

use std::ffi::{CStr, CString};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, openat, renameat, statat, unlinkat};
use rustix::io::Errno;
use stockade_fs::state::private_folders;

use super::{darwin, user_folders};

pub struct Scratch {
    pub path: PathBuf,
    /// Tells other runs that it is in use.
    _lock: File,
}

impl Scratch {
    /// Makes it in `all`, and removes what runs that were killed have left there.
    pub fn create(all: &Path, name: &str) -> io::Result<Self> {
        private_folders(all)?;
        // Nobody may come upon a new folder before it is locked.
        let turn = File::open(all)?;
        turn.lock()?;
        let is_abandoned =
            |path: &PathBuf| File::open(path).map_or(true, |it| it.try_lock().is_ok());
        let others = fs::read_dir(all)?.flatten().map(|entry| entry.path());
        others.filter(is_abandoned).for_each(|path| discard(&path));
        let path = all.join(name);
        DirBuilder::new().mode(0o700).create(&path)?;
        let lock = File::open(&path)?;
        lock.lock()?;
        let scratch = Self { path, _lock: lock };
        private_folders(&scratch.path.join("tmp")).map(|()| scratch)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        discard(&self.path);
    }
}

/// If it fails, the next run tries again.
fn discard(scratch: &Path) {
    remove_user_folders(scratch);
    let _ = remove(scratch);
}

/// What can't be removed is left for macOS, which clears those folders itself.
pub fn remove_user_folders(owner: &Path) {
    user_folders::of(owner).iter().for_each(|folder| drop(remove(folder)));
}

/// Removes a folder however deep, locked or immutable, and follows no symlink in it.
pub fn remove(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let (parent, name) = (File::open(parent)?, CString::new(name.as_encoded_bytes())?);
    let Some(top) = open_or_unlink(parent.as_fd(), &name)? else { return Ok(()) };
    // Folders are moved up to the top, so that depth costs neither stack nor descriptors.
    let (mut pending, mut moved) = (names(top.as_fd())?, 0u64);
    while let Some(name) = pending.pop() {
        let Some(folder) = open_or_unlink(top.as_fd(), &name)? else { continue };
        for inner in names(folder.as_fd())? {
            if open_or_unlink(folder.as_fd(), &inner)?.is_some() {
                let fresh = loop {
                    moved += 1;
                    let fresh = CString::new(moved.to_string())?;
                    if statat(&top, &fresh, AtFlags::SYMLINK_NOFOLLOW).is_err() {
                        break fresh;
                    }
                };
                renameat(&folder, &inner, &top, &fresh)?;
                pending.push(fresh);
            }
        }
        unlinkat(&top, &name, AtFlags::REMOVEDIR)?;
    }
    Ok(unlinkat(&parent, &name, AtFlags::REMOVEDIR)?)
}

/// Removes what is not a folder. A folder is made its owner's to change, and opened.
fn open_or_unlink(parent: BorrowedFd<'_>, name: &CStr) -> io::Result<Option<OwnedFd>> {
    let found = match statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => return Ok(None),
        found => found?,
    };
    if !FileType::from_raw_mode(found.st_mode).is_dir() {
        if unlinkat(parent, name, AtFlags::empty()).is_err() {
            darwin::thaw(parent, name);
            unlinkat(parent, name, AtFlags::empty())?;
        }
        return Ok(None);
    }
    darwin::thaw(parent, name);
    // SAFETY: the name is a C string. If it fails, so may the next call.
    unsafe {
        libc::fchmodat(
            std::os::fd::AsRawFd::as_raw_fd(&parent),
            name.as_ptr(),
            0o700,
            libc::AT_SYMLINK_NOFOLLOW,
        )
    };
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(Some(openat(parent, name, flags, Mode::empty())?))
}

fn names(folder: BorrowedFd<'_>) -> io::Result<Vec<CString>> {
    let all = Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_owned()));
    let mut names = all.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| ![c".", c".."].contains(&name.as_c_str()));
    Ok(names)
}
