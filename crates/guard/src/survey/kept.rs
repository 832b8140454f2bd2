//! Carries a survey from one of a session's sandboxes to the next.

use std::sync::Mutex;

use stockade_fs::lock;
use stockade_fs::watch::{ChangeDetector, Mark, TreeChanges};

use super::tree::SurveyTree;

/// Watches what a session's sandboxes are built from, and keeps their latest survey. The next one
/// looks only at the folders in which something has happened.
#[derive(Debug, Default)]
pub struct SessionWatch {
    /// It covers the surveyed folders, and whatever else its owner adds.
    pub detector: ChangeDetector,
    /// With the moment at which it was last brought up to date.
    kept: Mutex<Option<(Vec<SurveyTree>, Mark)>>,
}

impl SessionWatch {
    /// The kept trees, and what has happened in them since.
    pub(super) fn take(&self) -> (Vec<SurveyTree>, TreeChanges) {
        let (trees, checked) = lock(&self.kept).take().unzip();
        (trees.unwrap_or_default(), self.detector.tree_changes(checked))
    }

    pub(super) fn keep(&self, trees: Vec<SurveyTree>, checked: Mark) {
        *lock(&self.kept) = Some((trees, checked));
    }
}
