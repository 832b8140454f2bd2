//! What holds only while its process lives, for the console to show: what a session has been allowed,
//! which requests are waited for, and published ports.
//!
//! Each is the content of a [`ProcessLock`], so none outlasts a kill.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use stockade_fs::lock;

use super::SESSIONS;
use super::process_lock::{ProcessLock, contents};

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveStatus {
    /// A session's id, or the workspace of a network. Questions need none.
    pub owner: String,
    /// What the session has been granted since it was last opened.
    pub grants: Vec<Vec<String>>,
    /// The requests that a restart left to the session. No call waits for them.
    pub inherited: Vec<String>,
    /// The calls that run without asking, each with the revision of the approval policy for which
    /// that holds.
    pub approved: Vec<(u64, String)>,
    /// The questions that a command waits for, once for each attempt.
    pub awaited: Vec<String>,
    /// The sandbox's ports, by the host's.
    pub ports: BTreeMap<u16, u16>,
}

/// It makes no file until there is something to say.
pub struct StatusFile {
    folder: PathBuf,
    inner: Mutex<(LiveStatus, Option<ProcessLock>)>,
}

fn folder(state: &Path) -> PathBuf {
    state.join(SESSIONS).join("status")
}

impl LiveStatus {
    /// One that is being written is passed over.
    pub fn all(state: &Path) -> Vec<Self> {
        contents(&folder(state)).filter_map(|it| serde_json::from_slice(&it).ok()).collect()
    }
}

impl StatusFile {
    pub fn new(state: &Path, owner: &str) -> Self {
        let status = LiveStatus { owner: owner.into(), ..LiveStatus::default() };
        Self { folder: folder(state), inner: Mutex::new((status, None)) }
    }

    /// A run that can't be shown still runs.
    pub fn change(&self, change: impl FnOnce(&mut LiveStatus)) {
        let (status, file) = &mut *lock(&self.inner);
        let before = status.clone();
        change(status);
        if *status != before {
            *file = file.take().or_else(|| ProcessLock::new(&self.folder).ok());
            if let Some((file, text)) = file.as_ref().zip(serde_json::to_vec(status).ok()) {
                let _ = file.write(&text);
            }
        }
    }

    pub fn remove(&self) {
        lock(&self.inner).1 = None;
    }
}
