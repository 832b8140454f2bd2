//! Shows that a run is in progress in a workspace, by a shared lock on one file.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::{Context, Result};

const NAME: &str = "running";

/// Lasts until it is dropped.
#[derive(Debug)]
pub struct RunLock(File);

impl RunLock {
    /// `state` is the workspace's state folder.
    pub fn acquire(state: &Path) -> Result<Self> {
        let file = crate::state::open_to_append(&state.join(NAME))?;
        file.lock_shared().doing("lock", state).map(|()| Self(file))
    }

    /// Whether any command that can write is running.
    pub fn is_any(state: &Path) -> bool {
        let tried = File::open(state.join(NAME)).map(|file| Self(file).0.try_lock());
        matches!(tried, Ok(Err(TryLockError::WouldBlock)))
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        // Closing is not enough: a process cloned meanwhile shares the lock.
        drop(self.0.unlock());
    }
}
