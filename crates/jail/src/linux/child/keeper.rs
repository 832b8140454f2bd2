//! Process 1 of the PID namespace that a session's shells share. It only adopts orphans, and takes
//! every process with it when the host ends.

use std::os::fd::RawFd;

use super::filter;
use crate::linux::sys::{self, Errno};

pub struct Arguments {
    /// A pidfd.
    pub host: RawFd,
    /// Anyone can list the mounts under its root, so that is not the host's.
    pub root: std::ffi::CString,
    pub filter: Vec<libc::sock_filter>,
}

pub extern "C" fn main(given: &Arguments) -> ! {
    // The kernel reaps the children of a process that ignores SIGCHLD.
    let is_ready = sys::close_all_but([given.host]).is_ok()
        && sys::set_ignored(libc::SIGCHLD, true).is_ok()
        && sys::setsid()
            .and_then(|_| sys::chroot(&given.root))
            .and_then(|_| sys::chdir(c"/"))
            .is_ok()
        && filter::install(&given.filter).is_ok();
    let mut host = [libc::pollfd { fd: given.host, events: libc::POLLIN, revents: 0 }];
    while is_ready && sys::poll(&mut host) == Err(Errno::INTR) {}
    sys::exit(0)
}
