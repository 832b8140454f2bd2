//! What every connection shares, and the check that each must pass.

mod approvals;
pub mod control;
mod fake_ip;
mod forward;
mod listeners;
mod publish;
mod requests;
mod tentative;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use stockade_fs::lock;
use stockade_policy::network::{Endpoint, Mirror, Network};
use stockade_policy::{Decision, Denial};
use tokio::sync::{Notify, watch};

use crate::Error;
use crate::dial::Dialer;
use crate::layout::SocketKind;
use crate::secret::Secrets;
use approvals::{Approvals, OnceGrant};
pub use approvals::{Asker, Reply, Waiter};
use control::CommandSender;
use fake_ip::FakeIps;
use forward::ForwardedPorts;
use listeners::Listeners;
use publish::PublishedPorts;
pub use requests::Passage;
use tentative::TentativeDenials;

/// How the egress calls back. Each may be called from any thread, and must be quick.
pub struct Callbacks {
    /// Told of every refusal, repeats included.
    pub denied: Box<dyn Fn(Denial) + Send + Sync>,
    /// Told once of each thing that the user should know.
    pub warn: Box<dyn Fn(String) + Send + Sync>,
    /// Told of all published ports, by the host's port, whenever they may have changed.
    pub published: Box<dyn Fn(BTreeMap<u16, u16>) + Send + Sync>,
    /// Finds the user's mirrors. It is called at the first refusal.
    pub mirrors: Box<dyn Fn() -> Vec<Mirror> + Send + Sync>,
    /// Is asked about a refusal before it stands.
    pub asker: Option<Box<dyn Asker>>,
    /// Makes a socket of this family, type and protocol in the command's network.
    pub socket_inside: Box<dyn Fn([i32; 3]) -> io::Result<OwnedFd> + Send + Sync>,
    /// Set where the command has no network of its own.
    pub relay: Option<Relay>,
    /// Whether the egress will be told of each port that a command listens on.
    pub is_observed: bool,
}

/// They hear nothing, and reach no network.
impl Default for Callbacks {
    fn default() -> Self {
        Self {
            denied: Box::new(drop),
            warn: Box::new(drop),
            published: Box::new(drop),
            mirrors: Box::new(Vec::new),
            asker: None,
            socket_inside: Box::new(|_| Err(io::ErrorKind::Unsupported.into())),
            relay: None,
            is_observed: false,
        }
    }
}

type Forward = dyn Fn(&BTreeSet<SocketAddr>) -> io::Result<()> + Send + Sync;

/// Whoever brings a command's connections to a [`Relayed`](crate::SocketRole::Relayed) listener.
pub struct Relay {
    /// Each starts with this, and then the IPv4 address and the port that the command asked for.
    /// Anyone on the host can reach the listener.
    pub password: [u8; 16],
    /// The addresses of the host's loopback that stand for the command's own `localhost`.
    pub addresses: [Ipv4Addr; 2],
    /// Connects to a port of the command's own `localhost`, in non-blocking mode.
    pub connect_inside: Box<dyn Fn(u16) -> io::Result<OwnedFd> + Send + Sync>,
    /// Replaces the loopback addresses whose connections it brings too.
    pub forward: Box<Forward>,
}

/// Where the command is.
#[derive(Clone, Default)]
pub struct Placement {
    /// It is on the host's own loopback, so no port needs to be carried.
    pub is_on_host: bool,
    /// The machine's own name.
    pub host_name: String,
}

pub struct SharedState {
    /// Those of the policy, with what a person has approved since.
    pub rules: watch::Sender<Arc<Network>>,
    pub callbacks: Callbacks,
    pub control: CommandSender,
    pub placement: Placement,
    pub fake_ips: FakeIps,
    pub dialer: Dialer,
    pub secrets: Secrets,
    pub listeners: Listeners,
    pub published: PublishedPorts,
    pub tentative: TentativeDenials,
    forwarded: ForwardedPorts,
    approvals: Mutex<Approvals>,
    mirrors: OnceLock<Vec<Mirror>>,
}

/// Why a client doesn't get its connection.
#[derive(Debug)]
pub enum ConnectError {
    Refused(Denial),
    /// It is allowed, but can't be reached. The text is shown to the client.
    Unreachable(String),
}

impl SharedState {
    /// It allows nothing until [`Self::set_rules`].
    pub fn new(
        (dialer, secrets): (Dialer, Secrets),
        placement: Placement,
        netfilter: Option<OwnedFd>,
        callbacks: Callbacks,
        control: CommandSender,
    ) -> Self {
        Self {
            rules: watch::Sender::default(),
            callbacks,
            control,
            placement,
            fake_ips: FakeIps::new(netfilter),
            dialer,
            secrets,
            listeners: Listeners::default(),
            published: PublishedPorts::default(),
            tentative: TentativeDenials::default(),
            forwarded: ForwardedPorts::default(),
            approvals: Mutex::default(),
            mirrors: OnceLock::new(),
        }
    }

    /// Replaces the policy's rules. An error changes nothing.
    pub fn set_rules(&self, rules: Network) -> Result<(), Error> {
        let mut approvals = lock(&self.approvals);
        if approvals.policy.as_ref() == Some(&rules) {
            return Ok(());
        }
        self.published.follow(self, &rules, approvals.policy.is_none())?;
        approvals.policy = Some(rules);
        self.apply(&approvals);
        Ok(())
    }

    fn apply(&self, approvals: &Approvals) {
        let rules = Arc::new(approvals.rules(|| self.mirrors()));
        self.rules.send_replace(Arc::clone(&rules));
        self.forwarded.follow(self, &rules);
        self.fake_ips.open_allowed(self);
    }

    fn mirrors(&self) -> &[Mirror] {
        self.mirrors.get_or_init(&self.callbacks.mirrors)
    }

    /// The denial, if `target` is refused.
    pub fn refusal(&self, target: &Endpoint) -> Option<Denial> {
        let mut denial = self.rules().refusal(target, || self.mirrors())?;
        // One that is not known stands for no name.
        if target.host.address().is_some_and(fake_ip::is_fake) {
            denial.grant = None;
        }
        self.tentative.withdraw_look_up(&target.host);
        Some(denial)
    }

    pub fn rules(&self) -> Arc<Network> {
        Arc::clone(&self.rules.borrow())
    }

    /// An unbound socket in the command's network, of the family of `address`.
    pub fn tcp_socket_inside(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        (self.callbacks.socket_inside)(SocketKind::Listener(address).socket_args())
    }

    /// Reports the refusal, if `target` is refused.
    pub fn check(&self, target: &Endpoint) -> Result<(), ConnectError> {
        self.refusal(target).map_or(Ok(()), |denial| Err(self.refuse(denial)))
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
    passage: Mutex<Option<Passage>>,
    /// The grants that last only as long as their connections.
    once: Mutex<Vec<Arc<OnceGrant>>>,
    /// Is notified when it starts to wait for a person's answer.
    pub asking: Notify,
    /// Whether the client has left while it waited.
    pub is_gone: Arc<AtomicBool>,
}

impl Connection {
    pub fn new(shared: Arc<SharedState>) -> Self {
        let (target, passage, once) = Default::default();
        Self { shared, target, passage, once, asking: Notify::new(), is_gone: Arc::default() }
    }

    pub fn set_target(&self, target: &Endpoint, address: Option<IpAddr>) {
        *lock(&self.target) = Some((target.clone(), address));
    }

    pub fn is_allowed(&self) -> bool {
        let (rules, target) = (self.shared.rules(), lock(&self.target));
        let Some((target, address)) = &*target else { return true };
        let decision =
            address.map_or_else(|| rules.connect(target), |at| rules.connect_at(target, at, false));
        decision.allowed
            && lock(&self.passage).as_ref().is_none_or(|it| it.is_allowed(&rules, target))
    }
}
