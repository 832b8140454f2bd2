//! What is kept between runs in a workspace's state folder.

pub(crate) mod format;
pub(crate) mod hidden_index;
mod known_files;
pub(crate) mod own_files;
mod provenance;
mod quarantine;

pub(crate) use known_files::KnownFiles;
pub(crate) use provenance::{Fact, Provenance};
pub use quarantine::{Quarantine, Quarantined};
use stockade_fs::{Context, Result};

/// Does `work` while no other run changes the workspace's lists.
pub(crate) fn locked(state: &std::path::Path, work: impl FnOnce() -> Result<()>) -> Result<()> {
    stockade_fs::state::create_folder(state)?;
    let folder =
        std::fs::File::open(state).and_then(|it| it.lock().map(|()| it)).doing("lock", state)?;
    let done = work();
    drop(folder.unlock());
    done
}
