//! Forks, and their applying.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Change, Denial, LeftOut};

/// A private copy of the whole workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Fork {
    /// Its name.
    pub name: String,
    /// When it was made, in seconds since 1970.
    pub time: u64,
    /// The fork that it was made from.
    pub parent: Option<String>,
    /// Where its files are, if it is a copy at another path than the workspace's.
    pub copy: Option<String>,
    /// What it takes on disk, without the base that forks share.
    pub bytes: u64,
    /// Whether a command or a session is using it.
    pub in_use: bool,
    /// Its changes that have not been applied, without git's own files.
    pub changes: Vec<Change>,
    /// The branches and tags that it has moved or made since, as git names them in full.
    pub refs: Vec<String>,
    /// Why those two are unknown, if they are.
    pub error: Option<String>,
}

/// Which fork to apply, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ApplyFork {
    pub(crate) name: String,
    pub(crate) markers: bool,
    pub(crate) dry_run: bool,
}

impl ApplyFork {
    /// All of the fork's changes, or none if there is a conflict.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), markers: false, dry_run: false }
    }

    /// Goes ahead despite conflicts. Text gets both sides between markers, and any other path in
    /// conflict stays as it is.
    pub fn markers(self, markers: bool) -> Self {
        Self { markers, ..self }
    }

    /// Changes nothing, and lists the conflicts instead of failing on them.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What applying a fork did, or would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AppliedFork {
    /// The run that an undo takes back. `None` if nothing changed.
    pub id: Option<String>,
    /// The fork's name.
    pub fork: String,
    /// Nothing was changed.
    pub dry_run: bool,
    /// What changed in the real tree.
    pub changes: Vec<Change>,
    /// The branches and tags that got its commits. A dry run lists the fork's own.
    pub refs: Vec<AppliedRef>,
    /// The paths that both sides had changed in ways that can't be merged.
    pub conflicts: Vec<String>,
    /// What else stays as it was in the real tree.
    pub left_out: Vec<LeftOut>,
    /// The hooks and settings that went to quarantine.
    pub denials: Vec<Denial>,
}

/// A branch or a tag that has a fork's commits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AppliedRef {
    /// Such as `refs/heads/main`.
    pub name: String,
    /// What it points at.
    pub id: String,
    /// The fork's ref, if that could not be moved forward and this branch was made instead.
    pub instead_of: Option<String>,
    /// Its git folder, relative to the workspace or else absolute.
    pub repository: String,
}
