//! Names for places in the history.

use serde::{Deserialize, Serialize};
use stockade_fs::{FileLock, Result};

use super::HistoryStore;

/// A name for a place in the history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// As it was given.
    pub name: String,
    /// In nanoseconds since 1970.
    pub time: u64,
    /// A later run has been dropped, so there is no way back to it.
    pub is_lost: bool,
}

impl HistoryStore {
    /// The earliest first.
    pub fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        super::load(&self.path.join("checkpoints"))
    }

    pub fn change_checkpoints<T>(
        &self,
        change: impl FnOnce(&mut Vec<Checkpoint>) -> T,
    ) -> Result<T> {
        let _lock = super::lock(&self.path.join("checkpoints.lock"), FileLock::exclusive)?;
        let mut checkpoints = self.checkpoints()?;
        let result = change(&mut checkpoints);
        super::save(&self.path.join("checkpoints"), &checkpoints).map(|()| result)
    }
}
