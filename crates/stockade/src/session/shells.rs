//! A session's shells, by name.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use stockade_fs::lock;

use crate::shell::{ShellChange, ShellState};

/// The shells at one moment. One that is as new has no entry.
#[derive(Clone, Debug, Default)]
pub struct ShellStates(Arc<BTreeMap<String, Arc<ShellState>>>);

impl ShellStates {
    pub fn get(&self, name: &str) -> Arc<ShellState> {
        self.0.get(name).cloned().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Shells(Mutex<ShellStates>);

impl Shells {
    pub fn now(&self) -> ShellStates {
        lock(&self.0).clone()
    }

    pub fn change(&self, name: &str, change: ShellChange) {
        let states = &mut *lock(&self.0);
        let states = Arc::make_mut(&mut states.0);
        Arc::make_mut(states.entry(name.into()).or_default()).apply(change);
        states.retain(|_, state| **state != ShellState::default());
    }
}
