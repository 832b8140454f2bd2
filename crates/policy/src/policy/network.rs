//! From the network options, as they were typed, to rules.

use std::ffi::OsStr;
use std::fmt::Display;
use std::str::FromStr;

use super::{Policy, key_agents};
use crate::builtin::credentials::without_userinfo;
use crate::decision::Source;
use crate::error::{Invalid, refuse};
use crate::files::Effect;
use crate::host::{Host, Platform, within};
use crate::network::{HostSet, Mirror, MirrorSearch, Publish, RequestPattern};
use crate::settings::{Mode, Settings, latest};

/// pip won't use a mirror over plain HTTP unless this names it.
const PIP_TRUSTED_HOST: &str = "PIP_TRUSTED_HOST";

impl Policy {
    pub(super) fn resolve_network(
        &mut self,
        host: &dyn Host,
        layers: &[Settings],
    ) -> Result<(), Invalid> {
        for Settings { network: asked, source, .. } in layers {
            for text in &asked.hosts {
                self.allow_host(host, text, source)?;
            }
            for text in &asked.deny {
                let hosts = parse("--deny-host", text, source)?;
                if let HostSet::ReadPreset(preset) = hosts {
                    refuse!(
                        "--deny-host denies whole hosts: write {preset}, not {text} ({source})"
                    );
                }
                self.network.deny(&hosts, &self.mirrors(host, &hosts), source);
            }
            for text in &asked.requests {
                self.allow_request(host, text, source)?;
            }
            for text in &asked.deny_requests {
                let requests: RequestPattern = parse("--deny-request", text, source)?;
                if let Some(fault) = requests.unknown_method() {
                    refuse!("--deny-request: {fault} ({source})");
                }
                self.network.deny_request(requests, source);
            }
            for text in &asked.addresses {
                self.network.add_host(parse("--add-host", text, source)?);
            }
            for text in &asked.secrets {
                self.network.add_secret(parse("--secret", text, source)?, source);
            }
            let has_zero = |it: &Publish| {
                matches!(it, Publish::Port { host_port: 0, .. } | Publish::Port { port: 0, .. })
            };
            if asked.ports.contains(&0) || asked.publish.iter().any(has_zero) {
                refuse!("a port is a number from 1 to 65535, not 0 ({source})");
            }
            asked.ports.iter().for_each(|&port| self.network.allow_port(port));
            asked.publish.iter().for_each(|&publish| self.network.publish(publish, source));
        }
        if self.direct_network {
            self.drop_network_rules()?;
        }
        self.check_request_rules()?;
        self.localhost = self.platform == Platform::Macos
            && latest(layers, |layer| layer.network.localhost) == Some(true);
        self.check_localhost()?;
        self.ssh_agent = latest(layers, |layer| layer.network.ssh_agent).unwrap_or(false);
        self.gpg_agent = latest(layers, |layer| layer.network.gpg_agent).unwrap_or(false);
        key_agents::resolve(host, self, layers)
    }

    /// Grants a pattern or a preset. A preset passes on the variables that name its mirrors.
    pub fn allow_host(
        &mut self,
        host: &dyn Host,
        text: &str,
        source: &Source,
    ) -> Result<(), Invalid> {
        let hosts = parse("--allow-host", text, source)?;
        self.network.allow(&hosts, &self.mirrors(host, &hosts), source);
        let Some(preset) = hosts.preset() else { return Ok(()) };
        for (name, value) in variables(host) {
            let names_one = Mirror::in_variable(name, value).iter().any(|m| m.joins(preset));
            let is_trusted_host = name == PIP_TRUSTED_HOST && preset.name() == "pypi";
            if (names_one || is_trusted_host) && self.env.get(name).is_none() {
                self.env.set(name, without_userinfo(value));
            }
        }
        Ok(())
    }

    fn allow_request(
        &mut self,
        host: &dyn Host,
        text: &str,
        source: &Source,
    ) -> Result<(), Invalid> {
        if !text.starts_with('@') {
            let requests: RequestPattern = parse("--allow-request", text, source)?;
            self.warnings.extend(requests.unknown_method());
            self.network.allow_request(requests, source);
            return Ok(());
        }
        if let HostSet::Preset(preset) = parse("--allow-request", text, source)? {
            refuse!(
                "--allow-request: write {preset}:read, or use --allow-host {preset} ({source})"
            );
        }
        self.allow_host(host, text, source)
    }

    /// A rule that would limit less than it says is told of, or refused.
    fn check_request_rules(&mut self) -> Result<(), Invalid> {
        self.warnings.extend(self.network.overridden_limits());
        // Seatbelt opens the host's own port, with no proxy on the way.
        let direct = (self.platform == Platform::Macos).then(|| self.network.forwarded());
        match direct.into_iter().flatten().find(|&it| self.network.judges(&it.into())) {
            Some(address) => refuse!(
                "on macOS, requests to {address} can't be judged; give the server a name with \
                 --add-host NAME={}, and use that name in the rule and the command",
                address.ip()
            ),
            None => Ok(()),
        }
    }

    /// No proxy is on the way to `localhost`, so no rule could hold there.
    fn check_localhost(&self) -> Result<(), Invalid> {
        let denies = self.network.denies().iter().map(|rule| (&rule.pattern, &rule.source));
        let requests = self.network.denied_requests().iter();
        let mut all = denies.chain(requests.map(|rule| (&rule.pattern.hosts, &rule.source)));
        match all
            .find(|(hosts, _)| self.localhost && hosts.host().is_some_and(|it| it.is_localhost()))
        {
            Some((hosts, source)) => refuse!(
                "--allow-localhost can't deny {hosts} ({source}); use --allow-port and --publish instead"
            ),
            None => Ok(()),
        }
    }

    /// A file that a command could have written, or linked to, names no mirror.
    fn mirrors(&self, host: &dyn Host, hosts: &HostSet) -> Vec<Mirror> {
        let Some(preset) = hosts.preset() else { return Vec::new() };
        Mirror::find(host, preset, &self.places.user.home, |path| {
            within(path, &self.places.workspace)
                || self.mode != Mode::FullAccess
                    && self.files.effect_at(path) == Some(&Effect::Write)
        })
    }

    /// Whether such a variable of the host would bear on it though none was asked for by that name.
    pub fn takes_variable(&self, name: &OsStr, value: &OsStr) -> bool {
        let is_for_mirror = |(name, value): (&str, &str)| {
            name == PIP_TRUSTED_HOST || !Mirror::in_variable(name, value).is_empty()
        };
        self.env.may_hold(name) || name.to_str().zip(value.to_str()).is_some_and(is_for_mirror)
    }

    /// What is needed to find the mirrors later, without this policy.
    pub fn mirror_search(&self) -> MirrorSearch {
        let rules = self.files.rules().filter(|_| self.mode != Mode::FullAccess);
        let granted = rules.filter(|(_, rule)| rule.effect == Effect::Write).map(|it| it.0.into());
        let writable =
            granted.chain([self.places.workspace.clone(), self.places.origin().into()]).collect();
        MirrorSearch { home: self.places.user.home.clone(), writable }
    }

    /// With the host's own network, grants are needless, and the rest can't be held.
    fn drop_network_rules(&mut self) -> Result<(), Invalid> {
        let network = std::mem::take(&mut self.network);
        if let Some(rule) = network.denies().first() {
            let (pattern, source) = (&rule.pattern, &rule.source);
            refuse!(
                "--direct-network can't deny {pattern} ({source}); use --allow-host '*' instead"
            );
        }
        if let Some(secret) = network.secrets().first() {
            let name = &secret.variable;
            refuse!("--direct-network can't keep ${name} secret; use --allow-host '*' instead");
        }
        if let Some(rule) = network.denied_requests().first() {
            let source = &rule.source;
            refuse!(
                "--direct-network can't deny '{rule}' ({source}); use --allow-host '*' instead"
            );
        }
        if network.limits().next().is_some() {
            self.warnings.push(
                "--direct-network allows every request, and wins over the request rules".into(),
            );
        }
        if !network.added.is_empty() {
            self.warnings.push("--add-host has no effect with --direct-network".into());
        }
        Ok(())
    }
}

fn variables(host: &dyn Host) -> impl Iterator<Item = (&str, &str)> {
    host.variables().iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()))
}

fn parse<T: FromStr<Err: Display>>(flag: &str, text: &str, source: &Source) -> Result<T, Invalid> {
    text.parse().map_err(|error| Invalid(format!("{flag}: {error} ({source})")))
}
