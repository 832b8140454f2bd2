//! A command's part of the temporary and cache folders that macOS keeps for each user.
//!
//! Apple's `mktemp`, Foundation and the JVM ask `confstr` for them, and ignore `TMPDIR`. That adds
//! a variable's value to each path, as it does for WebKit's and Chromium's sandboxed processes.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use stockade_fs::state::private_folders;

use super::darwin;

pub const SUFFIX_VARIABLE: &str = "DIRHELPER_USER_DIR_SUFFIX";

/// For the run or the session whose own folder is `owner`.
pub fn suffix(owner: &Path) -> OsString {
    OsString::from_iter([OsStr::new("stockade-"), owner.file_name().unwrap_or_default()])
}

/// Their real paths.
pub fn of(owner: &Path) -> Vec<PathBuf> {
    darwin::user_folders().iter().map(|folder| folder.join(suffix(owner))).collect()
}

pub fn create(owner: &Path) -> io::Result<Vec<PathBuf>> {
    let folders = of(owner);
    folders.iter().try_for_each(|folder| private_folders(folder)).map(|()| folders)
}
