//! From the network options, as they were typed, to rules.

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use super::{Policy, key_agents};
use crate::builtin::credentials::without_userinfo;
use crate::decision::Source;
use crate::error::{Invalid, refuse};
use crate::files::Effect;
use crate::host::{Host, within};
use crate::network::{HostSet, Mirror, Preset, SettingsFile};
use crate::settings::{Mode, Settings, latest};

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
                self.network.deny(&hosts, &self.mirrors(host, &hosts), source);
            }
            for text in &asked.addresses {
                self.network.add_host(parse("--add-host", text, source)?);
            }
            for text in &asked.secrets {
                self.network.add_secret(parse("--secret", text, source)?, source);
            }
            if asked.ports.contains(&0) || asked.publish.contains(&0) {
                refuse!("a port is a number from 1 to 65535, not 0 ({source})");
            }
            asked.ports.iter().for_each(|&port| self.network.allow_port(port));
            asked.publish.iter().for_each(|&port| self.network.publish(port));
        }
        if self.direct_network {
            self.drop_network_rules()?;
        }
        self.ssh_agent = latest(layers, |layer| layer.network.ssh_agent).unwrap_or(false);
        self.gpg_agent = latest(layers, |layer| layer.network.gpg_agent).unwrap_or(false);
        key_agents::resolve(host, self)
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
        let HostSet::Preset(preset) = hosts else { return Ok(()) };
        for (name, value) in variables(host) {
            let names_one = Mirror::in_variable(name, value).iter().any(|m| m.joins(preset));
            // pip won't use a mirror over plain HTTP unless this names it.
            let is_trusted_host = name == "PIP_TRUSTED_HOST" && preset.name() == "pypi";
            if (names_one || is_trusted_host) && self.env.get(name).is_none() {
                self.env.set(name, without_userinfo(value));
            }
        }
        Ok(())
    }

    fn mirrors(&self, host: &dyn Host, hosts: &HostSet) -> Vec<Mirror> {
        let HostSet::Preset(preset) = hosts else { return Vec::new() };
        let named = variables(host).flat_map(|(name, value)| Mirror::in_variable(name, value));
        named.chain(self.mirrors_in_files(host, preset)).collect()
    }

    /// A file that a command could have written, or linked to, names no mirror.
    fn mirrors_in_files(&self, host: &dyn Host, preset: &Preset) -> Vec<Mirror> {
        let is_the_commands = |path: &Path| {
            within(path, &self.places.workspace)
                || self.mode != Mode::FullAccess
                    && self.files.effect_at(path) == Some(&Effect::Write)
        };
        let variable = |name: &str| match name {
            "HOME" => Some(self.places.user.home.clone()),
            _ => host.path_variable(name).map(Path::to_owned),
        };
        let read = |file: SettingsFile| {
            let found = host.locate(&file.path);
            let mut way = found.links.iter().map(|link| &link.0).chain([&found.real]);
            found.kind.filter(|_| !way.any(|path| is_the_commands(path)))?;
            Some(file.mirrors(&String::from_utf8_lossy(&host.read(&found.real)?)))
        };
        SettingsFile::of(preset, variable).into_iter().filter_map(read).flatten().collect()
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
