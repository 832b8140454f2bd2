//! Whose a name in one of the host's temporary folders is.
//!
//! A free name is made where the command asks for it, and claimed, since the kernel alone answers
//! `stat`, `chdir` and `execve`. One that the host has, or would obey, is kept in a private folder.

use std::fs::DirBuilder;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use stockade_fs::Folder;
use stockade_policy::files::system::TEMPORARY;
use stockade_policy::temporary_names::{TemporaryName, classify};

use super::claims::{ClaimLog, Made};
use crate::TemporaryNames;
use crate::linux::broker::Identity;

/// What a path is, by the first of its names that is no shared folder's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner<'p> {
    /// The temporary folder itself, or a folder in it that the host's programs use too.
    Shared,
    /// The commands have made that name.
    Commands,
    /// Nobody has this, the path up to that name.
    Nobody(&'p Path),
    /// It stands for a path in the private folder.
    Private,
}

/// The temporary folder that holds `path`, and the way down from it.
pub fn split(path: &Path) -> Option<(&'static Path, &Path)> {
    TEMPORARY.iter().find_map(|top| Some((Path::new(top), path.strip_prefix(top).ok()?)))
}

impl ClaimLog {
    /// `None` if the path is in no temporary folder.
    pub fn owner<'p>(&self, path: &'p Path) -> Option<Owner<'p>> {
        let (_, rest) = split(path)?;
        let names = Vec::from_iter(rest.iter().map(OsStrExt::as_bytes));
        let mut classes = (1..=names.len()).map(|depth| (depth, classify(&names[..depth])));
        let Some((depth, class)) = classes.find(|(_, class)| *class != TemporaryName::Shared)
        else {
            return Some(Owner::Shared);
        };
        let top = path.ancestors().nth(names.len() - depth)?;
        let exists = |path: &Path| path.symlink_metadata().is_ok();
        Some(match class {
            TemporaryName::Obeyed => Owner::Private,
            _ if self.has_temporary(top) => Owner::Commands,
            _ if self.existing_private_path(top).is_some_and(|it| exists(&it)) => Owner::Private,
            _ if !exists(top) => Owner::Nobody(top),
            _ if self.await_claim(top) => Owner::Commands,
            _ => Owner::Private,
        })
    }

    fn existing_private_path(&self, path: &Path) -> Option<PathBuf> {
        let (top, rest) = split(path)?;
        Some(self.private_folder(top, false)?.join(rest))
    }

    /// Where a path that is [`Owner::Private`] is kept, whether or not anything is there.
    pub fn private_path(&self, path: &Path) -> Option<PathBuf> {
        let (top, rest) = split(path)?;
        Some(self.private_folder(top, true)?.join(rest))
    }

    /// Makes the private folder in `top` unless it is there, and gives its path and identity.
    pub fn make_private_folder(&self, top: &Path) -> io::Result<(PathBuf, Identity)> {
        let folder = self.private_folder(top, true).ok_or(io::ErrorKind::OutOfMemory)?;
        let made = DirBuilder::new().mode(0o700).create(&folder);
        // Another of the session's commands may have made it, but no other user.
        let user = rustix::process::geteuid().as_raw();
        let is_users = folder.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == user);
        match Identity::at(&folder).filter(|_| is_users) {
            Some(identity) if self.has_temporary(&folder) => Ok((folder, identity)),
            Some(identity) => {
                self.claim(Made::Temporary, &folder, identity);
                Ok((folder, identity))
            }
            None => made.and(Err(io::ErrorKind::NotFound.into())),
        }
    }
}

impl TemporaryNames for ClaimLog {
    fn is_own(&self, path: &Path) -> bool {
        self.has_temporary(path)
    }

    fn is_free(&self, path: &Path) -> bool {
        self.owner(path) == Some(Owner::Nobody(path))
    }

    fn add(&self, path: &Path) {
        if let Some(made) = Identity::at(path).filter(|_| !self.has_temporary(path)) {
            self.claim(Made::Temporary, path, made);
        }
    }

    fn private_folder_for(&self, path: &Path) -> Option<BorrowedFd<'_>> {
        let (top, _) = split(path).filter(|_| self.owner(path) == Some(Owner::Private))?;
        let held = &self.private_folders[TEMPORARY.iter().position(|it| top == *it)?];
        if held.get().is_none() {
            let folder = Folder::open(&self.make_private_folder(top).ok()?.0).ok()?;
            held.get_or_init(|| folder);
        }
        held.get().map(AsFd::as_fd)
    }
}
