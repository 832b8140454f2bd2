//! Recording, and the kept runs of a workspace: log, show, diff, checkpoints and undo.

mod diff;
mod packages;
mod recording;
mod runs;
mod undo;

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_guard::Guard;
use stockade_history::{History, Secrets};
use stockade_policy::{Host, Mode, Policy, Settings, Source, within};

pub use self::diff::ShownChanges;
pub use self::recording::{ChangeSource, Recording, originals};
use crate::config::{Config, survey};
use crate::host::RealHost;
use crate::state::forks::OpenFork;
use crate::state::{WorkspaceState, id};
use crate::{Error, Sandbox};

/// Who asks. A session is shown only what its commands could read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Requester {
    User,
    Session,
}

/// A workspace's history, and what is hidden there now.
pub struct HistoryView {
    history: OpenHistory,
    secrets: Secrets,
    /// `None` if the workspace is gone.
    pub present: Option<(Policy, Option<Guard>)>,
    requester: Requester,
}

/// The real tree's history, or that of a fork, which stays mounted meanwhile.
struct OpenHistory {
    history: History,
    _fork: Option<Arc<OpenFork>>,
}

impl Deref for OpenHistory {
    type Target = History;

    fn deref(&self) -> &History {
        &self.history
    }
}

impl HistoryView {
    pub fn of(sandbox: &Sandbox, requester: Requester) -> Result<Self, Error> {
        let history = sandbox.history()?;
        let (mut secrets, mut present) = (Secrets::default(), None);
        if history.workspace().exists() {
            let mut config = Config::load(sandbox)?;
            // In this mode the guard finds every secret, and every protected file.
            let mode = Some(Mode::WorkspaceWrite);
            config.layers.push(Settings { source: Source::Flag, mode, ..Settings::default() });
            let mut policy = config.resolve()?;
            let found = survey::guard(&config, &mut policy, &id::new(), Default::default())?;
            let guard = found.map(|(_, guard)| guard);
            secrets = survey::secrets(&policy, &recording::roots(&policy), guard.as_ref());
            present = Some((policy, guard));
        }
        let secrets = history.secrets(&secrets).map_err(Error::history)?;
        Ok(Self { history, secrets, present, requester })
    }

    pub fn hides(&self, path: &Path) -> bool {
        let workspace = self.history.workspace();
        let is_shown =
            || self.present.as_ref().is_some_and(|(policy, _)| policy.files.shows_host(path));
        self.secrets.hides(workspace, path)
            || self.requester == Requester::Session && !within(path, workspace) && !is_shown()
    }
}

impl Sandbox {
    /// With any killed run kept. A workspace that has been deleted still has one.
    fn history(&self) -> Result<OpenHistory, Error> {
        let (history, _fork) = match Config::locate(self) {
            Ok(config) => {
                let Config { places, fork, .. } = config.open_fork(self.fork.as_deref())?;
                let workspace = places.to_fork(&places.workspace);
                (History::new(&workspace, &WorkspaceState::of_files(&places)), fork)
            }
            Err(error) => {
                (self.history_of_deleted().filter(|_| self.fork.is_none()).ok_or(error)?, None)
            }
        };
        history.recover().map_err(Error::history)?;
        Ok(OpenHistory { history, _fork })
    }

    fn history_of_deleted(&self) -> Option<History> {
        let named: PathBuf = std::path::absolute(self.workspace.as_ref()?).ok()?;
        let found = Some(RealHost::new().locate(&named)).filter(|found| found.kind.is_none())?;
        History::kept_in(&WorkspaceState::at(&crate::state::folder(self).ok()?, &found.real).folder)
    }
}
