//! What is kept between runs in a workspace's state folder.

pub(crate) mod format;
pub(crate) mod hidden_index;
mod known_files;
pub(crate) mod own_files;
mod provenance;
mod quarantine;

use std::fs::File;
use std::path::Path;

pub(crate) use known_files::KnownFiles;
pub(crate) use provenance::{Fact, Provenance};
pub use quarantine::{Quarantine, Quarantined};
use stockade_fs::{Context, FileLock, Result};

/// Keeps other runs from changing the workspace's lists.
fn lock_lists(state: &Path) -> Result<FileLock> {
    stockade_fs::state::create_folder(state)?;
    File::open(state).and_then(FileLock::exclusive).doing("lock", state)
}
