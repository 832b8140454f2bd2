//! The network rules of one sandbox, gathered from its settings.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::{AddedHost, Host, HostPattern, HostSet, Mirror, Publish, SecretTarget};
use crate::decision::Source;

/// What a sandbox may reach. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Network {
    grants: Vec<HostRule>,
    denies: Vec<HostRule>,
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
}

impl Network {
    /// Grants `hosts`. A preset brings those of `mirrors` that belong to it.
    pub fn allow(&mut self, hosts: &HostSet, mirrors: &[Mirror], source: &Source) {
        extend(&mut self.grants, hosts, mirrors, source);
    }

    /// Denies `hosts`, whatever is granted.
    pub fn deny(&mut self, hosts: &HostSet, mirrors: &[Mirror], source: &Source) {
        extend(&mut self.denies, hosts, mirrors, source);
    }

    /// Gives a name an address. It grants nothing.
    pub fn add_host(&mut self, added: AddedHost) {
        self.added.push(added);
    }

    /// Sends a variable's value to its hosts, and grants them.
    pub fn add_secret(&mut self, target: SecretTarget, source: &Source) {
        self.allow(&HostSet::Pattern(target.hosts.clone()), &[], source);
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
        let is_registry =
            |rule: &HostRule| rule.reason.starts_with('@') && !rule.reason.starts_with("@github");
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
        let rule = HostRule { pattern, reason, source: source.clone(), mirror };
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    };
    match hosts {
        HostSet::Pattern(pattern) => add(pattern.clone(), String::new(), false),
        HostSet::Preset(preset) => {
            preset.patterns().for_each(|each| add(each, preset.to_string(), false));
            for mirror in mirrors.iter().filter(|mirror| mirror.joins(preset)) {
                let reason = format!("{preset}, mirror in {}", mirror.source);
                add(mirror.endpoint.clone().into(), reason, true);
            }
        }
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
