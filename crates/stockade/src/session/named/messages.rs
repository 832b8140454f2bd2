//! What a client and a holder say to each other: lines of JSON, in turn.

use std::io::{self, BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stockade_jail::socket;

use super::network_options::NetworkOptions;
use crate::gateway::ProxySettings;
use crate::session::questions::AskOptions;
use crate::shell::{ShellChange, ShellState};

/// A message holds a policy's network rules, and a policy file has at most 1 MiB.
const MAX_LINE: u64 = 16 << 20;

/// What a client says first.
#[derive(Serialize, Deserialize)]
pub enum Opening {
    Join(Box<Join>),
    /// It builds a sandbox ahead of its command. The answer is that to a join, but the session is left
    /// as it is. A [`Begin`] follows on the same connection, if ever.
    Borrow(Box<Join>),
    /// It wants only the [`ShellState`] of this shell.
    Shell(String),
}

/// A command's request to run in the session.
#[derive(Serialize, Deserialize)]
pub struct Join {
    pub session: String,
    pub command: String,
    pub shell: Option<String>,
    pub asking: AskOptions,
    pub options: NetworkOptions,
    /// Those that the session's other commands would not also get.
    pub own_options: NetworkOptions,
}

/// Turns a loan into a join, unless the session has changed since. The answer is that to a join,
/// without the descriptors and the settings.
#[derive(Serialize, Deserialize)]
pub struct Begin {
    pub command: String,
    pub shell: Option<String>,
}

/// The answer to a [`Join`]. If it is accepted, it comes with the namespaces' descriptors.
pub type JoinReply = Result<Accepted, Refusal>;

#[derive(Serialize, Deserialize)]
pub enum Refusal {
    /// The options don't fit the session.
    Unfit(String),
    /// The session could not be set up.
    Failed(String),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Accepted {
    pub settings: ProxySettings,
    pub warning: Option<String>,
    pub shell: Option<ShellState>,
    /// Whether the last descriptor is for its shell's processes.
    pub has_processes: bool,
}

/// What a client asks later.
#[derive(Serialize, Deserialize)]
pub enum Query {
    /// The [`NetworkLog`](crate::gateway::NetworkLog) so far.
    Peek,
    /// The same, as its command has ended, and what that waited for.
    Leave,
    /// The same, though what it left running goes on. That doesn't keep the session from idling.
    HandOver,
    /// Its command has changed its shell.
    Save(ShellChange),
    /// Its options have changed. The answer is its new [`ProxySettings`], or the reason why the
    /// network could not follow.
    Follow(Box<NetworkOptions>),
    /// As [`NetworkObserver`](stockade_jail::NetworkObserver) has it.
    LetsPass(SocketAddr),
    /// It comes with a socket for the answer, which may take long: one byte, which is 1 for yes.
    Decide(SocketAddr),
    /// As the observer has it.
    Serves(u16, bool),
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
