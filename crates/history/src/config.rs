//! What a run is recorded with.

use std::path::PathBuf;

use crate::node::Edit;
use crate::store::{Journal, Record, Store};
use crate::{Limits, Secrets};

/// What holds for a whole run.
pub(crate) struct Terms {
    pub store: Store,
    pub roots: Vec<PathBuf>,
    pub secrets: Secrets,
    pub limits: Limits,
}

impl Terms {
    pub fn keep(
        &self,
        journal: Journal,
        edits: &[Edit],
        report: &str,
    ) -> stockade_fs::Result<Record> {
        self.store.create()?;
        self.store.set_hidden(&self.secrets)?;
        journal.keep(edits, report, stockade_fs::now())
    }
}
