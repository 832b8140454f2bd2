//! Where a step's record keeps its copies of files.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Where a record has a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Place {
    /// At this offset in its own file.
    Inline(u64),
    /// In a numbered file. Those that a tool can make again are dropped first.
    Separate { number: u32, is_rebuildable: bool },
}

/// Where one step's copies are.
#[derive(Debug, PartialEq)]
pub(crate) struct Location {
    pub journal: PathBuf,
    /// The folders of the others, and of those that tools can make again.
    pub folders: [PathBuf; 2],
}

impl Location {
    /// The journal, and then the folders.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.journal].into_iter().chain(&self.folders).map(PathBuf::as_path)
    }

    pub fn path_of(&self, number: u32, is_rebuildable: bool) -> PathBuf {
        self.folders[usize::from(is_rebuildable)].join(number.to_string())
    }
}
