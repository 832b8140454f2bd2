//! `--workspace-at`: the path at which a command sees the workspace.
//!
//! Every rule, record and report keeps the host's path. Only the mounts have the other.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::host::{Host, Kind, Platform, within};
use crate::settings::Settings;

/// The workspace's two paths, if it has two. Neither lies in the other.
#[derive(Clone, Debug, Default)]
pub struct Placement(Option<Paths>);

#[derive(Clone, Debug)]
struct Paths {
    on_host: PathBuf,
    in_sandbox: PathBuf,
    is_per_command: bool,
}

impl Placement {
    pub(super) fn new(on_host: PathBuf, in_sandbox: PathBuf, is_per_command: bool) -> Self {
        Self(Some(Paths { on_host, in_sandbox, is_per_command }))
    }

    /// Whether other commands of the session may see the workspace elsewhere.
    pub(super) fn is_per_command(&self) -> bool {
        self.0.as_ref().is_some_and(|paths| paths.is_per_command)
    }

    /// Where a command sees the workspace, if that is not where the host has it.
    pub fn path(&self) -> Option<&Path> {
        self.0.as_ref().map(|paths| &*paths.in_sandbox)
    }

    /// Whether a path starts with [`Self::path`].
    pub fn covers(&self, path: &Path) -> bool {
        self.path().is_some_and(|folder| path.starts_with(folder))
    }

    /// The host's spelling of a path that is given in either. No symlink is followed.
    pub fn to_host<'a>(&self, path: impl Into<Cow<'a, Path>>) -> Cow<'a, Path> {
        respelled(path.into(), self.0.as_ref().map(|it| (&*it.in_sandbox, &*it.on_host)))
    }

    /// A command's spelling of a path that is given in either. No symlink is followed.
    pub fn to_sandbox<'a>(&self, path: impl Into<Cow<'a, Path>>) -> Cow<'a, Path> {
        respelled(path.into(), self.0.as_ref().map(|it| (&*it.on_host, &*it.in_sandbox)))
    }

    /// The settings with the host's spelling of their paths.
    pub fn settings_on_host<'a>(
        &self,
        host: &dyn Host,
        layers: &'a [Settings],
    ) -> Cow<'a, [Settings]> {
        if self.0.is_none() {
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
        match self.to_sandbox(path) {
            Cow::Owned(shown) if has_second_mount => vec![shown, path.into()],
            shown => vec![shown.into_owned()],
        }
    }

    /// The host for following a command's paths, where [`Self::path`] is a symlink to the workspace.
    pub fn over<'a>(&'a self, host: &'a dyn Host) -> impl Host + 'a {
        PlacedHost { host, paths: self.0.as_ref() }
    }
}

fn respelled<'a>(path: Cow<'a, Path>, ends: Option<(&Path, &Path)>) -> Cow<'a, Path> {
    let moved = ends.and_then(|(from, to)| Some(to.iter().chain(path.strip_prefix(from).ok()?)));
    moved.map(PathBuf::from_iter).map_or(path, Cow::Owned)
}

struct PlacedHost<'a> {
    host: &'a dyn Host,
    paths: Option<&'a Paths>,
}

impl Host for PlacedHost<'_> {
    fn variables(&self) -> &[(OsString, OsString)] {
        self.host.variables()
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
            Some(paths) if paths.in_sandbox == path => Some(paths.on_host.clone()),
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
}
