//! Everything that must be settled before the command starts.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use stockade_policy::network::Network;

use crate::Error;
use crate::dial::{Dialer, Resolver, UpstreamConfig};
use crate::layout::{Layout, NAME_PORT, NAME_SERVER, PROXY, SANDBOX_IP};
use crate::secret::Secrets;
use crate::state::Placement;
use crate::stream::TrafficStats;
use crate::tls::{Roots, TrustStore};

/// What the egress needs to know of the host.
#[derive(Clone, Default)]
pub struct EgressSettings {
    /// The user's variables: secrets' values and the upstream proxy.
    pub variables: BTreeMap<String, String>,
    /// With none, no server's certificate is accepted.
    pub roots: Option<Roots>,
    /// Whether commands are pointed at the proxy even while no host is granted. Otherwise they
    /// seem to be offline, and reach a host that is granted later as clients that ignore proxies do.
    pub expects_hosts: bool,
    /// Whether commands can't use UDP, so that their resolvers must ask over TCP.
    pub is_tcp_only: bool,
    /// The machine's own name.
    pub host_name: String,
    /// Name servers to use in place of the host's.
    pub name_servers: Option<Vec<SocketAddr>>,
}

/// A sandbox's network, ready to be made.
pub struct NetworkPlan {
    pub(crate) rules: Network,
    pub(crate) dialer: Dialer,
    pub(crate) secrets: Secrets,
    /// Set for a command that is on the host's own loopback, and may reach hosts.
    pub(crate) host_proxy: Option<TcpListener>,
    pub(crate) placement: Placement,
    hosts: bool,
    is_tcp_only: bool,
}

impl NetworkPlan {
    /// Checks the settings. It does no I/O.
    pub fn new(rules: Network, settings: &EgressSettings) -> Result<Self, Error> {
        let hosts = settings.expects_hosts || !rules.grants().is_empty();
        let (upstream, unusable) = match UpstreamConfig::new(&settings.variables) {
            Ok(upstream) => (upstream, None),
            Err(error) if hosts => return Err(error),
            Err(error) => (UpstreamConfig::default(), Some(error.to_string())),
        };
        let dialer = Dialer {
            upstream,
            unusable,
            resolver: Resolver::new(settings.name_servers.clone()),
            trust: Arc::new(TrustStore::new(settings.roots.clone())),
            traffic: TrafficStats::default(),
        };
        let secrets = Secrets::new(rules.secrets(), &settings.variables)?;
        let is_tcp_only = settings.is_tcp_only;
        let placement = Placement { is_on_host: false, host_name: settings.host_name.clone() };
        Ok(Self { host_proxy: None, placement, rules, dialer, secrets, hosts, is_tcp_only })
    }

    /// The same for a command that is on the host's own loopback, where its sandbox opens single
    /// ports. Only a proxy is needed then, on a free one.
    pub fn on_host(rules: Network, settings: &EgressSettings) -> Result<Self, Error> {
        let mut plan = Self::new(rules, settings)?;
        plan.placement.is_on_host = true;
        let listen = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            socket2::SockRef::from(&listener).listen(i32::MAX).map(|()| listener)
        };
        let host_proxy =
            plan.hosts.then(listen).transpose().map_err(Error::during("open the proxy's port"))?;
        Ok(Self { host_proxy, ..plan })
    }

    /// The proxy's port, if it is on the host's loopback.
    pub fn host_port(&self) -> Option<u16> {
        Some(self.host_proxy.as_ref()?.local_addr().ok()?.port())
    }

    /// The addresses, routes and sockets to make.
    pub fn layout(&self) -> Layout {
        if self.placement.is_on_host { Layout::default() } else { Layout::new(!self.hosts) }
    }

    /// In place of a layout: the ports of `localhost` that a relay must bring here.
    pub fn relayed_ports(&self) -> &'static [u16] {
        const { &[PROXY.port(), NAME_PORT] }
    }

    /// The command's variables, over any others.
    pub fn variables(&self) -> Vec<(String, String)> {
        let mut variables = self.secrets.placeholders();
        if self.hosts {
            // One port speaks both protocols. ALL_PROXY says HTTP because Python's httpx won't
            // start if it says SOCKS and an optional package is missing.
            let address = SocketAddr::new(PROXY.ip(), self.host_port().unwrap_or(PROXY.port()));
            let proxy = format!("http://{address}");
            let own = format!("localhost,.localhost,127.0.0.1,::1,0.0.0.0,{SANDBOX_IP}");
            for (name, value) in [
                ("http_proxy", &proxy),
                ("https_proxy", &proxy),
                ("all_proxy", &proxy),
                // Python's websockets would prefer SOCKS, for which it needs another package.
                ("ws_proxy", &proxy),
                ("wss_proxy", &proxy),
                ("socks_proxy", &format!("socks5h://{address}")),
                ("no_proxy", &own),
            ] {
                variables.push((name.to_owned(), value.clone()));
                variables.push((name.to_ascii_uppercase(), value.clone()));
            }
        }
        variables
    }

    /// Files that the command must see in place of the host's, so that names come to our name
    /// server. With no host granted, the host's own list of names stays.
    pub fn files(&self) -> Vec<(PathBuf, String)> {
        let host_name = &self.placement.host_name;
        let tcp = if self.is_tcp_only { " use-vc" } else { "" };
        let files = [
            ("/etc/resolv.conf", format!("nameserver {NAME_SERVER}\noptions timeout:15{tcp}\n")),
            ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".to_owned()),
            ("/etc/hosts", format!("127.0.0.1 localhost {host_name}\n::1 localhost\n")),
        ];
        let needed = files.into_iter().take(if self.hosts { 3 } else { 1 });
        let needed = needed.filter(|_| !self.placement.is_on_host);
        needed.map(|(path, text)| (path.into(), text)).collect()
    }

    /// Has the CA that the command must trust once TLS is ended for any host.
    pub fn trust_store(&self) -> Arc<TrustStore> {
        self.dialer.trust.clone()
    }
}
