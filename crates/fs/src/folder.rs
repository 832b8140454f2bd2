//! An open folder, and the operations on names in it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{self, AtFlags, CWD, Dir, FileType, Mode, OFlags, RenameFlags, Stat};
use rustix::io::Errno;

use super::overlay::Overlay;
use super::{FileKind, Status, as_bytes};

/// Enough access to name things in a folder.
#[cfg(target_os = "linux")]
pub(crate) const SEARCH: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
#[cfg(not(target_os = "linux"))]
pub(crate) const SEARCH: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY);

/// How the name of a file begins while Stockade writes it.
pub const TEMPORARY: &str = ".stockade-";

/// A folder that was reached without following a symlink. It stays the same folder if it is moved.
#[derive(Debug)]
pub struct Folder(pub(crate) OwnedFd);

impl Folder {
    /// Opens the folder at an absolute path.
    pub fn open(path: &Path) -> io::Result<Self> {
        open_at(CWD, path, SEARCH).map(Self)
    }

    /// Opens the folder that holds `path`, and gives the name in it.
    pub fn parent_of(path: &Path) -> io::Result<(Self, &OsStr)> {
        crate::Inputs::note(path);
        if Overlay::is_root(path) {
            return Ok((Self::open(path)?, OsStr::new(".")));
        }
        let folder = Self::open(path.parent().unwrap_or(path))?;
        Ok((folder, path.file_name().unwrap_or(OsStr::new("."))))
    }

    /// Opens the folder at an absolute path, making it and those above it if they are missing.
    pub fn create(path: &Path) -> io::Result<Self> {
        let existing = path.ancestors().find_map(|above| Some((above, Self::open(above).ok()?)));
        let (above, mut folder) = existing.ok_or(Errno::NOENT)?;
        for name in path.iter().skip(above.iter().count()) {
            folder = folder.create_child(name)?;
        }
        Ok(folder)
    }

    /// Opens the folder `name`, making it if it is missing.
    fn create_child(&self, name: &OsStr) -> io::Result<Self> {
        match fs::mkdirat(self, name, Mode::from_raw_mode(0o777)) {
            Ok(()) | Err(Errno::EXIST) => open_at(self.as_fd(), name.as_ref(), SEARCH).map(Self),
            Err(errno) => Err(errno.into()),
        }
    }

    /// What `name` is.
    pub fn status(&self, name: &OsStr) -> io::Result<Status> {
        Status::at(self.as_fd(), name)
    }

    /// Where the symlink `name` leads.
    pub fn read_link(&self, name: &OsStr) -> io::Result<PathBuf> {
        Ok(OsString::from_vec(fs::readlinkat(self, name, Vec::new())?.into_bytes()).into())
    }

    /// Makes a file that must not exist yet. A failure leaves none.
    pub fn write_new(&self, name: &OsStr, bytes: &[u8], mode: u32) -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(self, name, flags, Mode::from_raw_mode(0o600))?);
        let written = file.write_all(bytes);
        let done =
            written.and_then(|()| Ok(fs::fchmod(&file, Mode::from_raw_mode((mode & 0o777) as _))?));
        done.inspect_err(|_| drop(self.remove(name)))
    }

    /// Replaces `name` in one step with what `make` creates under the temporary name it is given.
    pub fn replace(
        &self,
        name: &OsStr,
        make: impl FnOnce(&OsStr) -> io::Result<()>,
    ) -> io::Result<()> {
        let temporary = temporary_name();
        make(&temporary)?;
        fs::renameat(self, &temporary, self, name).map_err(|errno| {
            drop(self.remove(&temporary));
            errno.into()
        })
    }

    /// Moves `name` into the folder `to`, unless `new_name` is taken there.
    pub fn move_to(&self, name: &OsStr, to: &Self, new_name: &OsStr) -> io::Result<()> {
        match fs::renameat_with(self, name, to, new_name, RenameFlags::NOREPLACE) {
            // Some file systems lack the flag.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) if to.status(new_name).is_err() => {
                Ok(fs::renameat(self, name, to, new_name)?)
            }
            moved => Ok(moved?),
        }
    }

    /// Removes a name that is not a folder.
    pub fn remove(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::unlinkat(self, name, AtFlags::empty())?)
    }

    /// Lets the owner of the file `name` read and write it, and nobody else.
    pub fn unlock_file(&self, name: &OsStr) -> io::Result<()> {
        self.set_file_mode(name, 0o600)
    }

    /// It follows no symlink, and needs no permission on the file.
    pub fn set_file_mode(&self, name: &OsStr, mode: u32) -> io::Result<()> {
        let mode = Mode::from_raw_mode(mode as _);
        #[cfg(target_os = "linux")]
        return Self(open_at(self.as_fd(), name.as_ref(), OFlags::PATH)?).set_mode(mode);
        #[cfg(not(target_os = "linux"))]
        Ok(fs::chmodat(self, name, mode, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    fn set_mode(&self, mode: Mode) -> io::Result<()> {
        // `fchmod` refuses an `O_PATH` descriptor, and no other kind can be had for a locked folder.
        #[cfg(target_os = "linux")]
        return Ok(fs::chmod(
            format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.0)),
            mode,
        )?);
        #[cfg(not(target_os = "linux"))]
        Ok(fs::fchmod(self, mode)?)
    }
}

impl From<Folder> for OwnedFd {
    fn from(folder: Folder) -> Self {
        folder.0
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A folder of the user's that has its owner's permissions back until this is dropped.
pub struct Unlocked(Folder, Option<Mode>);

impl Unlocked {
    /// Gives `None` if the folder was not locked, or is somebody else's.
    pub fn new(path: &Path) -> Option<Self> {
        let opened = Folder::open(path);
        #[cfg(target_os = "macos")]
        if opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
            return Self::by_name(path);
        }
        let folder = opened.ok()?;
        let mode = Mode::from_raw_mode(fs::fstat(&folder).ok()?.st_mode);
        (!mode.contains(Mode::RWXU) && folder.set_mode(mode | Mode::RWXU).is_ok())
            .then(|| Self(folder, Some(mode)))
    }

    /// macOS has no descriptor for a folder that can't be read, but has a `chmod` that follows no link.
    #[cfg(target_os = "macos")]
    fn by_name(path: &Path) -> Option<Self> {
        let (parent, name) = Folder::parent_of(path).ok()?;
        let status = parent.status(name).ok().filter(|it| it.kind == FileKind::Folder)?;
        let mode = Mode::from_raw_mode(status.mode as _);
        fs::chmodat(&parent, name, mode | Mode::RWXU, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some(Self(Folder(open_at(parent.as_fd(), name.as_ref(), SEARCH).ok()?), Some(mode)))
    }

    /// Keeps it unlocked.
    pub fn leave_open(mut self) {
        self.1 = None;
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        // A folder left open to its owner harms nobody.
        if let Some(mode) = self.1 {
            drop(self.0.set_mode(mode));
        }
    }
}

/// A folder opened to be listed.
pub struct Listing(pub(crate) Dir);

impl Listing {
    /// Fails unless the folder can be both read and searched: the final `.` asks for the latter.
    pub fn open(path: &Path) -> io::Result<Self> {
        crate::Inputs::note_listing(path);
        Ok(Self(Dir::new(open_at(CWD, &path.join("."), OFlags::RDONLY | OFlags::DIRECTORY)?)?))
    }

    /// The status of the folder itself.
    pub fn stat(&self) -> io::Result<Stat> {
        Ok(self.0.stat()?)
    }

    /// Calls `visit` with each name.
    pub fn each(mut self, mut visit: impl FnMut(&OsStr, FileKind)) -> io::Result<()> {
        while let Some(entry) = self.0.read() {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            match entry.file_type() {
                _ if name == "." || name == ".." => {}
                FileType::Unknown => match Status::at(self.0.fd()?, name) {
                    Ok(status) => visit(name, status.kind),
                    Err(error) if super::is_absent(&error) => {}
                    Err(error) => return Err(error),
                },
                known => visit(name, known.into()),
            }
        }
        Ok(())
    }
}

/// Opens `path`, refusing a symlink in any component.
pub(crate) fn open_at(start: BorrowedFd<'_>, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let overlay = Overlay::of(path);
    let (start, path) = overlay.as_ref().map_or((start, path), |it| it.start(path));
    try_open_at(start, path, flags).inspect_err(super::Shortage::note)
}

fn try_open_at(start: BorrowedFd<'_>, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let always = OFlags::CLOEXEC | OFlags::NOFOLLOW;
    #[cfg(target_os = "linux")]
    match fs::openat2(start, path, flags | always, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS) {
        // An old kernel, a container's system call filter, or a path too long for one call.
        Err(Errno::NOSYS | Errno::PERM | Errno::NAMETOOLONG) => {}
        opened => return Ok(opened?),
    }
    // `O_NOFOLLOW_ANY` came with macOS 11, as these processors did. An older kernel would ignore it.
    #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
    match fs::openat(
        start,
        path,
        flags | OFlags::CLOEXEC | OFlags::from_bits_retain(0x2000_0000),
        Mode::empty(),
    ) {
        Err(Errno::NAMETOOLONG) => {}
        opened => return Ok(opened?),
    }
    let root = path.is_absolute().then_some(&b"/"[..]);
    let names = as_bytes(path).split(|&byte| byte == b'/').filter(|name| !name.is_empty());
    let mut names = root.into_iter().chain(names).peekable();
    let mut current: Option<OwnedFd> = None;
    while let Some(name) = names.next() {
        let access = if names.peek().is_some() { SEARCH } else { flags };
        let at = current.as_ref().map_or(start, AsFd::as_fd);
        current = Some(fs::openat(at, name, access | always, Mode::empty())?);
    }
    Ok(current.ok_or(Errno::NOENT)?)
}

pub(crate) fn temporary_name() -> OsString {
    format!("{TEMPORARY}{}", unique()).into()
}

/// A name that no other call gives and no command can foresee. Later ones sort later.
pub fn unique() -> String {
    use std::hash::{BuildHasher, RandomState};
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let random = RandomState::new().hash_one(CALLS.fetch_add(1, Ordering::Relaxed)) as u32;
    format!("{:016x}{random:08x}", crate::now())
}
