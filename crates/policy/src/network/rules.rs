//! The network rules of one sandbox, gathered from its settings.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::{
    AddedHost, Host, HostPattern, HostSet, Mirror, Preset, Publish, RequestPattern, RequestRule,
    RuleOrigin, SecretTarget,
};
use crate::decision::Source;

/// What a sandbox may reach. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Network {
    grants: Vec<HostRule>,
    denies: Vec<HostRule>,
    requests: Vec<RequestRule>,
    denied_requests: Vec<RequestRule>,
    pub(crate) added: Vec<AddedHost>,
    secrets: Vec<SecretTarget>,
    ports: BTreeSet<u16>,
    published: BTreeMap<u16, Publication>,
    /// Set for `auto`, and says whether that is required.
    automatic: Option<bool>,
}

/// A port of the sandbox's that appears on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Publication {
    /// Where the command listens.
    pub port: u16,
    /// Whether it was asked for this very run. Stored settings apply to many runs at once, of which
    /// only one can have the host's port.
    pub is_required: bool,
}

/// One pattern that allows or denies, with where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostRule {
    /// The hosts and ports.
    pub pattern: HostPattern,
    /// The preset that it is part of, if any, and the settings that name it if it is a mirror.
    pub reason: String,
    /// Who asked for it.
    pub source: Source,
    /// Whether the user's own settings name it as a mirror, so that it may be private.
    pub mirror: bool,
    /// What it lets through, as a grant.
    pub coverage: Coverage,
}

/// What a grant of a host lets through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// Anything.
    Whole,
    /// Anything, unless request rules limit the host. It came with a secret.
    Secret,
    /// What request rules allow. It came with one.
    Requests,
}

impl Network {
    /// Grants `hosts`. A preset brings those of `mirrors` that belong to it.
    pub fn allow(&mut self, hosts: &HostSet, mirrors: &[Mirror], source: &Source) {
        if let HostSet::ReadPreset(preset) = hosts {
            return self.allow_reads(preset, mirrors, source);
        }
        extend(&mut self.grants, hosts, mirrors, source);
        let Some(preset) = hosts.preset() else { return };
        for pattern in preset.shared() {
            let (reason, source) = (preset.to_string(), source.clone());
            self.add_request(
                RequestRule { pattern, reason, source, origin: RuleOrigin::SharedHost },
                false,
            );
        }
    }

    fn allow_reads(&mut self, preset: &Preset, mirrors: &[Mirror], source: &Source) {
        let mut add = |pattern, reason, origin, mirror| {
            self.add_request(
                RequestRule { pattern, reason, source: source.clone(), origin },
                mirror,
            );
        };
        let name = format!("{preset}:read");
        preset.reads().for_each(|each| add(each, name.clone(), RuleOrigin::Limit, false));
        preset.shared().for_each(|each| add(each, name.clone(), RuleOrigin::SharedHost, false));
        for mirror in mirrors.iter().filter(|mirror| mirror.joins(preset)) {
            for pattern in preset.reads_at(mirror) {
                add(
                    pattern,
                    format!("{name}, mirror in {}", mirror.source),
                    RuleOrigin::Limit,
                    true,
                );
            }
        }
    }

    /// Grants requests, and so their host for nothing else.
    pub fn allow_request(&mut self, pattern: RequestPattern, source: &Source) {
        // A yes to one request must not take others away.
        let origin =
            if *source == Source::Approval { RuleOrigin::Addition } else { RuleOrigin::Limit };
        self.add_request(
            RequestRule { pattern, reason: String::new(), source: source.clone(), origin },
            false,
        );
    }

    fn add_request(&mut self, rule: RequestRule, mirror: bool) {
        let (pattern, reason) = (rule.pattern.hosts.clone(), rule.reason.clone());
        let (source, coverage) = (rule.source.clone(), Coverage::Requests);
        add_once(&mut self.grants, HostRule { pattern, reason, source, mirror, coverage });
        add_once(&mut self.requests, rule);
    }

    /// Denies `hosts`, whatever is granted.
    pub fn deny(&mut self, hosts: &HostSet, mirrors: &[Mirror], source: &Source) {
        extend(&mut self.denies, hosts, mirrors, source);
    }

    /// Denies requests, whatever is granted. Their host can then get nothing but requests.
    pub fn deny_request(&mut self, pattern: RequestPattern, source: &Source) {
        let (reason, source, origin) = (String::new(), source.clone(), RuleOrigin::Limit);
        add_once(&mut self.denied_requests, RequestRule { pattern, reason, source, origin });
    }

    /// Gives a name an address. It grants nothing.
    pub fn add_host(&mut self, added: AddedHost) {
        self.added.push(added);
    }

    /// Sends a variable's value to its hosts or requests, and grants them.
    pub fn add_secret(&mut self, target: SecretTarget, source: &Source) {
        let source = source.clone();
        if let Some(pattern) = target.requests.clone() {
            let (reason, origin) =
                (format!("the secret ${}", target.variable), RuleOrigin::Addition);
            self.add_request(RequestRule { pattern, reason, source, origin }, false);
        } else {
            let (pattern, reason, coverage) =
                (target.hosts.clone(), String::new(), Coverage::Secret);
            add_once(
                &mut self.grants,
                HostRule { pattern, reason, source, mirror: false, coverage },
            );
        }
        self.secrets.push(target);
    }

    /// Makes the host's `localhost:port` appear inside.
    pub fn allow_port(&mut self, port: u16) {
        self.ports.insert(port);
    }

    /// Makes ports of the sandbox's `localhost` appear on the host's loopback. Of two that want
    /// one port there, the later gets it.
    pub fn publish(&mut self, publish: Publish, source: &Source) {
        let is_asked_for = matches!(source, Source::Flag | Source::Approval);
        let Publish::Port { host_port, port } = publish else {
            return self.automatic = self.automatic.max(Some(is_asked_for));
        };
        let is_required = is_asked_for
            || self.published.get(&host_port).is_some_and(|it| it.is_required && it.port == port);
        self.published.insert(host_port, Publication { port, is_required });
    }

    /// Whether no traffic can cross, so that nothing needs setting up.
    pub fn is_closed(&self) -> bool {
        self.grants.is_empty() && !self.shares_ports()
    }

    /// Whether it reaches nothing but package registries, with no login.
    pub fn reaches_only_packages(&self) -> bool {
        let is_registry = |rule: &HostRule| {
            let name = rule.reason.strip_prefix('@').and_then(|it| it.split([':', ',']).next());
            name.and_then(Preset::named).is_some_and(|preset| !preset.reaches_repositories)
        };
        self.grants.iter().all(is_registry) && !self.shares_ports()
    }

    fn shares_ports(&self) -> bool {
        !self.ports.is_empty() || !self.published.is_empty() || self.publishes_all()
    }

    /// The grants, with presets spelled out.
    pub fn grants(&self) -> &[HostRule] {
        &self.grants
    }

    /// The denies, with presets spelled out.
    pub fn denies(&self) -> &[HostRule] {
        &self.denies
    }

    /// The allowed requests, with presets spelled out.
    pub fn requests(&self) -> &[RequestRule] {
        &self.requests
    }

    /// The denied requests.
    pub fn denied_requests(&self) -> &[RequestRule] {
        &self.denied_requests
    }

    /// Whether the proxy may end a command's TLS, so that the command must trust its CA.
    pub fn terminates_tls(&self) -> bool {
        !(self.secrets.is_empty() && self.requests.is_empty() && self.denied_requests.is_empty())
    }

    /// Where each secret goes.
    pub fn secrets(&self) -> &[SecretTarget] {
        &self.secrets
    }

    /// The host's ports that appear inside.
    pub fn ports(&self) -> &BTreeSet<u16> {
        &self.ports
    }

    /// The sandbox's ports that appear on the host.
    pub fn published(&self) -> BTreeSet<u16> {
        self.published.values().map(|publication| publication.port).collect()
    }

    /// The same, by their ports on the host.
    pub fn publications(&self) -> &BTreeMap<u16, Publication> {
        &self.published
    }

    /// Whether each port that a command listens on is published too.
    pub fn publishes_all(&self) -> bool {
        self.automatic.is_some()
    }

    /// Whether that was asked for this very run.
    pub fn must_publish_all(&self) -> bool {
        self.automatic == Some(true)
    }

    /// The addresses that the user gave `host`.
    pub fn added_addresses(&self, host: &Host) -> Vec<IpAddr> {
        self.added.iter().filter(|added| added.name == *host).map(|added| added.address).collect()
    }

    /// The host's loopback services that appear inside at the same address: the allowed ports, and
    /// grants of a loopback host with a port, for which no client would use a proxy.
    pub fn forwarded(&self) -> BTreeSet<SocketAddr> {
        let localhost = IpAddr::V4(Ipv4Addr::LOCALHOST);
        let granted = self.grants.iter().filter_map(|rule| {
            let host = rule.pattern.host().filter(|host| host.is_localhost())?;
            let address = host.address().filter(IpAddr::is_loopback).unwrap_or(localhost);
            Some(SocketAddr::new(address, rule.pattern.port?))
        });
        let ports = self.ports.iter().map(|&port| SocketAddr::new(localhost, port));
        granted.chain(ports).filter(|&address| self.connect(&address.into()).allowed).collect()
    }
}

fn extend(rules: &mut Vec<HostRule>, hosts: &HostSet, mirrors: &[Mirror], source: &Source) {
    let mut add = |pattern, reason, mirror| {
        let (source, coverage) = (source.clone(), Coverage::Whole);
        add_once(rules, HostRule { pattern, reason, source, mirror, coverage });
    };
    match hosts {
        HostSet::Pattern(pattern) => add(pattern.clone(), String::new(), false),
        HostSet::Preset(preset) | HostSet::ReadPreset(preset) => {
            preset.patterns().for_each(|each| add(each, preset.to_string(), false));
            for mirror in mirrors.iter().filter(|mirror| mirror.joins(preset)) {
                let reason = format!("{preset}, mirror in {}", mirror.source);
                add(mirror.endpoint.clone().into(), reason, true);
            }
        }
    }
}

fn add_once<T: PartialEq>(rules: &mut Vec<T>, rule: T) {
    if !rules.contains(&rule) {
        rules.push(rule);
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reason.as_str() {
            "" => self.pattern.fmt(f),
            reason => write!(f, "{} of {reason}", self.pattern),
        }
    }
}
