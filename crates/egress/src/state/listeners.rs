//! Finds out who listens on a port of `localhost`, without connecting to it.
//!
//! The kernel's `sock_diag` gives the socket that a connection to an address would reach.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use rustix::net::{RecvFlags, SendFlags, recv, send};
use stockade_fs::lock;
use stockade_policy::network::Endpoint;

use super::SharedState;
use crate::dial::LOOPBACK;
use crate::layout::netlink::{REQUEST, message};
use crate::layout::{NAME_PORT, PROXY, REDIRECTED_PORT, SocketKind};
use crate::sys;

const BY_FAMILY: u16 = 20;

/// The sockets to ask through are made at their first use.
#[derive(Default)]
pub struct Listeners {
    host: Mutex<Option<OwnedFd>>,
    inside: Mutex<Option<OwnedFd>>,
}

#[derive(PartialEq, Eq)]
enum Bound {
    ToThisAddress,
    ToEveryAddress,
}

impl SharedState {
    /// Whether a connection to `localhost` would find a server on the host, and is not one for the
    /// command's own. With no loopback of the command's own, that can't be told.
    pub fn is_for_the_host(&self, target: &Endpoint) -> bool {
        self.placement.is_on_host
            || ![PROXY.port(), REDIRECTED_PORT, NAME_PORT].contains(&target.port)
                && self.listeners.is_on_host(target)
                && !self.published.is_the_commands(self, target.port)
                && !self.listeners.is_inside(self, target.port)
    }
}

impl Listeners {
    /// Whether a grant of `target` would lead to a server.
    fn is_on_host(&self, target: &Endpoint) -> bool {
        let other = target.host.address().filter(|it| !LOOPBACK.contains(it));
        let addresses = other.map_or(LOOPBACK.to_vec(), |other| vec![other]);
        addresses.into_iter().any(|at| self.on_host((at, target.port).into()).is_some())
    }

    /// Whether a command listens on `port` of its own `localhost`.
    pub fn is_inside(&self, shared: &SharedState, port: u16) -> bool {
        if let Some(relay) = &shared.callbacks.relay {
            let is_own = |&at| self.on_host((at, port).into()) == Some(Bound::ToThisAddress);
            return relay.addresses.iter().any(is_own);
        }
        let make = || (shared.callbacks.socket_inside)(SocketKind::Diagnostics.socket_args());
        LOOPBACK.into_iter().any(|at| find(&self.inside, make, (at, port).into()).is_some())
    }

    fn on_host(&self, address: SocketAddr) -> Option<Bound> {
        find(&self.host, sys::diagnostics_socket, address)
    }
}

fn find(
    socket: &Mutex<Option<OwnedFd>>,
    make: impl FnOnce() -> io::Result<OwnedFd>,
    address: SocketAddr,
) -> Option<Bound> {
    let mut socket = lock(socket);
    let socket = match &mut *socket {
        Some(socket) => socket,
        none => none.insert(make().ok()?),
    };
    send(&socket, &request(address), SendFlags::empty()).ok()?;
    // The kernel has answered by now: a header, then `inet_diag_msg` or an error.
    let mut answer = [0; 40];
    recv(&socket, &mut answer, RecvFlags::DONTWAIT).ok()?;
    let (kind, state, bound_to) = (&answer[4..6], answer[17], &answer[24..]);
    let is_listener = kind == BY_FAMILY.to_ne_bytes() && state == 10;
    let is_any = bound_to.iter().all(|&byte| byte == 0);
    is_listener.then_some(if is_any { Bound::ToEveryAddress } else { Bound::ToThisAddress })
}

/// An `inet_diag_req_v2` for the TCP socket at `address` that has no peer.
fn request(address: SocketAddr) -> Vec<u8> {
    let (family, mut own) = match address.ip() {
        IpAddr::V4(own) => (2, own.octets().to_vec()),
        IpAddr::V6(own) => (10, own.octets().to_vec()),
    };
    own.resize(16, 0);
    let (tcp, any_state, loopback_index, no_cookie) = (6, [0xff; 4], 1u32.to_ne_bytes(), [0xff; 8]);
    let (port, peer_port, peer) = (address.port().to_be_bytes(), [0; 2], [0; 16]);
    let id = [&port[..], &peer_port, &own, &peer, &loopback_index, &no_cookie].concat();
    message(BY_FAMILY, REQUEST, &[&[family, tcp, 0, 0][..], &any_state, &id].concat(), &[])
}
