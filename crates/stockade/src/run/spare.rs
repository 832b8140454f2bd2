//! A sandbox that is built ahead of its command, and used only if it would be built the same then.

use stockade_fs::watch::Generation;
use stockade_guard::SessionWatch;

use super::{Prepared, Shared};
use crate::{Command, Error, Sandbox};

pub struct Spare {
    pub prepared: Prepared,
    /// What the watcher had seen before anything was looked at. `None` once it is out of date.
    built: Option<Generation>,
}

impl Spare {
    /// `shared` must have a watcher, for the result ever to be current.
    pub fn new(sandbox: &Sandbox, command: &Command, shared: &dyn Shared) -> Result<Self, Error> {
        let built = shared.watcher().map(|watcher| watcher.detector.changes().0);
        Ok(Self { prepared: Prepared::new(sandbox, command, shared)?, built })
    }

    /// Whether nothing has changed since that it was built from. Most edits are not among that.
    pub fn is_current(&mut self, watcher: &SessionWatch) -> bool {
        let ((now, edits), guard) = (watcher.detector.changes(), self.prepared.guard.as_ref());
        let is_unaffected = || edits.iter().all(|it| guard.is_some_and(|g| g.is_unaffected_by(it)));
        self.built = self.built.filter(|built| *built == now && is_unaffected());
        // Its cwd may be one that is not watched.
        self.prepared.context.host.clear_cache();
        self.built.is_some()
    }

    /// Does ahead of time all that its start would wait for. False if files have moved meanwhile.
    pub fn get_ready(&mut self) -> Result<bool, Error> {
        match self.prepared.jail.get_ready() {
            Err(failure) if !failure.is_stale() => Err(Error::confining(failure)),
            outcome => Ok(outcome.is_ok()),
        }
    }
}
