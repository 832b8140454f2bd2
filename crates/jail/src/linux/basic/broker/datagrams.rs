//! UDP among the commands' own processes.
//!
//! A datagram names its peer where no filter can see. So each UDP socket is shut down for sending
//! before the command gets it, which can't be undone, and the broker sends in its name. A call
//! that gets past the broker, by any race, fails with `EPIPE`.
//!
//! `write` and `send` can't all come here. They do for a few descriptor numbers, the [`WATCHED`]
//! ones, which is where those sockets are put.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use libc::{BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_K, c_long, sock_filter};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType};
use stockade_fs::lock;

use super::{Basic, socket_tables};
use crate::linux::basic::loopback::Loopback;
use crate::linux::broker::messages::{self, Control, Message};
use crate::linux::broker::{Answer, Caller, sockets};
use crate::linux::seccomp::{self, TO_BROKER, check_argument, instruction, when};
use crate::linux::sys;

/// The last numbers that `select` takes.
const WATCHED: Range<i32> = 896..1024;
/// They are given only while so many below are free, so that no other thread is about to take one.
const MARGIN: i32 = 4;
const MAX_BYTES: usize = u16::MAX as usize;
const SENDING: [c_long; 5] =
    [libc::SYS_write, libc::SYS_writev, libc::SYS_sendto, libc::SYS_sendmsg, libc::SYS_sendmmsg];
const COPYING: &[c_long] = &[
    libc::SYS_dup,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_dup2,
    libc::SYS_dup3,
    libc::SYS_fcntl,
];
/// How soon a relay notices that it alone has the socket.
const CHECK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };

/// A socket's own address, and its peer's.
type Ends = (SocketAddrV4, Option<SocketAddrV4>);

/// The filter's rules.
pub fn rules() -> Vec<sock_filter> {
    let block = instruction(BPF_ALU | BPF_AND | BPF_K, !(WATCHED.len() as u32 - 1), 0, 0);
    let is_watched = [vec![block], when(BPF_JEQ, &[WATCHED.start as u32], TO_BROKER)].concat();
    let mut rules = Vec::from_iter(SENDING.iter().chain(COPYING).map(|&call| match call {
        // A socket that another process has passed on has any number.
        libc::SYS_sendmsg | libc::SYS_sendmmsg => seccomp::when_call(&[call], TO_BROKER),
        libc::SYS_fcntl => {
            let copies = [libc::F_DUPFD as u32, libc::F_DUPFD_CLOEXEC as u32];
            seccomp::check_two(call, (1, &copies), (0, is_watched.clone()))
        }
        _ => check_argument(call, 0, is_watched.clone()),
    }));
    rules.push(check_argument(libc::SYS_sendto, 5, when(BPF_JGE, &[1], TO_BROKER)));
    // Joining a group is announced on the host's network.
    let any_family = [libc::MCAST_JOIN_GROUP, libc::MCAST_JOIN_SOURCE_GROUP];
    for (level, own) in [
        (libc::SOL_IP, [libc::IP_ADD_MEMBERSHIP, libc::IP_ADD_SOURCE_MEMBERSHIP]),
        (libc::SOL_IPV6, [libc::IPV6_ADD_MEMBERSHIP, libc::IPV6_JOIN_ANYCAST]),
    ] {
        let joins = Vec::from_iter([own, any_family].concat().into_iter().map(|it| it as u32));
        let refusal = when(BPF_JEQ, &joins, seccomp::errno(libc::ENODEV));
        rules.push(seccomp::check_two(libc::SYS_setsockopt, (1, &[level as u32]), (2, refusal)));
    }
    rules.concat()
}

/// Readies a new socket for the command.
pub fn confine(loopback: &Loopback, socket: &OwnedFd) -> Result<()> {
    match net::shutdown(socket, Shutdown::Write) {
        // It takes effect all the same.
        Ok(()) | Err(Errno::NOTCONN) => loopback.pin(socket),
        failed => failed,
    }
}

pub fn as_ipv4(address: SocketAddr) -> SocketAddrV4 {
    match address.ip().to_canonical() {
        IpAddr::V4(ip) => SocketAddrV4::new(ip, address.port()),
        IpAddr::V6(_) => SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, address.port()),
    }
}

/// Gives the socket a port if it has none, as its first use would.
fn ends(loopback: &Loopback, socket: &OwnedFd) -> Result<Ends> {
    let named = |name: net::SocketAddrAny| name.try_into().map(as_ipv4);
    let own = || net::getsockname(socket).and_then(named);
    if own()?.port() == 0 {
        // Another thread may be first.
        let _ = loopback.bind(socket, (Ipv4Addr::UNSPECIFIED, 0).into());
    }
    Ok((own()?, net::getpeername(socket).ok().flatten().map(named).transpose()?))
}

pub fn connect(loopback: &Loopback, socket: &OwnedFd, to: SocketAddr) -> Result<()> {
    let to = loopback.datagram_peer(to)?;
    ends(loopback, socket).and_then(|_| loopback.connect_datagrams(socket, to))
}

/// The options of a message that say nothing of its route.
fn is_harmless(control: &Control) -> bool {
    matches!(
        (control.level, control.kind),
        (libc::SOL_UDP, libc::UDP_SEGMENT) | (libc::SOL_IP, libc::IP_TOS | libc::IP_TTL)
    )
}

impl Basic {
    /// `None` for a call that [`rules`] doesn't hand over.
    pub(super) fn on_watched(&self, caller: &Caller) -> Option<Result<Answer>> {
        let loopback = self.level.shared.loopback.as_ref()?;
        let sends = SENDING.contains(&caller.number);
        let sets_owner = caller.number == libc::SYS_fcntl && caller.int(1) == libc::F_SETOWN;
        (sends || COPYING.contains(&caller.number) && !sets_owner).then(|| match sockets::protocol(
            caller,
        )
        .as_deref()
        {
            Some("UDP" | "UDPv6") if sends => self.send_datagrams(loopback, caller),
            Some("UDP" | "UDPv6") => self.copy_socket(loopback, caller),
            Some("NETLINK") if sends => self.ask_netlink(caller),
            _ if sends && ![libc::SYS_write, libc::SYS_writev].contains(&caller.number) => {
                let socket = self.borrow(caller, Errno::NOENT);
                socket.map_or(Ok(Answer::GoOn), |socket| self.await_room(caller, socket))
            }
            _ => Ok(Answer::GoOn),
        })
    }

    /// Returns the socket from the call, under a watched number while one is free.
    pub(super) fn give_watched(
        &self,
        caller: &Caller,
        socket: &OwnedFd,
        closes_on_exec: bool,
    ) -> Result<i32> {
        let _alone = lock(&self.level.numbering);
        let is_free = |number| caller.path_of(number).err() == Some(Errno::NOENT);
        let has_room = (WATCHED.start - MARGIN..WATCHED.start).all(is_free);
        let number = WATCHED.rev().find(|&number| has_room && is_free(number));
        match number.map(|number| caller.give_as(socket, closes_on_exec, number)) {
            // Or it is above the command's limit.
            None | Some(Err(Errno::BADF)) => caller.give(socket, closes_on_exec),
            Some(given) => given,
        }
    }

    fn send_datagrams(&self, loopback: &Loopback, caller: &Caller) -> Result<Answer> {
        // One that the command has closed would still take datagrams.
        self.prune_sockets();
        let socket = self.borrow(caller, Errno::NOENT);
        let (from, peer) = match &socket {
            Ok(socket) => ends(loopback, socket)?,
            // The process that made it has closed it, and so has the broker.
            Err(_) => socket_tables::udp_ends(fs::fstat(caller.descriptor(caller.int(0))?)?.st_ino)
                .ok_or(Errno::PIPE)?,
        };
        let mut segment = 0;
        if let Ok(socket) = &socket {
            net::sockopt::socket_error(socket)??;
            let (fd, mut length) = (socket.as_raw_fd(), 4);
            sys::socket_option(fd, libc::SOL_UDP, libc::UDP_SEGMENT, &mut segment, &mut length)?;
        }
        messages::send_each(caller, |mut message: Message| {
            if message.flags & (libc::MSG_MORE | libc::MSG_OOB) != 0 {
                return Err(Errno::OPNOTSUPP);
            }
            let to = match &message.address[..] {
                [] => peer.ok_or(Errno::DESTADDRREQ)?.into(),
                named => sockets::inet_address(named).ok_or(Errno::INVAL)?,
            };
            let data = message.whole(caller, MAX_BYTES)?;
            message.controls.retain(is_harmless);
            let size = (segment as u16).to_ne_bytes().into();
            // Of two, the kernel takes the later.
            let usual = Control { level: libc::SOL_UDP, kind: libc::UDP_SEGMENT, data: size };
            message.controls.insert(0, usual);
            match loopback.send_datagram((from, to), message.controls, &data) {
                // Only a socket with a peer hears that nobody is there.
                Err(Errno::CONNREFUSED) if peer.is_none() => Ok(data.len()),
                sent => sent,
            }
        })
    }

    /// A copy has to be watched too. Where the command chooses its number, as a shell's redirection
    /// does, it gets one end of a relay.
    fn copy_socket(&self, loopback: &Arc<Loopback>, caller: &Caller) -> Result<Answer> {
        let Ok(socket) = self.borrow(caller, Errno::NOENT) else { return Ok(Answer::GoOn) };
        let is_fcntl = caller.number == libc::SYS_fcntl;
        if is_fcntl && caller.int(2) > WATCHED.start {
            return Ok(Answer::GoOn);
        }
        if is_fcntl || caller.number == libc::SYS_dup {
            let closes_on_exec = is_fcntl && caller.int(1) == libc::F_DUPFD_CLOEXEC;
            let give = |socket: &OwnedFd| self.give_watched(caller, socket, closes_on_exec);
            return self.give_socket(caller, socket, give);
        }
        if WATCHED.contains(&caller.int(1)) || net::getpeername(&socket).is_err() {
            return Ok(Answer::GoOn);
        }
        let (kind, flags) = (SocketType::SEQPACKET, SocketFlags::CLOEXEC);
        let (near, far) = net::socketpair(AddressFamily::UNIX, kind, flags, None)?;
        fs::fcntl_setfl(&far, fs::fcntl_getfl(&socket)?)?;
        let original = format!("/proc/{}/fd/{}", caller.process()?, caller.int(0));
        let loopback = loopback.clone();
        let work = move || relay(&loopback, &near, &socket, &original);
        std::thread::Builder::new().spawn(work).or(Err(Errno::NOMEM))?;
        let closes_on_exec = caller.number == libc::SYS_dup3 && caller.int(2) != 0;
        caller.give_as(&far, closes_on_exec, caller.int(1)).map(|_| Answer::Taken)
    }
}

/// Passes datagrams between a connected socket and `near`, until the command closes its end.
/// What arrives is left to the `original` descriptor while that is open.
fn relay(loopback: &Loopback, near: &OwnedFd, socket: &OwnedFd, original: &str) -> Result<()> {
    let (inode, mut buffer) = (fs::fstat(socket)?.st_ino, vec![0; MAX_BYTES]);
    loop {
        let is_shared = fs::stat(original).is_ok_and(|it| it.st_ino == inode);
        let mut ready = [near, socket].map(|fd| PollFd::new(fd, PollFlags::IN));
        poll(&mut ready[..if is_shared { 1 } else { 2 }], is_shared.then_some(&CHECK_EVERY))?;
        let [outward, inward] = ready.map(|it| it.revents());
        if !outward.is_empty() {
            let (count, _) = match net::recv(near, &mut buffer[..], RecvFlags::DONTWAIT) {
                // The command has left something unread.
                Err(Errno::CONNRESET) => continue,
                received => received?,
            };
            let (from, Some(to)) = ends(loopback, socket)? else { return Ok(()) };
            if count == 0 && outward.contains(PollFlags::HUP) {
                return Ok(());
            }
            let _ = loopback.send_datagram((from, to.into()), Vec::new(), &buffer[..count]);
        }
        if !inward.is_empty() {
            // If nobody is there, the command reads the end of the file.
            match net::recv(socket, &mut buffer[..], RecvFlags::DONTWAIT) {
                Ok((count, _)) => {
                    _ = net::send(
                        near,
                        &buffer[..count],
                        SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
                    );
                }
                Err(Errno::AGAIN) => {}
                Err(_) => net::shutdown(near, Shutdown::Write)?,
            }
        }
    }
}
