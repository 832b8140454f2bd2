//! What a run is recorded with.

use std::path::PathBuf;

use crate::node::Edit;
use crate::store::{HistoryStore, Journal, StepRecord};
use crate::{Limits, Secrets};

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
