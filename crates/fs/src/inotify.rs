//! Inotify instances, of which a user has few, and which are slow to close.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::Mutex;

use rustix::fs::inotify::{self, CreateFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

/// Closing an inotify instance waits tens of milliseconds for the kernel, and a process can't exit
/// while any of its threads does. So the last reference is left in a socket that only holds itself,
/// for the kernel's garbage collector to close.
pub fn close_later(queue: OwnedFd) {
    let Ok((sender, holder)) = UnixDatagram::pair() else { return };
    let fds = [queue.as_fd(), holder.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&fds));
    let _ = sendmsg(&sender, &[IoSlice::new(&[0])], &mut control, SendFlags::DONTWAIT);
    // Closing the sender, last, starts the collector.
    drop((queue, holder, sender));
}

/// A user may have 128 instances, and the kernel takes its time to free one. So a process that
/// runs one command after another keeps a few. The number counts those that were dropped: the first
/// two may be a single run's, whose exit must not wait for them.
static SPARE: Mutex<(u8, Vec<OwnedFd>)> = Mutex::new((0, Vec::new()));
const MOST_SPARE: usize = 4;

/// An instance that doesn't block. Remove its watches before it is dropped, or call [`Self::discard`].
pub struct Inotify(Option<OwnedFd>);

impl Inotify {
    /// Gives `None` if the user has no instance left.
    pub fn new() -> Option<Self> {
        let spare = SPARE.lock().ok().and_then(|mut spare| spare.1.pop());
        let queue =
            spare.or_else(|| inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok());
        queue.map(|queue| Self(Some(queue)))
    }

    /// Closes it, which is quicker than removing many watches.
    pub fn discard(mut self) {
        self.0.take().into_iter().for_each(close_later);
    }
}

impl AsFd for Inotify {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_ref().map_or(rustix::fs::ABS, AsFd::as_fd)
    }
}

impl Drop for Inotify {
    fn drop(&mut self) {
        let (Some(queue), Ok(mut spare)) = (self.0.take(), SPARE.lock()) else { return };
        spare.0 = spare.0.saturating_add(1);
        if spare.0 > 2 && spare.1.len() < MOST_SPARE {
            spare.1.push(queue)
        } else {
            close_later(queue)
        }
    }
}
