//! Shows the commands' own address as `127.0.0.1` or `::1`, which is what certificates name.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use rustix::fs;
use rustix::io::{Errno, Result};
use rustix::net;
use stockade_fs::lock;

use super::{Basic, BasicView};
use crate::linux::broker::{Answer, Caller, Calls, sockets};

pub const CALLS: &Calls<BasicView> = &[
    (libc::SYS_getsockname, |broker, caller| broker.socket_name(caller, 0)),
    (libc::SYS_getpeername, |broker, caller| broker.socket_name(caller, 1)),
];

/// Programs ask soon after they listen or connect.
const MAX_NOTED: usize = 1024;

/// A socket's own address, and its peer's.
type Names = [Option<SocketAddr>; 2];

fn names(socket: &OwnedFd) -> Names {
    let both = [net::getsockname(socket).ok(), net::getpeername(socket).ok().flatten()];
    both.map(|name| name?.try_into().ok())
}

/// Where sockets can't be borrowed, the names of the latest that the broker has let go, by inode.
#[derive(Default)]
pub struct NotedNames(Mutex<VecDeque<(u64, Names)>>);

impl NotedNames {
    pub fn note(&self, socket: &OwnedFd) {
        let mut noted = lock(&self.0);
        noted.truncate(MAX_NOTED);
        fs::fstat(socket).into_iter().for_each(|it| noted.push_front((it.st_ino, names(socket))));
    }

    fn of(&self, caller: &Caller) -> Option<Names> {
        let inode = caller.descriptor(caller.int(0)).and_then(fs::fstat).ok()?.st_ino;
        lock(&self.0).iter().find(|it| it.0 == inode).map(|it| it.1)
    }
}

impl Basic {
    /// `end` is the place in [`Names`].
    fn socket_name(&self, caller: &Caller, end: usize) -> Result<Answer> {
        let Some(loopback) = &self.level.shared.loopback else { return Ok(Answer::GoOn) };
        let borrowed = self.borrow(caller, Errno::NOENT).ok().map(|socket| names(&socket));
        let real = borrowed.or_else(|| self.level.noted.as_ref()?.of(caller));
        let is_udp = || sockets::protocol(caller).is_some_and(|it| it.starts_with("UDP"));
        let Some(shown) = real.and_then(|both| loopback.shown(both[end]?, is_udp)) else {
            return Ok(Answer::GoOn);
        };
        let bytes = sockets::inet_bytes(shown);
        let room = i32::from_ne_bytes(caller.bytes(2, 4)?.try_into().or(Err(Errno::FAULT))?);
        let room = usize::try_from(room).or(Err(Errno::INVAL))?;
        caller.put(1, &bytes[..bytes.len().min(room)])?;
        caller.put(2, &(bytes.len() as u32).to_ne_bytes()).map(|()| Answer::Done)
    }
}
