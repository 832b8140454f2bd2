//! What each file in a git folder means to git.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use stockade_fs::{as_bytes, as_path};

use super::{After, Protected, is_dot_git, is_sample};
use crate::git::WRITTEN_BY_GIT;
use crate::git::store::{POINTERS, STASH_LIST};

pub(crate) const CONFIG: &str = "git config";
pub(crate) const HOOKS: &str = "git hooks";
pub(crate) const POINTER: &str = "git's pointer to a repository";
pub(crate) const LINK: &str = "a symlink that git would write through";

/// The names by which git knows a git folder.
pub(crate) const MARKER_NAMES: [&str; 5] = ["HEAD", "commondir", "objects", "refs", "worktrees"];

/// The files of an unfinished rebase, cherry-pick or `am` that can name a program.
const INSTRUCTIONS: &[&str] =
    &["apply-opt", "git-rebase-todo", "opts", "strategy", "strategy_opts", "todo"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GitPart {
    Config,
    /// The folder of hooks.
    Hooks,
    Hook,
    /// `commondir`, which leads to the rest of the repository.
    CommonFolder,
    /// The old way to give a remote its URL.
    RemoteFile,
    Index,
    SharedIndex,
    /// A file that names commits which git checks out unasked.
    Ref,
    Instructions,
    /// Git fills it, and renames it to the name without `.lock`.
    Lock,
    Other,
}

impl GitPart {
    /// Of a path from a git folder. `None` if git never writes there: some people keep whole work
    /// trees beside its files.
    pub fn of(path: &Path) -> Option<Self> {
        let path = path.as_os_str().as_bytes().to_ascii_lowercase();
        let is = |name: &&str| name.as_bytes().eq_ignore_ascii_case(&path);
        let names = Vec::from_iter(path.split(|&byte| byte == b'/'));
        Some(match names[..] {
            [b"hooks"] => Self::Hooks,
            [b"hooks", ..] if is_sample(as_path(&path)) => Self::Other,
            [b"hooks", ..] => Self::Hook,
            [b"remotes" | b"branches", _, ..] => Self::RemoteFile,
            [first, _, ..] if !WRITTEN_BY_GIT.iter().any(|it| it.as_bytes() == first) => {
                return None;
            }
            _ if path.ends_with(b".lock") => Self::Lock,
            [b"config" | b"config.worktree"] => Self::Config,
            [b"commondir"] => Self::CommonFolder,
            [b"index"] => Self::Index,
            [name] if name.starts_with(b"sharedindex.") => Self::SharedIndex,
            [b"packed-refs"] | [b"refs", _, ..] => Self::Ref,
            // `tables.list` could name any file.
            [b"reftable", name] if name == b"tables.list" || name.ends_with(b".ref") => Self::Ref,
            _ if POINTERS.iter().any(is) || is(&STASH_LIST) => Self::Ref,
            [b"rebase-apply" | b"rebase-merge" | b"sequencer", name]
                if INSTRUCTIONS.iter().any(|it| it.as_bytes() == name) =>
            {
                Self::Instructions
            }
            _ => Self::Other,
        })
    }

    /// Why a command may not write just anything there.
    pub fn rule(self) -> &'static str {
        match self {
            Self::Config => CONFIG,
            Self::Hooks | Self::Hook => HOOKS,
            Self::CommonFolder => POINTER,
            Self::RemoteFile => "git's old files of remotes",
            Self::Index | Self::SharedIndex => "git's index",
            Self::Ref => "git's refs",
            Self::Instructions => "pending rebase instructions",
            Self::Lock => "a lock that another git holds",
            Self::Other => LINK,
        }
    }
}

impl Protected {
    /// The innermost git folder that `path` is a part of.
    pub(super) fn git_part(&self, path: &Path, after: After<'_>) -> Option<(PathBuf, GitPart)> {
        let bytes = as_bytes(path);
        let slashes = (1..bytes.len()).rev().filter(|&at| bytes[at] == b'/');
        let splits = slashes.map(|at| (as_path(&bytes[..at]), &bytes[at + 1..]));
        splits.take_while(|(folder, _)| self.area.contains(folder)).find_map(|(folder, rest)| {
            let first = rest.split(|&byte| byte == b'/').next()?;
            let is_first = |name: &&str| first.eq_ignore_ascii_case(name.as_bytes());
            let is_known = is_dot_git(folder) || self.git_folders.contains(folder);
            // Most names are no reason to look at the folder.
            let may_be_part = is_known
                || first == rest
                || WRITTEN_BY_GIT.iter().chain(&["hooks", "remotes", "branches"]).any(is_first);
            let part = may_be_part.then(|| GitPart::of(as_path(rest)))??;
            let needs_look = part != GitPart::Other || after.is_thorough;
            (is_known || needs_look && self.is_git_folder(folder, after))
                .then(|| (folder.into(), part))
        })
    }

    /// Whether git would take `folder` for a git folder, or `git init` would adopt it.
    pub fn is_git_folder(&self, folder: &Path, after: After<'_>) -> bool {
        is_dot_git(folder)
            || after.adopted == Some(folder)
            || self.git_folders.contains(folder)
            || has_markers(|name| after.has(folder, name))
            || Self::is_linked(folder) && self.is_git_folder(&Self::common(folder), after)
    }

    /// Whether a git folder is a linked work tree's, as its place shows.
    pub fn is_linked(git_folder: &Path) -> bool {
        git_folder.parent().is_some_and(|above| {
            above.ends_with("worktrees")
                && above.with_file_name("objects").symlink_metadata().is_ok()
        })
    }

    /// The folder that has a git folder's objects and refs.
    pub fn common(git_folder: &Path) -> PathBuf {
        match git_folder.ancestors().nth(2).filter(|_| Self::is_linked(git_folder)) {
            Some(common) => common.into(),
            None => crate::git::common_of(git_folder),
        }
    }

    /// Whether `folder` would become a git folder if it gained `name`.
    pub fn would_adopt(&self, folder: &Path, name: &std::ffi::OsStr) -> bool {
        let now = After::default();
        !self.is_git_folder(folder, now)
            && has_markers(|marker| name.eq_ignore_ascii_case(marker) || now.has(folder, marker))
    }
}

/// The common folder of linked work trees needs no `HEAD`.
fn has_markers(has: impl Fn(&str) -> bool) -> bool {
    has("objects") && has("refs") && (has("HEAD") || has("worktrees"))
        || has("commondir") && has("HEAD")
}
