//! A sandbox's network namespace, held from outside.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::signals::with_all_blocked;
use super::sys::{self, Errno, Stack};
use crate::Error;
use crate::error::Doing;

/// A network namespace and the user namespace that owns it. Both last as long as this does.
///
/// This process's user owns them, so it may bind, route and filter through a socket made inside.
#[derive(Debug)]
pub struct PrivateNetwork {
    pub(super) user: OwnedFd,
    pub(super) network: OwnedFd,
}

struct Errand<'a> {
    namespaces: [(RawFd, i32); 2],
    shapes: &'a [[i32; 3]],
    /// For each shape a descriptor, or a negated errno.
    results: &'a [AtomicI32],
}

impl PrivateNetwork {
    /// The one that `socket` was made in.
    pub(super) fn of(socket: &OwnedFd) -> Result<Self, Error> {
        // SAFETY: both calls below return a new descriptor, which nothing else knows of.
        let own = |fd: usize| unsafe { OwnedFd::from_raw_fd(fd as RawFd) };
        let network = sys::network_of(socket.as_raw_fd()).map(own).doing("hold the network")?;
        let user = sys::owner_of(network.as_raw_fd()).map(own).doing("hold the network")?;
        Ok(Self { user, network })
    }

    /// Moves a process that is in its user namespace into it.
    pub(super) fn enter(&self) -> sys::Result {
        sys::setns(self.network.as_raw_fd(), libc::CLONE_NEWNET)
    }

    /// Makes a socket inside for each family, type and protocol.
    pub fn sockets(&self, shapes: &[[i32; 3]]) -> Vec<io::Result<OwnedFd>> {
        let unmade = |_| AtomicI32::new(-libc::ECANCELED);
        let results: Vec<_> = shapes.iter().map(unmade).collect();
        let namespaces = [
            (self.user.as_raw_fd(), libc::CLONE_NEWUSER),
            (self.network.as_raw_fd(), libc::CLONE_NEWNET),
        ];
        let sent = send(&Errand { namespaces, shapes, results: &results });
        let adopt = |result: AtomicI32| match result.into_inner() {
            // SAFETY: the child made it in the table that it shared with us, and has exited.
            fd @ 0.. => Ok(unsafe { OwnedFd::from_raw_fd(fd) }),
            errno => Err(sent.err().unwrap_or(Errno::from_raw_os_error(-errno)).into()),
        };
        results.into_iter().map(adopt).collect()
    }
}

/// A process with threads can't join a user namespace, so a child does, for a moment.
fn send(errand: &Errand<'_>) -> sys::Result<()> {
    let stack = Stack::new()?;
    let flags = libc::CLONE_FILES | libc::CLONE_VFORK;
    // SAFETY: signals are blocked, and with `CLONE_VFORK` this returns once the child has exited.
    let (pid, _) = with_all_blocked(|_| unsafe { sys::spawn(flags, &stack, run, errand) })?;
    sys::reap(pid);
    Ok(())
}

extern "C" fn run(errand: usize) -> ! {
    // SAFETY: `send` passes this type, and waits.
    let errand = unsafe { &*(errand as *const Errand<'_>) };
    let joined =
        errand.namespaces.iter().try_for_each(|&(fd, kind)| sys::setns(fd, kind).map(drop));
    for (&[family, kind, protocol], result) in errand.shapes.iter().zip(errand.results) {
        let made = joined.and_then(|()| sys::socket(family, kind, protocol));
        result.store(made.map_or_else(|errno| -errno.raw_os_error(), |fd| fd as i32), Relaxed);
    }
    sys::exit(0)
}

/// Runs `work` with every signal blocked. A thread that it starts keeps them so, and is therefore
/// neither killed by `SIGPIPE` nor handed a signal meant for the command.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    with_all_blocked(|_| work())
}
