//! What must never reach the store.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What must never reach the store. Paths are absolute.
#[derive(Clone)]
pub struct Secrets {
    pub(in crate::history) hidden: Arc<BTreeSet<PathBuf>>,
    test: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
}

impl Secrets {
    /// `hidden` is the files and folders that this run can't read. `test` is asked about each file
    /// that is new or has changed, before it is read.
    pub fn new(
        hidden: impl IntoIterator<Item = PathBuf>,
        test: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { hidden: Arc::new(hidden.into_iter().collect()), test: Arc::new(test) }
    }

    pub(in crate::history) fn hides(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.hidden.contains(above))
    }

    pub(super) fn is_secret(&self, path: &Path) -> bool {
        (self.test)(path)
    }
}
