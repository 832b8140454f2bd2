//! What the user has allowed for good: grants, and the policy files of a repository's work trees.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stockade_policy::{GrantKind, Places, Settings, Source, Target};

use super::WorkspaceState;
use crate::{Error, GrantScope};

/// In the state folder, and in the folder of a repository's main work tree.
pub const FILE: &str = "allowed.json";
const VERSION: u32 = 1;

/// The repository that a workspace lies in, or else the workspace itself.
#[derive(Clone, Debug)]
pub struct Repository {
    /// The main work tree, or the git folder if there is none.
    pub main: PathBuf,
    /// The work tree that holds the workspace.
    pub work_tree: PathBuf,
    pub state: WorkspaceState,
    global: PathBuf,
}

/// One file's content.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Remembered {
    version: u32,
    /// Each kind's word, and its target. A relative path starts at whichever work tree is in use.
    pub grants: Vec<(String, String)>,
    /// By work tree, the [`digest`] of the `stockade.toml` that was trusted there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub trusted: BTreeMap<String, String>,
}

pub fn digest(content: &[u8]) -> String {
    format!("{:x}", Sha256::digest(content))
}

impl Repository {
    pub fn of(Places { workspace, state, .. }: &Places) -> Self {
        let work_tree =
            stockade_guard::work_tree_of(workspace).unwrap_or_else(|| workspace.clone());
        let main = stockade_guard::main_work_tree(&work_tree);
        Self { state: WorkspaceState::at(state, &main), main, work_tree, global: state.join(FILE) }
    }

    pub fn file(&self, scope: GrantScope) -> PathBuf {
        match scope {
            GrantScope::Repository => self.state.folder.join(FILE),
            GrantScope::Global => self.global.clone(),
        }
    }

    pub fn load(&self, scope: GrantScope) -> Result<Remembered, Error> {
        let path = self.file(scope);
        // A home folder that isn't the user's, as after `su`, holds no grants of theirs.
        if path.symlink_metadata().is_err() {
            return Ok(Remembered::default());
        }
        let decode = |bytes: &[u8]| {
            serde_json::from_slice(bytes).ok().filter(|it: &Remembered| it.version == VERSION)
        };
        stockade_fs::state::load(&path, decode).map_err(Error::guarding)
    }

    /// Changes a file, one process at a time.
    pub fn change<T>(
        &self,
        scope: GrantScope,
        change: impl FnOnce(&mut Remembered) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let path = self.file(scope);
        let turn = stockade_fs::state::open_to_append(&self.global.with_extension("lock"));
        let turn: File = turn.map_err(Error::guarding)?;
        turn.lock().map_err(Error::io(&format!("lock {path:?}")))?;
        let mut remembered = self.load(scope)?;
        let result = change(&mut remembered)?;
        let text = serde_json::to_vec(&Remembered { version: VERSION, ..remembered });
        stockade_fs::state::save(&path, &text.map_err(Error::invalid)?).map_err(Error::guarding)?;
        if scope == GrantScope::Repository {
            self.state.register(&self.main);
        }
        Ok(result)
    }

    /// How a target is stored.
    pub fn stored(&self, scope: GrantScope, kind: &GrantKind, target: &str) -> (String, String) {
        let is_portable = scope == GrantScope::Repository && kind.target == Target::Path;
        let inside = Path::new(target).strip_prefix(&self.work_tree).ok().filter(|_| is_portable);
        (kind.word.into(), inside.map_or(target.into(), |it| it.to_string_lossy().into()))
    }

    /// The grants, as they apply in this work tree. A kind that a later Stockade added gives nothing.
    pub fn grants(&self, remembered: &Remembered) -> Vec<(&'static GrantKind, String)> {
        let resolved = remembered.grants.iter().filter_map(|(word, target)| {
            let kind = GrantKind::of_word(word)?;
            let path = || PathBuf::from_iter(self.work_tree.join(target).components());
            let path = (kind.target == Target::Path).then(path);
            Some((kind, path.map_or(target.clone(), |it| it.to_string_lossy().into())))
        });
        resolved.collect()
    }

    pub fn layer(&self, remembered: &Remembered) -> Option<Settings> {
        remembered.grants.first()?;
        let mut settings = Settings { source: Source::Remembered, ..Settings::default() };
        crate::Grant(self.grants(remembered)).add_to(&mut settings);
        Some(settings)
    }
}
