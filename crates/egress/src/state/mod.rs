//! What every connection shares, and the check that each must pass.

pub mod control;
mod fake_ip;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use stockade_fs::lock;
use stockade_policy::network::{Endpoint, Network};
use stockade_policy::{Decision, Denial};
use tokio::sync::watch;

use crate::dial::Dialer;
use crate::layout::SocketKind;
use crate::secret::Secrets;

pub use fake_ip::FakeIps;

/// How the egress calls back. Both may be called from any thread, and must be quick.
pub struct Callbacks {
    /// Told of every refusal, repeats included.
    pub denied: Box<dyn Fn(Denial) + Send + Sync>,
    /// Makes a socket of this family, type and protocol in the command's network.
    pub socket_inside: Box<dyn Fn([i32; 3]) -> io::Result<OwnedFd> + Send + Sync>,
    /// Set where the command has no network of its own.
    pub relay: Option<Relay>,
}

/// Whoever brings a command's connections to a [`Relayed`](crate::SocketRole::Relayed) listener.
pub struct Relay {
    /// Each starts with this, and then the IPv4 address and the port that the command asked for.
    /// Anyone on the host can reach the listener.
    pub password: [u8; 16],
    /// Connects to a port of the command's own `localhost`, in non-blocking mode.
    pub connect_inside: Box<dyn Fn(u16) -> io::Result<OwnedFd> + Send + Sync>,
}

pub struct SharedState {
    pub rules: watch::Sender<Arc<Network>>,
    pub callbacks: Callbacks,
    pub fake_ips: FakeIps,
    pub dialer: Dialer,
    pub secrets: Secrets,
}

/// Why a client doesn't get its connection.
#[derive(Debug)]
pub enum ConnectError {
    Refused(Denial),
    /// It is allowed, but can't be reached. The text is shown to the client.
    Unreachable(String),
}

impl SharedState {
    pub fn rules(&self) -> Arc<Network> {
        Arc::clone(&self.rules.borrow())
    }

    /// An unbound socket in the command's network, of the family of `address`.
    pub fn tcp_socket_inside(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        (self.callbacks.socket_inside)(SocketKind::Listener(address).socket_args())
    }

    /// Reports the refusal, if `target` is refused.
    pub fn check(&self, target: &Endpoint) -> Result<(), ConnectError> {
        self.enforce(self.rules().connect(target), target)
    }

    pub fn enforce(&self, decision: Decision, target: &Endpoint) -> Result<(), ConnectError> {
        target.denial(decision).map_or(Ok(()), |denial| Err(self.refuse(denial)))
    }

    pub fn refuse(&self, denial: Denial) -> ConnectError {
        (self.callbacks.denied)(denial.clone());
        ConnectError::Refused(denial)
    }
}

/// One client's connection. It remembers its target, to be checked again when the rules change.
pub struct Connection {
    pub shared: Arc<SharedState>,
    target: Mutex<Option<(Endpoint, Option<IpAddr>)>>,
}

impl Connection {
    pub fn new(shared: Arc<SharedState>) -> Self {
        Self { shared, target: Mutex::default() }
    }

    pub fn set_target(&self, target: &Endpoint, address: Option<IpAddr>) {
        *lock(&self.target) = Some((target.clone(), address));
    }

    pub fn is_allowed(&self) -> bool {
        match &*lock(&self.target) {
            Some((target, Some(at))) => self.shared.rules().connect_at(target, *at, false).allowed,
            Some((target, None)) => self.shared.rules().connect(target).allowed,
            None => true,
        }
    }
}
