//! The value of `--publish`.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SyntaxError;

/// Which of the sandbox's ports appear on the host's `localhost`. It parses from `PORT`,
/// `HOST_PORT:PORT` or `auto`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "PortOrText", into = "PortOrText")]
#[non_exhaustive]
pub enum Publish {
    /// One port.
    Port {
        /// Where it appears on the host.
        host_port: u16,
        /// Where the command listens.
        port: u16,
    },
    /// Each port that a command listens on, for as long as it does.
    Auto,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a port from 1 to 65535, \"HOST_PORT:PORT\" or \"auto\"")]
#[schemars(inline)]
enum PortOrText {
    Port(u16),
    Text(String),
}

impl From<u16> for Publish {
    fn from(port: u16) -> Self {
        Self::Port { host_port: port, port }
    }
}

impl FromStr for Publish {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        if text == "auto" {
            return Ok(Self::Auto);
        }
        let (host_port, port) = text.split_once(':').unwrap_or((text, text));
        match (host_port.parse(), port.parse()) {
            (Ok(host_port @ 1..), Ok(port @ 1..)) => Ok(Self::Port { host_port, port }),
            _ => Err(SyntaxError::new(
                text,
                "write PORT, HOST_PORT:PORT or auto; a port is a number from 1 to 65535",
            )),
        }
    }
}

impl fmt::Display for Publish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port { host_port, port } if host_port == port => port.fmt(f),
            Self::Port { host_port, port } => write!(f, "{host_port}:{port}"),
            Self::Auto => f.write_str("auto"),
        }
    }
}

impl TryFrom<PortOrText> for Publish {
    type Error = SyntaxError;

    fn try_from(given: PortOrText) -> Result<Self, SyntaxError> {
        match given {
            PortOrText::Port(port) => Ok(port.into()),
            PortOrText::Text(text) => text.parse(),
        }
    }
}

impl From<Publish> for PortOrText {
    fn from(publish: Publish) -> Self {
        match publish {
            Publish::Port { host_port, port } if host_port == port => Self::Port(port),
            _ => Self::Text(publish.to_string()),
        }
    }
}
