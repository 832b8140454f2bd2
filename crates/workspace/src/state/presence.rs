//! Shows that a run is in progress in a workspace, by a shared lock on one file.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::Result;
use crate::error::Context;

const NAME: &str = "running";

#[derive(Debug)]
pub(crate) struct Presence(File);

impl Presence {
    pub fn announce(state: &Path) -> Result<Self> {
        let file = super::open_to_append(&state.join(NAME))?;
        file.lock_shared().doing("lock", state).map(|()| Self(file))
    }

    /// Whether any command that can write is running.
    pub fn is_any(state: &Path) -> bool {
        let tried = File::open(state.join(NAME)).map(|file| Self(file).0.try_lock());
        matches!(tried, Ok(Err(TryLockError::WouldBlock)))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        // Closing is not enough: a process cloned meanwhile shares the lock.
        drop(self.0.unlock());
    }
}
