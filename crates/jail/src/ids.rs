//! Process ids that may lie outside this PID namespace, as they do under `nsenter` or a container's
//! init. The kernel gives 0 for those, which `rustix` takes for granted it never does.

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::process::{Pid, getpid};

fn known(id: libc::pid_t) -> Option<Pid> {
    Pid::from_raw(id.max(0))
}

/// This process's group.
pub fn group() -> Option<Pid> {
    // SAFETY: it takes no argument and can't fail.
    known(unsafe { libc::getpgrp() })
}

fn session() -> libc::pid_t {
    // SAFETY: it takes no pointer, and can't fail for the caller itself.
    unsafe { libc::getsid(0) }
}

/// Whether this process leads its session.
pub fn leads_session() -> bool {
    known(session()) == Some(getpid())
}

/// Whether this is the controlling terminal. A pty's master side names a session too, but another.
pub fn is_own_terminal(fd: BorrowedFd<'_>) -> bool {
    // SAFETY: it takes no pointer, and gives -1 for anything but a terminal.
    unsafe { libc::tcgetsid(fd.as_raw_fd()) == session() }
}

/// The user and the process at the other end of a Unix socket.
#[cfg(target_os = "linux")]
pub fn peer(socket: BorrowedFd<'_>) -> Option<(u32, Pid)> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (fd, mut size) = (socket.as_raw_fd(), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: the kernel writes at most `size` bytes. If it fails, the process id stays 0.
    unsafe {
        libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    Some((peer.uid, known(peer.pid)?))
}

/// The user at the other end of a Unix socket.
#[cfg(target_os = "macos")]
pub fn peer_user(socket: BorrowedFd<'_>) -> Option<u32> {
    let (mut user, mut group) = (0, 0);
    // SAFETY: it fills both, or fails.
    (unsafe { libc::getpeereid(socket.as_raw_fd(), &mut user, &mut group) } == 0).then_some(user)
}
