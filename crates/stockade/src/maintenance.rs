//! What a user does to a workspace's state: restore files and clear caches.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde_json::json;
use stockade_guard::Quarantine;
use stockade_jail::Layer;
use stockade_policy::Host;

use crate::audit::{AuditedCall, Trail};
use crate::config::Config;
use crate::state::WorkspaceState;
use crate::{Error, ErrorCode, Sandbox};

/// What a command wrote to a protected file, and was kept from it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Quarantined {
    /// The protected file.
    pub path: String,
    /// Where it is kept, to be looked at.
    pub stored: String,
    /// Why.
    pub rule: String,
    /// The id of the run.
    pub run: String,
    /// When, in seconds since 1970.
    pub time: u64,
}

/// What one workspace's commands have written to package caches.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CacheLayers {
    /// Where it is kept.
    pub folder: String,
    /// Its size on disk.
    pub bytes: u64,
}

/// Whose cache layers are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CacheScope {
    /// This workspace's.
    Workspace,
    /// Every workspace's.
    All,
}

impl Sandbox {
    /// What is in this workspace's quarantine.
    pub fn quarantined(&self) -> Result<Vec<Quarantined>, Error> {
        let config = Config::locate(self)?.open_fork(self.fork.as_deref())?;
        let items = Quarantine::new(&WorkspaceState::of_files(&config.places))
            .list()
            .map_err(Error::guarding)?;
        let shown = items.into_iter().map(|item| Quarantined {
            path: config.places.to_origin(&item.path).display().to_string(),
            stored: item.stored.display().to_string(),
            rule: item.rule,
            run: item.run,
            time: item.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs(),
        });
        Ok(shown.collect())
    }

    /// Puts the latest item for this path in place. A relative path starts at the current folder.
    pub fn restore(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let config = Config::locate(self)?.open_fork(self.fork.as_deref())?;
        let Config { host, places, .. } = &config;
        let path = places.user.expand(path.as_ref(), &places.current);
        let real = path
            .parent()
            .zip(path.file_name())
            .map(|(folder, name)| host.locate(folder).real.join(name));
        let (path, trail) = (real.unwrap_or(path), Trail::new(&places.state, &places.workspace));
        let call = ("restore", json!({ "path": path.to_string_lossy() }), crate::Decider::Terminal);
        let quarantine = Quarantine::new(&WorkspaceState::of_files(places));
        let restore = || quarantine.restore(&path).map_err(Error::guarding);
        AuditedCall::of_user(&trail, call, restore)
    }

    fn layer_folders(&self, scope: CacheScope) -> Result<Vec<PathBuf>, Error> {
        let Config { places, state, .. } = Config::locate(self)?;
        let states =
            if scope == CacheScope::All { WorkspaceState::all(&places.state) } else { vec![state] };
        Ok(states.iter().map(WorkspaceState::layers).filter(|folder| folder.exists()).collect())
    }

    /// The private layers of the package caches.
    pub fn caches(&self, scope: CacheScope) -> Result<Vec<CacheLayers>, Error> {
        let shown = |folder: PathBuf| CacheLayers {
            bytes: file_bytes(&folder),
            folder: folder.display().to_string(),
        };
        Ok(self.layer_folders(scope)?.into_iter().map(shown).collect())
    }

    /// Empties those layers, and returns how many were left alone because a command is using them.
    /// The host's caches are not touched.
    pub fn clear_caches(&self, scope: CacheScope) -> Result<usize, Error> {
        let cleared = self.layer_folders(scope)?.into_iter().map(|folder| Layer::clear(&folder));
        cleared.sum::<Result<_, _>>().map_err(|cause| Error::new(ErrorCode::Io, cause))
    }
}

/// What the files in the layers' upper folders take.
fn file_bytes(layers: &Path) -> u64 {
    let layers = fs::read_dir(layers).into_iter().flatten().flatten();
    layers.map(|layer| stockade_fs::state::disk_bytes(&layer.path().join("upper"))).sum()
}
