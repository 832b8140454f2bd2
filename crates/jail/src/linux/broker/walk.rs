//! Follows a path as the kernel would have for the caller.
//!
//! The two differ only in `/proc`, where `self` is the broker's own, and where links lead straight
//! to other processes' files, and at the command's root folder, above which no path leads.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags};
use rustix::fs::{Statx, StatxFlags};
use rustix::io::{Errno, Result};
use stockade_fs::aliases;

use super::{Broker, Caller, View, errno};

/// The kernel gives up on a path after this many symlinks.
pub const MAX_LINKS: usize = 40;

pub const HOLD: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

const DELETED: &str = " (deleted)";

/// Tells one file from every other, even from a later one with the same inode number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity(pub [[u8; 8]; 4]);

impl Identity {
    pub fn of(status: &Statx) -> Self {
        let device = u64::from(status.stx_dev_major) << 32 | u64::from(status.stx_dev_minor);
        let born = status.stx_btime;
        let parts = [device, status.stx_ino, born.tv_sec as u64, born.tv_nsec.into()];
        Self(parts.map(u64::to_ne_bytes))
    }

    pub fn at(path: &Path) -> Option<Self> {
        status(CWD, path.as_os_str()).ok().as_ref().map(Self::of)
    }
}

/// Of a name in a folder without following it or, with no name, of the descriptor itself.
pub fn status(folder: impl AsFd, name: &OsStr) -> rustix::io::Result<Statx> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
    let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME | StatxFlags::MNT_ID;
    rustix::fs::statx(folder, name, flags, wanted)
}

/// A path as the caller gave it, and the folder that it starts from if it is relative.
pub struct Named {
    pub from: Option<OwnedFd>,
    pub path: OsString,
    /// The bounds that the caller has set with `openat2`.
    pub resolve: ResolveFlags,
}

/// A file, held by a descriptor that can't read or write it.
pub struct Object {
    pub fd: OwnedFd,
    /// Its real path, or a word such as `pipe:[7]`.
    pub path: PathBuf,
    /// Whether it lies beyond the command's root, as the file of its stdout may.
    pub is_foreign: bool,
    pub status: Statx,
}

/// A name in a folder, with or without a file.
pub struct Entry {
    pub folder: OwnedFd,
    /// With the slash that it ended in, if any.
    pub name: OsString,
    pub path: PathBuf,
    pub status: Option<Statx>,
    /// Whether the name has to be claimed, and so must be new.
    pub is_claim: bool,
}

pub fn kind(status: &Statx) -> FileType {
    FileType::from_raw_mode(status.stx_mode.into())
}

pub fn is_in_proc(fd: &OwnedFd) -> Result<bool> {
    Ok(fs::fstatfs(fd)?.f_type == PROC_SUPER_MAGIC)
}

/// A descriptor outlasts its file's name, which the kernel then marks. This takes the mark off.
pub fn former_path(path: &Path) -> Option<&Path> {
    let former = path.as_os_str().as_bytes().strip_suffix(DELETED.as_bytes())?;
    Some(Path::new(OsStr::from_bytes(former)))
}

/// Where a file has aliases, the kernel prints whichever one it was looked up by.
fn as_stored(printed: PathBuf) -> Result<PathBuf> {
    if !aliases::covers(&printed) {
        return Ok(printed);
    }
    let former = former_path(&printed).filter(|_| printed.symlink_metadata().is_err());
    let mut stored = aliases::stored(former.unwrap_or(&printed)).map_err(errno)?.into_os_string();
    stored.push(if former.is_some() { DELETED } else { "" });
    Ok(stored.into())
}

/// The kernel may keep an inode for each alias, with its own number and its own idea of the size.
fn by_stored_name(path: &Path) -> Result<Option<OwnedFd>> {
    let start = Start(CWD, ResolveFlags::NO_SYMLINKS);
    let open = || {
        aliases::refresh(path).map_err(errno)?;
        start.open(path.as_os_str().as_bytes(), HOLD | OFlags::NOFOLLOW)
    };
    (aliases::covers(path) && former_path(path).is_none()).then(open).transpose()
}

impl Entry {
    /// Whether a slash ends the name of what is no folder. A symlink to one is none here.
    pub fn has_stray_slash(&self) -> bool {
        self.name.as_bytes().ends_with(b"/") && self.status.is_some_and(|it| !kind(&it).is_dir())
    }
}

impl Object {
    pub fn kind(&self) -> FileType {
        kind(&self.status)
    }

    pub fn identity(&self) -> Identity {
        Identity::of(&self.status)
    }

    /// A path that leads to this very file.
    pub fn handle(&self) -> String {
        format!("/proc/self/fd/{}", self.fd.as_raw_fd())
    }
}

impl Named {
    /// The path in argument `index`, from the caller's descriptor `folder`.
    pub fn of(caller: &Caller, folder: i32, index: usize) -> Result<Self> {
        Self::from(caller, folder, caller.text(index)?)
    }

    pub fn from(caller: &Caller, folder: i32, path: OsString) -> Result<Self> {
        let is_relative = !path.as_bytes().starts_with(b"/");
        let from = is_relative.then(|| caller.descriptor(folder)).transpose()?;
        Ok(Self { from, ..Self::absolute(path) })
    }

    pub fn absolute(path: impl Into<OsString>) -> Self {
        Self { from: None, path: path.into(), resolve: ResolveFlags::empty() }
    }

    pub fn within(folder: OwnedFd, path: impl Into<OsString>) -> Self {
        Self { from: Some(folder), ..Self::absolute(path) }
    }

    fn start(&self) -> BorrowedFd<'_> {
        self.from.as_ref().map_or(CWD, AsFd::as_fd)
    }
}

impl<L> Broker<L>
where
    Self: View,
{
    /// Where a file is, by the host's spelling of the workspace.
    pub(super) fn locate(
        &self,
        fd: BorrowedFd<'_>,
    ) -> Result<std::result::Result<PathBuf, PathBuf>> {
        Ok(self.locate_inside(fd)?.map(|path| self.files.placement.to_host(path).into_owned()))
    }

    fn locate_inside(&self, fd: BorrowedFd<'_>) -> Result<std::result::Result<PathBuf, PathBuf>> {
        let text = fs::readlinkat(&self.descriptors, fd.as_raw_fd().to_string(), Vec::new())?;
        Ok(self.as_seen(as_stored(OsString::from_vec(text.into_bytes()).into())?))
    }

    /// As the command spells it.
    fn path_of(&self, fd: impl AsFd) -> Result<PathBuf> {
        self.locate_inside(fd.as_fd())?.or(Err(Errno::ACCESS))
    }

    pub fn hold(&self, fd: OwnedFd) -> Result<Object> {
        let (seen, status) = (self.locate(fd.as_fd())?, status(&fd, "".as_ref())?);
        Ok(Object { is_foreign: seen.is_err(), path: seen.unwrap_or_else(|path| path), status, fd })
    }

    pub fn object(&self, caller: &Caller, named: &Named, follows: bool) -> Result<Object> {
        // The C library changes a mode this way, and the walk is slow.
        let own =
            named.path.to_str().and_then(|it| it.strip_prefix("/proc/self/fd/")?.parse().ok());
        let own = own.filter(|&fd| fd >= 0 && follows && named.resolve.is_empty());
        match own.and_then(|fd| caller.descriptor(fd).ok()) {
            Some(fd) => self.hold(fd),
            None => {
                let object = self.hold(self.walk(caller, named, &named.path, follows)?)?;
                by_stored_name(&object.path)?.map_or(Ok(object), |fd| self.hold(fd))
            }
        }
    }

    pub fn entry(&self, caller: &Caller, named: &Named) -> Result<Entry> {
        let bytes = named.path.as_bytes();
        let end = bytes.iter().rposition(|&byte| byte != b'/').map_or(0, |at| at + 1);
        let start = bytes[..end].iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1);
        let (above, plain): (&[u8], &[u8]) = match (start, end) {
            _ if bytes.is_empty() => return Err(Errno::NOENT),
            (_, 0) => (b"/", b"."),
            (0, _) => (b".", &bytes[..end]),
            _ => (&bytes[..start], &bytes[start..end]),
        };
        let folder = self.walk(caller, named, OsStr::from_bytes(above), true)?;
        let (mut path, mut plain) = (self.path_of(&folder)?, OsStr::from_bytes(plain).to_owned());
        let mut folder = self.in_first_mount(by_stored_name(&path)?.unwrap_or(folder), &path)?;
        // The kernel neither makes nor removes either of these.
        if plain != "." && plain != ".." {
            path.push(&plain);
            if aliases::covers(&path) {
                path = aliases::stored(&path).map_err(errno)?;
                plain = path.file_name().ok_or(Errno::INVAL)?.into();
            }
            if let Some(other) = self.divert_name(&path)? {
                (path, folder) = (self.path_of(&other)?.join(&plain), other);
            }
        }
        let status = match aliases::refresh(&path).map_err(errno).and(status(&folder, &plain)) {
            Err(Errno::NOENT) => None,
            other => Some(other?),
        };
        let mut name = plain;
        name.push(if end < bytes.len() { "/" } else { "" });
        let path = self.files.placement.to_host(path).into_owned();
        Ok(Entry { folder, name, path, status, is_claim: false })
    }

    /// The same file, which is at `path`, through the workspace's first mount. The kernel neither
    /// renames nor links from one mount to another.
    pub(super) fn in_first_mount(&self, fd: OwnedFd, path: &Path) -> Result<OwnedFd> {
        let (Some(root), Cow::Owned(shown)) = (self.root(), self.files.placement.to_sandbox(path))
        else {
            return Ok(fd);
        };
        let start = Start(root, ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS);
        let identity = Identity::of(&status(&fd, "".as_ref())?);
        let is_same =
            |it: &OwnedFd| status(it, "".as_ref()).is_ok_and(|it| Identity::of(&it) == identity);
        let found = start.open(shown.as_os_str().as_bytes(), HOLD | OFlags::NOFOLLOW);
        Ok(found.ok().filter(is_same).unwrap_or(fd))
    }

    fn walk(&self, caller: &Caller, named: &Named, path: &OsStr, follows: bool) -> Result<OwnedFd> {
        let flags = if follows { HOLD } else { HOLD | OFlags::NOFOLLOW };
        let from = named.start();
        if named.resolve.intersects(ResolveFlags::BENEATH | ResolveFlags::IN_ROOT) {
            let resolve = named.resolve | ResolveFlags::NO_MAGICLINKS;
            return fs::openat2(from, path, flags, Mode::empty(), resolve);
        }
        let (mut at, mut path) = (None::<OwnedFd>, path.as_bytes().to_vec());
        for _ in 0..=MAX_LINKS {
            let mut start = Start(at.as_ref().map_or(from, AsFd::as_fd), ResolveFlags::NO_SYMLINKS);
            let whole = || match stockade_fs::as_path(&path) {
                path if path.is_absolute() => Some(path.into()),
                path if path.as_os_str().is_empty() => None,
                path => Some(self.path_of(start.0).ok()?.join(path)),
            };
            if let Some(other) = self.divert_path(&whole) {
                path = other.into_os_string().into_vec();
            }
            if let Some(root) = self.root() {
                let climbs = path.split(|&byte| byte == b'/').any(|name| name == b"..");
                // A change of policy may have covered the mount that the folder is held on.
                if (climbs || self.has_followed) && !path.starts_with(b"/") {
                    let folder = self.path_of(start.0)?;
                    // No path leads to a folder that has been removed, but `..` leads from it.
                    if let Some(rest) = path.strip_prefix(b"../")
                        && former_path(&folder).is_some()
                    {
                        let is_last = rest.first().is_none_or(|&byte| byte == b'/');
                        let rest = if is_last { [b".", rest].concat() } else { rest.to_vec() };
                        (at, path) = (Some(start.open(b"..", HOLD)?), rest);
                        continue;
                    }
                    path = [folder.as_os_str().as_bytes(), b"/", &path].concat();
                }
                if path.starts_with(b"/") {
                    start = Start(root, start.1 | ResolveFlags::IN_ROOT);
                }
            }
            match start.open(&path, flags) {
                Err(Errno::LOOP) if !named.resolve.contains(ResolveFlags::NO_SYMLINKS) => {}
                found => return found,
            }
            let Some((above, link, rest)) = first_link(start, &path)? else { continue };
            let name = above.len() - above.iter().rev().take_while(|&&byte| byte != b'/').count();
            let holder = start.open(&[&above[..name], b"."].concat(), HOLD)?;
            let place = self.path_of(&link)?;
            if !self.shows_link(&place) {
                return Err(Errno::NOENT);
            }
            let own_ids = || caller.own_ids(self.root().is_some());
            let target: Vec<u8> = match (place.to_str(), process_of(&place)) {
                (Some("/proc/self"), _) => own_ids()?.0.to_string().into(),
                (Some("/proc/thread-self"), _) => {
                    own_ids().map(|(process, thread)| format!("{process}/task/{thread}"))?.into()
                }
                (_, Some(_)) if named.resolve.contains(ResolveFlags::NO_MAGICLINKS) => {
                    return Err(Errno::LOOP);
                }
                (_, Some(pid)) if self.is_inside(pid) => {
                    let found = fs::openat(&holder, &above[name..], HOLD, Mode::empty())?;
                    if rest.is_empty() {
                        return Ok(found);
                    }
                    (at, path) = (Some(found), [b".", rest].concat());
                    continue;
                }
                (_, Some(_)) => return Err(Errno::NOENT),
                _ => fs::readlinkat(&link, "", Vec::new())?.into_bytes(),
            };
            (at, path) = (Some(holder), [&target, rest].concat());
        }
        Err(Errno::LOOP)
    }
}

/// The folder that a path starts from, and its bounds.
#[derive(Clone, Copy)]
struct Start<'a>(BorrowedFd<'a>, ResolveFlags);

impl Start<'_> {
    fn open(self, path: &[u8], flags: OFlags) -> Result<OwnedFd> {
        // The kernel gives up on `..` if anything was renamed meanwhile, anywhere.
        let open = |_| fs::openat2(self.0, path, flags, Mode::empty(), self.1);
        (0..10_000).map(open).find(|it| !matches!(it, Err(Errno::AGAIN))).ok_or(Errno::AGAIN)?
    }
}

/// A path up to a symlink, that link, and the rest.
type Split<'p> = (&'p [u8], OwnedFd, &'p [u8]);

/// `None` if the path has changed, and has no symlink now.
fn first_link<'p>(start: Start<'_>, path: &'p [u8]) -> Result<Option<Split<'p>>> {
    let is_end = |&end: &usize| path[end - 1] != b'/' && path.get(end).is_none_or(|&it| it == b'/');
    for (above, rest) in (1..=path.len()).filter(is_end).map(|end| path.split_at(end)) {
        let found = start.open(above, HOLD | OFlags::NOFOLLOW)?;
        if kind(&status(&found, "".as_ref())?).is_symlink() {
            return Ok(Some((above, found, rest)));
        }
    }
    Ok(None)
}

/// The process that a path in `/proc` is about.
pub fn process_of(path: &Path) -> Option<i32> {
    path.strip_prefix("/proc").ok()?.iter().next()?.to_str()?.parse().ok()
}
