//! Watches and steers a user's sessions and recorded runs, from any process.

mod changes;
mod diff_lines;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod grants;
mod records;
mod row;
mod search;
mod timeline;
mod workspaces;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::changes::{ChangeSet, ChangeSetView, UndoOptions};
use self::records::RecordCache;
pub use self::row::Row;
pub use self::timeline::{Page, Query};
pub use self::workspaces::{ListedFork, RecordedWorkspace};
use crate::session::listed::ListedRun;
use crate::session::store::ControlCommand;
use crate::state::live_status::LiveStatus;
use crate::state::process_lock::ProcessLock;
use crate::state::watchers;
use crate::timeline::{ActivityState, Database, Tail};
use crate::{Decider, Error, ErrorCode, Sandbox, Sessions, SqliteStore, Store};

/// The timelines of every session and workspace in a state folder, as `stockade ui` shows them.
///
/// Commands' output reaches the state folder only while a client exists. A live session then
/// hands over that of its latest commands too.
pub struct ControlClient {
    state: PathBuf,
    database: Arc<Database>,
    store: Arc<SqliteStore>,
    records: RecordCache,
    _watching: ProcessLock,
}

impl ControlClient {
    /// Starts watching this sandbox's state folder.
    pub fn open(sandbox: &Sandbox) -> Result<Self, Error> {
        let state = crate::state::folder(sandbox)?;
        let (store, database) = (SqliteStore::open(&state)?, Database::at(&state));
        database.stamp()?;
        let lock = ProcessLock::new(&watchers(&state));
        let lock = lock.map_err(Error::io(&format!("lock a file in {state:?}")))?;
        Ok(Self { _watching: lock, state, database, store, records: RecordCache::default() })
    }

    /// A folder that no command can read, short of `full-access`.
    pub fn state_folder(&self) -> &Path {
        &self.state
    }

    /// The sessions, with their policies and requests.
    pub fn sessions(&self) -> Sessions {
        Sessions::in_folder(self.store.clone(), self.state.clone(), Decider::Console)
    }

    /// Differs once anything that a client shows has changed. It is cheap enough to poll.
    pub fn stamp(&self) -> Result<u64, Error> {
        let mut hasher = DefaultHasher::new();
        (self.store.stamp()?, self.store.live()?, self.database.stamp()?, self.workspaces_stamp())
            .hash(&mut hasher);
        LiveStatus::all(&self.state).hash(&mut hasher);
        ListedRun::live(&self.state).iter().for_each(|(run, _)| run.stamp().hash(&mut hasher));
        Ok(hasher.finish())
    }

    /// What a command has printed past `offset`, or the end of that.
    pub fn output(&self, run: &str, offset: u64) -> Result<Tail, Error> {
        self.database.output(run, offset)
    }

    /// Starts ending a running command, as [`Session::cancel`](crate::Session::cancel) does.
    pub fn stop(&self, run: &str) -> Result<(), Error> {
        let is_running = || {
            Ok(self.database.activity(run)?.is_some_and(|it| it.state == ActivityState::Running))
        };
        match self.database.owner_of(run)? {
            Some(owner) if is_running()? => {
                self.store.send(&owner, &ControlCommand::Stop(run.into()), is_running).map(drop)
            }
            _ => Err(Error::new(ErrorCode::NotFound, format!("no run {run:?} is in progress"))),
        }
    }

    fn sandbox_in(&self, workspace: impl Into<PathBuf>) -> Sandbox {
        Sandbox::new().workspace(workspace).state_folder(&self.state)
    }
}
