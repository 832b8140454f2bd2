//! Reviews what an index or new commits would record at protected paths.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use stockade_fs::{Content, as_bytes, as_path};

use super::JudgeState;
use super::trust::{ids_of, is_mode_of, is_staged, mode_of};
use crate::area::is_installed;
use crate::git::Repository;
use crate::git::store::{self, Commit, CommitGraph, GITLINK, GitEntry, Oid, SYMLINK, TREE};
use crate::protected::{Class, ProtectedPath};
use crate::state::Fact;

/// So many new commits are reviewed before any other ref is read, before the remote is asked, and
/// at most. The last also bounds the search for a command's commits in what a remote has.
const MAX_NEW: [usize; 3] = [8, 64, 10_000];
/// No project is deeper, and it bounds the recursion.
const MAX_DEPTH: usize = 256;
/// Why git may not record something.
pub(super) enum ReviewError {
    /// It has other content for this protected path.
    Untrusted(PathBuf, ProtectedPath),
    /// Objects are missing or too many, so that can't be told.
    Unreadable,
}

impl JudgeState {
    /// Where a checkout would put this entry and the protected path that covers it, if any.
    pub(super) fn recorded_class(
        &self,
        trees: &[PathBuf],
        entry: &GitEntry,
    ) -> Option<(PathBuf, ProtectedPath)> {
        let (relative, mut found) = (as_path(&entry.path), None);
        for tree in trees {
            let item = match self.protected.classify_recorded(tree, relative)? {
                Class::File(item) => item,
                Class::Ancestor(item) if matches!(entry.mode, SYMLINK | GITLINK) => item,
                _ => continue,
            };
            found = found.or(Some((tree.join(relative), item)));
        }
        found
    }

    pub(super) fn refuse_record(&mut self, record: &Path, error: ReviewError) -> io::Error {
        match error {
            ReviewError::Untrusted(path, item) => {
                let rule = format!(
                    "{}: git would record content that is not yours, and that no remote out of commands' reach has",
                    item.rule
                );
                self.log.refuse(&path, &rule, &item.path)
            }
            ReviewError::Unreadable => {
                let rule = "git's refs: its commits can't be checked for protected files";
                self.log.refuse(record, rule, record)
            }
        }
    }

    /// Checks the new entries of a git folder's index.
    pub(super) fn review_staged(
        &mut self,
        git_folder: &Path,
        entries: Vec<GitEntry>,
    ) -> Result<(), ReviewError> {
        let common = crate::protected::Protected::common(git_folder);
        let (trees, mut files) = (self.work_trees(&common), Vec::new());
        let head = store::head(git_folder, &common);
        let head = head.and_then(|id| self.known(&common).history.read_commit(&id)?.tree);
        for entry in entries
            .into_iter()
            .filter(|_| !is_installed(&common.join("HEAD"), &self.protected.area))
        {
            if entry.mode != TREE {
                files.push(entry);
                continue;
            }
            // A sparse index has whole folders.
            let history =
                &mut self.repositories.get_mut(&common).ok_or(ReviewError::Unreadable)?.history;
            let before = head
                .clone()
                .and_then(|it| history.entry(it, as_path(&entry.path), &mut BTreeSet::new()));
            let before = Vec::from_iter(before.map(|(_, id)| id));
            changes(history, (&entry.path, &entry.id), &before, 0, &mut files)?;
        }
        files.iter().try_for_each(|entry| {
            self.review_entry(&common, &trees, entry, true).or_else(|error| {
                self.review_fetched(git_folder, &common).then_some(()).ok_or(error)?;
                self.review_entry(&common, &trees, entry, true)
            })
        })
    }

    fn review_entry(
        &mut self,
        common: &Path,
        trees: &[PathBuf],
        entry: &GitEntry,
        is_commands: bool,
    ) -> Result<(), ReviewError> {
        let Some((path, item)) = self.recorded_class(trees, entry) else {
            return self.review_submodule(common, trees, entry, is_commands);
        };
        let (relative, hash) = (as_path(&entry.path), self.known(common).history.objects.hash);
        let wanted = |mode, id: &Oid| is_mode_of(entry.mode, mode, &item) && *id == entry.id;
        let mut files = trees.iter().map(|tree| tree.join(relative));
        let is_there = files.any(|file| {
            let holds = |it: Content| ids_of(hash, &it).iter().any(|id| wanted(mode_of(&it), id));
            self.protected.classify(&file) != Class::Free && Content::read(&file).is_ok_and(holds)
        });
        let own = self.is_reviewed(common).then_some(common);
        let is_trusted = is_there
            // `git add -N` lists a file with no content.
            || entry.id == hash.of("blob", &[]) && path.exists()
            || own.is_some() && trees.iter().filter_map(|it| Repository::of(it)).any(|it| is_staged(&it.git_folder, common, relative, wanted))
            || self.is_in_history(own, common, relative, wanted)
            // A submodule's commit is judged by the protected paths in that repository.
            || entry.mode == GITLINK
                && Repository::of(&path).is_some_and(|it| it.common != common && self.review(&it.common, &entry.id).is_ok());
        if is_trusted { Ok(()) } else { Err(ReviewError::Untrusted(path, item)) }
    }

    /// `git submodule update` checks out the commit that an entry names, though no ref does. Only
    /// someone else's may name one that has yet to be fetched.
    fn review_submodule(
        &mut self,
        common: &Path,
        trees: &[PathBuf],
        entry: &GitEntry,
        is_commands: bool,
    ) -> Result<(), ReviewError> {
        let relative = as_path(&entry.path);
        let trees = trees.iter().filter(|_| entry.mode == GITLINK);
        for inner in trees.filter_map(|tree| Repository::of(&tree.join(relative))) {
            let is_settled = inner.common == common
                || !is_commands
                    && self.known(&inner.common).history.read_commit(&entry.id).is_none();
            if !is_settled && let Err(error) = self.review(&inner.common, &entry.id) {
                let is_old = self.with_refs(common).has(relative, |_, id| *id == entry.id);
                is_old.then_some(()).ok_or(error)?;
            }
        }
        Ok(())
    }

    /// `git stash -u` would go on to remove the untracked files, and stop halfway at a protected one.
    pub(super) fn admit_stash(&mut self, common: &Path, stash: &Oid) -> io::Result<()> {
        let (trees, mut untracked) = (self.work_trees(common), Vec::new());
        let history = &mut self.known(common).history;
        let third = history.read_commit(stash).and_then(|it| it.parents.into_iter().nth(2));
        if let Some(tree) = third.and_then(|it| history.read_commit(&it)?.tree) {
            drop(changes(history, (b"", &tree), &[], 0, &mut untracked));
        }
        match untracked.iter().find_map(|entry| self.recorded_class(&trees, entry)) {
            Some((path, item)) => Err(self.refuse(&path, &Class::File(item))),
            None => Ok(()),
        }
    }

    /// Checks the commits that a ref at `tip` would add to the repository's history.
    pub(super) fn review(&mut self, common: &Path, tip: &Oid) -> Result<(), ReviewError> {
        if is_installed(&common.join("HEAD"), &self.protected.area) {
            return Ok(());
        }
        let [few, some, max] = MAX_NEW;
        let (mut commits, mut is_whole) = self.new_commits(common, tip, few, false);
        if !is_whole {
            (commits, is_whole) = self.new_commits(common, tip, some, true);
        }
        if !is_whole {
            (commits, is_whole) = self.new_commits(common, tip, max, true);
            drop(self.log.provenance.catch_up());
            if self.remote_has(common, tip) {
                commits.retain(|(id, _)| self.is_authored(id));
                is_whole = true;
            }
        }
        let trees = self.work_trees(common);
        let reviewed =
            commits.iter().try_for_each(|(id, it)| self.review_commit(common, &trees, id, it));
        match reviewed.and(if is_whole { Ok(()) } else { Err(ReviewError::Unreadable) }) {
            // A copy of a repository gets its refs before its objects. Its history is never trusted.
            Err(ReviewError::Unreadable) if self.protected.is_commands(common) => {
                let noted = stockade_fs::status(common)
                    .and_then(|it| self.log.provenance.add(Fact::Unreviewed(it.identity)));
                noted.or(Err(ReviewError::Unreadable))?;
            }
            other => other?,
        }
        for (id, _) in commits.iter().filter(|(id, _)| self.remotes.authored.contains(id)) {
            drop(self.log.provenance.add(Fact::Reviewed(id)));
        }
        self.known(common).history.add([tip.clone()]);
        Ok(())
    }

    /// The first `max` commits under `tip` that are not known, and whether those are all. Unless it
    /// `reads_refs`, some may be old.
    fn new_commits(
        &mut self,
        common: &Path,
        tip: &Oid,
        max: usize,
        reads_refs: bool,
    ) -> (Vec<(Oid, Commit)>, bool) {
        let others = reads_refs.then(|| self.main_besides(common)).flatten();
        let others =
            Vec::from_iter(reads_refs.then(|| common.to_owned()).into_iter().chain(others));
        others.iter().for_each(|other| _ = self.with_refs(other));
        let (mut commits, mut met, mut is_whole) = (Vec::new(), HashSet::new(), true);
        let mut pending = vec![tip.clone()];
        while let Some(id) = pending.pop() {
            let history = &mut self.known(common).history;
            if history.has_seen(&id) || !met.insert(id.clone()) {
                continue;
            }
            let commit = history.read_commit(&id);
            let time = commit.as_ref().map_or(i64::MAX, |commit| commit.time);
            if others.iter().any(|other| self.known(other).history.contains(&id, time)) {
                continue;
            }
            is_whole &= commit.is_some() && commits.len() < max;
            if let Some(commit) = commit.filter(|_| commits.len() < max) {
                pending.extend(commit.parents.iter().cloned());
                commits.push((id, commit));
            }
        }
        (commits, is_whole)
    }

    fn review_commit(
        &mut self,
        common: &Path,
        trees: &[PathBuf],
        id: &Oid,
        commit: &Commit,
    ) -> Result<(), ReviewError> {
        let Some(tree) = &commit.tree else { return Ok(()) };
        let (history, mut entries) = (&mut self.known(common).history, Vec::new());
        let before =
            Vec::from_iter(commit.parents.iter().filter_map(|it| history.read_commit(it)?.tree));
        let reviewed = changes(history, (b"", tree), &before, 0, &mut entries).and_then(|()| {
            let is_commands = self.is_authored(id);
            entries.iter().try_for_each(|it| self.review_entry(common, trees, it, is_commands))
        });
        reviewed.or_else(|error| {
            let is_own = self.log.provenance.catch_up().is_err() || self.is_authored(id);
            if !is_own && self.remote_has(common, id) { Ok(()) } else { Err(error) }
        })
    }
}

/// Adds the files under a tree that none of the trees `before` has.
fn changes(
    history: &mut CommitGraph,
    (folder, tree): (&[u8], &Oid),
    before: &[Oid],
    depth: usize,
    found: &mut Vec<GitEntry>,
) -> Result<(), ReviewError> {
    if before.contains(tree) {
        return Ok(());
    }
    let children =
        history.children(tree).filter(|_| depth < MAX_DEPTH).ok_or(ReviewError::Unreadable)?;
    let earlier =
        BTreeSet::from_iter(before.iter().filter_map(|it| history.children(it)).flatten());
    for child in children.into_iter().filter(|child| !earlier.contains(child)) {
        let path = as_bytes(&as_path(folder).join(as_path(&child.path))).to_vec();
        if child.mode & 0o170000 != TREE {
            found.push(GitEntry { path, ..child });
            continue;
        }
        let from = GitEntry { path: child.path.clone(), mode: 0, id: Vec::new() };
        let named = earlier.range(from..).take_while(|it| it.path == child.path);
        let before = Vec::from_iter(named.filter(|it| it.mode == TREE).map(|it| it.id.clone()));
        changes(history, (&path, &child.id), &before, depth + 1, found)?;
    }
    Ok(())
}
