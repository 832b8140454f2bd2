//! Reads, writes and lists one path that has been judged already.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::folder::{SEARCH, open_at};
use super::{FileKind, Folder, Listing, Status};

/// A path with no symlink in it. If one has been swapped in, using it fails with `ELOOP` or `ENOTDIR`.
#[derive(Clone, Copy, Debug)]
pub struct CheckedPath<'a> {
    start: BorrowedFd<'a>,
    path: &'a Path,
}

impl<'a> CheckedPath<'a> {
    /// An absolute path of the host.
    pub fn new(path: &'a Path) -> Self {
        Self { start: CWD, path }
    }

    /// A relative path, without `..`, in an open folder.
    pub fn under(start: BorrowedFd<'a>, path: &'a Path) -> Self {
        Self { start, path }
    }

    /// The final `.` serves for the empty path too.
    fn folder(self, path: &Path) -> io::Result<Folder> {
        open_at(self.start, &path.join("."), SEARCH).map(Folder)
    }

    fn split(self) -> (&'a Path, &'a OsStr) {
        (self.path.parent().unwrap_or(self.path), self.path.file_name().unwrap_or(OsStr::new(".")))
    }

    /// What is there.
    pub fn status(self) -> io::Result<Status> {
        let (parent, name) = self.split();
        self.folder(parent)?.status(name)
    }

    /// The text of a symlink.
    pub fn read_link(self) -> io::Result<PathBuf> {
        let (parent, name) = self.split();
        self.folder(parent)?.read_link(name)
    }

    /// At most `limit` bytes of a regular file, from `offset`, and the file's size.
    pub fn read(self, offset: u64, limit: u64) -> io::Result<(Vec<u8>, u64)> {
        // Merely opening a device can have an effect.
        must_be_regular(self.status()?.kind)?;
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
        let mut file = File::from(open_at(self.start, self.path, flags)?);
        let found = fs::fstat(&file)?;
        must_be_regular(FileType::from_raw_mode(found.st_mode).into())?;
        must_be_permitted(&found, 0o4)?;
        let size = found.st_size as u64;
        let mut bytes = Vec::with_capacity(size.saturating_sub(offset).min(limit) as usize);
        if offset <= size {
            file.seek(SeekFrom::Start(offset))?;
            file.take(limit).read_to_end(&mut bytes)?;
        }
        Ok((bytes, size))
    }

    /// The first `max` names in a folder, with their kinds and sizes.
    pub fn list(self, max: usize) -> io::Result<Vec<(OsString, FileKind, u64)>> {
        let folder = self.folder(self.path)?;
        must_be_permitted(&fs::fstat(&folder)?, 0o4)?;
        let listing = open_at(folder.as_fd(), Path::new("."), OFlags::RDONLY | OFlags::DIRECTORY)?;
        let mut entries = Vec::new();
        Listing(Dir::new(listing)?).each(|name, kind| {
            if entries.len() < max {
                let found = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW);
                let size = found.map_or(0, |found| found.st_size as u64);
                entries.push((name.to_owned(), kind, size));
            }
        })?;
        Ok(entries)
    }

    /// Replaces or creates a regular file in one step, with any missing folders above it. One that
    /// was there hands on its mode and, where that is allowed, its owner.
    pub fn write(self, bytes: &[u8]) -> io::Result<()> {
        let (parent, name) = self.split();
        let folder = self.make_folders(parent)?;
        must_be_permitted(&fs::fstat(&folder)?, 0o2)?;
        let old = match fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => None,
            found => Some(found?),
        };
        if let Some(old) = &old {
            must_be_regular(FileType::from_raw_mode(old.st_mode).into())?;
            // A rename needs no right to the file that it replaces, but a write does.
            must_be_permitted(old, 0o2)?;
            if fs::accessat(&folder, name, fs::Access::WRITE_OK, AtFlags::empty())
                == Err(Errno::ACCESS)
            {
                return Err(Errno::ACCESS.into());
            }
        }
        folder.replace(name, |temporary| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { 0o666 });
            let mut file = File::from(fs::openat(&folder, temporary, flags, mode)?);
            let written = file.write_all(bytes).and_then(|()| {
                let Some(old) = old else { return Ok(()) };
                let _ = fchown(&file, Some(old.st_uid), Some(old.st_gid));
                // As with any write, the set-id bits go.
                Ok(fs::fchmod(&file, Mode::from_raw_mode(old.st_mode & 0o777))?)
            });
            written.inspect_err(|_| drop(folder.remove(temporary)))
        })
    }

    fn make_folders(self, path: &Path) -> io::Result<Folder> {
        match (self.folder(path), path.parent().zip(path.file_name())) {
            (Err(error), Some((above, name))) if error.kind() == io::ErrorKind::NotFound => {
                let above = self.make_folders(above)?;
                must_be_permitted(&fs::fstat(&above)?, 0o2)?;
                above.create_child(name)
            }
            (opened, _) => opened,
        }
    }
}

fn must_be_regular(kind: FileKind) -> io::Result<()> {
    match kind {
        FileKind::File => Ok(()),
        FileKind::Folder => Err(Errno::ISDIR.into()),
        FileKind::Symlink => Err(Errno::LOOP.into()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

/// Root's commands have no capabilities, so permission bits bind them, its own too. They must
/// bind what root's own process does for them too.
fn must_be_permitted(found: &fs::Stat, bit: fs::RawMode) -> io::Result<()> {
    let shift = match (found.st_uid, found.st_gid) {
        (0, _) => 6,
        (_, group) if group == rustix::process::getegid().as_raw() => 3,
        _ => 0,
    };
    let is_bound = rustix::process::geteuid().is_root();
    if is_bound && found.st_mode >> shift & bit == 0 { Err(Errno::ACCESS.into()) } else { Ok(()) }
}
