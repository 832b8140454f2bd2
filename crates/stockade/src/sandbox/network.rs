//! The network options of a [`Sandbox`].

use std::fmt;
use std::sync::Arc;

use crate::{Publish, Sandbox};

/// Who is told of a warning while its command runs.
#[derive(Clone)]
pub struct WarningObserver(pub Arc<dyn Fn(&str) + Send + Sync>);

impl fmt::Debug for WarningObserver {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("WarningObserver")
    }
}

impl Sandbox {
    /// Lets commands reach `HOST[:PORT]`, `*.suffix`, `*` (any public host) or a preset such as
    /// `@pypi`. With no port: 80 and 443.
    pub fn allow_host(self, hosts: impl Into<String>) -> Self {
        self.with(|settings| settings.network.hosts.push(hosts.into()))
    }

    /// Keeps hosts out of reach, whatever is granted. With no port: every port.
    pub fn deny_host(self, hosts: impl Into<String>) -> Self {
        self.with(|settings| settings.network.deny.push(hosts.into()))
    }

    /// Lets commands send `METHOD HOST[:PORT]/PATH`, and that host nothing else. In the path, `*` is
    /// one segment and `**` any number. It also takes a download-only preset, such as `@npm:read`.
    pub fn allow_request(self, requests: impl Into<String>) -> Self {
        self.with(|settings| settings.network.requests.push(requests.into()))
    }

    /// Refuses requests of the same form, whatever is granted.
    pub fn deny_request(self, requests: impl Into<String>) -> Self {
        self.with(|settings| settings.network.deny_requests.push(requests.into()))
    }

    /// Takes `NAME=ADDRESS`, and resolves the name to that address, even a private one. The name
    /// still needs [`allow_host`](Self::allow_host).
    pub fn add_host(self, name_and_address: impl Into<String>) -> Self {
        self.with(|settings| settings.network.addresses.push(name_and_address.into()))
    }

    /// Makes the host's `localhost:port` appear inside.
    pub fn allow_port(self, port: u16) -> Self {
        self.with(|settings| settings.network.ports.push(port))
    }

    /// Makes a port of the sandbox's `localhost` appear on the host's loopback. It takes the port,
    /// or a [`Publish`] for another port on the host or for every port that a command listens on.
    pub fn publish(self, port: impl Into<Publish>) -> Self {
        self.with(|settings| settings.network.publish.push(port.into()))
    }

    /// Has `tell` called, on any thread, with each warning about the network as it arises, such as
    /// for a server whose port is not published. The report lists them too. It is not called around
    /// an [`agent`](Self::agent), which has the screen to itself.
    pub fn on_warning(self, tell: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { warning_observer: Some(WarningObserver(Arc::new(tell))), ..self }
    }

    /// Takes `NAME=HOST[:PORT]`, and grants the host. Commands see a placeholder for the variable,
    /// whose real value is put into requests to that host alone. The value is this process's, or
    /// the one given to [`env`](Self::env). `NAME=METHOD HOST[:PORT]/PATH` ties it to those requests.
    pub fn secret(self, name_and_host: impl Into<String>) -> Self {
        self.with(|settings| settings.network.secrets.push(name_and_host.into()))
    }

    /// On macOS, lets commands listen on any port of `localhost` and connect to any, the user's own
    /// servers included. Elsewhere they have their own `localhost`, and this does nothing.
    pub fn allow_localhost(self) -> Self {
        self.with(|settings| settings.network.localhost = Some(true))
    }

    /// Lets commands use the user's ssh agent, with `known_hosts` and ssh's settings but no key.
    pub fn ssh_agent(self) -> Self {
        self.with(|settings| settings.network.ssh_agent = Some(true))
    }

    /// Lets commands sign and decrypt through the user's gpg agent, with no key inside.
    pub fn gpg_agent(self) -> Self {
        self.with(|settings| settings.network.gpg_agent = Some(true))
    }
}
