//! The folders that a command can reach.

mod dependencies;

use std::path::{Path, PathBuf};

pub(crate) use dependencies::{
    is_installed, is_searched_for_keys, is_tools_folder, may_hold_installed,
};
use stockade_policy::within;

/// Some folders, less the skipped paths inside them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Area {
    pub roots: Vec<PathBuf>,
    pub skip: Vec<PathBuf>,
}

impl Area {
    pub fn contains(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| self.reaches(root, path))
    }

    /// A skipped folder above the root doesn't count: a workspace may lie in `/usr/src`.
    pub fn reaches(&self, root: &Path, path: &Path) -> bool {
        within(path, root)
            && !self.skip.iter().any(|skip| within(path, skip) && !within(root, skip))
    }
}
