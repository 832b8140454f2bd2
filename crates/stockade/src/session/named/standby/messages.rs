//! What a caller and a standby say to each other.
//!
//! After its request, the caller sends a byte for each signal that it gets.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};
use stockade_jail::{SignalState, socket};

/// In place of a signal: the caller goes on after a [`Reply::Stop`].
pub const RESUMED: u8 = 0;

/// More than the kernel lets a program have in arguments and variables.
const MAX_BYTES: usize = 16 << 20;

/// A call, with its stdio. Without that, it only says what the next call will be like.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub arguments: Vec<OsString>,
    pub current: OsString,
    pub variables: Vec<(OsString, OsString)>,
    /// A [`SignalState`].
    pub signals: [u64; 2],
}

impl Request {
    /// That of this process, before it has caught any signal.
    pub fn new(arguments: &[OsString]) -> io::Result<Self> {
        Ok(Self {
            arguments: arguments.into(),
            current: std::env::current_dir()?.into(),
            variables: std::env::vars_os().collect(),
            signals: SignalState::own().0,
        })
    }

    pub fn send(&self, to: &UnixStream, stdio: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut bytes = postcard::to_extend(self, vec![0; 4]).map_err(io::Error::other)?;
        let length = bytes.len() as u32 - 4;
        bytes[..4].copy_from_slice(&length.to_le_bytes());
        socket::send(to, &bytes, stdio)
    }

    pub fn receive(mut from: &UnixStream) -> io::Result<(Self, Vec<OwnedFd>)> {
        let (stdio, mut length) = (socket::receive_descriptors(from)?, [0; 4]);
        from.read_exact(&mut length)?;
        let mut bytes = vec![0; MAX_BYTES.min(u32::from_le_bytes(length) as usize)];
        from.read_exact(&mut bytes)?;
        Ok((postcard::from_bytes(&bytes).map_err(io::Error::other)?, stdio))
    }
}

/// A standby that hangs up before it has accepted has run nothing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Reply {
    Accepted,
    /// The command has stopped at this signal, and so must the caller.
    Stop(u8),
    /// No command was running to take this signal, which is therefore the caller's own.
    Raise(u8),
    Exit(u8),
}

impl Reply {
    pub fn send(self, to: &UnixStream) -> io::Result<()> {
        let mut bytes = [0; 2];
        postcard::to_slice(&self, &mut bytes).map_err(io::Error::other)?;
        socket::send_bytes(to, &bytes)
    }

    pub fn receive(mut from: &UnixStream) -> io::Result<Self> {
        let mut bytes = [0; 2];
        from.read_exact(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }
}
