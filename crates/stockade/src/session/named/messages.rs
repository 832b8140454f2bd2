//! What a client and a holder say to each other: lines of JSON, in turn.

use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stockade_jail::socket;

use crate::gateway::ProxySettings;

/// A message holds a policy's network rules, and a policy file has at most 1 MiB.
const MAX_LINE: u64 = 16 << 20;

/// The answer to a client's [`NetworkOptions`](super::network_options::NetworkOptions).
#[derive(Serialize, Deserialize)]
pub enum JoinReply {
    /// It comes with the namespaces' descriptors.
    Accepted { settings: ProxySettings, warning: Option<String> },
    /// The options don't fit the session.
    Refused(String),
    /// The session could not be set up.
    Failed(String),
}

/// What a client asks later. Each is answered with a [`NetworkLog`](crate::gateway::NetworkLog).
#[derive(Serialize, Deserialize)]
pub enum Query {
    /// The denials so far.
    Peek,
    /// Its command has ended.
    Leave,
}

pub fn send(to: &UnixStream, message: &impl Serialize, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket::send(to, &line, fds)
}

pub fn receive<T: DeserializeOwned>(from: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let fds = socket::receive_descriptors(from)?;
    // The two sides take turns, so there is nothing past the line for the buffer to swallow.
    let mut line = Vec::new();
    BufReader::new(from.take(MAX_LINE)).read_until(b'\n', &mut line)?;
    Ok((serde_json::from_slice(&line)?, fds))
}
