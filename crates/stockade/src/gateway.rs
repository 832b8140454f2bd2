//! A sandbox's way to the network: plans the proxy, points commands at it, and serves it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use stockade_egress::{Callbacks, Egress, EgressSettings, NetworkPlan, Relay, SocketRole, Traffic};
use stockade_fs::lock;
use stockade_jail::{Network, PendingSandbox, with_signals_blocked};
use stockade_policy::files::{Effect, Rule, system};
use stockade_policy::redact::dotenv;
use stockade_policy::{Denial, Host, Kind, Places, Policy, within};

use crate::config::Config;
use crate::denials::record;
use crate::{Error, HostTraffic};

/// Where a secret is looked for that is not in the environment, in this order.
const DOTENV_FILES: [&str; 4] = [".env.local", ".env", ".dev.vars", ".envrc"];

/// One command's use of a proxy.
pub trait Gateway: Send {
    fn settings(&self) -> &ProxySettings;

    /// Is called once the command's sandbox is built.
    fn attach(&mut self, _: &mut dyn PendingSandbox) -> Result<(), Error> {
        Ok(())
    }

    /// Takes the hosts and ports of a policy that has changed while the command runs.
    fn follow(&mut self, _: &Config, _: &Policy) -> Result<(), Error> {
        Ok(())
    }

    /// The refusals that [`finish`](Self::finish) would give now.
    fn denials(&self) -> Vec<Denial>;

    /// Is called once the command has ended.
    fn finish(self: Box<Self>) -> NetworkLog;
}

/// One network's egress.
pub struct Proxy {
    pub settings: ProxySettings,
    plan: Option<NetworkPlan>,
    egress: Option<Egress>,
    denials: Arc<Mutex<Vec<Denial>>>,
}

/// The variables and files that lead a command to a proxy.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ProxySettings {
    pub variables: Vec<(String, String)>,
    files: Vec<(PathBuf, String)>,
    bundle: Option<String>,
    proxy_port: Option<u16>,
}

/// What happened at the proxy.
#[derive(Default, Serialize, Deserialize)]
pub struct NetworkLog {
    pub denials: Vec<Denial>,
    pub hosts: Vec<HostTraffic>,
}

impl Proxy {
    /// None if no traffic can cross. With `live`, hosts may be granted later.
    pub fn plan(config: &Config, policy: &Policy, live: bool) -> Result<Option<Self>, Error> {
        if policy.direct_network || policy.network.is_closed() && !live {
            return Ok(None);
        }
        let settings =
            EgressSettings { variables: variables(&config.host, policy), live, name_servers: None };
        let is_private = config.features().has_private_network;
        let make = if is_private { NetworkPlan::new } else { NetworkPlan::on_host };
        let plan = make(policy.network.clone(), &settings).map_err(failure)?;
        Ok(Some(Self {
            settings: ProxySettings {
                variables: plan.variables(&bundle_path()),
                files: plan.files(&rustix::system::uname().nodename().to_string_lossy()),
                bundle: plan.ca_bundle(),
                proxy_port: plan.host_port(),
            },
            plan: Some(plan),
            egress: None,
            denials: Arc::default(),
        }))
    }

    /// Sets `network` up and serves it. No command may run in it before this returns.
    pub fn start(&mut self, network: Arc<dyn Network>) -> Result<(), Error> {
        let Some(plan) = self.plan.take() else { return Ok(()) };
        let (sockets, relay) = match network.clone().relay() {
            Some(relay) => {
                let (listener, password) = relay
                    .listen(plan.relayed_ports())
                    .map_err(Error::io("listen for the sandbox"))?;
                let connect_inside = Box::new(move |port| relay.connect_inside(port));
                (vec![(SocketRole::Relayed, listener)], Some(Relay { password, connect_inside }))
            }
            None => (plan.layout().apply(|shapes| network.sockets(shapes)).map_err(failure)?, None),
        };
        let denials = Arc::clone(&self.denials);
        let callbacks = Callbacks {
            denied: Box::new(move |denial| record(&mut lock(&denials), denial)),
            socket_inside: Box::new(move |shape| {
                network.sockets(&[shape]).pop().unwrap_or(Err(io::ErrorKind::NotFound.into()))
            }),
            relay,
        };
        self.egress =
            Some(with_signals_blocked(|| plan.start(sockets, callbacks)).map_err(failure)?);
        Ok(())
    }

    /// Takes `policy`'s hosts and ports, and ends the connections that they no longer allow.
    pub fn follow(&self, policy: &Policy) {
        if let Some(egress) = &self.egress {
            egress.set_rules(policy.network.clone());
        }
    }

    /// What has happened since the last call.
    pub fn take(&self) -> NetworkLog {
        let hosts = self.egress.as_ref().map_or_else(Vec::new, |egress| {
            egress.flush_denials();
            egress.take_traffic()
        });
        let mut denials = lock(&self.denials);
        NetworkLog {
            denials: std::mem::take(&mut denials),
            hosts: hosts.into_iter().map(listed).collect(),
        }
    }
}

/// A command's own proxy, which serves its network and ends with it.
impl Gateway for Proxy {
    fn settings(&self) -> &ProxySettings {
        &self.settings
    }

    fn attach(&mut self, jail: &mut dyn PendingSandbox) -> Result<(), Error> {
        self.start(jail.network().map_err(Error::confining)?)
    }

    fn denials(&self) -> Vec<Denial> {
        if let Some(egress) = &self.egress {
            egress.flush_denials();
        }
        lock(&self.denials).clone()
    }

    /// Stops once what the command sent has left.
    fn finish(mut self: Box<Self>) -> NetworkLog {
        if let Some(egress) = &mut self.egress {
            egress.stop();
        }
        self.take()
    }
}

/// A session's proxy, which goes on.
impl Gateway for Arc<Proxy> {
    fn settings(&self) -> &ProxySettings {
        &self.settings
    }

    fn denials(&self) -> Vec<Denial> {
        Proxy::denials(self)
    }

    fn finish(self: Box<Self>) -> NetworkLog {
        self.take()
    }
}

impl ProxySettings {
    pub fn apply(&self, host: &dyn Host, policy: &mut Policy) {
        policy.proxy_port = self.proxy_port;
        for (name, value) in &self.variables {
            policy.env.set(name, value);
        }
        for (path, text) in &self.files {
            policy.files.generate(host.locate(path), text.clone().into(), "the sandbox's resolver");
        }
        if let Some(bundle) = &self.bundle {
            let effect = Effect::Generated(bundle.as_bytes().into());
            let rule = Rule::built_in(effect, Some(Kind::File), "the sandbox's CA");
            policy.files.insert(&bundle_path(), rule);
        }
    }
}

/// The user's variables. A secret's value may also be one that the policy sets.
fn variables(host: &dyn Host, policy: &Policy) -> BTreeMap<String, String> {
    let own = host.variables().iter().map(|(name, value)| (name.as_os_str(), value));
    let secrets = policy.network.secrets().iter().map(|secret| secret.variable.as_ref());
    let set = secrets.filter_map(|name| Some((name, &policy.env.get(name)?.value)));
    let text = own.chain(set).filter_map(|(name, value)| name.to_str().zip(value.to_str()));
    let mut variables =
        BTreeMap::from_iter(text.map(|(name, value)| (name.to_owned(), value.to_owned())));
    for name in policy.network.secrets().iter().map(|secret| &secret.variable) {
        let value =
            variables.get(name).is_none_or(String::is_empty).then(|| in_dotenv(host, policy, name));
        variables.extend(value.flatten().map(|value| (name.clone(), value)));
    }
    variables
}

/// A symlink that leads out of the workspace may be a command's, and is not followed.
fn in_dotenv(host: &dyn Host, policy: &Policy, name: &str) -> Option<String> {
    let Places { current, workspace, .. } = &policy.places;
    let folders = current.ancestors().take_while(|it| within(it, workspace)).chain([&**workspace]);
    let deny = stockade_guard::Deny::new(&policy.files.deny_globs, workspace).ok()?;
    folders.flat_map(|folder| DOTENV_FILES.map(|file| folder.join(file))).find_map(|path| {
        let real = host.locate(&path).real;
        let is_denied = policy.files.effect_at(&real) == Some(&Effect::Denied)
            || real.ancestors().any(|it| deny.matches(it));
        let text =
            String::from_utf8(host.read(&real).filter(|_| within(&real, workspace) && !is_denied)?)
                .ok()?;
        dotenv::value_of(&text, name).filter(|value| !value.is_empty()).map(Into::into)
    })
}

fn bundle_path() -> PathBuf {
    Path::new(system::GENERATED).join("ca-bundle.pem")
}

fn listed(Traffic { endpoint, connections, sent, received, .. }: Traffic) -> HostTraffic {
    let (host, port) = endpoint.map_or(("*".into(), 0), |to| (to.host.to_string(), to.port));
    HostTraffic { host, port, connections, bytes_sent: sent, bytes_received: received }
}

fn failure(cause: stockade_egress::Error) -> Error {
    match cause {
        stockade_egress::Error::Invalid(_) => Error::invalid(cause),
        _ => Error::confining(cause),
    }
}
