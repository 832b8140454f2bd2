//! Host names and addresses in one canonical form.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

/// A host, port or pattern that can't be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {text:?}: {reason}")]
pub struct SyntaxError {
    text: String,
    reason: String,
}

impl SyntaxError {
    pub(super) fn new(text: &str, reason: impl Into<String>) -> Self {
        Self { text: text.chars().take(300).collect(), reason: reason.into() }
    }
}

/// A name (lower case, ASCII, no trailing dot) or an address (IPv4 where it is mapped from that).
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Host(Form);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Form {
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// The name, unless this is an address.
    pub fn name(&self) -> Option<&str> {
        match &self.0 {
            Form::Name(name) => Some(name),
            Form::Address(_) => None,
        }
    }

    /// The address, unless this is a name.
    pub fn address(&self) -> Option<IpAddr> {
        match self.0 {
            Form::Name(_) => None,
            Form::Address(address) => Some(address),
        }
    }

    /// Whether this means "the machine that asks", wherever it is said.
    pub fn is_localhost(&self) -> bool {
        match &self.0 {
            Form::Name(name) => name == "localhost" || self.is_under("localhost"),
            Form::Address(address) => address.is_loopback() || address.is_unspecified(),
        }
    }

    /// Whether this is a name for `localhost`, or one of its two addresses.
    pub(super) fn is_usual_loopback(&self) -> bool {
        match self.0 {
            Form::Name(_) => self.is_localhost(),
            Form::Address(address) => {
                address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST
            }
        }
    }

    /// Whether this is a name with at least one label before `suffix`.
    pub fn is_under(&self, suffix: &str) -> bool {
        self.name().and_then(|name| name.strip_suffix(suffix)).is_some_and(|s| s.ends_with('.'))
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self(Form::Address(address.to_canonical()))
    }
}

impl FromStr for Host {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        if let Ok(address) = text.parse::<Ipv6Addr>() {
            return Ok(IpAddr::V6(address).into());
        }
        let malformed = || SyntaxError::new(text, "it is not a host name or an address");
        // The URL parser would decode percent escapes, which resolvers don't.
        if text.len() > 1024 || text.contains('%') {
            return Err(malformed());
        }
        match url::Host::parse(text).map_err(|_| malformed())? {
            url::Host::Ipv4(address) => Ok(IpAddr::V4(address).into()),
            url::Host::Ipv6(address) => Ok(IpAddr::V6(address).into()),
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                let sound = name.len() <= 253 && name.split('.').all(is_label);
                sound.then(|| Self(Form::Name(name.to_owned()))).ok_or_else(malformed)
            }
        }
    }
}

fn is_label(label: &str) -> bool {
    (1..=63).contains(&label.len())
        && !label.starts_with('-')
        && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Name(name) => f.write_str(name),
            Form::Address(IpAddr::V4(address)) => address.fmt(f),
            Form::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// A host and a TCP port.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Endpoint {
    /// The host.
    pub host: Host,
    /// The port.
    pub port: u16,
}

impl Endpoint {
    /// Reads `HOST[:PORT]`.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, SyntaxError> {
        let (host, port) = split_port(text)?;
        Ok(Self { host: host.parse()?, port: port.unwrap_or(default_port) })
    }

    /// The server that a URL names.
    pub(super) fn of_url(text: &str) -> Option<Self> {
        let url = url::Url::parse(text).ok()?;
        let port = url.port_or_known_default().or((url.scheme() == "ssh").then_some(22))?;
        Some(Self { host: url.host_str()?.parse().ok()?, port })
    }
}

/// Reads `HOST[:PORT]`, with 443 as the default, or a URL.
impl FromStr for Endpoint {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        if text.contains("://") {
            return Self::of_url(text).ok_or_else(|| SyntaxError::new(text, "write HOST:PORT"));
        }
        Self::parse(text, 443)
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().into(), port: address.port() }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub(super) fn split_port(text: &str) -> Result<(&str, Option<u16>), SyntaxError> {
    if text.contains('/') {
        return Err(SyntaxError::new(
            text,
            "write HOST or HOST:PORT, with no scheme or path; request rules take paths",
        ));
    }
    match text.rsplit_once(':') {
        // An IPv6 address needs brackets to take a port.
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            let digits = port.bytes().all(|byte| byte.is_ascii_digit());
            match port.parse() {
                Ok(port @ 1..) if digits => Ok((host, Some(port))),
                _ => Err(SyntaxError::new(text, "a port is a number from 1 to 65535")),
            }
        }
        _ => Ok((text, None)),
    }
}
