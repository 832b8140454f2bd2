//! A session's shells, by name.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use stockade_fs::lock;

use crate::shell::{NewBash, ShellChange, ShellState};
use crate::{Report, Status};

const MAX_WARNINGS: usize = 10;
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
    pub new_bash: NewBash,
    /// A file that is there once a shell has had any state.
    marker: PathBuf,
    /// What the next call is to be told.
    warnings: Mutex<Vec<String>>,
}

impl Shells {
    /// `folder` lasts for the session, also across a resume.
    pub fn open(folder: &Path) -> Self {
        let marker = folder.join("had-shells");
        let warnings = Mutex::new(Vec::from_iter(marker.exists().then(|| LOST.into())));
        Self { states: Mutex::default(), new_bash: NewBash::default(), marker, warnings }
    }

    /// Each is given once.
    pub fn take_warnings(&self) -> Vec<String> {
        let warnings = std::mem::take(&mut *lock(&self.warnings));
        if warnings.iter().any(|it| it == LOST) {
            drop(fs::remove_file(&self.marker));
        }
        warnings
    }

    /// Has the next call told if what an earlier one left running has failed by itself.
    pub fn note_end(&self, command: &str, report: &Report) {
        const ASKED_FOR: [i32; 4] = [0, 128 + 2, 128 + 9, 128 + 15];
        let is_news = report.limit.is_some()
            || report.status != Status::Cancelled && !ASKED_FOR.contains(&report.exit_code);
        let warnings = &mut *lock(&self.warnings);
        if is_news && warnings.len() < MAX_WARNINGS {
            warnings.push(format!("job {} ({command}) has ended: {}", report.id, report.ending()));
        }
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
