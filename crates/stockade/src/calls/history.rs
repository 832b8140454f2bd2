//! Kept runs, their diffs, and their undoing.

use std::path::PathBuf;
use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Change, Denial, Report, Status};

/// A kept run, or one step of a long one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeptRun {
    /// As in its report. A step's adds a dot and its number.
    pub id: String,
    /// Its script, or its arguments joined by spaces.
    pub command: String,
    /// When it started, in seconds since 1970.
    pub time: u64,
    /// How it ended, if it is a command and Stockade saw that.
    pub status: Option<Status>,
    /// As in its report.
    pub exit_code: Option<i32>,
    /// The run that this one undid, or the earliest of several.
    pub undoes: Option<String>,
    /// There was no broker, and another job ran at the same time.
    pub overlapped: bool,
    /// Stockade was killed or failed.
    pub interrupted: bool,
    /// The run goes on.
    #[serde(default)]
    pub running: bool,
    /// The run that it is a step of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_of: Option<String>,
    /// The agent's tool call that a step was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// The steps of a run that has several, the earliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// What it changed.
    pub changes: Vec<Change>,
    /// Its report, without the text of its output and without the changes.
    pub report: Option<Report>,
}

/// A part of a long run, which can be shown and undone by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Step {
    /// The run's, a dot and a number.
    pub id: String,
    /// When it ended, in seconds since 1970.
    pub time: u64,
    /// The agent's tool call that it was.
    pub call: Option<String>,
    /// What it changed.
    pub changes: Vec<Change>,
}

/// A name for a place in a workspace's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Checkpoint {
    /// As it was given.
    pub name: String,
    /// In seconds since 1970.
    pub time: u64,
    /// A later run has been dropped for room, so there is no way back to it.
    pub lost: bool,
}

/// Which changes to show, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Compare {
    pub(crate) id: Option<String>,
    pub(crate) since: Option<String>,
    pub(crate) patch: bool,
}

impl Compare {
    /// The changes of the latest kept run.
    pub fn latest() -> Self {
        Self::default()
    }

    /// Those of the run or step whose id is `id` or starts with it.
    pub fn run(id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..Self::default() }
    }

    /// The net change of all runs after this checkpoint, or else after the run with this id.
    pub fn since(checkpoint: impl Into<String>) -> Self {
        Self { since: Some(checkpoint.into()), ..Self::default() }
    }

    /// Gives exactly what `git apply` takes, binary files included.
    pub fn patch(self, patch: bool) -> Self {
        Self { patch, ..self }
    }
}

/// Changes, line by line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Diff {
    /// The run, or the checkpoint or run that the changes came after.
    pub id: String,
    /// A unified diff in git's dialect. Pass its lines through [`printable`](crate::printable) on
    /// their way to a terminal.
    pub diff: String,
    /// The files whose changes it lacks, beside git's own and installed dependencies.
    #[serde(default)]
    pub left_out: Vec<LeftOut>,
}

/// Which runs to revert, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Undo {
    pub(crate) runs: Runs,
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) force: bool,
    pub(crate) partial: bool,
    pub(crate) dry_run: bool,
    /// The runs and the paths are fixed when the call is reviewed.
    pub(crate) reviewed: OnceLock<(Vec<String>, Vec<PathBuf>)>,
}

impl Undo {
    /// The latest kept run, even if that is an undo. One that was interrupted is finished instead.
    pub fn latest() -> Self {
        Self::default()
    }

    /// The latest run that is no undo and has not been undone, so that each call goes further back.
    pub fn previous() -> Self {
        Self { runs: Runs::Previous, ..Self::default() }
    }

    /// The kept run or step whose id is `id` or starts with it.
    pub fn run(id: impl Into<String>) -> Self {
        Self { runs: Runs::One(id.into()), ..Self::default() }
    }

    /// Every run after this checkpoint, or else after the run with this id, as one step.
    pub fn to(checkpoint: impl Into<String>) -> Self {
        Self { runs: Runs::Since(checkpoint.into()), ..Self::default() }
    }

    /// Reverts only this path and what is below it, and any others that are given so. A relative
    /// one starts at the workspace.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Reverts the paths that somebody else has changed too. Undoing the undo brings that back.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Leaves the conflicts and what can't be put back as they are, and reverts the rest.
    pub fn partial(self, partial: bool) -> Self {
        Self { partial, ..self }
    }

    /// Changes nothing, and lists the conflicts and what is missing instead of failing on them.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Runs {
    #[default]
    Latest,
    Previous,
    One(String),
    Since(String),
}

/// What an undo did, or would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Undone {
    /// The undo's own run, which can be undone in turn. `None` if it changed nothing.
    pub id: Option<String>,
    /// The run that was reverted, or the earliest of several. Empty if there was none.
    pub undoes: String,
    /// That run's script.
    pub command: String,
    /// Every run and step that was reverted, the earliest first.
    #[serde(default)]
    pub runs: Vec<String>,
    /// Nothing was changed.
    pub dry_run: bool,
    /// What the undo changed.
    pub changes: Vec<Change>,
    /// The paths that somebody else had changed too.
    pub conflicts: Vec<String>,
    /// How those differ from what the runs left, as a unified diff.
    #[serde(default)]
    pub conflict_diff: String,
    /// The paths that can't be put back. With any, only a partial undo goes ahead.
    #[serde(default)]
    pub missing: Vec<LeftOut>,
    /// What it left as it is, those included.
    pub left_out: Vec<LeftOut>,
    /// The hooks and settings that went to quarantine.
    pub denials: Vec<Denial>,
    /// What else the user should know.
    pub warnings: Vec<String>,
}

/// A path that an undo leaves as it is, or that a diff lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LeftOut {
    /// Relative to the workspace, or absolute if it lies outside.
    pub path: String,
    /// Why.
    pub reason: String,
}
