//! Answers "may this be reached?" for the proxy and for `explain` alike.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::address::embedded;
use super::{AddressClass, Endpoint, Host, HostRule, Network, Preset};
use crate::decision::{Decision, Denial, Evidence, Operation, Source};

impl Endpoint {
    /// The denial to report, if `decision` refuses this.
    pub fn denial(&self, decision: Decision) -> Option<Denial> {
        decision.denial(Operation::Connect, self.to_string(), Evidence::Observed)
    }
}

fn allow(grant: &HostRule) -> Decision {
    Decision::allow(&format!("allowed host {grant}"), &grant.source)
}

fn refuse(rule: String, option: &str, value: impl ToString) -> Decision {
    Decision::deny(&rule, &Source::BuiltIn, Some([option.to_owned(), value.to_string()]))
}

impl Network {
    /// Whether `target` may be reached. Each address of an allowed name must pass
    /// [`Self::connect_at`] too.
    pub fn connect(&self, target: &Endpoint) -> Decision {
        let added = self.added_addresses(&target.host);
        let addresses = added.iter().copied().chain(target.host.address());
        if let Some(denied) = self.denied(target, addresses) {
            return denied;
        }
        if target.host.is_localhost() && added.is_empty() {
            return self.connect_to_loopback(target);
        }
        // A wildcard covers public addresses only.
        let class = target.host.address().map_or(AddressClass::Public, AddressClass::of);
        let public = class == AddressClass::Public;
        match self.covering(target).find(|rule| public || rule.pattern.host().is_some()) {
            Some(rule) => allow(rule),
            None if public => match Preset::covering(target) {
                Some(preset) => {
                    refuse(format!("host not allowed, part of {preset}"), "--allow-host", preset)
                }
                None => refuse("host not allowed".into(), "--allow-host", target),
            },
            None => refuse(format!("{class} address"), "--allow-host", target),
        }
    }

    /// Whether `target` may be reached at `address`, which it resolved to. `own` says that the
    /// address belongs to this machine.
    pub fn connect_at(&self, target: &Endpoint, address: IpAddr, own: bool) -> Decision {
        let address = address.to_canonical();
        let decision = self.denied(target, [address]).unwrap_or_else(|| self.connect(target));
        let class = AddressClass::of(address);
        let literal = Endpoint { host: address.into(), port: target.port };
        let mirror = !matches!(class, AddressClass::LinkLocal | AddressClass::Multicast)
            && self.covering(target).any(|rule| rule.mirror);
        let named = self.added_addresses(&target.host).contains(&address)
            || self.covering(&literal).any(|rule| rule.pattern.host().is_some())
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

    /// `localhost`, `127.0.0.1` and `::1` are one service to the user who grants or denies it.
    fn connect_to_loopback(&self, target: &Endpoint) -> Decision {
        let usual = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
        let is_usual = |host: &Host| match host.address() {
            Some(address) => usual.contains(&address),
            None => host.is_localhost(),
        };
        let same = |rule: &&HostRule| {
            let named = rule.pattern.host();
            named.is_some_and(|h| *h == target.host || (is_usual(h) && is_usual(&target.host)))
        };
        let port = target.port;
        let denies = |rule: &&HostRule| rule.pattern.port.is_none_or(|denied| denied == port);
        if let Some(rule) = self.denies().iter().filter(same).find(denies) {
            return denied_by(rule);
        }
        match self.grants().iter().filter(same).find(|rule| rule.pattern.ports().contains(&port)) {
            Some(rule) => allow(rule),
            None if !is_usual(&target.host) => {
                refuse("loopback address".into(), "--allow-host", target)
            }
            None if self.ports().contains(&port) => {
                Decision::allow(&format!("allowed port {port}"), &Source::Flag)
            }
            None => refuse("the host's loopback".into(), "--allow-port", port),
        }
    }

    fn covering(&self, target: &Endpoint) -> impl Iterator<Item = &HostRule> {
        self.grants().iter().filter(move |rule| rule.pattern.covers(target))
    }

    /// A deny of an address holds under any name, and in any IPv6 embedding.
    fn denied(&self, target: &Endpoint, at: impl IntoIterator<Item = IpAddr>) -> Option<Decision> {
        let inner = |address| match address {
            IpAddr::V6(address) => embedded(address).map(IpAddr::V4).collect(),
            IpAddr::V4(_) => Vec::new(),
        };
        let addresses =
            at.into_iter().flat_map(|address| [address].into_iter().chain(inner(address)));
        let hosts = [target.host.clone()].into_iter().chain(addresses.map(Host::from));
        let mut endpoints = hosts.map(|host| Endpoint { host, port: target.port });
        let rule = endpoints.find_map(|to| self.denies().iter().find(|r| r.pattern.denies(&to)));
        rule.map(denied_by)
    }
}

fn denied_by(deny: &HostRule) -> Decision {
    Decision::deny(&format!("denied host {deny}"), &deny.source, None)
}
