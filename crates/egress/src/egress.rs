//! The handle on a running egress.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;

use stockade_policy::Denial;
use stockade_policy::network::Network;

use crate::gate::Gate;
use crate::inbound::{Doors, Observer};
use crate::service::{self, Door, Remote};
use crate::{Error, NetworkPlan, Role, Traffic};

/// How the egress calls back. Both may be called from any thread, and must be quick.
pub struct Hooks {
    /// Told of every refusal, repeats included.
    pub denied: Box<dyn Fn(Denial) + Send + Sync>,
    /// Makes a socket of this family, type and protocol in the command's network.
    pub socket_inside: Box<dyn Fn([i32; 3]) -> io::Result<OwnedFd> + Send + Sync>,
    /// Set where the command has no network of its own.
    pub relay: Option<Relay>,
}

/// Whoever brings a command's connections to a [`Role::Relayed`] listener.
pub struct Relay {
    /// Each starts with this, and then the IPv4 address and the port that the command asked for.
    /// Anyone on the host can reach the listener.
    pub password: [u8; 16],
    /// Connects to a port of the command's own `localhost`, in non-blocking mode.
    pub connect_inside: Box<dyn Fn(u16) -> io::Result<OwnedFd> + Send + Sync>,
}

/// Serves a sandbox's sockets until it is dropped. Its thread sleeps in `poll`, with no runtime,
/// until the first traffic comes. It inherits its starter's signal mask, which must block
/// `SIGPIPE` unless the process ignores that.
pub struct Egress {
    gate: Arc<Gate>,
    remote: Remote,
    thread: Option<JoinHandle<()>>,
}

impl Egress {
    pub(crate) fn start(
        plan: NetworkPlan,
        sockets: Vec<(Role, OwnedFd)>,
        hooks: Hooks,
    ) -> Result<Self, Error> {
        let NetworkPlan { rules, outside, secrets, published, host_proxy, .. } = plan;
        let (remote, orders) = service::channel().map_err(Error::during("start the proxy"))?;
        let (mut netfilter, mut observer) = (None, None);
        let mut doors: Vec<_> =
            published.into_iter().map(|l| (Door::Published, l.into())).collect();
        doors.extend(host_proxy.map(|listener| (Door::Proxy, listener.into())));
        for (role, socket) in sockets {
            match role {
                Role::Proxy => doors.push((Door::Proxy, socket)),
                Role::Redirected => doors.push((Door::Redirected, socket)),
                Role::Relayed => doors.push((Door::Relayed, socket)),
                Role::Direct => doors.push((Door::Direct, socket)),
                Role::NameServer => doors.push((Door::NameServer, socket)),
                Role::Observer => observer = Observer::new(socket).ok(),
                Role::Rules => netfilter = Some(socket),
            }
        }
        let inside = Doors::new(netfilter, rules.forwarded(), remote.clone());
        let gate = Arc::new(Gate::new(rules, hooks, inside, observer, outside, secrets));
        gate.doors.follow(&gate);
        let served = Arc::clone(&gate);
        let thread = std::thread::Builder::new()
            .name("stockade-egress".into())
            .spawn(move || service::run(&served, doors, orders))
            .map_err(Error::during("start the proxy's thread"))?;
        Ok(Self { gate, remote, thread: Some(thread) })
    }

    /// Replaces the rules, and ends the connections that they no longer allow. Secrets and
    /// published ports stay as they were planned.
    pub fn set_rules(&self, rules: Network) {
        self.gate.rules.send_replace(Arc::new(rules));
        self.gate.doors.follow(&self.gate);
    }

    /// Returns once every refusal that a client has met so far has been reported.
    pub fn flush_denials(&self) {
        if let Some(observer) = &self.gate.observer {
            observer.drain(&self.gate);
        }
    }

    /// What has crossed since the last call.
    pub fn take_traffic(&self) -> Vec<Traffic> {
        self.gate.ledger.take()
    }

    /// Stops, once what the ended command last sent has left.
    pub fn stop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.remote.stop();
            let _ = thread.join();
        }
    }
}

impl Drop for Egress {
    fn drop(&mut self) {
        self.stop();
    }
}
