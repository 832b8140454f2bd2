//! Answers "may this be reached?" for the proxy and for `explain` alike.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::address::embedded;
use super::{AddressClass, Coverage, Endpoint, Host, HostPattern, HostRule, Network, Preset};
use crate::decision::{Decision, Denial, Evidence, Operation, Source};

impl Endpoint {
    /// The denial to report, if `decision` refuses this.
    pub fn denial(&self, decision: Decision) -> Option<Denial> {
        decision.denial(Operation::Connect, self.to_string(), Evidence::Observed)
    }
}

impl HostRule {
    pub(super) fn decision(&self) -> Decision {
        Decision::allow(&format!("allowed host {self}"), &self.source)
    }
}

fn refuse(rule: String, option: &str, value: impl ToString) -> Decision {
    Decision::deny(&rule, &Source::BuiltIn, Some([option.to_owned(), value.to_string()]))
}

impl Network {
    /// Whether `target` may be reached. Each address of an allowed name must pass
    /// [`Self::connect_at`] too.
    pub fn connect(&self, target: &Endpoint) -> Decision {
        if let Some(denied) = self.denied(target, None) {
            return denied;
        }
        if let Some(whole) = self.whole(target) {
            return whole;
        }
        if let Some(rule) = self.covering(target).next() {
            return Decision::allow(
                &format!("host {rule}, for its allowed requests"),
                &rule.source,
            );
        }
        if self.is_hosts_loopback(target) {
            return match target.host.is_usual_loopback() {
                true => refuse("the host's loopback".into(), "--allow-port", target.port),
                false => refuse("loopback address".into(), "--allow-host", target),
            };
        }
        let lifts_no_limit = |preset: &&Preset| {
            !preset.patterns().any(|it| self.limits().any(|rule| it.overlaps(&rule.pattern.hosts)))
        };
        match (class_of(&target.host), Preset::covering(target).filter(lifts_no_limit)) {
            (AddressClass::Public, Some(preset)) => {
                refuse(format!("host not allowed, part of {preset}"), "--allow-host", preset)
            }
            (AddressClass::Public, None) => {
                refuse("host not allowed".into(), "--allow-host", target)
            }
            (class, _) => refuse(format!("{class} address"), "--allow-host", target),
        }
    }

    /// Whether `target` may be reached at `address`, which it resolved to. `own` says that the
    /// address belongs to this machine.
    pub fn connect_at(&self, target: &Endpoint, address: IpAddr, own: bool) -> Decision {
        let address = address.to_canonical();
        let decision = self.denied(target, Some(address)).unwrap_or_else(|| self.connect(target));
        let class = AddressClass::of(address);
        let literal = Endpoint { host: address.into(), port: target.port };
        let mirror = !matches!(class, AddressClass::LinkLocal | AddressClass::Multicast)
            && self.covering(target).any(|rule| rule.mirror);
        // Under another name, an address would escape its request rules.
        let vouches = |rule: &HostRule| {
            rule.pattern.host() == Some(&literal.host)
                && (rule.coverage != Coverage::Requests || literal == *target)
        };
        let named = self.added_addresses(&target.host).contains(&address)
            || self.covering(&literal).any(vouches)
            || (target.host.is_localhost() && class == AddressClass::Loopback);
        if !decision.allowed || named || mirror || (class == AddressClass::Public && !own) {
            return decision;
        }
        let kind = match class {
            AddressClass::Public => "this machine's own".to_owned(),
            class => format!("a {class}"),
        };
        match target.host.name() {
            Some(name) => refuse(
                format!("{name} resolves to {address}, {kind} address"),
                "--add-host",
                format!("{name}={address}"),
            ),
            None => refuse(format!("{kind} address"), "--allow-host", target),
        }
    }

    /// The ports on which `host` may be reached. A name with none may not be looked up.
    pub fn open_ports(&self, host: &Host) -> BTreeSet<u16> {
        let naming = self.grants().iter().filter(|rule| rule.pattern.names(host));
        let ports = naming.flat_map(|rule| rule.pattern.ports()).copied();
        ports.filter(|&port| self.connect(&Endpoint { host: host.clone(), port }).allowed).collect()
    }

    /// The addresses and ports that a client may connect to with no look-up first, and
    /// `(None, port)` for any public address.
    pub fn open_addresses(&self) -> impl Iterator<Item = (Option<IpAddr>, u16)> {
        self.grants().iter().flat_map(|rule| {
            let address = rule.pattern.host().and_then(Host::address);
            let open = rule.pattern.is_any() || address.is_some_and(|a| !a.is_loopback());
            rule.pattern.ports().iter().filter(move |_| open).map(move |&port| (address, port))
        })
    }

    fn is_hosts_loopback(&self, target: &Endpoint) -> bool {
        target.host.is_localhost() && self.added_addresses(&target.host).is_empty()
    }

    pub(super) fn port_grant(&self, target: &Endpoint) -> Option<Decision> {
        let is_usual = self.is_hosts_loopback(target) && target.host.is_usual_loopback();
        (is_usual && self.ports().contains(&target.port))
            .then(|| Decision::allow(&format!("allowed port {}", target.port), &Source::Flag))
    }

    pub(super) fn covering(&self, target: &Endpoint) -> impl Iterator<Item = &HostRule> {
        self.grants().iter().filter(move |rule| self.opens(&rule.pattern, target))
    }

    /// Whether `pattern`, as a grant, reaches `target`. A wildcard covers public addresses only.
    pub(super) fn opens(&self, pattern: &HostPattern, target: &Endpoint) -> bool {
        if self.is_hosts_loopback(target) {
            return pattern.names_service(&target.host) && pattern.ports().contains(&target.port);
        }
        pattern.covers(target)
            && (pattern.host().is_some() || class_of(&target.host) == AddressClass::Public)
    }

    /// Whether `pattern`, as a deny, holds for `target`, which may have resolved to `at`. With no port
    /// it holds on every port. A deny of an address holds under any name, and in any IPv6 embedding.
    pub(super) fn closes(
        &self,
        pattern: &HostPattern,
        target: &Endpoint,
        at: Option<IpAddr>,
    ) -> bool {
        let inner = |address| match address {
            IpAddr::V6(address) => embedded(address).map(IpAddr::V4).collect(),
            IpAddr::V4(_) => Vec::new(),
        };
        let known = self.added_addresses(&target.host).into_iter().chain(target.host.address());
        let addresses = known.chain(at).flat_map(|it| [it].into_iter().chain(inner(it)));
        let mut hosts = [target.host.clone()].into_iter().chain(addresses.map(Host::from));
        pattern.port.is_none_or(|port| port == target.port)
            && (hosts.any(|host| pattern.names(&host))
                || self.is_hosts_loopback(target) && pattern.names_service(&target.host))
    }

    fn denied(&self, target: &Endpoint, at: Option<IpAddr>) -> Option<Decision> {
        let rule = self.denies().iter().find(|rule| self.closes(&rule.pattern, target, at));
        rule.map(denied_by)
    }
}

fn class_of(host: &Host) -> AddressClass {
    host.address().map_or(AddressClass::Public, AddressClass::of)
}

fn denied_by(deny: &HostRule) -> Decision {
    Decision::deny(&format!("denied host {deny}"), &deny.source, None)
}
