//! Where there is no inotify, neither a watcher nor a poller can be opened.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::io::{Errno, Result};

use super::{Interest, WatchEvent, WatchId};

pub fn open() -> Option<OwnedFd> {
    None
}

pub fn add(_: BorrowedFd<'_>, _: &Path, _: Interest) -> Result<WatchId> {
    Err(Errno::NOTSUP)
}

pub fn remove(_: BorrowedFd<'_>, _: WatchId) -> Result<()> {
    Err(Errno::NOTSUP)
}

pub fn read(_: BorrowedFd<'_>, _: &mut dyn FnMut(WatchEvent<'_>)) -> bool {
    false
}

/// Closes it at once.
pub fn close_later(_: OwnedFd) {}

pub fn open_poller(_: Option<BorrowedFd<'_>>) -> io::Result<[OwnedFd; 3]> {
    Err(Errno::NOTSUP.into())
}

pub fn set_timer(_: &OwnedFd, _: Option<Duration>) -> io::Result<()> {
    Err(Errno::NOTSUP.into())
}
