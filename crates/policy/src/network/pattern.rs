//! The values of the network options.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use super::host::split_port;
use super::{Endpoint, Host, Preset, RequestPattern, SyntaxError};

/// What a grant with no port covers.
pub(super) const WEB_PORTS: [u16; 2] = [80, 443];

/// A host, `*.suffix` or `*`, with or without a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    hosts: Hosts,
    pub(super) port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Any,
    Under(String),
    Exactly(Host),
}

impl HostPattern {
    /// The one host that this names, unless it has a wildcard.
    pub fn host(&self) -> Option<&Host> {
        match &self.hosts {
            Hosts::Exactly(host) => Some(host),
            _ => None,
        }
    }

    /// The ports that this covers as a grant.
    pub fn ports(&self) -> &[u16] {
        if self.port.is_some() { self.port.as_slice() } else { &WEB_PORTS }
    }

    /// Whether this, as a grant, covers `endpoint`.
    pub fn covers(&self, endpoint: &Endpoint) -> bool {
        self.names(&endpoint.host) && self.ports().contains(&endpoint.port)
    }

    /// Whether this names `host` in person, and not by a wildcard. `localhost`, `127.0.0.1` and
    /// `::1` are one service to the user who grants or denies it.
    pub(super) fn names_service(&self, host: &Host) -> bool {
        self.host()
            .is_some_and(|own| own == host || own.is_usual_loopback() && host.is_usual_loopback())
    }

    /// Whether some endpoint is granted by both.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let is_local = |it: &Self| it.host().is_some_and(Host::is_localhost);
        let shares_hosts = match is_local(self) || is_local(other) {
            true => other.host().is_some_and(|host| self.names_service(host)),
            false => self.shared_with(other).is_some(),
        };
        shares_hosts && self.ports().iter().any(|port| other.ports().contains(port))
    }

    pub(super) fn overlaps_localhost(&self, port: u16) -> bool {
        self.overlaps(&Endpoint { host: IpAddr::V4(Ipv4Addr::LOCALHOST).into(), port }.into())
    }

    pub(super) fn names(&self, host: &Host) -> bool {
        match &self.hosts {
            Hosts::Any => true,
            Hosts::Under(suffix) => host.is_under(suffix),
            Hosts::Exactly(named) => named == host,
        }
    }

    /// The hosts that both name, on this one's ports.
    pub(crate) fn shared_with(&self, other: &Self) -> Option<Self> {
        let holds = |outer: &Self, inner: &Self| match (&outer.hosts, &inner.hosts) {
            (_, Hosts::Exactly(host)) => outer.names(host),
            (Hosts::Under(outer), Hosts::Under(inner)) => {
                format!(".{inner}").ends_with(&format!(".{outer}"))
            }
            (outer, _) => *outer == Hosts::Any,
        };
        let narrower =
            if holds(self, other) { other } else { holds(other, self).then_some(self)? };
        Some(Self { hosts: narrower.hosts.clone(), port: self.port })
    }

    pub(super) fn is_any(&self) -> bool {
        self.hosts == Hosts::Any
    }
}

impl From<Endpoint> for HostPattern {
    fn from(Endpoint { host, port }: Endpoint) -> Self {
        Self { hosts: Hosts::Exactly(host), port: Some(port) }
    }
}

impl FromStr for HostPattern {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let (host, port) = split_port(text)?;
        let hosts = match host.strip_prefix("*.") {
            None if host == "*" => Hosts::Any,
            Some(suffix) if !suffix.contains('*') => match suffix.parse::<Host>()?.name() {
                Some(suffix) => Hosts::Under(suffix.to_owned()),
                None => return Err(SyntaxError::new(text, "an address can't have a wildcard")),
            },
            _ if host.contains('*') => {
                return Err(SyntaxError::new(text, "a wildcard is `*` or `*.example.com`"));
            }
            _ => Hosts::Exactly(host.parse()?),
        };
        Ok(Self { hosts, port })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::Any => f.write_str("*")?,
            Hosts::Under(suffix) => write!(f, "*.{suffix}")?,
            Hosts::Exactly(host) => host.fmt(f)?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// The value of `--allow-host` or `--deny-host`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostSet {
    /// A pattern.
    Pattern(HostPattern),
    /// `@name`.
    Preset(&'static Preset),
    /// `@name:read`.
    ReadPreset(&'static Preset),
}

impl HostSet {
    /// The preset, in either form.
    pub fn preset(&self) -> Option<&'static Preset> {
        match self {
            Self::Pattern(_) => None,
            Self::Preset(preset) | Self::ReadPreset(preset) => Some(preset),
        }
    }
}

impl FromStr for HostSet {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let Some(name) = text.strip_prefix('@') else { return text.parse().map(Self::Pattern) };
        let found = match name.strip_suffix(":read") {
            Some(name) => Preset::named(name).map(Self::ReadPreset),
            None => Preset::named(name).map(Self::Preset),
        };
        found.ok_or_else(|| {
            let names = Vec::from_iter(Preset::ALL.iter().map(Preset::to_string)).join(", ");
            SyntaxError::new(text, format!("the presets are {names}, each also with :read"))
        })
    }
}

/// `NAME=ADDRESS`: an address that the user gives a name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AddedHost {
    /// The name.
    pub name: Host,
    /// What it resolves to.
    pub address: IpAddr,
}

impl FromStr for AddedHost {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let malformed = || SyntaxError::new(text, "write NAME=ADDRESS, as in db.test=10.0.0.5");
        let (name, address) = text.split_once('=').ok_or_else(malformed)?;
        let name: Host = name.parse()?;
        match address.parse::<Host>().ok().and_then(|host| host.address()) {
            Some(address) if name.name().is_some() => Ok(Self { name, address }),
            _ => Err(malformed()),
        }
    }
}

/// `NAME=HOST[:PORT]` or `NAME=METHOD HOST[:PORT]/PATH`: where the value of a variable may be sent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SecretTarget {
    /// The variable's name.
    pub variable: String,
    /// The hosts that get its value.
    pub hosts: HostPattern,
    /// The requests that get it, unless all do.
    pub requests: Option<RequestPattern>,
}

impl FromStr for SecretTarget {
    type Err = SyntaxError;

    /// Errors leave out what follows the name, in case the secret itself was put there.
    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let usage = "write NAME=HOST[:PORT], as in GITHUB_TOKEN=api.github.com, or \
                     'NAME=METHOD HOST[:PORT]/PATH'";
        let is_word = |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        let (variable, hosts) = text
            .split_once('=')
            .filter(|(name, _)| !name.is_empty() && is_word(name))
            .ok_or_else(|| SyntaxError::new("--secret", usage))?;
        let refuse = |reason| SyntaxError::new(&format!("{variable}=..."), reason);
        let requests = hosts.parse::<RequestPattern>().ok();
        let hosts = match &requests {
            Some(requests) => requests.hosts.clone(),
            None => hosts.parse().map_err(|_| refuse(usage))?,
        };
        if hosts.is_any() {
            return Err(refuse("a secret can't be sent to every host; name one"));
        }
        Ok(Self { variable: variable.to_owned(), hosts, requests })
    }
}
