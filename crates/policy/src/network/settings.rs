//! The network options, as they were typed.

use super::Publish;

/// The network options of one source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NetworkSettings {
    /// Patterns and presets that may be reached.
    pub hosts: Vec<String>,
    /// Those that may not, whatever is granted.
    pub deny: Vec<String>,
    /// Patterns of requests that may be sent, and `:read` presets.
    pub requests: Vec<String>,
    /// Those that may not, whatever is granted.
    pub deny_requests: Vec<String>,
    /// `NAME=ADDRESS`.
    pub addresses: Vec<String>,
    /// `VARIABLE=HOST[:PORT]`, or a pattern of requests in place of the host.
    pub secrets: Vec<String>,
    /// The host's loopback ports that appear inside.
    pub ports: Vec<u16>,
    /// The sandbox's that appear on the host.
    pub publish: Vec<Publish>,
    /// Whether every port of `localhost` is open where that is the host's, as on macOS.
    pub localhost: Option<bool>,
    /// Whether the user's ssh agent can be used.
    pub ssh_agent: Option<bool>,
    /// Whether the user's gpg agent can be used.
    pub gpg_agent: Option<bool>,
}

impl NetworkSettings {
    /// Only those that allow nothing.
    pub(crate) fn narrowing(&self) -> Self {
        Self {
            deny: self.deny.clone(),
            deny_requests: self.deny_requests.clone(),
            localhost: self.localhost.filter(|on| !on),
            ssh_agent: self.ssh_agent.filter(|on| !on),
            gpg_agent: self.gpg_agent.filter(|on| !on),
            ..Self::default()
        }
    }
}
