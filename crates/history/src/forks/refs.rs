//! The branches and tags that a fork has moved or made.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use stockade_fs::{as_bytes, as_path};
use stockade_guard::Refs;

use super::stack::Stack;
use crate::paths::{self, Name};

/// The most that is read of a file that lists refs.
const MAX_BYTES: u64 = 64 << 20;

/// The refs that hold a person's work. Those of remotes can be fetched again.
const CARRIED: [&str; 3] = ["refs/heads/", "refs/tags/", "refs/stash"];

/// A ref that points elsewhere in a fork than it did in the real tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefUpdate {
    /// The real tree's folder that has the refs and the objects.
    pub git_folder: PathBuf,
    /// Such as `refs/heads/main`, or `HEAD` for a commit on no branch.
    pub name: String,
    /// Whether the fork began with it.
    pub existed: bool,
    /// What it points at, in hex.
    pub id: String,
}

/// The nearest folder above `name` that has a repository's objects and refs.
pub(super) fn repository_of<'a>(stack: &Stack, name: &'a [u8]) -> Option<&'a [u8]> {
    let has =
        |folder, leaf| stack.find(&paths::join(folder, leaf)).is_ok_and(|it| it.path.is_some());
    paths::above(name).rev().find(|folder| has(folder, b"objects") && has(folder, b"HEAD"))
}

impl RefUpdate {
    /// Those between two states of a fork, in which git's files of these `names` differ.
    pub(super) fn all(stacks: [&Stack; 2], names: impl Iterator<Item = Name>) -> Vec<Self> {
        let mut changed = BTreeMap::<Name, BTreeSet<Name>>::new();
        let may_hold_ref = |name: &Name| {
            let is_part =
                |part: &[u8]| matches!(part, b"refs" | b"reftable" | b"packed-refs" | b"HEAD");
            name.split(|&byte| byte == b'/').any(is_part)
        };
        for name in names.filter(may_hold_ref) {
            if let Some(folder) = repository_of(stacks[1], &name) {
                changed.entry(folder.into()).or_default().insert(name[folder.len() + 1..].into());
            }
        }
        changed.into_iter().flat_map(|(folder, files)| Self::of(stacks, &folder, files)).collect()
    }

    fn of(stacks: [&Stack; 2], folder: &[u8], files: BTreeSet<Name>) -> Vec<Self> {
        let [before, after] = stacks.map(|stack| {
            Refs::new(move |file: &Path| {
                stack.read(&paths::join(folder, as_bytes(file)), MAX_BYTES)
            })
        });
        let is_carried = |name: &Name| {
            CARRIED.iter().any(|start| name.starts_with(start.as_bytes()))
                || name == b"HEAD"
                || name.starts_with(b"worktrees/")
                    && paths::above(name).count() == 2
                    && name.ends_with(b"/HEAD")
        };
        let mut names = files;
        names.extend(after.listed_unlike(&before));
        let update = |name: Name| {
            let (old, id) = (before.get(&name), after.get(&name)?);
            let name = if name.starts_with(b"refs/") { &name[..] } else { b"HEAD" };
            (old.as_ref() != Some(&id)).then(|| Self {
                git_folder: as_path(folder).into(),
                name: String::from_utf8_lossy(name).into(),
                existed: old.is_some(),
                id,
            })
        };
        names.into_iter().filter(is_carried).filter_map(update).collect()
    }
}
