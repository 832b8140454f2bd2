//! A session's shells, by name.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use stockade_fs::lock;

use crate::shell::{ShellChange, ShellState};

const LOST: &str = "the session has been opened again, so its shells are new: their folders, \
    variables, functions and background processes are gone";

/// The shells at one moment. One that is as new has no entry.
#[derive(Clone, Debug, Default)]
pub struct ShellStates(Arc<BTreeMap<String, Arc<ShellState>>>);

impl ShellStates {
    pub fn get(&self, name: &str) -> Arc<ShellState> {
        self.0.get(name).cloned().unwrap_or_default()
    }
}

/// Their state may hold secrets, so it is never stored.
pub struct Shells {
    states: Mutex<ShellStates>,
    /// A file that is there once a shell has had any state.
    marker: PathBuf,
    /// Whether the session had that when it was last open, and no call has been told.
    was_lost: AtomicBool,
}

impl Shells {
    /// `folder` lasts for the session, also across a resume.
    pub fn open(folder: &Path) -> Self {
        let marker = folder.join("had-shells");
        Self { states: Mutex::default(), was_lost: marker.exists().into(), marker }
    }

    /// What to tell the first call, if its caller may take the shells to be as it left them.
    pub fn take_warning(&self) -> Option<String> {
        let was_lost = self.was_lost.swap(false, SeqCst);
        was_lost.then(|| fs::remove_file(&self.marker)).map(|_| LOST.into())
    }

    pub fn now(&self) -> ShellStates {
        lock(&self.states).clone()
    }

    pub fn change(&self, name: &str, change: ShellChange) {
        let states = &mut *lock(&self.states);
        if states.0.is_empty() {
            drop(fs::write(&self.marker, ""));
        }
        let states = Arc::make_mut(&mut states.0);
        Arc::make_mut(states.entry(name.into()).or_default()).apply(change);
        states.retain(|_, state| **state != ShellState::default());
    }
}
