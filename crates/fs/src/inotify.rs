//! What the watchers share.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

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
