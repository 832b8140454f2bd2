//! What must never reach the store.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use stockade_fs::{Identity, as_bytes};
use stockade_guard::{Deny, has_credentials, has_secret_name, is_secret_by_name};

use crate::node::Node;
use crate::tool_folders::{Role, git_folder_of, present_role};
use crate::{Reason, paths};

/// What must never reach the store: what a run can't read, and every secret that it can.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    pub(crate) hidden: BTreeSet<PathBuf>,
    pub(crate) globs: Vec<String>,
    /// Each file that is older has been hidden if it is a secret, unless it is among `revealed`.
    surveyed: u64,
    revealed: Vec<Identity>,
    /// The survey has found these to be no secrets, at these ctimes.
    kept: Vec<(Identity, u64)>,
    /// Most runs never need these.
    deny: Arc<OnceLock<Option<Deny>>>,
    linked: Arc<OnceLock<HashSet<u64>>>,
}

impl Secrets {
    /// `hidden` is the absolute paths that a run can't read, and `globs` is [`Scope::deny`](stockade_guard::Scope::deny).
    pub fn new(hidden: impl IntoIterator<Item = PathBuf>, globs: Vec<String>) -> Self {
        Self { hidden: hidden.into_iter().collect(), globs, ..Self::default() }
    }

    /// Says that a survey has just hidden every secret but those that are `revealed`.
    pub fn surveyed(self, revealed: Vec<Identity>, kept: Vec<(Identity, u64)>) -> Self {
        Self { surveyed: stockade_fs::now(), revealed, kept, ..self }
    }

    pub(crate) fn and(&self, other: &Self) -> Self {
        let (hidden, globs) = (self.hidden.union(&other.hidden), [&self.globs[..], &other.globs]);
        let revealed = [&self.revealed[..], &other.revealed].concat();
        let (surveyed, kept) = (self.surveyed, self.kept.clone());
        Self { surveyed, revealed, kept, ..Self::new(hidden.cloned(), globs.concat()) }
    }

    /// Whether a path is hidden. Globs that can't be compiled hide everything.
    pub fn hides(&self, workspace: &Path, path: &Path) -> bool {
        let deny = || self.deny.get_or_init(|| Deny::new(&self.globs, workspace).ok());
        let matches =
            |path| !self.globs.is_empty() && deny().as_ref().is_none_or(|it| it.matches(path));
        let mut inside = path.ancestors().take_while(|above| *above != workspace);
        inside.any(|it| self.hidden.contains(it) || matches(it))
    }

    /// Why the file at this path may not be stored.
    pub(crate) fn forbid(&self, workspace: &Path, name: &[u8], node: &Node) -> Option<Reason> {
        let path = paths::absolute(workspace, name);
        if self.hides(workspace, &path) {
            return Some(Reason::Hidden);
        }
        let is_new = || node.stamp.changed + node.stamp.tick() >= self.surveyed;
        let is_secret = match git_folder_of(name) {
            Some(_) if matches!(paths::last(name), b"config" | b"config.worktree") => {
                has_credentials(&path)
            }
            // A branch may be called `credentials`.
            Some(git) if name[git.len()..].windows(6).any(|it| it == b"/refs/") => false,
            _ => {
                has_secret_name(&path)
                    && is_new()
                    && !self.kept.contains(&(node.stamp.identity(), node.stamp.changed))
                    && present_role(workspace, name, false) < Some(Role::Dependencies)
                    && is_secret_by_name(&path)
            }
        };
        let is_link = || node.links > 1 && self.linked(workspace).contains(&node.stamp.inode);
        (is_secret || self.revealed.contains(&node.stamp.identity()) || is_link())
            .then_some(Reason::Secret)
    }

    /// The inode of each hidden file that has a second name. Hidden folders are searched only in
    /// the workspace, since one outside can be of any size.
    pub fn linked(&self, workspace: &Path) -> &HashSet<u64> {
        self.linked.get_or_init(|| {
            let (mut paths, mut found) =
                (Vec::from_iter(self.hidden.iter().cloned()), HashSet::new());
            while let Some(path) = paths.pop() {
                let Ok(status) = path.symlink_metadata() else { continue };
                if status.is_dir() && as_bytes(&path).starts_with(as_bytes(workspace)) {
                    paths.extend(
                        path.read_dir().into_iter().flatten().flatten().map(|it| it.path()),
                    );
                } else if status.is_file() && status.nlink() > 1 {
                    found.insert(status.ino());
                }
            }
            found
        })
    }
}
