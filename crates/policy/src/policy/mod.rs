//! Resolves settings into the policy that every back end enforces.

mod file_access;
mod file_grant;
mod key_agents;
mod network;

use std::path::Path;

use crate::decision::{Decision, Source};
use crate::environment::Environment;
use crate::error::{Invalid, refuse};
use crate::files::places::Places;
use crate::files::{Effect, Files, Grant};
use crate::host::{Host, Platform};
use crate::network::{Endpoint, Network, RequestLine, SyntaxError, overrides};
use crate::settings::{IsolationLevel, Limits, Mode, ProcView, SeatbeltBase, Settings, latest};

/// Everything that a command may do.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The system that it was resolved for.
    pub platform: Platform,
    /// The workspace and its neighbours.
    pub places: Places,
    /// File access to the workspace.
    pub mode: Mode,
    /// The mechanisms asked for.
    pub isolation: IsolationLevel,
    /// What `/proc` shows.
    pub proc: ProcView,
    /// What macOS does where no rule decides.
    pub seatbelt_base: SeatbeltBase,
    /// Whether the command shares the host's network.
    pub direct_network: bool,
    /// What it may reach otherwise.
    pub network: Network,
    /// Whether it may listen on and reach every port of the host's loopback. Only on macOS.
    pub localhost: bool,
    /// The proxy's port, where that is on the host's own loopback.
    pub proxy_port: Option<u16>,
    /// Whether it may use the user's ssh agent.
    pub ssh_agent: bool,
    /// Whether it may use the user's gpg agent.
    pub gpg_agent: bool,
    /// What the command sees of the file system.
    pub files: Files,
    /// Its variables.
    pub env: Environment,
    /// Its limits.
    pub limits: Limits,
    /// The layers that came from policy files.
    pub from_files: Vec<Settings>,
    /// Settings that have no effect, in words for the user.
    pub warnings: Vec<String>,
}

impl Policy {
    /// Resolves `layers`, the earliest source first.
    pub fn resolve(host: &dyn Host, places: Places, layers: &[Settings]) -> Result<Self, Invalid> {
        let Some(fork) = places.fork.clone() else { return Self::resolve_at(host, places, layers) };
        let mut policy = Self::resolve_at(&fork.over(host), places, layers)?;
        let Self { places, files, env, .. } = &mut policy;
        files.move_to_fork(&fork);
        places.workspace.clone_from(&files.workspace);
        places.placement = places.placement.in_fork(&fork);
        files.placement = places.placement.clone();
        if !fork.is_mounted {
            env.respell_paths(|path| fork.to_fork(path).into_owned());
        }
        Ok(policy)
    }

    fn resolve_at(host: &dyn Host, places: Places, layers: &[Settings]) -> Result<Self, Invalid> {
        let limits = limits(layers)?;
        let env = Environment::resolve(host, &places.user, layers)?;
        let mode = latest(layers, |layer| layer.mode).unwrap_or_default();
        let direct_network = Self::wants_direct_network(layers);
        let (files, warnings) = Files::resolve(host, &places, &env, mode, direct_network, layers)?;
        let is_from_file = |layer: &&Settings| matches!(layer.source, Source::File(_));
        let mut policy = Self {
            network: Network::default(),
            platform: host.platform(),
            localhost: false,
            proxy_port: None,
            ssh_agent: false,
            gpg_agent: false,
            isolation: latest(layers, |layer| layer.isolation).unwrap_or_default(),
            proc: latest(layers, |layer| layer.proc).unwrap_or_default(),
            seatbelt_base: latest(layers, |layer| layer.seatbelt_base).unwrap_or_default(),
            direct_network,
            places,
            mode,
            files,
            env,
            limits,
            from_files: Vec::from_iter(layers.iter().filter(is_from_file).cloned()),
            warnings,
        };
        policy.resolve_network(host, layers)?;
        Ok(policy)
    }

    /// Whether a command may connect to `target`. No name is looked up.
    pub fn decide_connect(&self, target: &Endpoint) -> Decision {
        match self.direct_network {
            true => Decision::allow("direct network", &Source::Flag),
            false if self.localhost && target.host.is_localhost() => {
                Decision::allow("all of localhost", &Source::Flag)
            }
            false => self.network.connect(target),
        }
    }

    /// Whether a command may send `METHOD URL`, and each other method that its query names.
    pub fn decide_request(&self, text: &str) -> Result<Decision, SyntaxError> {
        let request: RequestLine = text.parse()?;
        if self.direct_network {
            return Ok(self.decide_connect(&request.endpoint));
        }
        let named =
            overrides::methods(text, &[]).map(|method| RequestLine { method, ..request.clone() });
        let own = self.network.request(&request);
        let refusal =
            named.map(|it| self.network.request(&it)).find(|it| own.allowed && !it.allowed);
        Ok(refusal.unwrap_or(own))
    }

    /// Whether a command could learn nothing secret from its variables, its grants outside the
    /// workspace or its network.
    pub fn gives_no_secret(&self) -> bool {
        let is_service =
            |grant: &Grant| matches!(grant.rule.effect, Effect::Socket | Effect::Device);
        !(self.mode == Mode::FullAccess
            || self.direct_network
            || self.localhost
            || self.ssh_agent
            || self.gpg_agent
            || self.files.reveals_credentials
            || self.files.grants.iter().any(is_service)
            || self.env.has_credential())
            && self.network.reaches_only_packages()
    }

    /// Shows a path that the user's own settings name, unless that would show too much.
    pub fn add_readable(&mut self, host: &dyn Host, path: &Path, reason: &'static str) {
        self.files.add_readable(host, &self.places, path, reason);
    }

    /// Leaves rules that only allow or refuse the host's own files. Call it after the last is added.
    pub fn without_mounts(&mut self, host: &dyn Host) {
        self.files.without_mounts(host, &self.places.user, &self.env);
    }

    /// Known before the rest, so that namespaces can be made while the policy is resolved.
    pub fn wants_direct_network(layers: &[Settings]) -> bool {
        latest(layers, |layer| layer.direct_network).unwrap_or(false)
    }
}

fn limits(layers: &[Settings]) -> Result<Limits, Invalid> {
    let limits = Limits::of(layers);
    for (name, is_zero) in [
        ("timeout", limits.timeout.is_some_and(|timeout| timeout.is_zero())),
        ("memory limit", limits.memory == Some(0)),
        ("process limit", limits.processes == Some(0)),
        ("CPU time limit", limits.cpu_time.is_some_and(|time| time.is_zero())),
        ("number of CPUs", limits.millicores == Some(0)),
        ("disk limit", limits.disk == Some(0)),
    ] {
        if is_zero {
            refuse!("the {name} must be above zero; leave it out to have none");
        }
    }
    Ok(limits)
}
