//! The network that a client asks for, and whether a session can give it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stockade_policy::network::{NetworkSettings, Publish};
use stockade_policy::{Host, IsolationLevel, Policy, Settings, Source};

use crate::config::{Config, PROJECT_FILE};
use crate::{Error, Sandbox};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct NetworkOptions {
    workspace: OsString,
    pub fork: Option<String>,
    state: OsString,
    pub idle: Duration,
    level: IsolationLevel,
    direct: bool,
    hosts: BTreeSet<String>,
    deny: BTreeSet<String>,
    requests: BTreeSet<String>,
    deny_requests: BTreeSet<String>,
    addresses: BTreeSet<String>,
    ports: BTreeSet<u16>,
    /// The ports that flags publish, and those of stored settings, which may be taken.
    publish: BTreeSet<Publish>,
    publish_if_free: BTreeSet<Publish>,
    secrets: BTreeSet<String>,
    /// The real value of each secret's variable.
    pub values: BTreeMap<String, Option<OsString>>,
}

impl NetworkOptions {
    pub fn of(config: &Config, policy: &Policy, idle: Duration) -> Self {
        Self::of_layers(config, policy, idle, |_| true)
    }

    /// Without what `stockade allow`, `trust` and answers give to all of a session's commands.
    pub fn own(config: &Config, policy: &Policy, idle: Duration) -> Self {
        let project = Source::File(config.places.workspace.join(PROJECT_FILE));
        let shared = [Source::Remembered, Source::Approval, project];
        Self::of_layers(config, policy, idle, |source| !shared.contains(source))
    }

    fn of_layers(
        config: &Config,
        policy: &Policy,
        idle: Duration,
        counts: impl Fn(&Source) -> bool,
    ) -> Self {
        let layers = &Vec::from_iter(config.layers.iter().filter(|layer| counts(&layer.source)));
        fn all<T: Ord + Clone>(
            layers: &[&Settings],
            list: fn(&NetworkSettings) -> &Vec<T>,
        ) -> BTreeSet<T> {
            layers.iter().flat_map(|layer| list(&layer.network)).cloned().collect()
        }
        let value = |name: &str| {
            let set = policy.env.get(name).map(|variable| variable.value.clone());
            set.or_else(|| config.host.variable(name).map(Into::into))
        };
        let published = |by_flag: bool| {
            let layers = layers.iter().filter(|it| (it.source == Source::Flag) == by_flag);
            layers.flat_map(|layer| &layer.network.publish).copied().collect()
        };
        let names = policy.network.secrets().iter().map(|secret| &secret.variable);
        Self {
            workspace: config.places.workspace.clone().into(),
            fork: config.places.fork.as_ref().map(|fork| fork.name.clone()),
            state: config.places.state.clone().into(),
            idle,
            level: config.level(),
            direct: policy.direct_network,
            hosts: all(layers, |network| &network.hosts),
            deny: all(layers, |network| &network.deny),
            requests: all(layers, |network| &network.requests),
            deny_requests: all(layers, |network| &network.deny_requests),
            addresses: all(layers, |network| &network.addresses),
            ports: all(layers, |network| &network.ports),
            publish: published(true),
            publish_if_free: published(false),
            secrets: all(layers, |network| &network.secrets),
            values: names.map(|name| (name.clone(), value(name))).collect(),
        }
    }

    /// A policy whose network is this one.
    pub fn resolve(&self) -> Result<(Config, Policy), Error> {
        fn list<T: Clone>(set: &BTreeSet<T>) -> Vec<T> {
            set.iter().cloned().collect()
        }
        let sandbox = Sandbox::new().workspace(&self.workspace).state_folder(&self.state);
        let mut config = Config::locate(&sandbox)?;
        let mut stored = Settings::default();
        stored.network.publish = list(&self.publish_if_free);
        config.layers.push(stored);
        config.layers.push(Settings {
            source: Source::Flag,
            isolation: Some(self.level),
            direct_network: Some(self.direct),
            env: self.values.iter().map(|(name, value)| (name.into(), value.clone())).collect(),
            network: NetworkSettings {
                hosts: list(&self.hosts),
                deny: list(&self.deny),
                requests: list(&self.requests),
                deny_requests: list(&self.deny_requests),
                addresses: list(&self.addresses),
                ports: list(&self.ports),
                publish: list(&self.publish),
                secrets: list(&self.secrets),
                ..NetworkSettings::default()
            },
            ..Settings::default()
        });
        let policy = config.resolve()?;
        Ok((config, policy))
    }

    /// The flag that asks for what only a session's first call, `opening`, can set up.
    pub fn unmet_by(&self, opening: &Self) -> Option<&'static str> {
        let has_values =
            self.values.iter().all(|(name, value)| opening.values.get(name) == Some(value));
        [
            (self.direct == opening.direct, "--direct-network"),
            (self.secrets.is_subset(&opening.secrets) && has_values, "--secret"),
        ]
        .into_iter()
        .find_map(|(is_met, flag)| (!is_met).then_some(flag))
    }

    /// Takes in what `other` grants, denies and publishes.
    pub fn add(&mut self, other: &Self) {
        self.hosts.extend(other.hosts.iter().cloned());
        self.deny.extend(other.deny.iter().cloned());
        self.requests.extend(other.requests.iter().cloned());
        self.deny_requests.extend(other.deny_requests.iter().cloned());
        self.addresses.extend(other.addresses.iter().cloned());
        self.ports.extend(&other.ports);
        self.secrets.extend(other.secrets.iter().cloned());
        self.values.extend(other.values.clone());
        self.publish.extend(&other.publish);
        self.publish_if_free.extend(&other.publish_if_free);
    }

    /// Whether `other` grants all that this does, and denies all that this does.
    pub fn is_served_by(&self, other: &Self) -> bool {
        self.hosts.is_subset(&other.hosts)
            && self.deny.is_subset(&other.deny)
            && self.requests.is_subset(&other.requests)
            && self.deny_requests.is_subset(&other.deny_requests)
            && self.addresses.is_subset(&other.addresses)
            && self.ports.is_subset(&other.ports)
            && self.secrets.is_subset(&other.secrets)
    }
}
