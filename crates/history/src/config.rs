//! What a run is recorded with.

use std::path::PathBuf;

use crate::Secrets;
use crate::node::Edit;
use crate::store::{HistoryStore, Journal, StepRecord};
/// Bounds on what is kept for one workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How many runs are kept. With `None`, their size and their age decide.
    pub runs: Option<usize>,
    /// The size of the kept runs, in all.
    pub bytes: u64,
    /// A larger file is not copied merely because it is opened for writing.
    pub file_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { runs: None, bytes: 4 << 30, file_bytes: 100 << 20 }
    }
}

/// What holds for a whole run.
pub(crate) struct RunConfig {
    pub store: HistoryStore,
    pub roots: Vec<PathBuf>,
    pub secrets: Secrets,
    pub limits: Limits,
}

impl RunConfig {
    pub fn keep(
        &self,
        journal: Journal,
        edits: &[Edit],
        report: &str,
    ) -> stockade_fs::Result<StepRecord> {
        self.store.create()?;
        self.store.set_hidden(&self.secrets)?;
        journal.keep(edits, report, stockade_fs::now())
    }
}
