//! Works out what applying a fork changes in the real tree, and carries that out as an undo does.

mod outputs;
mod repositories;
pub mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::mem::take;
use std::path::{Path, PathBuf};

use stockade_fs::{Content, Context, FileKind, FileLock, as_path};

use self::outputs::REBUILT;
use self::text::{Merged, with_merged_mode};
use super::stack::Stack;
use super::{Fork, ForkChanges, RefUpdate};
use crate::node::{Edit, Node, NodeKind};
use crate::paths::{self, Name};
use crate::tool_folders::summed_under;
use crate::undo::{RevertPlan, UndoAction, below};
use crate::{Recording, Result, Summary, store};

/// In a fork's folder, the files that have been merged and are yet to be put in place.
const MERGED: &str = "merged";
const APPLYING: &str = "applying";

const SAME_LINES: &str = "both changed the same lines";
const SECRET: &str = "a secret stays as it is in the real tree";

/// What the real tree's policy says of a fork's changes.
pub trait MergeRules {
    /// Why `path` may not become a `kind`, or with none be removed.
    fn refuses(&self, path: &Path, kind: Option<FileKind>) -> Option<String>;

    /// Why a new git folder may not have something at `rest`. `content` gives `None` for a folder.
    fn refuses_in_repository(
        &self,
        at: (&Path, &Path),
        is_regular: bool,
        content: &dyn Fn() -> io::Result<Option<Content>>,
    ) -> Option<String>;

    /// Whether git ignores a path.
    fn is_ignored(&self, path: &Path) -> bool;
}

/// A fork whose turn it is. No other of the workspace is made, applied or dropped meanwhile.
pub struct Applying {
    fork: Fork,
    turn: FileLock,
}

/// What applying a fork would do. Dropping it changes nothing.
pub struct Merge {
    /// The refs to move or make, once the files are in place.
    pub refs: Vec<RefUpdate>,
    /// The git folders that it makes.
    pub new_repositories: Vec<PathBuf>,
    fork: Fork,
    changes: ForkChanges,
    now: Stack,
    plan: RevertPlan,
    /// Each with what happened there.
    conflicts: BTreeMap<Name, &'static str>,
    left_out: BTreeMap<Name, String>,
    /// Those of both that stay unapplied.
    skipped: BTreeSet<Name>,
    is_tracked: Box<dyn FnMut(&Path) -> bool>,
    _turn: FileLock,
}

impl Fork {
    /// Waits for its turn.
    pub fn begin_apply(mut self) -> Result<Applying> {
        Ok(Applying { turn: self.lock()?, fork: self })
    }
}

impl Applying {
    /// The run in which an earlier apply stopped halfway, unless that has been undone.
    pub fn unfinished(&self) -> Result<Option<String>> {
        let Fork { folder, forks, record, .. } = &self.fork;
        let run: Option<String> = store::load(&folder.join(APPLYING))?;
        let Some(run) = run.filter(|run| record.applied.iter().all(|it| it.run != *run)) else {
            return Ok(None);
        };
        forks.history.recover()?;
        let undoes_it = |it: &crate::Run| !it.interrupted && it.undoes.contains(&run);
        let is_undone = forks.history.undone()?.contains(&run)
            && forks.history.runs()?.any(|it| undoes_it(&it));
        Ok((forks.history.find(Some(&run)).is_ok() && !is_undone).then_some(run))
    }

    /// With `markers`, text in conflict is planned with both sides in it.
    pub fn merge(self, rules: &dyn MergeRules, markers: bool) -> Result<Merge> {
        let Self { mut fork, turn } = self;
        fork.freeze()?;
        let now = fork.frozen_stack();
        let mut changes = fork.changes_in(&now)?;
        let (new_repositories, plan, conflicts, left_out, skipped) = Default::default();
        let refs = take(&mut changes.refs);
        let mut merge = Merge {
            refs,
            new_repositories,
            fork,
            is_tracked: Box::new(stockade_guard::tracked_files()),
            changes,
            now,
            plan,
            conflicts,
            left_out,
            skipped,
            _turn: turn,
        };
        for name in take(&mut merge.changes.secrets) {
            merge.left_out.insert(name, SECRET.into());
        }
        for edit in merge.changes.span.edits.clone() {
            merge.plan_path(&edit, rules, markers)?;
        }
        merge.plan_repositories(rules)?;
        merge.leave_rebuilt_folders();
        merge.plan_folders()?;
        merge.date_outputs();
        Ok(merge)
    }
}

fn kind_of(node: &Node) -> FileKind {
    match node.kind {
        NodeKind::Folder => FileKind::Folder,
        NodeKind::File(_) => FileKind::File,
        NodeKind::Symlink(_) => FileKind::Symlink,
        NodeKind::Fifo | NodeKind::Special => FileKind::Other,
    }
}

impl Merge {
    fn path(&self, name: &[u8]) -> PathBuf {
        self.changes.span.absolute(name)
    }

    /// What the real tree has.
    fn ours(&self, name: &[u8]) -> Result<Option<Node>> {
        let path = self.path(name);
        Ok(Node::look_confined(&path).doing("read", &path)?)
    }

    fn skip(&mut self, name: &[u8], reason: impl Into<String>) {
        self.left_out.insert(name.into(), reason.into());
        self.skipped.insert(self.fork.absolute(name));
    }

    /// The real tree keeps its own.
    fn conflict(&mut self, name: &[u8], what: &'static str) {
        self.plan.actions.remove(name);
        self.conflicts.insert(name.into(), what);
        self.skipped.insert(self.fork.absolute(name));
    }

    fn plan_path(&mut self, edit: &Edit, rules: &dyn MergeRules, markers: bool) -> Result<()> {
        let Edit { path: name, before: base, after: theirs, .. } = edit;
        // It comes before any look at the content, which may be a secret's.
        if let Some(rule) = rules.refuses(&self.path(name), theirs.as_ref().map(kind_of)) {
            self.skip(name, rule);
            return Ok(());
        }
        let ours = self.ours(name)?;
        let is_ours = |other: &Option<Node>| {
            self.changes.span.contents.is_alike(name, ours.as_ref(), other.as_ref())
        };
        let (is_same, is_untouched) = (is_ours(theirs), is_ours(base));
        let file = theirs.iter().chain(&ours).find(|it| it.is_file());
        // A side that has put a folder in a file's place, or the reverse, has removed what was there.
        let replaces =
            |node: &Node| base.as_ref().is_some_and(|it| it.is_folder() != node.is_folder());
        let wanted = match (&ours, theirs) {
            _ if is_same => return Ok(()),
            _ if is_untouched => theirs.clone(),
            (Some(own), Some(theirs)) if own.is_folder() && theirs.is_folder() => {
                Some(with_merged_mode(own.clone(), (base.as_ref(), own, theirs)))
            }
            // Whatever the user has added to it keeps it there.
            (Some(own), None) if own.is_folder() && edit.is_folder() => None,
            (None, Some(theirs)) if replaces(theirs) => Some(theirs.clone()),
            (Some(own), None) if replaces(own) => return Ok(()),
            _ if file.is_some_and(|file| self.is_output(name, file, rules)) => {
                self.left_out.insert(name.clone(), REBUILT.into());
                return Ok(());
            }
            (Some(own), Some(theirs)) if own.is_file() && theirs.is_file() => {
                let base = base.as_ref().filter(|it| it.is_file());
                match self.merge_files(name, (base, own, theirs))? {
                    Merged::Clean(file) => Some(file),
                    Merged::Marked(file) if markers => {
                        self.conflicts.insert(name.clone(), SAME_LINES);
                        Some(file)
                    }
                    Merged::Marked(_) => {
                        self.conflict(name, SAME_LINES);
                        return Ok(());
                    }
                    Merged::Impossible => {
                        self.conflict(name, "both changed it, and it can't be merged as text");
                        return Ok(());
                    }
                }
            }
            sides => {
                let what = match sides {
                    (None, _) => "the real tree removed or moved it, and the fork changed it",
                    (_, None) => "the fork removed or moved it, and the real tree changed it",
                    _ => "both changed it, and it is no regular file on one side",
                };
                self.conflict(name, what);
                return Ok(());
            }
        };
        if !self.changes.span.contents.is_alike(name, ours.as_ref(), wanted.as_ref()) {
            self.plan.actions.insert(name.clone(), UndoAction::new(ours, wanted));
        }
        Ok(())
    }

    /// Makes the folders that new files need, and keeps those that are not left empty.
    fn plan_folders(&mut self) -> Result<()> {
        for name in Vec::from_iter(self.plan.actions.keys().rev().cloned()) {
            let action = &self.plan.actions[&name];
            if !action.has_folder() || action.wants_folder() {
                continue;
            }
            let (path, is_replaced) = (self.path(&name), action.wanted.is_some());
            let entries = stockade_fs::list(&path).doing("read", &path)?;
            let is_emptied = entries.iter().all(|(leaf, _)| {
                let inner = self.plan.actions.get(&paths::join(&name, leaf.as_encoded_bytes()));
                inner.is_some_and(|it| it.wanted.is_none())
            });
            match (is_emptied, is_replaced) {
                (true, _) => {}
                (false, true) => self.conflict(
                    &name,
                    "the fork replaced this folder, and the real tree added to it",
                ),
                (false, false) => _ = self.plan.actions.remove(&name),
            }
        }
        let new = self.plan.actions.iter().filter(|(_, it)| it.now.is_none());
        let holders = new.flat_map(|(name, _)| paths::above(name).map(Name::from));
        for folder in BTreeSet::from_iter(holders) {
            let is_there = self.plan.actions.get(&folder).map(UndoAction::wants_folder);
            let is_needed = below(&self.plan.actions, &folder).next().is_some();
            if is_needed && is_there != Some(true) {
                self.plan_holder(folder)?;
            }
        }
        Ok(())
    }

    /// The user may have removed or replaced the folder that the fork has added to.
    fn plan_holder(&mut self, folder: Name) -> Result<()> {
        let (ours, whole) = (self.ours(&folder)?, self.fork.absolute(&folder));
        if ours.as_ref().is_some_and(Node::is_folder) {
            return Ok(());
        }
        if ours.is_none() && !self.skipped.contains(&whole) {
            let kept = self.now.find(&whole)?.path.unwrap_or_default();
            let theirs = Node::look(&kept).doing("read", &kept)?;
            self.plan.actions.insert(folder, UndoAction::new(None, theirs));
            return Ok(());
        }
        for name in Vec::from_iter(below(&self.plan.actions, &folder).map(|it| it.0.clone())) {
            self.plan.actions.remove(&name);
            self.skipped.insert(self.fork.absolute(&name));
        }
        if !self.left_out.contains_key(&folder) {
            self.conflict(&folder, "the real tree replaced this folder, and the fork added to it");
        }
        Ok(())
    }

    /// The paths that both sides have changed in ways that can't be merged, and how.
    pub fn conflicts(&self) -> Vec<(PathBuf, &'static str)> {
        self.conflicts.iter().map(|(name, what)| (as_path(name).into(), *what)).collect()
    }

    /// What else stays as it is in the real tree, and why. A summed-up folder stands for its files.
    pub fn left_out(&self) -> Vec<(PathBuf, String)> {
        let summed = self.left_out.iter().map(|(name, why)| {
            let folder = summed_under(name, false).filter(|_| why == REBUILT);
            (as_path(folder.unwrap_or(name)).to_owned(), why.clone())
        });
        let unmarked = self.conflicts.iter().filter(|(_, what)| **what != SAME_LINES);
        let unmarked = unmarked.map(|(name, what)| (as_path(name).into(), what.to_string()));
        Vec::from_iter(BTreeSet::from_iter(summed.chain(unmarked)))
    }

    /// What it would change of the files.
    pub fn summary(&self) -> Summary {
        self.plan.summary()
    }

    /// The paths at which it puts something, from the workspace.
    pub fn written(&self) -> Vec<PathBuf> {
        let written = self.plan.actions.iter().filter(|(_, action)| action.wanted.is_some());
        written.map(|(name, _)| as_path(name).into()).collect()
    }

    /// Call it before the run of this id changes anything.
    pub fn start(&self, run: &str) -> Result<()> {
        Ok(store::save(&self.fork.folder.join(APPLYING), &Some(run))?)
    }

    /// Changes the files. Each is first made under a temporary name, so that most failures change
    /// nothing.
    pub fn write(&self, recording: &Recording) -> Result<()> {
        Ok(crate::undo::apply(&self.plan, &self.changes.span.contents, recording)?)
    }

    /// Notes that the commits of this git folder did not all arrive.
    pub fn skip_commits(&mut self, git_folder: &Path) {
        let name = stockade_fs::as_bytes(git_folder);
        let outermost = self.changes.git_files.keys().find(|it| paths::is_within(name, it));
        self.skipped.extend(outermost.cloned());
    }

    /// Notes that the run of this id has applied it, so that the next apply starts from here.
    pub fn finish(mut self, run: &str) -> Result<()> {
        let (skipped, earlier) = (take(&mut self.skipped), take(&mut self.changes.applied));
        self.fork.note_applied((run, skipped), earlier)?;
        let path = self.fork.folder.join(APPLYING);
        Ok(std::fs::remove_file(&path).doing("remove", &path)?)
    }
}

impl Drop for Merge {
    fn drop(&mut self) {
        drop(stockade_fs::state::remove_tree(&self.fork.folder.join(MERGED)));
    }
}
