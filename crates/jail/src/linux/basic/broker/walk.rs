//! Follows a path as the kernel would have for the caller.
//!
//! The two differ only in `/proc`, where `self` is the broker's own, and where links lead straight
//! to other processes' files.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, CWD, FileType, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, Statx};
use rustix::io::{Errno, Result};

use super::Broker;
use super::caller::Caller;
use crate::linux::basic::ledger::{Identity, status};

/// The kernel gives up on a path after this many symlinks.
pub const MOST_LINKS: usize = 40;

const HOLD: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A path as the caller gave it, and the folder that it starts from if it is relative.
pub struct Named {
    pub from: Option<OwnedFd>,
    pub path: OsString,
}

/// A file, held by a descriptor that can't read or write it.
pub struct Object {
    pub fd: OwnedFd,
    /// Its real path, or a word such as `pipe:[7]`.
    pub path: PathBuf,
    pub status: Statx,
}

/// A name in a folder, with or without a file.
pub struct Entry {
    pub folder: OwnedFd,
    /// With the slash that it ended in, if any.
    pub name: OsString,
    pub path: PathBuf,
    pub status: Option<Statx>,
}

pub fn kind(status: &Statx) -> FileType {
    FileType::from_raw_mode(status.stx_mode.into())
}

pub fn is_in_proc(fd: &OwnedFd) -> Result<bool> {
    Ok(fs::fstatfs(fd)?.f_type == PROC_SUPER_MAGIC)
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
        Ok(Self { from: is_relative.then(|| caller.descriptor(folder)).transpose()?, path })
    }

    pub fn absolute(path: impl Into<OsString>) -> Self {
        Self { from: None, path: path.into() }
    }

    fn start(&self) -> BorrowedFd<'_> {
        self.from.as_ref().map_or(CWD, AsFd::as_fd)
    }
}

impl Broker {
    fn path_of(&self, fd: &OwnedFd) -> Result<PathBuf> {
        let text = fs::readlinkat(&self.descriptors, fd.as_raw_fd().to_string(), Vec::new())?;
        Ok(OsString::from_vec(text.into_bytes()).into())
    }

    pub(super) fn hold(&self, fd: OwnedFd) -> Result<Object> {
        Ok(Object { path: self.path_of(&fd)?, status: status(&fd, "".as_ref())?, fd })
    }

    pub(super) fn object(&self, caller: &Caller, named: &Named, follows: bool) -> Result<Object> {
        self.hold(self.walk(caller, named.start(), &named.path, follows)?)
    }

    pub(super) fn entry(&self, caller: &Caller, named: &Named) -> Result<Entry> {
        let bytes = named.path.as_bytes();
        let end = bytes.iter().rposition(|&byte| byte != b'/').map_or(0, |at| at + 1);
        let start = bytes[..end].iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1);
        let (above, plain): (&[u8], &[u8]) = match (start, end) {
            _ if bytes.is_empty() => return Err(Errno::NOENT),
            (_, 0) => (b"/", b"."),
            (0, _) => (b".", &bytes[..end]),
            _ => (&bytes[..start], &bytes[start..end]),
        };
        let folder = self.walk(caller, named.start(), OsStr::from_bytes(above), true)?;
        let (mut path, plain) = (self.path_of(&folder)?, OsStr::from_bytes(plain));
        let status = match status(&folder, plain) {
            Err(Errno::NOENT) => None,
            other => Some(other?),
        };
        // The kernel neither makes nor removes either of these.
        if plain != "." && plain != ".." {
            path.push(plain);
        }
        let mut name = plain.to_owned();
        name.push(if end < bytes.len() { "/" } else { "" });
        Ok(Entry { folder, name, path, status })
    }

    fn walk(
        &self,
        caller: &Caller,
        from: BorrowedFd<'_>,
        path: &OsStr,
        follows: bool,
    ) -> Result<OwnedFd> {
        let flags = if follows { HOLD } else { HOLD | OFlags::NOFOLLOW };
        let at_once = |from: BorrowedFd<'_>, path: &[u8]| {
            Some(fs::openat2(from, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS))
                .filter(|found| !matches!(found, Err(Errno::LOOP)))
        };
        let (mut at, mut path) = (None::<OwnedFd>, path.as_bytes().to_vec());
        for _ in 0..=MOST_LINKS {
            let folder = at.as_ref().map_or(from, AsFd::as_fd);
            if let Some(found) = at_once(folder, &path) {
                return found;
            }
            let Some((above, link, rest)) = first_link(folder, &path)? else { continue };
            let name = above.len() - above.iter().rev().take_while(|&&byte| byte != b'/').count();
            let holder = [&above[..name], b"."].concat();
            let holder =
                fs::openat2(folder, holder, HOLD, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
            let place = self.path_of(&link)?;
            if !self.shows_link(&place) {
                return Err(Errno::NOENT);
            }
            let target: Vec<u8> = match (place.to_str(), process_of(&place)) {
                (Some("/proc/self"), _) => caller.process()?.to_string().into(),
                (Some("/proc/thread-self"), _) => {
                    format!("{}/task/{}", caller.process()?, caller.thread).into()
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

/// A path up to a symlink, that link, and the rest.
type Split<'p> = (&'p [u8], OwnedFd, &'p [u8]);

/// `None` if the path has changed, and has no symlink now.
fn first_link<'p>(from: BorrowedFd<'_>, path: &'p [u8]) -> Result<Option<Split<'p>>> {
    let is_end = |&end: &usize| path[end - 1] != b'/' && path.get(end).is_none_or(|&it| it == b'/');
    for (above, rest) in (1..=path.len()).filter(is_end).map(|end| path.split_at(end)) {
        let flags = HOLD | OFlags::NOFOLLOW;
        let found = fs::openat2(from, above, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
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
