//! What must never reach the store.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use stockade_guard::{Deny, is_secret_by_name};

/// What must never reach the store, beside every file that is a secret by its name, revealed or not.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    pub(crate) hidden: Arc<BTreeSet<PathBuf>>,
    pub(crate) globs: Arc<Vec<String>>,
    /// Most runs never need the globs compiled.
    deny: Arc<OnceLock<Option<Deny>>>,
}

impl Secrets {
    /// `hidden` is the absolute paths that a run can't read, and `globs` is [`Scope::deny`](stockade_guard::Scope::deny).
    pub fn new(hidden: impl IntoIterator<Item = PathBuf>, globs: Vec<String>) -> Self {
        let hidden = Arc::new(hidden.into_iter().collect());
        Self { hidden, globs: Arc::new(globs), deny: Arc::default() }
    }

    pub(crate) fn and(&self, other: &Self) -> Self {
        let hidden = self.hidden.union(&other.hidden).cloned();
        Self::new(hidden, [&self.globs[..], &other.globs].concat())
    }

    /// Globs that can't be compiled hide everything.
    pub(crate) fn hides(&self, workspace: &Path, path: &Path) -> bool {
        let deny = self.deny.get_or_init(|| Deny::new(&self.globs, workspace).ok());
        let mut inside = path.ancestors().take_while(|above| *above != workspace);
        inside
            .any(|it| self.hidden.contains(it) || deny.as_ref().is_none_or(|deny| deny.matches(it)))
    }
}

/// The device and inode of each hidden file that has a second name. Hidden folders are searched
/// only in the workspace, since one outside can be of any size.
pub(super) fn linked(secrets: &[Secrets], workspace: &Path) -> HashSet<(u64, u64)> {
    let mut paths: Vec<_> = secrets.iter().flat_map(|it| it.hidden.iter().cloned()).collect();
    let mut found = HashSet::new();
    while let Some(path) = paths.pop() {
        let Ok(status) = path.symlink_metadata() else { continue };
        if status.is_dir() && path.starts_with(workspace) {
            paths.extend(path.read_dir().into_iter().flatten().flatten().map(|it| it.path()));
        } else if status.is_file() && status.nlink() > 1 {
            found.insert((status.dev(), status.ino()));
        }
    }
    found
}

/// Whether the next run would hide this file.
pub(super) fn is_secret(path: &Path, relative: &[u8]) -> bool {
    // A branch may be called `credentials`.
    let is_ref = super::folders::git_folder_of(relative)
        .is_some_and(|git| relative[git.len()..].windows(6).any(|name| name == b"/refs/"));
    !is_ref && is_secret_by_name(path)
}
