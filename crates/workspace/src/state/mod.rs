//! What is kept between runs in a workspace's state folder.

mod journal;
mod memory;
mod quarantine;
pub(crate) mod record;
pub(crate) mod register;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

pub(crate) use journal::Journal;
pub(crate) use memory::Memory;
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
