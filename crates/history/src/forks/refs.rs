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
const CARRIED: [&str; 3] = ["refs/heads/", "refs/tags/", STASH];
const STASH: &str = "refs/stash";

/// A ref that points elsewhere in a fork than it did in the real tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefUpdate {
    /// The real tree's folder that has the refs and the objects.
    pub git_folder: PathBuf,
    /// Such as `refs/heads/main`, or for a commit on no branch `HEAD` or `worktrees/NAME/HEAD`.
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
        let read = |stack: &Stack, file: &[u8]| stack.read(&paths::join(folder, file), MAX_BYTES);
        // A linked work tree has its own `HEAD`, and with reftables its own tables for that.
        let refs_in = |inner: &[u8]| {
            stacks.map(|stack| {
                let inner = inner.to_vec();
                Refs::new(move |file: &Path| read(stack, &paths::join(&inner, as_bytes(file))))
            })
        };
        let update = |name: &[u8], old: Option<String>, id: Option<String>| {
            let name = String::from_utf8_lossy(name).into();
            let (git_folder, existed) = (as_path(folder).into(), old.is_some());
            id.filter(|id| old.as_ref() != Some(id)).map(|id| Self {
                git_folder,
                name,
                existed,
                id,
            })
        };
        let [before, after] = refs_in(b".");
        let mut names = BTreeSet::from_iter(after.listed_unlike(&before));
        names.extend(files.iter().cloned());
        names
            .retain(|it| it == b"HEAD" || CARRIED.iter().any(|own| it.starts_with(own.as_bytes())));
        let mut all =
            Vec::from_iter(names.iter().filter_map(|it| update(it, before.get(it), after.get(it))));

        let linked = files.iter().filter(|it| it.starts_with(b"worktrees/"));
        for tree in BTreeSet::from_iter(linked.filter_map(|it| paths::above(it).nth(1))) {
            let [old, id] = refs_in(tree).map(|refs| refs.get(b"HEAD"));
            all.extend(update(&paths::join(tree, b"HEAD"), old, id));
        }

        // Only the stash's log has its earlier entries, of which those that were there are the user's.
        let [known, entries] = stacks.map(|stack| {
            let log = read(stack, format!("logs/{STASH}").as_bytes()).unwrap_or_default();
            let log = String::from_utf8_lossy(&log);
            Vec::from_iter(log.lines().filter_map(|line| Some(line.split(' ').nth(1)?.to_owned())))
        });
        if !entries.is_empty() {
            all.retain(|it| it.name != STASH);
            let is_id = |id: &String| id.bytes().all(|it| it.is_ascii_hexdigit());
            let new = entries.into_iter().filter(|id| is_id(id) && !known.contains(id));
            all.extend(new.filter_map(|id| update(STASH.as_bytes(), None, Some(id))));
        }
        all
    }
}
