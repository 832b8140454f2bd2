//! The facts about the host that a policy depends on. The caller supplies them.

mod fork;
mod user;

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

pub use fork::ForkPlace;
pub use user::{Base, User};

/// The kernel gives up on a path after this many symlinks.
const MAX_LINKS: usize = 40;

/// What a path is, without following a final symlink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A directory.
    Folder,
    /// A regular file or a FIFO.
    File,
    /// A symlink.
    Link,
    /// A Unix socket.
    Socket,
    /// A character or block device.
    Device,
}

/// The operating system that a policy is resolved for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    /// Linux.
    Linux,
    /// macOS.
    Macos,
}

impl Platform {
    /// The one that this program was built for.
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Macos } else { Self::Linux };
}

/// Answers questions about the host.
pub trait Host {
    /// The environment of the process that asks for the sandbox.
    fn variables(&self) -> &[(OsString, OsString)];
    /// Its user and group id.
    fn ids(&self) -> (u32, u32);
    /// What is at this path, whose parents hold no symlink.
    fn kind(&self, path: &Path) -> Option<Kind>;
    /// The text of a symlink.
    fn link_target(&self, path: &Path) -> Option<PathBuf>;
    /// The names in a folder, unless it can't be listed or has thousands.
    fn entries(&self, folder: &Path) -> Option<Vec<(OsString, Kind)>>;
    /// The content of a small regular file.
    fn read(&self, path: &Path) -> Option<Vec<u8>>;

    /// Whose system folders the policy is to have.
    fn platform(&self) -> Platform {
        Platform::NATIVE
    }

    /// How the kernel spells this existing path, if that differs. Its parents are spelled so
    /// already. On macOS `.ENV` opens `.env`, and must get the same rule.
    fn spelling(&self, _path: &Path) -> Option<PathBuf> {
        None
    }

    /// The fork that stands in for the real tree when a path is followed. There, symlinks and `..`
    /// mean what they would in the real tree.
    fn fork(&self) -> Option<&ForkPlace> {
        None
    }

    /// A variable that is set and not empty.
    fn variable(&self, name: &str) -> Option<&OsStr> {
        value_among(self.variables(), name)
    }

    /// A variable that holds an absolute path.
    fn path_variable(&self, name: &str) -> Option<&Path> {
        self.variable(name).map(Path::new).filter(|path| path.is_absolute())
    }

    /// Follows an absolute path as the kernel would, and goes on by name where it ends.
    fn locate(&self, path: &Path) -> Located {
        match self.fork() {
            Some(fork) => fork.located(follow(&fork.over(self), &fork.to_origin(path))),
            None => follow(self, path),
        }
    }
}

/// What [`Host::variable`] gives.
pub fn value_among<'a>(variables: &'a [(OsString, OsString)], name: &str) -> Option<&'a OsStr> {
    let found = variables.iter().find(|(key, _)| key == name);
    found.map(|(_, value)| value.as_os_str()).filter(|value| !value.is_empty())
}

fn follow(host: &(impl Host + ?Sized), path: &Path) -> Located {
    let mut found = Located { real: "/".into(), kind: Some(Kind::Folder), links: Vec::new() };
    walk(host, path, &mut found);
    found
}

/// Where a path really leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located {
    /// The path with no symlink, `.` or `..` in it.
    pub real: PathBuf,
    /// What is there, if anything.
    pub kind: Option<Kind>,
    /// Each symlink on the way, with its text.
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl Located {
    /// Each symlink on the way, and then the real path.
    pub fn way(&self) -> impl Iterator<Item = &Path> {
        self.links.iter().map(|(link, _)| &**link).chain([&*self.real])
    }
}

fn walk(host: &(impl Host + ?Sized), path: &Path, at: &mut Located) {
    for part in path.components() {
        match part {
            Component::RootDir => (at.real, at.kind) = (PathBuf::from("/"), Some(Kind::Folder)),
            Component::ParentDir => {
                at.real.pop();
                at.kind = at.kind.and(Some(Kind::Folder));
            }
            Component::Normal(name) => {
                at.real.push(name);
                at.kind =
                    at.kind.filter(|&kind| kind == Kind::Folder).and_then(|_| host.kind(&at.real));
                if at.kind != Some(Kind::Link) {
                    if let Some(spelled) = at.kind.and_then(|_| host.spelling(&at.real)) {
                        at.real = spelled;
                    }
                    continue;
                }
                match host.link_target(&at.real).filter(|_| at.links.len() < MAX_LINKS) {
                    Some(target) => {
                        at.links.push((at.real.clone(), target.clone()));
                        at.real.pop();
                        at.kind = Some(Kind::Folder);
                        walk(host, &target, at);
                    }
                    None => at.kind = None,
                }
            }
            Component::CurDir | Component::Prefix(_) => {}
        }
    }
}

/// Whether `path` is `folder` or lies under it. Both hold no `.`, `..` or doubled slash, which
/// makes this several times faster than [`Path::starts_with`].
pub fn within(path: &Path, folder: &Path) -> bool {
    let folder = folder.as_os_str().as_encoded_bytes();
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(folder);
    rest.is_some_and(|rest| rest.is_empty() || rest[0] == b'/' || folder == b"/")
}
