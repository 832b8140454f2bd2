//! What runs or a fork changed, file by file, and its undoing.

use std::fs::File;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use stockade_fs::{as_bytes, as_path};
use stockade_history::{ChangeKind, ListedChange};

use super::ControlClient;
use super::diff_lines::FileDiff;
use crate::history::{Requester, ShownChanges};
use crate::timeline::Activity;
use crate::{Change, Compare, Decider, Error, Sandbox, Undo, Undone};

/// So many files are listed at once.
const PART: usize = 50;

/// A run, all runs since a checkpoint, or else a fork's changes.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct ChangeSet {
    /// Their workspace.
    pub workspace: String,
    /// With a run or a checkpoint, the fork that has it.
    pub fork: Option<String>,
    /// A run's or a step's id.
    pub run: Option<String>,
    /// A checkpoint's name.
    pub since: Option<String>,
}

/// A [`ChangeSet`], opened.
pub struct ChangeSetView(ShownChanges);

/// A part of a list of changes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChangeList {
    /// Deletions and source files come first.
    pub files: Vec<ChangedPath>,
    /// How many the whole list has that were deleted, renamed, modified and created.
    pub counts: [usize; 4],
}

/// One line of a [`ChangeList`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChangedPath {
    /// Of a rename, that of the new path.
    #[serde(flatten)]
    pub change: Change,
    /// The old path.
    pub renamed_from: Option<String>,
    /// Names its paths exactly, which need not be UTF-8.
    pub key: String,
}

/// How to undo a [`ChangeSet`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct UndoOptions {
    /// Only the file with this key.
    pub key: Option<String>,
    /// As in [`Undo`].
    pub force: bool,
    /// As in [`Undo`].
    pub partial: bool,
    /// As in [`Undo`].
    pub dry_run: bool,
}

impl ChangedPath {
    pub(super) fn of(ListedChange { change, renamed_from }: &ListedChange) -> Self {
        let paths =
            Vec::from_iter(renamed_from.iter().chain([&change.path]).map(|it| as_bytes(it)));
        Self {
            change: Change::of(change),
            renamed_from: renamed_from.as_ref().map(|it| it.to_string_lossy().into()),
            key: BASE64.encode(paths.join(&0)),
        }
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &String> {
        self.renamed_from.iter().chain([&self.change.path])
    }
}

/// Sorted, as edits are.
fn paths_of(key: &str) -> Result<Vec<PathBuf>, Error> {
    let bytes = BASE64.decode(key).map_err(|_| Error::invalid(format!("{key:?} names no file")))?;
    let mut paths = Vec::from_iter(bytes.split(|&byte| byte == 0));
    paths.sort_unstable();
    Ok(paths.into_iter().map(|path| as_path(path).into()).collect())
}

impl ChangeSetView {
    /// From `offset` on, the changes whose paths have `filter` in them. `folder` is the key of one
    /// that is summed up, to list what is in it.
    pub fn list(
        &self,
        folder: Option<&str>,
        filter: &str,
        offset: usize,
    ) -> Result<ChangeList, Error> {
        let folder = folder.map(paths_of).transpose()?.and_then(|mut paths| paths.pop());
        let (mut all, filter) = (self.0.span().listing(folder.as_deref()), filter.to_lowercase());
        let fits = |path: &PathBuf| path.to_string_lossy().to_lowercase().contains(&filter);
        all.retain(|it| fits(&it.change.path) || it.renamed_from.iter().any(fits));
        let mut counts = [0; 4];
        for listed in &all {
            counts[match listed.change.kind {
                _ if listed.renamed_from.is_some() => 1,
                ChangeKind::Deleted => 0,
                ChangeKind::Modified => 2,
                ChangeKind::Created => 3,
            }] += 1;
        }
        Ok(ChangeList {
            files: all.iter().skip(offset).take(PART).map(ChangedPath::of).collect(),
            counts,
        })
    }

    /// One file's lines, from `offset` on.
    pub fn diff(&self, key: &str, offset: usize) -> Result<FileDiff, Error> {
        let diff = self.0.span().diff_of(&paths_of(key)?, &|path| self.0.hides(path));
        Ok(FileDiff::parse(&diff.text, offset))
    }

    /// How a file in conflict is now in the real tree, against how the changes left it. For a
    /// fork, the real tree is the old side.
    pub fn conflict(&self, path: &Path, offset: usize) -> FileDiff {
        let diff = self.0.span().diff_with_present(path, self.0.is_fork(), &|it| self.0.hides(it));
        FileDiff::parse(&diff.text, offset)
    }

    /// A file as it was left.
    pub fn open(&self, path: &str) -> Result<File, Error> {
        self.0.open(path)
    }

    /// The same, or else as it is now, for a picture or a style sheet that a document names.
    pub fn open_referenced(&self, path: &str) -> Result<File, Error> {
        self.0.span().open_or_present(path, &|path| self.0.hides(path)).map_err(Error::history)
    }
}

impl ControlClient {
    fn sandbox_of(&self, set: &ChangeSet) -> Result<Sandbox, Error> {
        Ok(set.fork.iter().fold(self.sandbox(&set.workspace)?, Sandbox::fork))
    }

    /// It shows nothing that the policy hides now.
    pub fn changes(&self, set: &ChangeSet) -> Result<ChangeSetView, Error> {
        let sandbox = self.sandbox_of(set)?;
        let of_runs = |compare| ShownChanges::of_runs(&sandbox, &compare, Requester::User);
        Ok(ChangeSetView(match (&set.run, &set.since, &set.fork) {
            (Some(run), ..) => of_runs(Compare::run(run)),
            (_, Some(name), _) => of_runs(Compare::since(name)),
            (.., Some(fork)) => sandbox.fork_changes(fork),
            _ => Err(Error::invalid("name a `run`, a checkpoint as `since`, or a `fork`")),
        }?))
    }

    /// [`Sandbox::undo`], which then also shows on the timeline that has the reverted run.
    pub fn undo(&self, set: &ChangeSet, options: &UndoOptions) -> Result<Undone, Error> {
        let undo = set.run.as_ref().map(Undo::run).or(set.since.as_ref().map(Undo::to));
        let undo =
            undo.ok_or_else(|| Error::invalid("name a `run`, or a checkpoint as `since`"))?;
        let UndoOptions { key, force, partial, dry_run } = options;
        let paths = key.as_deref().map(paths_of).transpose()?.into_iter().flatten();
        let undo = paths.fold(undo, Undo::path).force(*force).partial(*partial).dry_run(*dry_run);
        let undone = self.sandbox_of(set)?.undo_by(&undo, Decider::Console)?;
        // The files are back, whatever becomes of the note.
        if let Some(activity) = Activity::of_undo(&undone)
            && let Ok(Some(owner)) = self.database.owner_of(&undone.undoes)
        {
            let _ = self.database.add(&owner, activity);
        }
        Ok(undone)
    }
}
