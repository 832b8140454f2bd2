//! The calls that only Linux has, and what they come to elsewhere.
#![cfg_attr(not(target_os = "linux"), allow(unused_variables))]

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

#[cfg(target_os = "linux")]
use rustix::fs;

use crate::Folder;

/// Leaves room for one more name below `PATH_MAX`.
pub const MAX_FOLDER_PATH: usize = if cfg!(target_os = "linux") { 3800 } else { 760 };

/// A file that is only in memory. Its `name` shows in `/proc`.
pub fn memory_file(name: &str) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    return Ok(fs::memfd_create(name, fs::MemfdFlags::CLOEXEC)?.into());
    #[cfg(not(target_os = "linux"))]
    Err(io::ErrorKind::Unsupported.into())
}

/// Gives `to` the very blocks of `from`, and tells whether the file system could.
pub fn reflink(from: &File, to: &File) -> bool {
    #[cfg(target_os = "linux")]
    return fs::ioctl_ficlone(to, from).is_ok();
    #[cfg(not(target_os = "linux"))]
    false
}

/// As [`Path::symlink_metadata`], and on Linux also of a path that is too long for one call.
pub fn metadata(path: &Path) -> io::Result<Metadata> {
    match path.symlink_metadata() {
        #[cfg(target_os = "linux")]
        Err(error) if error.kind() == io::ErrorKind::InvalidFilename => {
            let (folder, name) = Folder::parent_of(path)?;
            let flags = fs::OFlags::PATH | fs::OFlags::NOFOLLOW | fs::OFlags::CLOEXEC;
            File::from(fs::openat(folder, name, flags, 0.into())?).metadata()
        }
        found => found,
    }
}

impl Folder {
    /// Makes a FIFO that only its owner can use.
    pub fn make_fifo(&self, name: &OsStr) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        return Ok(fs::mknodat(self, name, fs::FileType::Fifo, 0o600.into(), 0)?);
        #[cfg(not(target_os = "linux"))]
        Err(rustix::io::Errno::NOTSUP.into())
    }
}
