//! The workspaces that have something to show, and their forks.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use stockade_history::{Forks, History};

use super::ControlClient;
use crate::state::live_status::LiveStatus;
use crate::state::{WorkspaceState, remembered};
use crate::timeline::Selection;
use crate::{AppliedFork, ApplyFork, Decider, Error, ErrorCode, Fork, Sandbox};

/// A workspace that has runs, checkpoints, forks, remembered grants or published ports.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RecordedWorkspace {
    /// Its path. Invalid UTF-8 is replaced with U+FFFD.
    pub workspace: String,
    /// When it last changed, in milliseconds since 1970.
    pub changed_ms: u64,
    /// Whether a recorded run that is in no session goes on there.
    pub live: bool,
    /// The ports that its commands publish now, by the host's port.
    pub ports: BTreeMap<u16, u16>,
}

/// A fork, without the list of its changes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ListedFork {
    /// The fork.
    #[serde(flatten)]
    pub fork: Fork,
    /// How many changes it has.
    pub changed: usize,
    /// When a run in it last changed a file, in milliseconds since 1970.
    pub changed_ms: u64,
}

/// One workspace's part of the state folder.
pub(super) struct Stored {
    pub path: PathBuf,
    folder: PathBuf,
}

impl Stored {
    pub fn at(state: &Path, workspace: &Path) -> Self {
        Self { path: workspace.into(), folder: WorkspaceState::at(state, workspace).folder }
    }

    fn history(&self) -> History {
        History::new(&self.path, &self.folder)
    }

    fn forks(&self) -> Forks {
        Forks::new(&self.path, &self.folder)
    }

    /// The real tree's, and each fork's with its name.
    pub fn histories(&self) -> Vec<(Option<String>, History)> {
        let forks = self.forks();
        let names = forks.names().unwrap_or_default().into_iter();
        let of_forks =
            names.filter_map(|name| Some((Some(name.clone()), forks.history_of(&name)?)));
        [(None, self.history())].into_iter().chain(of_forks).collect()
    }

    fn grants_changed(&self) -> Option<SystemTime> {
        modified(&self.folder.join(remembered::FILE))
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

fn milliseconds(time: Option<SystemTime>) -> u64 {
    let since = time.and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
    since.unwrap_or_default().as_millis() as u64
}

impl ControlClient {
    fn all_stored(&self) -> impl Iterator<Item = Stored> {
        let states = WorkspaceState::all(&self.state).into_iter();
        states.filter_map(|state| Some(Stored { path: state.workspace()?, folder: state.folder }))
    }

    pub(super) fn stored(&self, workspace: &str) -> Result<Stored, Error> {
        self.all_stored().find(|it| it.path.to_string_lossy() == workspace).ok_or_else(|| {
            Error::new(ErrorCode::NotFound, format!("no run in {workspace:?} is kept"))
        })
    }

    pub(super) fn workspaces_stamp(&self) -> impl Hash + use<> {
        let stamp = |stored: Stored| {
            let histories = stored.histories().into_iter().map(|(fork, it)| (fork, it.stamp()));
            (Vec::from_iter(histories), stored.grants_changed())
        };
        (Vec::from_iter(self.all_stored().map(stamp)), modified(&self.state.join(remembered::FILE)))
    }

    /// The live ones first, and then the latest.
    pub fn workspaces(&self) -> Result<Vec<RecordedWorkspace>, Error> {
        let (mut found, statuses) = (Vec::new(), LiveStatus::all(&self.state));
        for stored in self.all_stored() {
            let (workspace, history) =
                (stored.path.to_string_lossy().into_owned(), stored.history());
            // A run that was killed is kept by whoever looks first.
            drop(history.recover());
            let own = statuses.iter().filter(|it| it.owner == workspace);
            let ports = BTreeMap::from_iter(own.flat_map(|it| it.ports.clone()));
            let histories = stored.histories();
            if history.is_empty()
                && ports.is_empty()
                && stored.grants_changed().is_none()
                && history.checkpoints().is_ok_and(|all| all.is_empty())
                && histories.iter().all(|(fork, _)| fork.is_none())
                && self.database.latest(&workspace, Selection::All, u64::MAX, 1)?.is_empty()
            {
                continue;
            }
            let changed = histories.iter().filter_map(|(_, it)| it.changed()).max();
            found.push(RecordedWorkspace {
                changed_ms: milliseconds(changed.or_else(|| modified(&stored.folder))),
                live: !self.database.running(&workspace)?.is_empty(),
                workspace,
                ports,
            });
        }
        found.sort_by_key(|it| std::cmp::Reverse((it.live, it.changed_ms)));
        Ok(found)
    }

    /// For a workspace's checkpoints and kept runs.
    pub fn sandbox(&self, workspace: &str) -> Result<Sandbox, Error> {
        Ok(self.sandbox_in(self.stored(workspace)?.path))
    }

    /// A workspace's forks, by name.
    pub fn forks(&self, workspace: &str) -> Result<Vec<ListedFork>, Error> {
        let stored = self.stored(workspace)?;
        let forks = stored.forks();
        let listed = |mut fork: Fork| ListedFork {
            changed: std::mem::take(&mut fork.changes).len(),
            changed_ms: milliseconds(forks.history_of(&fork.name).and_then(|it| it.changed())),
            fork,
        };
        Ok(self.sandbox_in(stored.path).forks()?.into_iter().map(listed).collect())
    }

    /// [`Sandbox::apply_fork`].
    pub fn apply_fork(&self, workspace: &str, apply: &ApplyFork) -> Result<AppliedFork, Error> {
        self.sandbox(workspace)?.apply_fork_by(apply, Decider::Console)
    }

    /// [`Sandbox::drop_fork`].
    pub fn drop_fork(&self, workspace: &str, name: &str, force: bool) -> Result<(), Error> {
        self.sandbox(workspace)?.drop_fork_by(name, force, Decider::Console)
    }
}
