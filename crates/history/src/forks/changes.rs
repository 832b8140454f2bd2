//! What a fork has that the real tree has not been given.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use stockade_fs::{Context, as_path};

use super::refs::RefUpdate;
use super::stack::{Shown, Stack};
use super::{Applied, Fork, Record, Storage, relocate};
use crate::contents::Contents;
use crate::node::{Edit, Node};
use crate::paths::{self, Name};
use crate::tool_folders::{Role, git_folder_of, is_built, present_role};
use crate::{Result, Span, Summary};

/// A fork's changes since it was made or last applied.
pub struct ForkChanges {
    /// The branches and tags that it has moved or made.
    pub refs: Vec<RefUpdate>,
    /// Its files, without git's own.
    pub(super) span: Span,
    /// Git's own, by their outermost git folder.
    pub(super) git_files: BTreeMap<Name, Vec<Edit>>,
    /// The secrets that have been moved or removed in it.
    pub(super) secrets: Vec<Name>,
    /// The files that look like secrets, and are not to be shown.
    private: BTreeSet<PathBuf>,
    /// When a source was last written that is as it was all the same.
    pub(super) last_revert: u64,
    /// Those that no undo has taken back.
    pub(super) applied: Vec<Applied>,
}

/// Where two stacks keep what they show at a path.
pub(super) type Differences = BTreeMap<Name, [Option<PathBuf>; 2]>;

pub(super) fn differences(stacks: [&Stack; 2], trees: &[Name]) -> Result<Differences> {
    let (mut pending, mut found) = (Vec::<(Name, [Shown<'_>; 2])>::new(), Differences::new());
    for tree in trees {
        pending.push((tree.clone(), [stacks[0].find(tree)?, stacks[1].find(tree)?]));
    }
    while let Some((name, [before, after])) = pending.pop() {
        for name in before.names_unlike(&after, &name)? {
            let children = [before.child(&name)?, after.child(&name)?];
            pending.push((name, children));
        }
        if before.path != after.path {
            found.insert(name, [before.path, after.path]);
        }
    }
    Ok(found)
}

impl Fork {
    /// It changes nothing, and works while commands are running.
    pub fn changes(&self) -> Result<ForkChanges> {
        let source = self.source();
        let scanned = source.scan(&self.frozen_manifest()?)?;
        self.changes_in(&self.frozen_stack().with_changes(self.live_root(), &scanned))
    }

    pub(super) fn frozen_stack(&self) -> Stack {
        self.forks.layers.stack(&self.record.whole())
    }

    /// `now` has the fork's files.
    pub(super) fn changes_in(&self, now: &Stack) -> Result<ForkChanges> {
        let Record { base, trees, .. } = &self.record;
        let applied = self.still_applied()?;
        let stack_for = |name: &[u8]| {
            let latest = applied.iter().find(|it| !it.skipped.contains(name));
            self.forks.layers.stack(latest.map_or(base, |it| &it.layers))
        };
        let mut found = differences([&stack_for(b""), now], trees)?;
        for name in applied.first().into_iter().flat_map(|it| &it.skipped) {
            let earlier = stack_for(name);
            found.remove(name);
            match self.git_folder_of(&paths::join(name, b"-")).filter(|it| it == name) {
                Some(_) => {
                    found.retain(|other, _| !paths::is_within(other, name));
                    found.extend(differences([&earlier, now], std::slice::from_ref(name))?);
                }
                None => {
                    _ = found.insert(name.clone(), [earlier.find(name)?.path, now.find(name)?.path])
                }
            }
        }
        let mut changes = self.judge(found)?;
        for (folder, edits) in &changes.git_files {
            let stacks = [&stack_for(folder), now];
            changes
                .refs
                .extend(RefUpdate::all(stacks, edits.iter().map(|it| self.absolute(&it.path))));
        }
        Ok(ForkChanges { applied, ..changes })
    }

    /// A record's name for a path as a layer's.
    pub(super) fn absolute(&self, name: &[u8]) -> Name {
        stockade_fs::as_bytes(&self.forks.history.store.absolute(name)).into()
    }

    /// The outermost git folder that an absolute name lies in.
    fn git_folder_of(&self, name: &[u8]) -> Option<Name> {
        let outside = self.record.trees[1..].iter().find(|tree| paths::is_within(name, tree));
        let inside = paths::name_of(self.forks.history.workspace(), as_path(name));
        outside.cloned().or_else(|| Some(self.absolute(git_folder_of(&inside)?)))
    }

    /// Keeps the differences that a user would see, and sorts them by what they are.
    pub(super) fn judge(&self, found: Differences) -> Result<ForkChanges> {
        let store = &self.forks.history.store;
        let (mut contents, mut edits) = (Contents::new(store, &[]), Vec::new());
        let mut git_files = BTreeMap::<Name, Vec<Edit>>::new();
        let (mut secrets, mut private, mut last_revert) = (Vec::new(), BTreeSet::new(), 0);
        for (name, kept) in found {
            let path = paths::name_of(&store.workspace, as_path(&name));
            let mut look = |kept: &Option<PathBuf>| match kept {
                Some(kept) => contents.add_file(kept).doing("read", kept),
                None => Ok(None),
            };
            let (before, after) = (look(&kept[0])?, look(&kept[1])?);
            let is_respelled = |(origin, copy)| {
                self.record.storage == Storage::Copy
                    && relocate::is_respelled((&contents, &path), [origin, copy], &self.root())
            };
            if contents.is_alike(&path, before.as_ref(), after.as_ref())
                || before.as_ref().zip(after.as_ref()).is_some_and(is_respelled)
            {
                let [was, is] = [&before, &after]
                    .map(|it| it.iter().find(|it| it.is_file()).map(|it| it.stamp.modified));
                if was != is && !is_built(&path) && self.git_folder_of(&name).is_none() {
                    last_revert = last_revert.max(is.unwrap_or(0));
                }
                continue;
            }
            let is_folder = [&before, &after].into_iter().flatten().any(Node::is_folder);
            let inner = if is_folder { paths::join(&name, b"-") } else { name.clone() };
            let edit = Edit::new(path.clone(), before, after, 0);
            if let Some(folder) = self.git_folder_of(&inner) {
                git_files.entry(folder).or_default().push(edit);
            } else if kept.iter().flatten().any(|it| stockade_guard::is_stand_in(it)) {
                secrets.push(path);
            } else {
                let is_secret = present_role(&store.workspace, &path, false)
                    < Some(Role::Dependencies)
                    && kept[1].as_deref().is_some_and(stockade_guard::is_secret_by_name);
                private.extend(is_secret.then(|| as_path(&name).to_owned()));
                edits.push(edit);
            }
        }
        edits.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        let span = Span { edits, contents, headers: Vec::new() };
        Ok(ForkChanges {
            refs: Vec::new(),
            span,
            git_files,
            secrets,
            private,
            last_revert,
            applied: Vec::new(),
        })
    }
}

impl ForkChanges {
    /// Its changes to what no tool makes again by itself.
    fn work(&self) -> impl Iterator<Item = &Edit> {
        let role = |edit: &Edit| self.role(&edit.path, edit.is_folder());
        self.span.changed().filter(move |edit| role(edit) != Some(Role::Cache))
    }

    /// The use of the folder that a path lies in, here or in the real tree.
    pub(super) fn role(&self, name: &[u8], is_folder: bool) -> Option<Role> {
        let holds = |it: &[u8]| self.span.edit(it).is_some() || self.span.absolute(it).exists();
        crate::tool_folders::role_of(name, is_folder, holds)
    }

    /// Whether the real tree has all its files as they were before.
    pub(super) fn is_reverted(&self) -> bool {
        let is_as_before = |edit: &Edit| {
            let now = Node::look_confined(&self.span.absolute(&edit.path));
            now.is_ok_and(|now| {
                self.span.contents.is_alike(&edit.path, edit.before.as_ref(), now.as_ref())
            })
        };
        self.work().next().is_some() && self.work().all(is_as_before)
    }

    /// Whether dropping the fork would lose more than caches.
    pub fn has_work(&self) -> bool {
        self.work().next().is_some() || !self.refs.is_empty()
    }

    /// A short list of its files' changes.
    pub fn summary(&self) -> Summary {
        self.span.summary()
    }

    /// Its files' changes.
    pub fn span(&self) -> &Span {
        &self.span
    }

    /// Whether a file looks like a secret, and must not be shown.
    pub fn is_private(&self, path: &Path) -> bool {
        self.private.contains(path)
    }
}
