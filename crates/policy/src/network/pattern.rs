//! The values of the network options.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use super::host::split_port;
use super::{Endpoint, Host, Preset, SyntaxError};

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

    /// As a deny, a pattern with no port covers every port.
    pub(super) fn denies(&self, endpoint: &Endpoint) -> bool {
        self.names(&endpoint.host) && self.port.is_none_or(|port| port == endpoint.port)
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
}

impl FromStr for HostSet {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let Some(name) = text.strip_prefix('@') else { return text.parse().map(Self::Pattern) };
        Preset::named(name).map(Self::Preset).ok_or_else(|| {
            let names: Vec<_> = Preset::ALL.iter().map(Preset::to_string).collect();
            SyntaxError::new(text, format!("the presets are {}", names.join(", ")))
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

/// `NAME=HOST[:PORT]`: where the value of a variable may be sent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SecretTarget {
    /// The variable's name.
    pub variable: String,
    /// The hosts that get its value.
    pub hosts: HostPattern,
}

impl FromStr for SecretTarget {
    type Err = SyntaxError;

    /// Errors leave out what follows the name, in case the secret itself was put there.
    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let usage = "write NAME=HOST[:PORT], as in GITHUB_TOKEN=api.github.com";
        let is_word = |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        let (variable, hosts) = text
            .split_once('=')
            .filter(|(name, _)| !name.is_empty() && is_word(name))
            .ok_or_else(|| SyntaxError::new("--secret", usage))?;
        let refuse = |reason| SyntaxError::new(&format!("{variable}=..."), reason);
        let hosts: HostPattern = hosts.parse().map_err(|_| refuse(usage))?;
        if hosts.is_any() {
            return Err(refuse("a secret can't be sent to every host; name one"));
        }
        Ok(Self { variable: variable.to_owned(), hosts })
    }
}
