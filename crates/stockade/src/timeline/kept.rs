//! Every workspace's kept runs, as a timeline.

use std::time::SystemTime;

use serde::Serialize;
use stockade_history::{History, Run};

use super::overseer::PAGE;
use super::{Activity, ActivityKind, Overseer, Page, Progression, Selection, Trace};
use crate::state::State;
use crate::{Change, Error, ErrorCode, Report, Sandbox, Undo, Undone};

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

impl Overseer {
    fn histories(&self) -> impl Iterator<Item = History> {
        State::all(&self.state)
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
        let changed = |state: State| History::new(&self.state, &state.folder).changed();
        State::all(&self.state).into_iter().map(changed).collect()
    }

    /// Those with runs to show, the latest first.
    pub fn workspaces(&self) -> Result<Vec<RecordedWorkspace>, Error> {
        let mut found = Vec::new();
        for history in self.histories() {
            let workspace = history.workspace().to_string_lossy().into_owned();
            if history.is_empty()
                && self.book.latest(&workspace, Selection::All, u64::MAX, 1)?.is_empty()
            {
                continue;
            }
            let changed =
                history.changed().and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
            found.push(RecordedWorkspace {
                changed_ms: changed.unwrap_or_default().as_millis() as u64,
                live: !self.book.running(&workspace)?.is_empty(),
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
        let mut watched = self.book.latest(workspace, selection, before, PAGE + 1)?;
        // The page ends where the fuller of its two sources does.
        let ends = [
            (runs.len() > PAGE).then(|| runs[PAGE - 1].ended / 1000),
            (watched.len() > PAGE).then(|| watched[PAGE - 1].started_us),
        ];
        let older = ends.into_iter().flatten().max();
        runs.retain(|run| Some(run.ended / 1000) >= older);
        watched.retain(|activity| Some(activity.started_us) >= older);
        watched.extend(
            page.is_none().then(|| self.book.running(workspace)).transpose()?.into_iter().flatten(),
        );
        let mut kept = Vec::new();
        for run in runs {
            let known =
                self.book.activity(&run.id)?.filter(|it| it.state != Progression::Interrupted);
            kept.extend(known.or_else(|| describe(&history, run)));
        }
        watched.retain(|activity| kept.iter().all(|it| it.id != activity.id));
        Ok(Page::of(kept, watched, selection, older))
    }

    /// For the [diffs](Sandbox::diff) and [artifacts](Sandbox::artifact) of a workspace's kept runs.
    pub fn sandbox(&self, workspace: &str) -> Result<Sandbox, Error> {
        Ok(Sandbox::new().workspace(self.history(workspace)?.workspace()).state_folder(&self.state))
    }

    /// [`Sandbox::undo`], which then also shows on the timeline that has the reverted run.
    pub fn undo(&self, workspace: &str, undo: &Undo) -> Result<Undone, Error> {
        let undone = self.sandbox(workspace)?.undo(undo)?;
        let news = Activity::of_undo(&undone).and_then(|it| Trace::new(it).news(true));
        // The files are back, whatever becomes of the note.
        if let (Some(news), Ok(Some(owner))) = (news, self.book.owner_of(&undone.undoes)) {
            let _ = self.book.write(&owner, &[news]);
        }
        Ok(undone)
    }
}

/// `None` if the run has been collected meanwhile.
fn describe(history: &History, run: Run) -> Option<Activity> {
    let report = serde_json::from_str::<Report>(&history.report(&run).ok()?).ok();
    let undoes = run.undoes.first().cloned();
    let kind = match undoes {
        Some(_) => ActivityKind::Undo,
        None if report.is_none() && !run.interrupted && !run.is_running => ActivityKind::File,
        None => ActivityKind::Command,
    };
    let mut activity = Activity::new(kind, &run.id, run.call.as_ref().unwrap_or(&run.command));
    report.inspect(|report| activity.set_report(report));
    activity.set_changes(&Change::all(&history.span(&run).ok()?.summary()));
    let state = if run.interrupted { Progression::Interrupted } else { Progression::Ended };
    Some(Activity { started_us: run.started / 1000, undoes, state, ..activity })
}
