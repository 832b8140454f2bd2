//! The one watcher, which tells what has changed in files and folders.

mod detector;
#[cfg_attr(target_os = "linux", path = "inotify.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod platform;
mod poller;
mod quota;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Mutex;

pub use self::detector::{ChangeDetector, Generation, Mark, TreeChanges};
pub use self::platform::close_later;
pub use self::poller::{Poller, Waker};
pub use self::quota::Quota;
use crate::lock;

/// A user may have 128 instances, and the kernel takes its time to free one. So a process that
/// runs one command after another keeps a few. The number counts those that were dropped: the first
/// two may be a single run's, whose exit must not wait for them.
static SPARE: Mutex<(u8, Vec<OwnedFd>)> = Mutex::new((0, Vec::new()));
const MAX_SPARE: usize = 4;

/// With more watches than this, closing an instance is quicker than removing them.
const MAX_REMOVED: usize = 128;

/// The kernel's number for a watched file or folder. It stays the same when that is moved.
pub type WatchId = i32;

/// What a watch reports.
#[derive(Clone, Copy, Debug)]
pub enum Interest {
    /// Each write to a file, and each close after writing.
    Writes,
    /// Each name that a folder gains, and each close of a file in it after writing.
    NewFiles,
    /// Every change of a folder, or of what is directly in it.
    AllChanges,
}

/// One change.
#[derive(Clone, Copy, Debug)]
pub struct WatchEvent<'a> {
    /// The watch that saw it.
    pub watch: WatchId,
    /// The name in the watched folder. It is empty for the watched file or folder itself.
    pub name: &'a OsStr,
    /// What happened.
    pub kind: EventKind,
    /// Whether it happened to a folder.
    pub is_folder: bool,
}

/// What happened to a file or a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// It was written.
    Written,
    /// A writer closed it.
    Closed,
    /// The watched folder itself was moved.
    Moved,
    /// The watch has ended.
    Unwatched,
    /// Events of any watch have been lost.
    Overflow,
    /// It was created, removed or renamed, or got other attributes.
    Other,
}

/// A set of watches, which is readable when it has events. It has no thread, and never blocks.
pub struct Watcher {
    /// `None` only while it is dropped.
    queue: Option<OwnedFd>,
    watches: Mutex<HashSet<WatchId>>,
}

impl Watcher {
    /// Whether this platform can watch at all.
    pub const IS_SUPPORTED: bool = cfg!(target_os = "linux");

    /// Gives `None` if the platform has none, or the user has no instance left.
    pub fn new() -> Option<Self> {
        let queue = lock(&SPARE).1.pop().or_else(platform::open)?;
        Some(Self { queue: Some(queue), watches: Mutex::default() })
    }

    /// Watches `path`, and not what it leads to. `ENOSPC` says that the user has no watch left.
    pub fn add(&self, path: &Path, interest: Interest) -> rustix::io::Result<WatchId> {
        let watch = platform::add(self.as_fd(), path, interest)?;
        lock(&self.watches).insert(watch);
        Ok(watch)
    }

    /// Ends a watch, unless the kernel has done so.
    pub fn remove(&self, watch: WatchId) {
        lock(&self.watches).remove(&watch);
        let _ = platform::remove(self.as_fd(), watch);
    }

    /// Calls `visit` with each waiting event. Gives `false` if a flood has left some for later.
    pub fn read(&self, mut visit: impl FnMut(WatchEvent<'_>)) -> bool {
        platform::read(self.as_fd(), &mut |event| {
            if event.kind == EventKind::Unwatched {
                lock(&self.watches).remove(&event.watch);
            }
            visit(event);
        })
    }

    /// Closes it, and doesn't keep its instance as a spare.
    fn discard(mut self) {
        if let Some(queue) = self.queue.take() {
            platform::close_later(queue);
        }
    }
}

impl AsFd for Watcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_ref().map_or(rustix::fs::ABS, AsFd::as_fd)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let (Some(queue), watches) = (self.queue.take(), lock(&self.watches)) else { return };
        if watches.len() > MAX_REMOVED {
            return platform::close_later(queue);
        }
        for &watch in &*watches {
            let _ = platform::remove(queue.as_fd(), watch);
        }
        let (dropped, spare) = &mut *lock(&SPARE);
        *dropped = dropped.saturating_add(1);
        if *dropped > 2 && spare.len() < MAX_SPARE {
            spare.push(queue)
        } else {
            platform::close_later(queue)
        }
    }
}
