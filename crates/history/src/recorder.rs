//! Records runs: a snapshot before each, and its changes after.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use stockade_fs::Presence;

use super::meanwhile::Meanwhile;
use super::state::{self, Active, State};
use super::store::{Begun, Terms};
use super::tree::{self, Tree};
use super::{History, Limits, Progress, Result, Secrets, Summary};

/// A live recorder lets this much pile up, since collecting looks at the whole snapshot.
const COLLECT_AFTER: u64 = 1 << 20;

/// The live recorders of this process.
static LIVE: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// Records the runs in one workspace. Clones share it, and runs may overlap.
#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

struct Shared {
    /// The workspace's own folder in the state folder.
    folder: PathBuf,
    history: History,
    state: Mutex<State>,
}

/// A run that is about to begin.
#[derive(Clone)]
pub struct Start<'a> {
    /// Names the run.
    pub id: &'a str,
    /// What is run, for the log.
    pub command: &'a str,
    /// What must not be stored.
    pub secrets: Secrets,
    /// Bounds on what is kept.
    pub limits: Limits,
    /// Called after each file that is stored, from any thread.
    pub progress: Option<&'a (dyn Fn(Progress) + Sync)>,
}

/// A run that has begun. If it is dropped, the next use of the recorder keeps it as interrupted.
pub struct Recording {
    recorder: Recorder,
    begun: Begun,
    pub(super) before: Arc<Tree>,
}

/// What a run changed.
#[derive(Debug)]
pub struct Recorded {
    /// The changes.
    pub summary: Summary,
    /// Why the run is not kept yet, most likely a full disk. The next use of the recorder tries again.
    pub unsaved: Option<super::Error>,
}

impl Recorder {
    /// A recorder for a single run, which looks at every file. `workspace` is canonical, and
    /// `state` is its own folder in the state folder.
    pub fn once(workspace: &Path, state: &Path) -> Result<Self> {
        let live = Self::among(&LIVE.lock().unwrap_or_else(PoisonError::into_inner), state);
        live.map_or_else(|| Self::open(workspace, state, false), Ok)
    }

    /// A recorder that watches the workspace where it can. A process has one for each workspace.
    pub fn live(workspace: &Path, state: &Path) -> Result<Self> {
        let mut live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
        live.retain(|shared| shared.strong_count() > 0);
        if let Some(recorder) = Self::among(&live, state) {
            return Ok(recorder);
        }
        let recorder = Self::open(workspace, state, true)?;
        live.push(Arc::downgrade(&recorder.0));
        Ok(recorder)
    }

    fn among(live: &[Weak<Shared>], state: &Path) -> Option<Self> {
        live.iter().filter_map(Weak::upgrade).find(|shared| shared.folder == state).map(Self)
    }

    fn open(workspace: &Path, state: &Path, live: bool) -> Result<Self> {
        let history = History::new(workspace, state);
        let folder = state.into();
        let state = Mutex::new(State::open(workspace.into(), history.store.clone(), live)?);
        Ok(Self(Arc::new(Shared { folder, history, state })))
    }

    /// The kept runs.
    pub fn history(&self) -> &History {
        &self.0.history
    }

    /// Stores what the command could destroy. After an error, don't run the command. Call this after
    /// the guard's `prepare`, which takes back what a killed run planted, and before its `arm`.
    pub fn begin(&self, start: &Start<'_>) -> Result<Recording> {
        let store = &self.history().store;
        store.require_room()?;
        store.set_terms(&Terms { secrets: start.secrets.clone(), limits: start.limits })?;
        self.begin_as(start, None)
    }

    /// Keeps the runs that were killed, so that [`History`] shows them. `begin` does so too.
    pub fn recover(&self, start: &Start<'_>) -> Result<()> {
        let mut state = self.state();
        let busy = state.activity.others()?.busy;
        if state.has_abandoned(&busy) {
            let start = self.on_latest_terms(start)?;
            state.limits = start.limits;
            state.refresh(Some(&start), false)?;
            state.keep_abandoned(&busy)?;
        }
        Ok(())
    }

    pub(super) fn on_latest_terms<'a>(&self, start: &Start<'a>) -> Result<Start<'a>> {
        let Terms { secrets, limits } = self.history().store.terms()?;
        Ok(Start { secrets: start.secrets.and(&secrets), limits, ..start.clone() })
    }

    pub(super) fn begin_as(&self, start: &Start<'_>, undoes: Option<String>) -> Result<Recording> {
        let mut state = self.state();
        state.limits = start.limits;
        state.activity.set_busy(state.slot.number, true)?;
        let begun = self.snapshot(&mut state, start, undoes);
        let begun = begun.inspect_err(|_| drop(state.mark_if_idle()))?;
        Ok(Recording { recorder: self.clone(), begun, before: state.tree.clone() })
    }

    fn snapshot(
        &self,
        state: &mut State,
        start: &Start<'_>,
        undoes: Option<String>,
    ) -> Result<Begun> {
        let mut others = state.activity.others()?;
        state.active.iter_mut().for_each(|run| run.foreign |= others.began);
        if others.began {
            state.activity.announce()?;
        }
        state.refresh(Some(start), undoes.is_none())?;
        if state.has_abandoned(&others.busy) {
            state.keep_abandoned(&others.busy)?;
            state.activity.set_busy(state.slot.number, true)?;
            others = state.activity.others()?;
        }
        let accompanied = !state.active.is_empty();
        // A run that is not recorded shows only by its presence.
        let foreign = !others.busy.is_empty() || (!accompanied && Presence::is_any(&self.0.folder));
        let begun = Begun {
            id: start.id.into(),
            command: start.command.into(),
            undoes,
            started: state::now(),
            overlapped: accompanied || foreign,
        };
        state.slot.begin(begun.clone())?;
        state.active.iter_mut().for_each(|run| run.accompanied = true);
        let (id, secrets) = (begun.id.clone(), start.secrets.clone());
        let (shared, meanwhile) = Default::default();
        state.active.push(Active { id, secrets, shared, meanwhile, accompanied, foreign });
        Ok(begun)
    }

    /// Drops the runs and the content beyond the limits. Call it once a run's report is delivered.
    pub fn tidy(&self) -> Result<()> {
        Ok(tidy(&mut self.state(), COLLECT_AFTER)?)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn tidy(state: &mut State, slack: u64) -> stockade_fs::Result<()> {
    let State { store, slot, limits, garbage, uncollected, .. } = state;
    slot.shorten()?;
    if *uncollected == 0 && garbage.is_empty() {
        return Ok(());
    }
    store.drop_old_runs(limits, garbage)?;
    let piled_up = *uncollected + garbage.values().map(|size| (*size).max(4096)).sum::<u64>();
    if piled_up > slack.min(limits.bytes / 16) && store.collect(slot, limits, garbage)? {
        *uncollected = 0;
    }
    Ok(())
}

impl Drop for Shared {
    fn drop(&mut self) {
        // What is missed here, the daily sweep finds.
        drop(self.state.get_mut().map(|state| tidy(state, 0)));
    }
}

impl Recording {
    /// Finds the changes, and keeps the run with what `report` gives, if there are any. Call it after
    /// the guard's `finish`, so that nothing planted is recorded.
    pub fn finish(self, report: impl FnOnce(&Summary) -> String) -> Result<Recorded> {
        self.end(false, report)
    }

    /// Forgets a run that did nothing. If that fails, it is kept as interrupted.
    pub(super) fn withdraw(self) {
        let mut state = self.recorder.state();
        drop(state.slot.end(&self.begun.id).and_then(|()| state.mark_if_idle()));
        state.active.retain(|run| run.id != self.begun.id);
    }

    /// What the runs of any process did that began during this one and are still kept. If their
    /// records can't be read, a change stays this run's, so that it can still be undone.
    fn kept_meanwhile(&self) -> Meanwhile {
        let history = self.recorder.history();
        let (runs, mut meanwhile) = (history.runs().unwrap_or_default(), Meanwhile::default());
        let inner =
            runs.iter().rev().filter(|it| it.started > self.begun.started && !it.interrupted);
        inner
            .flat_map(|run| history.edits(run).unwrap_or_default())
            .for_each(|it| meanwhile.add(&it));
        meanwhile
    }

    pub(super) fn end(
        self,
        interrupted: bool,
        report: impl FnOnce(&Summary) -> String,
    ) -> Result<Recorded> {
        let mut state = self.recorder.state();
        let known = state.tree.clone();
        let refreshed = match state.refresh(None, false) {
            // If only saving the snapshot failed, the changes are known.
            Err(error) if Arc::ptr_eq(&known, &state.tree) => return Err(error.into()),
            refreshed => refreshed,
        };
        let mut edits = match Arc::ptr_eq(&self.before, &state.tree) {
            true => Vec::new(),
            false => tree::edits(&self.before, &state.tree),
        };
        let mut overlapped = false;
        if let Some(run) = state.active.iter().find(|run| run.id == self.begun.id)
            && !edits.is_empty()
        {
            let others = state.activity.others()?;
            let foreign = run.foreign || others.began || !others.busy.is_empty();
            overlapped = foreign || run.accompanied;
            edits
                .iter_mut()
                .for_each(|it| it.overlapped = foreign || run.shared.contains(&it.path));
            edits.retain(|own| !run.meanwhile.accounts_for(own));
        }
        if overlapped {
            let kept = self.kept_meanwhile();
            edits.retain(|own| !kept.accounts_for(own));
        }
        let summary = Summary::of(&edits);
        let saved = refreshed.and_then(|()| {
            if !edits.is_empty() {
                let _held = state.store.hold()?;
                let run = super::Run { interrupted, ..state::ended(&self.begun, overlapped) };
                state.keep(&run, report(&summary), &edits)?;
                for outer in
                    state.active.iter_mut().take_while(|it| it.id != run.id && !interrupted)
                {
                    edits.iter().for_each(|edit| outer.meanwhile.add(edit));
                }
            }
            state.slot.end(&self.begun.id)?;
            state.mark_if_idle()
        });
        state.active.retain(|run| run.id != self.begun.id);
        Ok(Recorded { summary, unsaved: saved.err().map(Into::into) })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.recorder.state().active.retain(|run| run.id != self.begun.id);
    }
}
