//! A watcher, a timer and a waker behind one descriptor.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use super::{Watcher, platform};

/// It is readable when its watcher has events, its time is up, or it has been woken.
pub struct Poller {
    poll: OwnedFd,
    timer: OwnedFd,
    /// For other threads.
    pub waker: Waker,
}

/// Makes a [`Poller`] readable.
#[derive(Clone)]
pub struct Waker(Arc<OwnedFd>);

impl Poller {
    /// Fails unless [`Watcher::IS_SUPPORTED`].
    pub fn new(watcher: Option<&Watcher>) -> io::Result<Self> {
        let [poll, timer, waker] = platform::open_poller(watcher.map(AsFd::as_fd))?;
        Ok(Self { poll, timer, waker: Waker(Arc::new(waker)) })
    }

    /// Makes it readable after `delay`, if any, and not because of any earlier call.
    pub fn wake_after(&self, delay: Option<Duration>) -> io::Result<()> {
        platform::set_timer(&self.timer, delay)
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poll.as_fd()
    }
}

impl Waker {
    /// It lasts until [`Self::reset`].
    pub fn wake(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Call it before looking for work, so that no later wake is lost.
    pub fn reset(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}
