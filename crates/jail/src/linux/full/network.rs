//! A sandbox's network namespace, held from outside.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;

use crate::error::Doing;
use crate::linux::child::namespaces::{self, SocketArguments};
use crate::linux::sys::{self, Errno};
use crate::{Error, Network};

/// A network namespace and the user namespace that owns it. Both last as long as this does.
///
/// This process's user owns them, so it may bind, route and filter through a socket made inside.
#[derive(Debug)]
pub struct PrivateNetwork {
    pub(super) user: OwnedFd,
    pub(super) network: OwnedFd,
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
}

/// A command's own network namespace, which is held by one of its sockets until it is needed.
#[derive(Default)]
pub struct PendingNetwork {
    /// It is set before the command runs.
    pub(super) socket: OnceLock<OwnedFd>,
}

impl Network for PendingNetwork {
    fn sockets(&self, shapes: &[[i32; 3]]) -> Vec<io::Result<OwnedFd>> {
        match self.socket.get().map(PrivateNetwork::of) {
            Some(Ok(network)) => network.sockets(shapes),
            Some(Err(failure)) => {
                shapes.iter().map(|_| Err(io::Error::other(failure.to_string()))).collect()
            }
            None => shapes.iter().map(|_| Err(io::ErrorKind::NotFound.into())).collect(),
        }
    }
}

impl Network for PrivateNetwork {
    fn sockets(&self, shapes: &[[i32; 3]]) -> Vec<io::Result<OwnedFd>> {
        let missing_grants = |_| AtomicI32::new(-libc::ECANCELED);
        let results: Vec<_> = shapes.iter().map(missing_grants).collect();
        let namespaces = [
            (self.user.as_raw_fd(), libc::CLONE_NEWUSER),
            (self.network.as_raw_fd(), libc::CLONE_NEWNET),
        ];
        let arguments = SocketArguments { namespaces: &namespaces, shapes, results: &results };
        // SAFETY: it starts no child of its own.
        let ran = unsafe { namespaces::run(0, namespaces::make_sockets, &arguments) };
        let adopt = |result: AtomicI32| match result.into_inner() {
            // SAFETY: the child made it in the table that it shared with us, and has exited.
            fd @ 0.. => Ok(unsafe { OwnedFd::from_raw_fd(fd) }),
            errno => Err(ran.err().unwrap_or(Errno::from_raw_os_error(-errno)).into()),
        };
        results.into_iter().map(adopt).collect()
    }
}
