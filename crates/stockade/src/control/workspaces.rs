//! Every workspace's kept runs, as a timeline.

use std::time::SystemTime;

use serde::Serialize;
use stockade_history::{History, Run};

use super::{ControlClient, PAGE};
use crate::state::WorkspaceState;
use crate::timeline::{Activity, ActivityKind, ActivityState, Page, Selection};
use crate::{Error, ErrorCode, Sandbox, Undo, Undone};

/// A workspace in which runs were recorded.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RecordedWorkspace {
    /// Its path. Invalid UTF-8 is replaced with U+FFFD.
    pub workspace: String,
    /// When its kept runs last changed, in milliseconds since 1970.
    pub changed_ms: u64,
    /// Whether a recorded run that is in no session goes on there.
    pub live: bool,
}

impl ControlClient {
    fn histories(&self) -> impl Iterator<Item = History> {
        WorkspaceState::all(&self.state)
            .into_iter()
            .filter_map(|state| History::kept_in(&state.folder))
            .inspect(|it| drop(it.recover()))
    }

    fn history(&self, workspace: &str) -> Result<History, Error> {
        self.histories().find(|it| it.workspace().to_string_lossy() == workspace).ok_or_else(|| {
            Error::new(ErrorCode::NotFound, format!("no run in {workspace:?} is kept"))
        })
    }

    pub(super) fn kept_stamp(&self) -> Vec<Option<SystemTime>> {
        let changed = |state: WorkspaceState| History::new(&self.state, &state.folder).changed();
        WorkspaceState::all(&self.state).into_iter().map(changed).collect()
    }

    /// Those with runs to show, the latest first.
    pub fn workspaces(&self) -> Result<Vec<RecordedWorkspace>, Error> {
        let mut found = Vec::new();
        for history in self.histories() {
            let workspace = history.workspace().to_string_lossy().into_owned();
            if history.is_empty()
                && self.database.latest(&workspace, Selection::All, u64::MAX, 1)?.is_empty()
            {
                continue;
            }
            let changed =
                history.changed().and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
            found.push(RecordedWorkspace {
                changed_ms: changed.unwrap_or_default().as_millis() as u64,
                live: !self.database.running(&workspace)?.is_empty(),
                workspace,
            });
        }
        found.sort_by_key(|it| std::cmp::Reverse((it.live, it.changed_ms)));
        Ok(found)
    }

    /// A workspace's kept runs, whoever made them, and the recorded runs that were watched there.
    /// `page` is the `older` of the page before.
    pub fn kept_runs(
        &self,
        workspace: &str,
        selection: Selection,
        page: Option<u64>,
    ) -> Result<Page, Error> {
        let (history, before) = (self.history(workspace)?, page.unwrap_or(u64::MAX));
        let runs = history.ended_before(before.saturating_mul(1000)).map_err(Error::history)?;
        let mut runs = Vec::from_iter(runs.take(PAGE + 1));
        let mut watched = self.database.latest(workspace, selection, before, PAGE + 1)?;
        // The page ends where the fuller of its two sources does.
        let ends = [
            (runs.len() > PAGE).then(|| runs[PAGE - 1].ended / 1000),
            (watched.len() > PAGE).then(|| watched[PAGE - 1].started_us),
        ];
        let older = ends.into_iter().flatten().max();
        runs.retain(|run| Some(run.ended / 1000) >= older);
        watched.retain(|activity| Some(activity.started_us) >= older);
        watched.extend(
            page.is_none()
                .then(|| self.database.running(workspace))
                .transpose()?
                .into_iter()
                .flatten(),
        );
        let mut kept = Vec::new();
        for run in runs {
            let known = self
                .database
                .activity(&run.id)?
                .filter(|it| it.state != ActivityState::Interrupted);
            kept.extend(known.or_else(|| unwatched(&history, run)));
        }
        watched.retain(|activity| kept.iter().all(|it| it.id != activity.id));
        Ok(super::page(Some(&history), kept, watched, selection, older))
    }

    /// For the [diffs](Sandbox::diff) and [artifacts](Sandbox::artifact) of a workspace's kept runs.
    pub fn sandbox(&self, workspace: &str) -> Result<Sandbox, Error> {
        Ok(self.sandbox_in(self.history(workspace)?.workspace()))
    }

    /// [`Sandbox::undo`], which then also shows on the timeline that has the reverted run.
    pub fn undo(&self, workspace: &str, undo: &Undo) -> Result<Undone, Error> {
        let undone = self.sandbox(workspace)?.undo_by(undo, crate::Decider::Console)?;
        // The files are back, whatever becomes of the note.
        if let Some(activity) = Activity::of_undo(&undone)
            && let Ok(Some(owner)) = self.database.owner_of(&undone.undoes)
        {
            let _ = self.database.add(&owner, activity);
        }
        Ok(undone)
    }
}

/// A run that no timeline has. `None` if it has been collected meanwhile.
fn unwatched(history: &History, run: Run) -> Option<Activity> {
    let (has_report, undoes) =
        (!history.report(&run).ok()?.is_empty(), run.undoes.first().cloned());
    let kind = match undoes {
        Some(_) => ActivityKind::Undo,
        None if run.is_running => ActivityKind::Step,
        None if !has_report && !run.interrupted => ActivityKind::File,
        None => ActivityKind::Command,
    };
    let activity = Activity::new(kind, &run.id, run.call.as_ref().unwrap_or(&run.command));
    let state = if run.interrupted { ActivityState::Interrupted } else { ActivityState::Ended };
    Some(Activity {
        started_us: run.started / 1000,
        undoes,
        state,
        is_in_history: true,
        ..activity
    })
}
