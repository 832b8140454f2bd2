//! Files in the state folder.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use crate::{Context, Result, unique};

/// Makes a folder that only its owner can enter, and those above it.
pub fn create_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).doing("create", path)
}

/// Replaces a state file in one step. No command can reach the state folder, so plain paths do.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    create_folder(path.parent().unwrap_or(path))?;
    let temporary = path.with_extension(unique());
    let saved = std::fs::write(&temporary, bytes).and_then(|()| std::fs::rename(&temporary, path));
    saved.inspect_err(|_| drop(std::fs::remove_file(&temporary))).doing("write", path)
}

/// Opens a state file to be read and added to, and makes it and its folder if need be.
pub fn open_to_append(path: &Path) -> Result<File> {
    let open = || File::options().read(true).append(true).create(true).mode(0o600).open(path);
    open().or_else(|_| {
        create_folder(path.parent().unwrap_or(path)).and_then(|()| open().doing("open", path))
    })
}
