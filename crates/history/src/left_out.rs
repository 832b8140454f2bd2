//! The paths that an undo or a diff leaves out, and why.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use stockade_fs::as_path;

use crate::tool_folders::summed_under;

/// A path that undo leaves as it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeftOut {
    /// From the workspace. A summed-up folder stands for what is in it.
    pub path: PathBuf,
    /// Why.
    pub reason: Reason,
}

impl LeftOut {
    pub(crate) fn summed<'a>(paths: impl Iterator<Item = (&'a [u8], Reason)>) -> Vec<Self> {
        let summed = paths.map(|(path, reason)| Self {
            path: as_path(summed_under(path, false).unwrap_or(path)).into(),
            reason,
        });
        let mut all = Vec::from_iter(BTreeSet::from_iter(summed));
        // A repository that stays whole has more left in it than its new objects.
        let whole = Vec::from_iter(all.iter().filter(|it| it.reason == Reason::Conflict).cloned());
        all.retain(|it| {
            it.reason != Reason::InUse || whole.iter().all(|other| other.path != it.path)
        });
        all
    }
}

/// Why undo leaves a path out. It is stored by its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    /// Nothing was about to destroy it, so it is where the run left it, or in a later record.
    Uncopied,
    /// It holds a secret.
    Secret,
    /// The policy hides it.
    Hidden,
    /// A scan doesn't copy what a tool can make again.
    Rebuildable,
    /// It is over [`Limits::file_bytes`](crate::Limits::file_bytes).
    TooLarge,
    /// The store had reached its cap.
    NoRoom,
    /// The disk was nearly full.
    DiskFull,
    /// Its permissions forbid reading it.
    Unreadable,
    /// Its copy has been dropped, or damaged.
    Dropped,
    /// A part of the run's record is missing.
    Unrecorded,
    /// Somebody else has changed it too.
    Conflict,
    /// Later commits may need it.
    InUse,
    /// It may be all that is left of a file that was not kept.
    OnlyCopy,
    /// It lies outside the workspace.
    Outside,
    /// It is a ref that git has moved into `packed-refs`.
    Packed,
    /// It is a database that a program is using.
    Open,
}

impl Reason {
    /// A few words for a person.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Uncopied => "it has changed since, and no copy was kept",
            Self::Secret => "a secret is never stored",
            Self::Hidden => "a hidden file is never stored",
            Self::Rebuildable => "it can be installed or built again",
            Self::TooLarge => "it is over the size limit for one file",
            Self::NoRoom => "the history had no room for it",
            Self::DiskFull => "the disk is nearly full",
            Self::Unreadable => "it could not be read",
            Self::Dropped => "its copy was dropped from the history, or is damaged",
            Self::Unrecorded => "a part of that run's record is missing",
            Self::Conflict => "somebody else changed it too",
            Self::InUse => "only the new objects in it stay, since later commits may need them",
            Self::OnlyCopy => "it may hold the only copy of a file that was not stored",
            Self::Outside => "it is outside the workspace",
            Self::Packed => "git has packed a ref since, and so dropped its earlier value",
            Self::Open => "a program has this database open; close it first",
        }
    }
}
