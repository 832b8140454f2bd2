//! The layout of the state folder.
//!
//! Each workspace has a folder under `workspaces/`, named after it and a hash of its path.

pub mod database;
pub mod forks;
pub mod gc;
pub mod homes;
pub mod id;
pub mod live_runs;
pub mod live_status;
pub mod process_lock;
pub mod remembered;

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use stockade_policy::{Places, User};

use crate::host::RealHost;
use crate::{Error, Sandbox};

/// In the state folder. It has the databases, and the locks of the processes that use them.
pub const SESSIONS: &str = "sessions";
/// Has the workspace's path.
pub const OWNER: &str = "workspace";

/// One workspace's part of the state folder. Nothing in it exists until it is needed.
#[derive(Clone, Debug)]
pub struct WorkspaceState {
    pub folder: PathBuf,
}

/// Names a file after `bytes`.
pub fn short_hash(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl WorkspaceState {
    pub fn of(places: &Places) -> Self {
        Self::at(&places.state, places.origin())
    }

    /// What has the history and the guard's lists. A fork has its own.
    pub fn of_files(places: &Places) -> PathBuf {
        places.fork.as_ref().map_or_else(|| Self::of(places).folder, |fork| fork.state.clone())
    }

    pub fn at(state: &Path, workspace: &Path) -> Self {
        let hash = short_hash(workspace.as_os_str().as_encoded_bytes());
        let name = workspace.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(24).collect();
        Self { folder: state.join("workspaces").join(format!("{name}-{hash}")) }
    }

    /// Those of every workspace.
    pub fn all(state: &Path) -> Vec<Self> {
        let entries = fs::read_dir(state.join("workspaces")).into_iter().flatten().flatten();
        entries.map(|entry| Self { folder: entry.path() }).collect()
    }

    /// Notes whose it is, so that it can be freed when that workspace is gone.
    pub fn register(&self, workspace: &Path) {
        let path = self.folder.join(OWNER);
        if !path.exists() {
            drop(stockade_fs::state::save(&path, stockade_fs::as_bytes(workspace)));
        }
    }

    /// Whose it is. An earlier version noted that only with a recorded run.
    pub fn workspace(&self) -> Option<PathBuf> {
        let noted =
            fs::read(self.folder.join(OWNER)).ok().map(|it| stockade_fs::as_path(&it).into());
        noted.or_else(|| Some(stockade_history::History::kept_in(&self.folder)?.workspace().into()))
    }

    /// What commands wrote to package caches.
    pub fn layers(&self) -> PathBuf {
        self.folder.join("layers")
    }

    /// What a confined agent has in place of its folder in the user's home.
    pub fn agent(&self, name: &str) -> PathBuf {
        self.folder.join("agents").join(name)
    }

    /// The sockets of the named sessions' holders.
    pub fn named(&self) -> PathBuf {
        let name = self.folder.file_name().unwrap_or_default().to_string_lossy();
        let state = self.folder.ancestors().nth(2).unwrap_or(&self.folder);
        let short = state.join("named").join(&name[name.len().saturating_sub(12)..]);
        stockade_jail::socket::folder(self.folder.join("named"), short)
    }

    /// A copy of the `stockade.toml` that the user accepted.
    pub fn trusted(&self) -> PathBuf {
        self.folder.join("trusted.toml")
    }
}

/// The state folder itself, which needs no workspace.
pub fn folder(sandbox: &Sandbox) -> Result<PathBuf, Error> {
    let host = RealHost::new();
    let user = User::find(&host).map_err(Error::invalid)?;
    let current = std::env::current_dir().unwrap_or_else(|_| "/".into());
    Ok(Places::state_folder(&host, &user, &current, sandbox.state.as_deref()).real)
}

/// The locks of the control clients that watch this state folder.
pub fn watchers(state: &Path) -> PathBuf {
    state.join(SESSIONS).join("watchers")
}

/// Whether a control client watches it.
pub fn is_watched(state: &Path) -> bool {
    !process_lock::living(&watchers(state)).is_empty()
}

/// Where each session mounts its `/tmp`, unseen by the host.
pub fn mount_point(places: &Places) -> PathBuf {
    places.state.join("mount")
}
