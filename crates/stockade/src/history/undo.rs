//! Reverts a kept run.

use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Settled;
use crate::{Change, Denial, Error, Sandbox};

/// Which run to revert, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Undo {
    /// "The latest" is fixed when the call is reviewed.
    pub(crate) id: OnceLock<String>,
    pub(crate) force: bool,
    pub(crate) dry_run: bool,
}

/// What an undo did, or would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Undone {
    /// The undo's own run, which can be undone in turn. `None` if it changed nothing.
    pub id: Option<String>,
    /// The run that was reverted.
    pub undoes: String,
    /// That run's script.
    pub command: String,
    /// Nothing was changed.
    pub dry_run: bool,
    /// What the undo changed.
    pub changes: Vec<Change>,
    /// The paths that had changed after that run.
    pub conflicts: Vec<String>,
    /// What it left as it is.
    pub left_out: Vec<LeftOut>,
    /// The hooks and settings that went to quarantine.
    pub denials: Vec<Denial>,
    /// What else the user should know.
    pub warnings: Vec<String>,
}

/// A path that an undo leaves as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LeftOut {
    /// Relative to the workspace.
    pub path: String,
    /// Why.
    pub reason: String,
}

impl Undo {
    /// The latest kept run. If that is an undo that was interrupted, it is finished instead.
    pub fn latest() -> Self {
        Self::default()
    }

    /// The kept run whose id is `id` or starts with it.
    pub fn run(id: impl Into<String>) -> Self {
        Self { id: OnceLock::from(id.into()), ..Self::default() }
    }

    /// Reverts the paths that changed after the run too. Undoing the undo brings those changes back.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Changes nothing, and lists the conflicts instead of failing on them.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

impl Sandbox {
    /// Reverts a kept run. If a path has changed since, it fails with
    /// [`Conflict`](crate::ErrorCode::Conflict) and changes nothing, unless it is forced.
    pub fn undo(&self, undo: &Undo) -> Result<Undone, Error> {
        let settled = Settled::of(self)?;
        let id = undo.id.get().map(String::as_str);
        settled.history.find(id).map_err(Error::history)?;
        let recorder = settled.recorder()?;
        let plan = recorder.plan_undo(id, &settled.start()).map_err(Error::history)?;
        let left_out = plan.left_out.iter().map(|left| LeftOut {
            path: left.path.to_string_lossy().into(),
            reason: left.reason.describe().into(),
        });
        let doubts = [
            (plan.run.overlapped, "other jobs overlapped that run, so some changes may be theirs"),
            (plan.run.interrupted, "that run was interrupted, so later edits count as its own"),
        ];
        let mut undone = Undone {
            id: None,
            undoes: plan.run.id.clone(),
            command: plan.run.command.clone(),
            dry_run: undo.dry_run,
            changes: Change::all(&plan.changes),
            conflicts: plan.conflicts.iter().map(|path| path.to_string_lossy().into()).collect(),
            left_out: left_out.collect(),
            denials: Vec::new(),
            warnings: doubts.iter().filter(|doubt| doubt.0).map(|doubt| doubt.1.into()).collect(),
        };
        if undo.dry_run {
            return Ok(undone);
        }
        let restored = if plan.needs_guard { plan.restored() } else { Vec::new() };
        let revert = plan.apply(undo.force);
        if let Some(guard) = settled.guard.as_ref().filter(|_| revert.is_ok()) {
            undone.denials = guard.check_restored(&restored).map_err(Error::guarding)?;
        }
        let recorded =
            revert.map_err(Error::history)?.finish(|_| String::new()).map_err(|cause| {
                let error = Error::history(cause);
                Error::new(
                    error.code,
                    format!("{error}; the undo stopped there, and the next one goes on"),
                )
            })?;
        undone.changes = Change::all(&recorded.summary);
        undone.id = (!undone.changes.is_empty()).then_some(settled.id);
        undone
            .warnings
            .extend(recorded.unsaved.map(|cause| format!("the undo is not kept yet: {cause}")));
        drop(recorder.tidy());
        Ok(undone)
    }
}
