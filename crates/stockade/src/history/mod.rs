//! Recording, and the kept runs of a workspace: log, show, diff, checkpoints and undo.

mod diff;
mod packages;
mod recorded;
mod runs;
mod undo;

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_guard::Guard;
use stockade_history::{History, Secrets};
use stockade_policy::{Host, Mode, Policy, Settings, Source, within};

pub use self::diff::{Compare, Diff};
pub use self::recorded::{Onlooker, Progress, Recorded, Recording};
pub use self::runs::{Checkpoint, KeptRun, Step};
pub(crate) use self::undo::Runs;
pub use self::undo::{LeftOut, Undo, Undone};
use crate::host::RealHost;
use crate::resolve::Request;
use crate::state::State;
use crate::{Error, Sandbox, findings};

/// Who asks. A session is shown only what its commands could read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asker {
    User,
    Session,
}

/// A workspace's history, and what is hidden there now.
struct Surveyed {
    history: History,
    secrets: Secrets,
    /// `None` if the workspace is gone.
    present: Option<(Policy, Option<Guard>)>,
    asker: Asker,
}

impl Surveyed {
    fn of(sandbox: &Sandbox, asker: Asker) -> Result<Self, Error> {
        let history = sandbox.history()?;
        let (mut secrets, mut present) = (Secrets::default(), None);
        if history.workspace().exists() {
            let mut request = Request::gather(sandbox)?;
            // In this mode the guard finds every secret, and every protected file.
            let mode = Some(Mode::WorkspaceWrite);
            request.layers.push(Settings { source: Source::Flag, mode, ..Settings::default() });
            let mut policy = request.resolve()?;
            let scope = findings::scope(&request, &policy, &crate::run::id::new());
            let guard = scope.as_ref().map(Guard::prepare).transpose().map_err(Error::guarding)?;
            if let Some((scope, guard)) = scope.as_ref().zip(guard.as_ref()) {
                findings::apply(&request.host, scope, guard.plan(), &mut policy);
            }
            secrets = recorded::secrets(&policy, &recorded::roots(&policy), guard.as_ref());
            present = Some((policy, guard));
        }
        let secrets = history.secrets(&secrets).map_err(Error::history)?;
        Ok(Self { history, secrets, present, asker })
    }

    fn hides(&self, path: &Path) -> bool {
        let workspace = self.history.workspace();
        let is_shown =
            || self.present.as_ref().is_some_and(|(policy, _)| policy.files.shows_host(path));
        self.secrets.hides(workspace, path)
            || self.asker == Asker::Session && !within(path, workspace) && !is_shown()
    }
}

impl Sandbox {
    /// Records each command even where that takes a copy of the workspace, because there is no
    /// broker, and shows it in the console while it runs. With a broker, runs are recorded anyway.
    pub fn record(self) -> Self {
        Self { records: Some(true), ..self }
    }

    /// Doesn't report or keep what commands change. Sessions always do.
    pub fn no_record(self) -> Self {
        Self { records: Some(false), ..self }
    }

    /// Keeps only so many runs. By default the latest 1,000 are kept, and all of the last 30 days.
    pub fn history_runs(self, count: NonZeroU64) -> Self {
        self.with(|settings| settings.limits.history.runs = Some(count.get()))
    }

    /// How much is kept for this workspace in all. The default is 4 GiB.
    pub fn history_size(self, bytes: u64) -> Self {
        self.with(|settings| settings.limits.history.bytes = Some(bytes))
    }

    /// The largest file that is copied when it is only opened for writing. The default is 100 MiB.
    pub fn history_file_size(self, bytes: u64) -> Self {
        self.with(|settings| settings.limits.history.file_bytes = Some(bytes))
    }

    /// Calls `tell`, from any thread, after each file that a snapshot stores. One is taken only
    /// where there is no broker.
    pub fn on_snapshot(self, tell: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { onlooker: Some(Onlooker(Arc::new(tell))), ..self }
    }

    /// With any killed run kept. A workspace that has been deleted still has one.
    fn history(&self) -> Result<History, Error> {
        let history = match Request::locate(self) {
            Ok(Request { places, state, .. }) => History::new(&places.workspace, &state.folder),
            Err(error) => self.history_of_deleted().ok_or(error)?,
        };
        history.recover().map_err(Error::history)?;
        Ok(history)
    }

    fn history_of_deleted(&self) -> Option<History> {
        let named: PathBuf = std::path::absolute(self.workspace.as_ref()?).ok()?;
        let found = Some(RealHost::new().locate(&named)).filter(|found| found.kind.is_none())?;
        History::kept_in(&State::at(&crate::state::folder(self).ok()?, &found.real).folder)
    }
}
