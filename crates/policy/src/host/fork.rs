//! A fork's place on the host, and the host as it would be with that in place of the real tree.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Host, Kind, Located, Platform};

/// Where the host has a fork's files.
#[derive(Debug)]
pub struct ForkPlace {
    /// Its name.
    pub name: String,
    /// Its own part of the state folder.
    pub state: PathBuf,
    /// The folder that has the real tree's absolute paths under it.
    pub root: PathBuf,
    /// What it was made of: the workspace, and then a git folder outside that.
    pub trees: Vec<PathBuf>,
    /// The real tree's secrets, for which it has stand-ins.
    pub stand_ins: Vec<PathBuf>,
    /// Whether commands see it at the real tree's paths.
    pub is_mounted: bool,
}

impl ForkPlace {
    /// Where the fork has a path of the real tree. Any other stays as it is.
    pub fn to_fork<'a>(&self, path: impl Into<Cow<'a, Path>>) -> Cow<'a, Path> {
        let path = path.into();
        match self.trees.iter().any(|tree| path.starts_with(tree)) {
            true => Cow::Owned(self.root.iter().chain(path.iter().skip(1)).collect()),
            false => path,
        }
    }

    /// The reverse.
    pub fn to_origin<'a>(&self, path: impl Into<Cow<'a, Path>>) -> Cow<'a, Path> {
        let path = path.into();
        let origin = path.strip_prefix(&self.root).map(|rest| Path::new("/").join(rest));
        origin.map_or(path, Cow::Owned)
    }

    /// The host as it would be with the fork in place of the real tree.
    pub fn over<'a>(&'a self, host: &'a (impl Host + ?Sized)) -> impl Host + 'a {
        ForkHost { host, fork: self }
    }

    pub(super) fn located(&self, Located { real, kind, links }: Located) -> Located {
        let links = links.into_iter().map(|(link, text)| (self.to_fork(link).into_owned(), text));
        Located { real: self.to_fork(real).into_owned(), kind, links: links.collect() }
    }
}

struct ForkHost<'a, H: ?Sized> {
    host: &'a H,
    fork: &'a ForkPlace,
}

impl<H: Host + ?Sized> Host for ForkHost<'_, H> {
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
        self.host.kind(&self.fork.to_fork(path))
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        Some(self.fork.to_origin(self.host.link_target(&self.fork.to_fork(path))?).into_owned())
    }

    fn entries(&self, folder: &Path) -> Option<Vec<(OsString, Kind)>> {
        self.host.entries(&self.fork.to_fork(folder))
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.host.read(&self.fork.to_fork(path))
    }

    fn locate(&self, path: &Path) -> Located {
        super::follow(self, path)
    }

    fn platform(&self) -> Platform {
        self.host.platform()
    }

    fn spelling(&self, path: &Path) -> Option<PathBuf> {
        Some(self.fork.to_origin(self.host.spelling(&self.fork.to_fork(path))?).into_owned())
    }
}
