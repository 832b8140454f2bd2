//! What a guest and a holder say to each other: lines of JSON, in turn.

use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::network::Furniture;

/// A message holds a policy's network rules, and a policy file has at most 1 MiB.
const LONGEST_LINE: u64 = 16 << 20;

const FD_SPACE: usize = rustix::cmsg_space!(ScmRights(8));

#[cfg(target_os = "linux")]
const FLAGS: (SendFlags, RecvFlags) = (SendFlags::NOSIGNAL, RecvFlags::CMSG_CLOEXEC);
/// macOS has neither. There `std` makes sockets that raise no signal, and no descriptor is sent.
#[cfg(not(target_os = "linux"))]
const FLAGS: (SendFlags, RecvFlags) = (SendFlags::empty(), RecvFlags::empty());

/// The answer to a guest's [`Terms`](super::terms::Terms).
#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// It comes with the namespaces' descriptors.
    Welcome { furniture: Furniture, warning: Option<String> },
    /// The terms don't fit the session.
    Refused(String),
    /// The session could not be set up.
    Failed(String),
}

/// What a guest asks later. Each is answered with an [`Account`](crate::network::Account).
#[derive(Serialize, Deserialize)]
pub enum Query {
    /// The denials so far.
    Peek,
    /// Its command has ended.
    Leave,
}

/// A space that carries the descriptors, then the line.
pub fn send(to: &UnixStream, message: &impl Serialize, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); FD_SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(fds));
    }
    let first = [IoSlice::new(b" ")];
    retry_on_intr(|| rustix::net::sendmsg(to, &first, &mut control, FLAGS.0))?;
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let mut rest = &line[..];
    while !rest.is_empty() {
        rest = &rest[retry_on_intr(|| rustix::net::send(to, rest, FLAGS.0))?..];
    }
    Ok(())
}

pub fn receive<T: DeserializeOwned>(from: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); FD_SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| {
        rustix::net::recvmsg(from, &mut [IoSliceMut::new(&mut [0])], &mut control, FLAGS.1)
    })?;
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            fds.extend(received);
        }
    }
    // The two sides take turns, so there is nothing past the line for the buffer to swallow.
    let mut line = Vec::new();
    BufReader::new(from.take(LONGEST_LINE)).read_until(b'\n', &mut line)?;
    Ok((serde_json::from_slice(&line)?, fds))
}
