//! A sandbox's way to the network: plans the proxy, points commands at it, and serves it.

mod asker;
mod log;
mod trust;
mod variables;

#[cfg(any(test, fuzzing))]
pub use self::trust::fuzz;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use serde::{Deserialize, Serialize};
use stockade_egress::{
    Callbacks, Egress, EgressSettings, NetworkPlan, Relay, SentRequest, SocketRole, Traffic,
    TrustStore,
};
use stockade_fs::lock;
use stockade_jail::{Network, NetworkObserver, PendingSandbox, with_signals_blocked};
use stockade_policy::{Denial, Host, Policy};

use self::asker::ConnectionAsker;
use self::log::Log;
pub use self::trust::{name_java_store, untrusting_clients};
use self::variables::variables;
use crate::config::Config;
use crate::host::RealHost;
use crate::state::live_status::StatusFile;
use crate::{Error, HostTraffic, RequestTraffic};

/// One command's use of a proxy.
pub trait Gateway: Send {
    /// As they are since the last call to [`follow`](Self::follow).
    fn settings(&self) -> ProxySettings;

    /// Is called once the command's sandbox is built.
    fn attach(&mut self, jail: &mut dyn PendingSandbox) -> Result<(), Error>;

    /// Takes the hosts and ports of a policy that has changed while the command runs.
    fn follow(&mut self, config: &Config, policy: &Policy) -> Result<(), Error>;

    /// The refusals that [`finish`](Self::finish) would give now.
    fn denials(&self) -> Vec<Denial>;

    /// The same, of the hosts that were reached.
    fn hosts(&self) -> Vec<HostTraffic>;

    /// What has happened during a call whose processes go on.
    fn hand_over(&mut self) -> NetworkLog;

    /// Is called once the command has ended.
    fn finish(self: Box<Self>) -> NetworkLog;
}

/// One network's egress.
pub struct Proxy {
    settings: Mutex<ProxySettings>,
    trust: Arc<TrustStore>,
    /// Until it is started.
    plan: Mutex<Option<(NetworkPlan, Callbacks)>>,
    /// What it is to serve once a command uses the network.
    pending: OnceLock<Arc<dyn Network>>,
    egress: OnceLock<Egress>,
    /// Whether the policy lets nothing cross, so that nothing has to be ready beforehand.
    is_closed: bool,
    log: Arc<Log>,
}

/// The variables and files that lead a command to a proxy.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ProxySettings {
    pub variables: Vec<(String, String)>,
    files: Vec<(PathBuf, String)>,
    /// The CA's certificate, once there is one.
    authority: Option<String>,
    /// Whether any host's TLS is ended with it.
    terminates_tls: bool,
    proxy_port: Option<u16>,
}

/// What happened at the proxy.
#[derive(Default, Serialize, Deserialize)]
pub struct NetworkLog {
    pub denials: Vec<Denial>,
    pub hosts: Vec<HostTraffic>,
    pub warnings: Vec<String>,
}

impl Proxy {
    /// None if no traffic could ever cross. It does no I/O while nothing is granted. With
    /// `expects_hosts`, commands are pointed at the proxy even then.
    pub fn plan(
        config: &Config,
        policy: &Policy,
        expects_hosts: bool,
    ) -> Result<Option<Arc<Self>>, Error> {
        let (features, is_closed) = (config.features(), policy.network.is_closed());
        if policy.direct_network || is_closed && !expects_hosts && !features.routes_to_proxy {
            return Ok(None);
        }
        let settings = EgressSettings {
            variables: variables(&config.host, policy),
            roots: Some(trust::roots(&config.host, policy)),
            expects_hosts,
            is_tcp_only: features.is_tcp_only,
            host_name: rustix::system::uname().nodename().to_string_lossy().into(),
            name_servers: None,
        };
        let is_private = features.has_private_network;
        let make = if is_private { NetworkPlan::new } else { NetworkPlan::on_host };
        let plan = make(policy.network.clone(), &settings).map_err(failure)?;
        let log = Arc::new(Log::new(config.warning_observer.clone()));
        let (denials, warnings, search) = (log.clone(), log.clone(), policy.mirror_search());
        let status =
            StatusFile::new(&config.places.state, &config.places.origin().to_string_lossy());
        let callbacks = Callbacks {
            published: Box::new(move |ports| status.change(|it| it.ports = ports)),
            denied: Box::new(move |denial| denials.deny(denial)),
            warn: Box::new(move |warning| warnings.warn(warning)),
            mirrors: Box::new(move || search.all(&RealHost::new())),
            asker: Some(Box::new(ConnectionAsker(config.asker.clone()))),
            ..Callbacks::default()
        };
        let proxy = Self {
            settings: Mutex::new(ProxySettings {
                variables: plan.variables(),
                files: plan.files(),
                proxy_port: plan.host_port(),
                ..ProxySettings::default()
            }),
            trust: plan.trust_store(),
            plan: Mutex::new(Some((plan, callbacks))),
            pending: OnceLock::new(),
            egress: OnceLock::new(),
            is_closed,
            log,
        };
        // An agent runs for hours, and is likely to be given a rule meanwhile.
        if config.agent.is_some() {
            proxy.make_authority()?;
        }
        proxy.follow_tls(policy)?;
        Ok(Some(Arc::new(proxy)))
    }

    /// For a command that starts now.
    pub fn settings(&self) -> ProxySettings {
        lock(&self.settings).clone()
    }

    fn make_authority(&self) -> Result<(), Error> {
        let certificate = self.trust.authority_certificate().map_err(failure)?;
        lock(&self.settings).authority = Some(certificate.into());
        Ok(())
    }

    fn follow_tls(&self, policy: &Policy) -> Result<(), Error> {
        let terminates_tls = policy.network.terminates_tls();
        if terminates_tls {
            self.make_authority()?;
        }
        lock(&self.settings).terminates_tls = terminates_tls;
        Ok(())
    }

    /// Sets `network` up and serves it, unless that has been tried. No command may use it before
    /// this returns. `is_observed` says that their calls will come to this as an observer.
    pub fn start(&self, network: Arc<dyn Network>, is_observed: bool) -> Result<(), Error> {
        let mut unstarted = lock(&self.plan);
        let Some((plan, callbacks)) = unstarted.take() else { return Ok(()) };
        let (sockets, relay) = match network.clone().relay() {
            Some(relay) => {
                let (listener, password) = relay
                    .listen(plan.relayed_ports())
                    .map_err(Error::io("listen for the sandbox"))?;
                let forwarding = relay.clone();
                let relay = Relay {
                    password,
                    addresses: relay.addresses(),
                    connect_inside: Box::new(move |port| relay.connect_inside(port)),
                    forward: Box::new(move |addresses| forwarding.forward(addresses)),
                };
                (vec![(SocketRole::Relayed, listener)], Some(relay))
            }
            None => (plan.layout().apply(|shapes| network.sockets(shapes)).map_err(failure)?, None),
        };
        let socket_inside = Box::new(move |shape| {
            network.sockets(&[shape]).pop().unwrap_or(Err(io::ErrorKind::NotFound.into()))
        });
        let callbacks = Callbacks { socket_inside, relay, is_observed, ..callbacks };
        let egress = with_signals_blocked(|| plan.start(sockets, callbacks)).map_err(failure)?;
        self.egress.get_or_init(|| egress);
        Ok(())
    }

    /// Starts it if it was left for later. If that fails, the command's network stays closed.
    fn egress(&self) -> Option<&Egress> {
        if let Some(network) = self.pending.get().filter(|_| self.egress.get().is_none())
            && let Err(error) = self.start(network.clone(), true)
        {
            self.log.warn(format!("connections are neither seen nor let out: {error}"));
        }
        self.egress.get()
    }

    /// Takes `policy`'s hosts and ports, and ends the connections that they no longer allow.
    pub fn follow(&self, policy: &Policy) -> Result<(), Error> {
        let egress = self.egress().ok_or_else(|| Error::confining("the proxy has not started"))?;
        egress.set_rules(policy.network.clone()).map_err(failure)?;
        self.follow_tls(policy)
    }

    /// What has happened since the last call to [`Self::take`].
    pub fn peek(&self) -> NetworkLog {
        let hosts = self.egress.get().map_or_else(Vec::new, |egress| {
            egress.flush_denials(false);
            egress.peek_traffic()
        });
        let (denials, warnings) = self.log.peek();
        NetworkLog { denials, hosts: hosts.into_iter().map(listed).collect(), warnings }
    }

    /// What has happened since the last call.
    pub fn take(&self) -> NetworkLog {
        let hosts = self.egress.get().map_or_else(Vec::new, |egress| {
            egress.flush_denials(true);
            egress.take_traffic()
        });
        let (denials, warnings) = self.log.take();
        NetworkLog { denials, hosts: hosts.into_iter().map(listed).collect(), warnings }
    }
}

impl NetworkObserver for Proxy {
    fn prepare(&self) {
        self.egress();
    }

    fn lets_pass(&self, destination: SocketAddr) -> bool {
        self.egress().is_none_or(|egress| egress.lets_pass(destination))
    }

    fn decide(&self, destination: SocketAddr, is_waiting: &dyn Fn() -> bool) -> bool {
        self.egress().is_none_or(|egress| egress.decide(destination, is_waiting))
    }

    fn serves(&self, port: u16, is_chosen: bool) {
        if let Some(egress) = self.egress() {
            egress.serves(port, is_chosen);
        }
    }
}

/// A command's use of a proxy in this process.
pub struct LocalGateway {
    pub proxy: Arc<Proxy>,
    /// Whether the proxy is a session's, which is running already and goes on.
    pub is_shared: bool,
}

impl Gateway for LocalGateway {
    fn settings(&self) -> ProxySettings {
        self.proxy.settings()
    }

    fn attach(&mut self, jail: &mut dyn PendingSandbox) -> Result<(), Error> {
        let is_observed = jail.observe_network(self.proxy.clone());
        if self.is_shared {
            return Ok(());
        }
        // Most commands never use the network, and so never wait for its set-up.
        match jail.network_for_later().filter(|_| is_observed && self.proxy.is_closed) {
            Some(network) => {
                self.proxy.pending.get_or_init(|| network);
                Ok(())
            }
            None => self.proxy.start(jail.network().map_err(Error::confining)?, is_observed),
        }
    }

    fn follow(&mut self, _: &Config, policy: &Policy) -> Result<(), Error> {
        self.proxy.follow(policy)
    }

    fn denials(&self) -> Vec<Denial> {
        self.proxy.peek().denials
    }

    fn hosts(&self) -> Vec<HostTraffic> {
        self.proxy.peek().hosts
    }

    fn hand_over(&mut self) -> NetworkLog {
        self.proxy.take()
    }

    /// A command's own proxy stops once what the command sent has left.
    fn finish(self: Box<Self>) -> NetworkLog {
        if let Some(egress) = self.proxy.egress.get().filter(|_| !self.is_shared) {
            egress.stop();
        }
        self.proxy.take()
    }
}

impl ProxySettings {
    /// Sets up a command that has yet to start.
    pub fn apply(&self, config: &Config, policy: &mut Policy) {
        let host = &config.host;
        policy.proxy_port = self.proxy_port;
        for (name, value) in &self.variables {
            policy.env.set(name, value);
        }
        for (path, text) in &self.files {
            policy.files.generate(host.locate(path), text.clone().into(), "the sandbox's resolver");
        }
        match &self.authority {
            Some(authority) if self.terminates_tls => {
                trust::trust_at_start(authority, config, policy)
            }
            Some(authority) if config.agent.is_some() => trust::trust_in_advance(authority, policy),
            _ => {}
        }
    }

    /// Adds to the `new` policy of a running command what it needs if it has just got its first
    /// request rule, and says whether it has.
    pub fn apply_to_running(&self, config: &Config, old: &Policy, new: &mut Policy) -> bool {
        let is_first = !old.network.terminates_tls() && new.network.terminates_tls();
        let needed = self.authority.as_ref().filter(|_| is_first && !trust::trusts_from_start(old));
        if let Some(authority) = needed.filter(|_| config.features().replaces_paths) {
            trust::trust_while_running(authority, &config.host, new);
        }
        needed.is_some()
    }
}

fn listed(Traffic { endpoint, connections, sent, received, requests, .. }: Traffic) -> HostTraffic {
    let (host, port) = endpoint.map_or(("*".into(), 0), |to| (to.host.to_string(), to.port));
    let requests = requests.into_iter().map(|SentRequest { method, path, count, .. }| {
        RequestTraffic { method, path: path.unwrap_or_else(|| "**".into()), count }
    });
    let requests = requests.collect();
    HostTraffic { host, port, connections, bytes_sent: sent, bytes_received: received, requests }
}

fn failure(cause: stockade_egress::Error) -> Error {
    match cause {
        stockade_egress::Error::Invalid(_) => Error::invalid(cause),
        _ => Error::confining(cause),
    }
}
