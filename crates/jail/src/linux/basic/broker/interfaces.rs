//! Lists the loopback as the only interface, since no other is of use to the command.
//!
//! It keeps nothing secret: a program that asks in another way learns of the host's.

use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;

use libc::{BPF_JEQ, NLM_F_DUMP, NLM_F_REQUEST, RTM_GETADDR, RTM_GETLINK, sock_filter};
use rustix::io::{Errno, Result};

use super::Basic;
use crate::linux::broker::messages::{self, Message};
use crate::linux::broker::{Answer, Caller};
use crate::linux::seccomp::{TO_BROKER, check_argument, when};
use crate::linux::sys;

/// In every network namespace.
const LOOPBACK_INDEX: u32 = 1;
const HEADER_BYTES: usize = size_of::<libc::nlmsghdr>();

pub fn rule() -> Vec<sock_filter> {
    check_argument(libc::SYS_ioctl, 1, when(BPF_JEQ, &[libc::SIOCGIFCONF as u32], TO_BROKER))
}

/// Answers `SIOCGIFCONF`, as Java asks.
pub fn list(caller: &Caller) -> Result<Answer> {
    let mut entry = [0; size_of::<libc::ifreq>()];
    entry[..2].copy_from_slice(b"lo");
    entry[16..18].copy_from_slice(&(libc::AF_INET as u16).to_ne_bytes());
    entry[20..24].copy_from_slice(&Ipv4Addr::LOCALHOST.octets());
    let request = caller.bytes(2, size_of::<libc::ifconf>())?;
    let room = i32::from_ne_bytes(*request.first_chunk().ok_or(Errno::FAULT)?);
    let length = match u64::from_ne_bytes(*request.last_chunk().ok_or(Errno::FAULT)?) {
        0 => entry.len(),
        _ if room < entry.len() as i32 => 0,
        buffer => caller.put_at(buffer, &entry).map(|()| entry.len())?,
    };
    caller.put(2, &(length as i32).to_ne_bytes()).map(|()| Answer::Done)
}

impl Basic {
    /// Narrows a request for every link or address to the loopback's.
    pub(super) fn ask_netlink(&self, caller: &Caller) -> Result<Answer> {
        let message = Message::first(caller)?;
        let asked = message.part(caller, 0, HEADER_BYTES + 1)?;
        let (Ok(socket), &[_, _, _, _, a, b, c, d, ref sequence @ .., family]) =
            (self.borrow(caller, Errno::NOENT), &asked[..])
        else {
            return Ok(Answer::GoOn);
        };
        let (kind, flags) = (u16::from_ne_bytes([a, b]), i32::from(u16::from_ne_bytes([c, d])));
        if flags & NLM_F_DUMP != NLM_F_DUMP || ![RTM_GETLINK, RTM_GETADDR].contains(&kind) {
            return Ok(Answer::GoOn);
        }
        let request = |flags: i32, index: u32, rest: &[u8]| {
            let length = ((HEADER_BYTES + 8 + rest.len()) as u32).to_ne_bytes();
            let flags = ((flags | NLM_F_REQUEST) as u16).to_ne_bytes();
            let header = [&length[..], &[a, b], &flags, sequence].concat();
            let family = if kind == RTM_GETADDR { family } else { 0 };
            let bytes = [&header[..], &[family, 0, 0, 0], &index.to_ne_bytes(), rest].concat();
            messages::send(&socket, (&[], &[]), &bytes, 0)
        };
        if kind == RTM_GETLINK {
            request(0, LOOPBACK_INDEX, &[0; 8])?;
            // The list's end comes from a dump of the links under one that doesn't exist.
            let attribute = [8u16.to_ne_bytes(), libc::IFLA_MASTER.to_ne_bytes()].concat();
            request(NLM_F_DUMP, 0, &[&[0; 8][..], &attribute, &i32::MAX.to_ne_bytes()].concat())?;
        } else {
            // Only then does the kernel heed the index.
            let (fd, level, name) =
                (socket.as_raw_fd(), libc::SOL_NETLINK, libc::NETLINK_GET_STRICT_CHK);
            let mut was_strict = 0;
            sys::socket_option(fd, level, name, &mut was_strict, &mut 4)?;
            sys::set_socket_option(fd, level, name, &1)?;
            let sent = request(NLM_F_DUMP, LOOPBACK_INDEX, &[]);
            sys::set_socket_option(fd, level, name, &was_strict).and(sent)?;
        }
        messages::answer_first(caller, message.length())
    }
}
