//! Reverts a kept run. An undo is a recorded run itself, so it can be undone or finished.

mod apply;
mod steps;

use std::path::PathBuf;
use std::sync::Arc;

use self::steps::Steps;
use super::store::Lock;
use super::tree::{self, Edit, Node, Reason, Tree};
use super::{Error, LeftOut, Recorded, Recorder, Recording, Result, Run, Start, Summary};

/// What an undo would do. Dropping it changes nothing.
pub struct UndoPlan {
    /// The run to revert.
    pub run: Run,
    /// What the undo would change.
    pub changes: Summary,
    /// The paths that changed after the run.
    pub conflicts: Vec<PathBuf>,
    /// What it would leave as it is.
    pub left_out: Vec<LeftOut>,
    /// The result mixes the work of several runs, so no guard has ever seen it, and harmless pieces
    /// could add up to a repository with a plant. Give the guard the paths of [`Self::restored`].
    pub needs_guard: bool,
    steps: Steps,
    recording: Option<Recording>,
    recorder: Recorder,
    _held: Lock,
}

/// An undo whose files are in place.
pub struct Revert {
    recording: Recording,
    outcome: stockade_fs::Result<()>,
}

impl Recorder {
    /// Works out how to revert the run `id`, or else the latest. If the latest is an undo that was
    /// interrupted, that one is finished. `start` describes the undo's own run.
    pub fn plan_undo(&self, id: Option<&str>, start: &Start<'_>) -> Result<UndoPlan> {
        self.recover(start)?;
        let history = self.history();
        let held = history.store.hold()?;
        let mut run = history.find(id)?;
        if id.is_none() && run.interrupted && run.undoes.is_some() {
            run = history.find(run.undoes.as_deref())?;
        }
        let mut later = history.runs()?;
        later.retain(|other| other.ended > run.ended);
        let (attempts, later): (Vec<_>, Vec<_>) =
            later.into_iter().partition(|it| it.interrupted && it.undoes.as_ref() == Some(&run.id));
        let attempted: stockade_fs::Result<Vec<_>> =
            attempts.iter().map(|it| history.edits(it)).collect();
        let (edits, attempted) = (history.edits(&run)?, attempted?.concat());

        let command = format!("undo {}", run.id);
        let start = Start { command: &command, ..self.on_latest_terms(start)? };
        let mut recording = self.begin_as(&start, Some(run.id.clone()))?;
        recall_locked(&mut recording.before, &edits);
        let steps = Steps::new(&run, &edits, &attempted, &recording.before);
        Ok(UndoPlan {
            changes: Summary::of(&steps.edits),
            conflicts: steps.conflicts(),
            left_out: steps.left_out(),
            needs_guard: run.overlapped || !later.is_empty(),
            run,
            steps,
            recording: Some(recording),
            recorder: self.clone(),
            _held: held,
        })
    }
}

/// A folder that can't be searched is hidden whole, so the snapshot lacks its content. A file in it
/// that is untouched since the run still holds what the run stored.
fn recall_locked(now: &mut Arc<Tree>, edits: &[Edit]) {
    let mut known = std::collections::BTreeMap::<_, Vec<_>>::new();
    for edit in edits {
        let Some(after) = edit.after.as_ref().filter(|it| it.blob().is_some()) else { continue };
        let is_untouched =
            |it: &Node| it.unkept() == Some(Reason::Hidden) && it.stamp == after.stamp;
        let is_locked =
            |folder| tree::node_at(now, folder).is_some_and(|it| it.mode & 0o500 != 0o500);
        if tree::node_at(now, &edit.path).is_some_and(is_untouched)
            && tree::above(&edit.path).any(is_locked)
        {
            let (folder, name) = tree::split(&edit.path);
            known.entry(folder).or_default().push((name.into(), Some(after.clone())));
        }
    }
    for (folder, files) in known {
        if let Some(listing) = Arc::make_mut(now).get_mut(folder) {
            *listing = Arc::new(listing.edited(listing.stamp, &files));
        }
    }
}

impl UndoPlan {
    /// The paths, from the workspace, at which it would put something.
    pub fn restored(&self) -> Vec<PathBuf> {
        let restored = self.steps.edits.iter().filter(|edit| edit.after.is_some());
        restored.map(|edit| stockade_fs::as_path(&edit.path).into()).collect()
    }

    /// Changes the files. An error from this call means that nothing was changed.
    pub fn apply(mut self, force: bool) -> Result<Revert> {
        if !force && !self.conflicts.is_empty() {
            return Err(Error::Conflicts(std::mem::take(&mut self.conflicts)));
        }
        let store = &self.recorder.history().store;
        let blobs = self.steps.edits.iter().filter_map(|edit| edit.after.as_ref()?.blob());
        blobs.into_iter().try_for_each(|(hash, _)| store.open_blob(&hash).map(drop))?;
        let recording = self.recording.take().ok_or(Error::NoRuns)?;
        let workspace = self.recorder.state().workspace.clone();
        Ok(Revert { recording, outcome: apply::apply(&self.steps, &workspace, store) })
    }
}

impl Drop for UndoPlan {
    fn drop(&mut self) {
        if let Some(recording) = self.recording.take() {
            recording.withdraw();
        }
    }
}

impl Revert {
    /// Keeps the undo as a run. After an error it is kept as interrupted, and the next undo goes on.
    pub fn finish(self, report: impl FnOnce(&Summary) -> String) -> Result<Recorded> {
        let recorded = self.recording.end(self.outcome.is_err(), report);
        self.outcome?;
        recorded
    }
}
