//! Lists a folder, and opens what is in it from its descriptor.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, Dir, OFlags};

use super::must_be_permitted;
use crate::folder::open_at;
use crate::{CheckedPath, FileInfo, FileKind, Folder, Listing};

/// A folder that is open for listing. It stays the same folder if it is moved.
#[derive(Debug)]
pub struct OpenFolder(Folder);

impl OpenFolder {
    pub(crate) fn at(start: BorrowedFd<'_>, path: &Path) -> io::Result<Self> {
        let folder = open_at(start, path, OFlags::RDONLY | OFlags::DIRECTORY)?;
        must_be_permitted(&fs::fstat(&folder)?.into(), 0o4).map(|()| Self(Folder(folder)))
    }

    /// Its first `max` names, with their kinds. Call it once.
    pub fn entries(&self, max: usize) -> io::Result<Vec<(OsString, FileKind)>> {
        let mut entries = Vec::new();
        Listing(Dir::new(self.0.0.try_clone()?)?).each(|name, kind| {
            entries.extend((entries.len() < max).then(|| (name.to_owned(), kind)));
        })?;
        Ok(entries)
    }

    /// The details of `name`.
    pub fn info(&self, name: &OsStr) -> io::Result<FileInfo> {
        self.0.info(name)
    }

    /// Where the symlink `name` leads.
    pub fn read_link(&self, name: &OsStr) -> io::Result<PathBuf> {
        self.0.read_link(name)
    }

    /// Opens a folder in it.
    pub fn open_folder(&self, name: &OsStr) -> io::Result<Self> {
        Self::at(self.0.as_fd(), name.as_ref())
    }

    /// Opens for reading what it has listed as a regular file.
    pub fn open_file(&self, name: &OsStr) -> io::Result<(File, FileInfo)> {
        self.0.open_file(name)
    }

    /// A relative path in it, without `..`.
    pub fn path<'a>(&'a self, path: &'a Path) -> CheckedPath<'a> {
        CheckedPath::under(self.0.as_fd(), path)
    }
}
