//! The paths at which a command sees the workspace, under `--workspace-at` and in a mounted fork.
//!
//! Every rule and record keeps the host's path. Only the mounts have the other.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ForkPlace;
use crate::host::{Host, Kind, Platform, within};
use crate::settings::Settings;

/// How a command's paths differ from the host's. A fork is first shown at the workspace's own path.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    paths: Option<Paths>,
    fork: Option<Arc<ForkPlace>>,
}

/// Neither lies in the other.
#[derive(Clone, Debug)]
struct Paths {
    own: PathBuf,
    in_sandbox: PathBuf,
    is_per_command: bool,
}

impl Placement {
    /// For a workspace whose own path is `own`.
    pub fn new(own: PathBuf, in_sandbox: PathBuf, is_per_command: bool) -> Self {
        Self { paths: Some(Paths { own, in_sandbox, is_per_command }), fork: None }
    }

    pub(crate) fn in_fork(&self, fork: &Arc<ForkPlace>) -> Self {
        Self { fork: fork.is_mounted.then(|| fork.clone()), ..self.clone() }
    }

    /// What `--workspace-at` alone does.
    pub fn without_fork(&self) -> Self {
        Self { fork: None, ..self.clone() }
    }

    pub(super) fn fork(&self) -> Option<&ForkPlace> {
        self.fork.as_deref()
    }

    /// Whether a fork is mounted strictly under this folder.
    pub(super) fn has_fork_under(&self, folder: &Path) -> bool {
        let mut trees = self.fork.iter().flat_map(|fork| &fork.trees);
        trees.any(|tree| tree != folder && within(tree, folder))
    }

    /// Whether other commands of the session may see the workspace elsewhere.
    pub(super) fn is_per_command(&self) -> bool {
        self.paths.as_ref().is_some_and(|paths| paths.is_per_command)
    }

    /// Where a command sees the workspace, if that is not its own path.
    pub fn path(&self) -> Option<&Path> {
        self.paths.as_ref().map(|paths| &*paths.in_sandbox)
    }

    /// Whether a path starts with [`Self::path`].
    pub fn covers(&self, path: &Path) -> bool {
        self.path().is_some_and(|folder| path.starts_with(folder))
    }

    /// The spelling with the workspace's own path, of a path that is given in any.
    pub fn to_own<'a>(&self, path: impl Into<Cow<'a, Path>>) -> Cow<'a, Path> {
        let ends = self.paths.as_ref().map(|it| (&*it.in_sandbox, &*it.own));
        let path = respelled(path.into(), ends);
        if let Some(fork) = &self.fork { fork.to_origin(path) } else { path }
    }

    /// The host's spelling of a path that is given in any. No symlink is followed.
    pub fn to_host<'a>(&self, path: impl Into<Cow<'a, Path>>) -> Cow<'a, Path> {
        let own = self.to_own(path);
        if let Some(fork) = &self.fork { fork.to_fork(own) } else { own }
    }

    /// A command's spelling of a path that is given in any. No symlink is followed.
    pub fn to_sandbox<'a>(&self, path: impl Into<Cow<'a, Path>>) -> Cow<'a, Path> {
        respelled(self.to_own(path), self.paths.as_ref().map(|it| (&*it.own, &*it.in_sandbox)))
    }

    /// The settings with the host's spelling of their paths.
    pub fn settings_on_host<'a>(
        &self,
        host: &dyn Host,
        layers: &'a [Settings],
    ) -> Cow<'a, [Settings]> {
        if self.paths.is_none() {
            return layers.into();
        }
        // A grant keeps its meaning if the host has that path, or if it climbs out again.
        let is_workspaces = |path: &&mut PathBuf| {
            self.covers(path)
                && !path.iter().any(|name| name == "..")
                && host.locate(path).kind.is_none()
        };
        let mut layers = layers.to_vec();
        for Settings { read, write, sockets, deny, hide, read_only, .. } in &mut layers {
            for path in [read, write, sockets].into_iter().flatten().filter(is_workspaces) {
                *path = self.to_host(&*path).into_owned();
            }
            // The host's may lead on through a symlink, so a restriction has both meanings.
            for list in [deny, hide, read_only] {
                let covered = list.iter().filter(|path| self.covers(path));
                let own = Vec::from_iter(covered.map(|path| self.to_host(path).into_owned()));
                list.extend(own);
            }
        }
        layers.into()
    }

    /// Each path at which the host's `path` is mounted.
    pub fn mount_paths(&self, path: &Path, has_second_mount: bool) -> Vec<PathBuf> {
        let mut paths = vec![self.to_sandbox(path).into_owned()];
        paths.extend(has_second_mount.then(|| self.to_own(path).into_owned()));
        paths.dedup();
        paths
    }

    /// The host for following a command's paths, where [`Self::path`] is a symlink to the workspace.
    pub fn over<'a>(&'a self, host: &'a dyn Host) -> impl Host + 'a {
        PlacedHost { host, paths: self.paths.as_ref(), fork: self.fork() }
    }
}

fn respelled<'a>(path: Cow<'a, Path>, ends: Option<(&Path, &Path)>) -> Cow<'a, Path> {
    let moved = ends.and_then(|(from, to)| Some(to.iter().chain(path.strip_prefix(from).ok()?)));
    moved.map(PathBuf::from_iter).map_or(path, Cow::Owned)
}

struct PlacedHost<'a> {
    host: &'a dyn Host,
    paths: Option<&'a Paths>,
    fork: Option<&'a ForkPlace>,
}

impl Host for PlacedHost<'_> {
    fn variables(&self) -> &[(OsString, OsString)] {
        self.host.variables()
    }

    fn variable(&self, name: &str) -> Option<&std::ffi::OsStr> {
        self.host.variable(name)
    }

    fn ids(&self) -> (u32, u32) {
        self.host.ids()
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        match self.paths {
            Some(paths) if paths.in_sandbox == path => Some(Kind::Link),
            Some(paths) if within(&paths.in_sandbox, path) => Some(Kind::Folder),
            _ => self.host.kind(path),
        }
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        match self.paths {
            Some(paths) if paths.in_sandbox == path => Some(paths.own.clone()),
            _ => self.host.link_target(path),
        }
    }

    fn entries(&self, folder: &Path) -> Option<Vec<(OsString, Kind)>> {
        self.host.entries(folder)
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.host.read(path)
    }

    fn platform(&self) -> Platform {
        self.host.platform()
    }

    fn spelling(&self, path: &Path) -> Option<PathBuf> {
        self.host.spelling(path)
    }

    fn fork(&self) -> Option<&ForkPlace> {
        self.fork
    }
}
