//! Carries a survey from one of a session's sandboxes to the next.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use stockade_fs::lock;
use stockade_fs::watch::{ChangeDetector, Mark};

use super::tree::SurveyTree;

/// No watch tells of a new mount, so after this time every folder is looked at again.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

/// Watches what a session's sandboxes are built from, and keeps their latest survey. While commands
/// come in quick succession, the next looks only at the folders in which something has happened.
#[derive(Debug, Default)]
pub struct SessionWatch {
    /// It covers the surveyed folders, and whatever else its owner adds.
    pub detector: ChangeDetector,
    kept: Mutex<Option<(Vec<SurveyTree>, Checked)>>,
}

/// When a survey was last brought up to date, and when each of its folders was last looked at.
#[derive(Clone, Copy, Debug)]
pub(super) struct Checked(Mark, Instant);

impl SessionWatch {
    /// The kept trees, with those of their watched folders that have changed. `None` if any may have.
    pub(super) fn take(&self) -> (Vec<SurveyTree>, Option<HashSet<PathBuf>>, Checked) {
        let (trees, checked) = lock(&self.kept).take().unzip();
        let checked = checked.filter(|Checked(_, whole)| whole.elapsed() < TRUSTED_FOR);
        let (now, changed) = self.detector.changed_folders(checked.map(|it| it.0));
        let whole = checked.filter(|_| changed.is_some()).map_or_else(Instant::now, |it| it.1);
        (trees.unwrap_or_default(), changed, Checked(now, whole))
    }

    pub(super) fn keep(&self, trees: Vec<SurveyTree>, checked: Checked) {
        *lock(&self.kept) = Some((trees, checked));
    }
}
