//! Reads, writes and lists one path that has been judged already.

mod open_folder;

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;

pub use self::open_folder::OpenFolder;
use super::folder::{SEARCH, open_at, temporary_name};
use super::{FileInfo, FileKind, Folder, Status};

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

    /// The details of what is there.
    pub fn info(self) -> io::Result<FileInfo> {
        let (parent, name) = self.split();
        self.folder(parent)?.info(name)
    }

    /// Opens a regular file for reading.
    pub fn open(self) -> io::Result<(File, FileInfo)> {
        let (parent, name) = self.split();
        let folder = self.folder(parent)?;
        // Merely opening a device can have an effect.
        must_be_regular(folder.status(name)?.kind)?;
        folder.open_file(name)
    }

    /// At most `limit` bytes of a regular file, from `offset`, and the file's size.
    pub fn read(self, offset: u64, limit: u64) -> io::Result<(Vec<u8>, u64)> {
        let ((mut file, info), mut bytes) = (self.open()?, Vec::new());
        file.seek(SeekFrom::Start(offset))?;
        bytes.try_reserve(info.size.saturating_sub(offset).min(limit) as usize)?;
        file.take(limit).read_to_end(&mut bytes).map(|_| (bytes, info.size))
    }

    /// Opens a folder for listing.
    pub fn open_folder(self) -> io::Result<OpenFolder> {
        OpenFolder::at(self.start, &self.path.join("."))
    }

    /// Fails if permission bits keep a command from adding or removing this name.
    pub fn require_open_parent(self) -> io::Result<()> {
        self.nearest_folder().map(drop)
    }

    /// Fails if they keep a command from writing the file that is there. A rename needs no right to
    /// the file that it replaces, but a write does.
    pub fn require_writable(self) -> io::Result<()> {
        let (parent, name) = self.split();
        must_be_writable(&self.folder(parent)?, name)
    }

    /// The nearest folder above it that exists, and how many levels up that is.
    fn nearest_folder(self) -> io::Result<(Folder, usize)> {
        for (levels, above) in self.path.ancestors().enumerate().skip(1) {
            match self.folder(above) {
                Err(error) if super::is_absent(&error) => {}
                opened => {
                    let folder = opened?;
                    must_be_writable(&folder, OsStr::new("."))?;
                    return Ok((folder, levels));
                }
            }
        }
        Err(Errno::ISDIR.into())
    }

    /// Makes the file that is to go here, under a temporary name nearby. The one that it will
    /// replace hands on its owner where that is allowed, and its mode unless `mode` is given.
    pub fn stage_file(
        self,
        (old, mode): (Option<&FileInfo>, Option<u32>),
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<Staged> {
        let mode = mode.or(old.map(|old| old.mode));
        self.stage(|folder, name| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let first = Mode::from_raw_mode(if mode.is_some() { 0o600 } else { 0o666 });
            let mut file = File::from(fs::openat(folder, name, flags, first)?);
            fill(&mut file)?;
            if let Some(FileInfo { owner: (user, group), .. }) = old {
                let _ = fchown(&file, Some(*user), Some(*group));
            }
            if let Some(mode) = mode {
                // As with any write, the set-id bits go.
                file.set_permissions(Permissions::from_mode(mode & 0o777))?;
            }
            Ok(FileInfo::from(fs::fstat(&file)?))
        })
    }

    /// The same for a symlink.
    pub fn stage_symlink(self, target: &Path) -> io::Result<Staged> {
        self.stage(|folder, name| {
            fs::symlinkat(target, folder, name)?;
            let made = folder.info(name)?;
            if made.kind == FileKind::Symlink { Ok(made) } else { Err(Errno::LOOP.into()) }
        })
    }

    fn stage(
        self,
        make: impl FnOnce(&Folder, &OsStr) -> io::Result<FileInfo>,
    ) -> io::Result<Staged> {
        let ((folder, levels), name) = (self.nearest_folder()?, temporary_name());
        let info = make(&folder, &name).inspect_err(|_| drop(folder.remove(&name)))?;
        Ok(Staged { levels, name, info })
    }

    fn folder_of(self, staged: &Staged) -> io::Result<Folder> {
        self.folder(self.path.ancestors().nth(staged.levels).ok_or(Errno::NOENT)?)
    }

    /// Puts in place, in one step, what was staged for this path. `old` is what it replaces.
    pub fn install(self, staged: &Staged, old: Option<&FileInfo>) -> io::Result<()> {
        self.receive((&self.folder_of(staged)?, &staged.name, &staged.info), old)
    }

    /// Deletes what was staged for this path.
    pub fn discard(self, staged: &Staged) -> io::Result<()> {
        self.folder_of(staged)?.remove(&staged.name)
    }

    /// Moves `moved`, which is here, to a path where `old` is.
    pub fn rename(self, moved: &FileInfo, to: Self, old: Option<&FileInfo>) -> io::Result<()> {
        let (folder, name) = self.open_parent()?;
        to.receive((&folder, name, moved), old)
    }

    fn receive(
        self,
        (from, from_name, moved): (&Folder, &OsStr, &FileInfo),
        old: Option<&FileInfo>,
    ) -> io::Result<()> {
        let (folder, name) = self.open_parent()?;
        must_be_same(&from.info(from_name)?, moved)?;
        let Some(old) = old else { return from.move_to(from_name, &folder, name) };
        if let Ok(now) = folder.info(name) {
            must_be_same(&now, old)?;
        }
        Ok(fs::renameat(from, from_name, &folder, name)?)
    }

    /// Removes `old`, which is here. A folder must be empty.
    pub fn remove(self, old: &FileInfo) -> io::Result<()> {
        let (folder, name) = self.open_parent()?;
        must_be_same(&folder.info(name)?, old)?;
        let flags =
            if old.kind == FileKind::Folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        Ok(fs::unlinkat(&folder, name, flags)?)
    }

    /// Makes a folder in one that exists. The umask decides its mode, unless one is given.
    pub fn make_folder(self, mode: Option<u32>) -> io::Result<()> {
        let (folder, name) = self.open_parent()?;
        fs::mkdirat(
            &folder,
            name,
            Mode::from_raw_mode(if mode.is_some() { 0o700 } else { 0o777 }),
        )?;
        let Some(mode) = mode else { return Ok(()) };
        File::from(open_at(folder.as_fd(), name.as_ref(), OFlags::RDONLY | OFlags::DIRECTORY)?)
            .set_permissions(Permissions::from_mode(mode & 0o777))
    }

    fn open_parent(self) -> io::Result<(Folder, &'a OsStr)> {
        let (parent, name) = self.split();
        let folder = self.folder(parent)?;
        must_be_writable(&folder, OsStr::new(".")).map(|()| (folder, name))
    }
}

/// A whole file or symlink under a temporary name, which is yet to be installed or discarded.
#[derive(Debug)]
pub struct Staged {
    levels: usize,
    name: OsString,
    info: FileInfo,
}

impl Staged {
    /// A file or a symlink.
    pub fn kind(&self) -> FileKind {
        self.info.kind
    }
}

impl Folder {
    pub(crate) fn info(&self, name: &OsStr) -> io::Result<FileInfo> {
        Ok(fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?.into())
    }

    pub(crate) fn open_file(&self, name: &OsStr) -> io::Result<(File, FileInfo)> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = File::from(open_at(self.as_fd(), name.as_ref(), flags)?);
        let info = FileInfo::from(fs::fstat(&file)?);
        must_be_regular(info.kind)?;
        must_be_permitted(&info, 0o4).map(|()| (file, info))
    }
}

/// Another file at a path means that it, or a folder above it, was swapped since it was judged.
fn must_be_same(now: &FileInfo, judged: &FileInfo) -> io::Result<()> {
    if now.is_same_file(judged) { Ok(()) } else { Err(Errno::LOOP.into()) }
}

fn must_be_writable(folder: &Folder, name: &OsStr) -> io::Result<()> {
    must_be_permitted(&folder.info(name)?, 0o2)?;
    match fs::accessat(folder, name, fs::Access::WRITE_OK, AtFlags::empty()) {
        Err(Errno::ACCESS) => Err(Errno::ACCESS.into()),
        _ => Ok(()),
    }
}

/// Fails with the error that opening anything else as a file gives.
pub fn must_be_regular(kind: FileKind) -> io::Result<()> {
    match kind {
        FileKind::File => Ok(()),
        FileKind::Folder => Err(Errno::ISDIR.into()),
        FileKind::Symlink => Err(Errno::LOOP.into()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

/// Root's commands have no capabilities, so permission bits bind them, its own too. They must
/// bind what root's own process does for them too.
fn must_be_permitted(found: &FileInfo, bit: u32) -> io::Result<()> {
    // Most files are open to all, and a search asks about each.
    if [6, 3, 0].iter().all(|shift| found.mode >> shift & bit != 0) {
        return Ok(());
    }
    let shift = match found.owner {
        (0, _) => 6,
        (_, group) if group == rustix::process::getegid().as_raw() => 3,
        _ => 0,
    };
    let is_refused = found.mode >> shift & bit == 0 && rustix::process::geteuid().is_root();
    if is_refused { Err(Errno::ACCESS.into()) } else { Ok(()) }
}
