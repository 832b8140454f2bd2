//! Where a repository's parts are.

use std::path::{Path, PathBuf};

use stockade_fs::{FileKind, Route, as_path, resolve, resolve_from};

use super::config::Config;

/// The folders in a git folder that git fills. Some people keep whole work trees beside them.
pub(crate) const WRITTEN_BY_GIT: &[&str] = &[
    "info",
    "lfs",
    "logs",
    "modules",
    "objects",
    "rebase-apply",
    "rebase-merge",
    "refs",
    "reftable",
    "rr-cache",
    "sequencer",
    "worktrees",
];

/// Whether git may write in `folder`, which is under `root`. A git folder can have any name, so only
/// the parts below it tell.
pub(crate) fn may_be_written_by_git(folder: &Path, root: &Path) -> bool {
    folder
        .strip_prefix(root)
        .into_iter()
        .flatten()
        .any(|name| WRITTEN_BY_GIT.iter().any(|part| name.eq_ignore_ascii_case(part)))
}

/// The work tree that the canonical path `folder` lies in.
pub fn work_tree_of(folder: &Path) -> Option<PathBuf> {
    let has_head = |tree: &&Path| {
        tree.join(".git").symlink_metadata().is_ok()
            && Repository::of(tree)
                .is_some_and(|found| stockade_fs::status(&found.git_folder.join("HEAD")).is_ok())
    };
    folder.ancestors().find(has_head).map(Path::to_owned)
}

/// What all work trees of a repository have in common: the main one, or a git folder that has none.
/// A `.git` that only claims to be part of a repository gives the work tree itself.
pub fn main_work_tree(work_tree: &Path) -> PathBuf {
    let linked =
        Repository::of(work_tree).filter(|it| it.common != it.git_folder && it.points_back());
    match linked.map(|it| it.common) {
        Some(common) if common.ends_with(".git") => common.parent().unwrap_or(&common).into(),
        Some(common) => common,
        None => work_tree.into(),
    }
}

/// The folder that has a work tree's objects and refs.
pub fn common_folder_of(work_tree: &Path) -> Option<PathBuf> {
    Repository::of(work_tree).map(|it| it.common)
}

#[derive(Clone, Debug)]
pub(crate) struct Repository {
    pub work_tree: PathBuf,
    /// Holds `HEAD` and the index.
    pub git_folder: PathBuf,
    /// Holds the objects, refs, hooks and config. It differs only for a linked work tree.
    pub common: PathBuf,
}

impl Repository {
    pub fn of(work_tree: &Path) -> Option<Self> {
        let git_folder = pointer_route(&work_tree.join(".git"))?.end;
        Some(Self { work_tree: work_tree.into(), common: common_of(&git_folder), git_folder })
    }

    /// Whether the git folder is this work tree's by its own files, which no command here can forge.
    pub fn points_back(&self) -> bool {
        let dot_git = self.work_tree.join(".git");
        if self.common != self.git_folder {
            return self.git_folder.parent() == Some(&self.common.join("worktrees"))
                && named_path(&self.git_folder.join("gitdir"), b"")
                    .is_some_and(|back| back.end == dot_git);
        }
        self.git_folder == dot_git
            || ["config", "config.worktree"].iter().any(|name| {
                let named = Config::read(&self.git_folder.join(name))
                    .and_then(|config| config.last("core", "worktree")?.path(None));
                named.is_some_and(|named| {
                    resolve_from(&self.git_folder, named).end == self.work_tree
                })
            })
    }
}

/// Where a `.git` leads, be it a folder, a symlink or a `gitdir:` file.
pub(crate) fn pointer_route(dot_git: &Path) -> Option<Route> {
    if stockade_fs::status(dot_git).ok()?.kind == FileKind::Folder {
        return Some(Route { end: dot_git.into(), ..Route::default() });
    }
    let route = resolve(dot_git);
    if !stockade_fs::status(&route.end).is_ok_and(|status| status.kind == FileKind::File) {
        return Some(route);
    }
    let mut onward = resolve_from(dot_git.parent()?, read_path(&route.end, b"gitdir: ")?);
    onward.links.extend(route.links);
    Some(onward)
}

/// Where a git folder's `commondir` file leads.
pub(crate) fn common_folder(git_folder: &Path) -> Option<Route> {
    named_path(&git_folder.join("commondir"), b"")
}

/// The folder that holds a git folder's objects, refs, hooks and config: itself, unless it is linked.
pub(crate) fn common_of(git_folder: &Path) -> PathBuf {
    common_folder(git_folder).map_or_else(|| git_folder.into(), |route| route.end)
}

/// The `.git` of the linked work tree that a git folder is for, if that still leads back to it.
pub(crate) fn linked_pointer(git_folder: &Path) -> Option<PathBuf> {
    let pointer = named_path(&git_folder.join("gitdir"), b"")?.end;
    let end = resolve_from(git_folder, pointer_route(&pointer)?.end).end;
    (pointer.ends_with(".git") && end == git_folder).then_some(pointer)
}

/// The work tree that a `core.worktree` value names, if its `.git` leads back to `git_folder`.
pub(crate) fn work_tree_named(git_folder: &Path, value: &Path) -> Option<PathBuf> {
    let route = resolve_from(git_folder, value);

    (route.links.is_empty()
        && !is_in_dot_git(&route.end)
        && pointer_route(&route.end.join(".git"))?.end == git_folder)
        .then_some(route.end)
}

pub(crate) fn is_in_dot_git(path: &Path) -> bool {
    path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

fn named_path(file: &Path, prefix: &[u8]) -> Option<Route> {
    Some(resolve_from(file.parent()?, read_path(file, prefix)?))
}

/// Git strips only line ends here, so a trailing space is part of the name.
fn read_path(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let bytes = stockade_fs::read(file, 4096).ok().filter(|bytes| !bytes.contains(&0))?;
    let end = bytes.iter().rposition(|byte| !b"\r\n".contains(byte))?;
    Some(as_path(bytes[..=end].strip_prefix(prefix)?).into())
}
