//! What is kept between runs in a workspace's state folder.

mod memory;
mod presence;
mod provenance;
mod quarantine;
pub(crate) mod record;
pub(crate) mod register;

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

pub(crate) use memory::Memory;
pub(crate) use presence::Presence;
pub(crate) use provenance::{Fact, Provenance};
pub use quarantine::{Quarantine, Quarantined};

use crate::Result;
use crate::confined::unique;
use crate::error::Context;

pub(crate) fn create_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).doing("create", path)
}

/// Replaces a state file in one step. No command can reach the state folder, so plain paths do.
pub(crate) fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    create_folder(path.parent().unwrap_or(path))?;
    let temporary = path.with_extension(unique());
    let saved = std::fs::write(&temporary, bytes).and_then(|()| std::fs::rename(&temporary, path));
    saved.inspect_err(|_| drop(std::fs::remove_file(&temporary))).doing("write", path)
}

/// Opens a state file to be read and added to, and makes it and its folder if need be.
fn open_to_append(path: &Path) -> Result<File> {
    let open = || File::options().read(true).append(true).create(true).mode(0o600).open(path);
    open().or_else(|_| {
        create_folder(path.parent().unwrap_or(path)).and_then(|()| open().doing("open", path))
    })
}
