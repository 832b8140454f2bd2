//! Makes, binds and connects sockets.
//!
//! Without `--direct-network` there are only TCP and [`datagrams`], tied to the loopback device.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::num::NonZero;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, AT_FDCWD, SOCK_SEQPACKET, SOCK_STREAM};
use rustix::fs;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, Protocol, SocketFlags, SocketType, sockopt};
use stockade_fs::lock;
use stockade_policy::files::Effect;

use super::{Basic, BasicView, datagrams};
use crate::Purpose;
use crate::linux::basic::claims::Made;
use crate::linux::basic::loopback::Loopback;
use crate::linux::broker::sockets::{self, Held, UnixName, bind_to, connect_to, unix_address};
use crate::linux::broker::{Answer, Caller, Calls, Named, Reach, errno, waiting};
use crate::linux::{landlock, sys};

pub const CALLS: &Calls<BasicView> = &[
    (libc::SYS_socket, Basic::socket),
    (libc::SYS_bind, Basic::bind),
    (libc::SYS_connect, Basic::connect),
    (libc::SYS_listen, Basic::listen),
];

/// So many descriptors of the host's are the most that a command can tie up.
const MAX_HELD: usize = 256;

type Connect = Box<dyn Fn(&OwnedFd) -> Result<()> + Send>;

/// The proxy is told only IPv4 addresses.
fn as_ipv4(to: SocketAddr) -> Result<SocketAddrV4> {
    match to {
        SocketAddr::V4(to) if !to.ip().is_unspecified() => Ok(to),
        _ if to.ip().is_loopback() || to.ip().is_unspecified() => {
            Ok(SocketAddrV4::new(Ipv4Addr::LOCALHOST, to.port()))
        }
        _ => Err(Errno::NETUNREACH),
    }
}

/// Connects to the proxy, or to a server of the commands' own.
fn route(
    loopback: &Loopback,
    socket: &OwnedFd,
    to: SocketAddr,
    wanted: SocketAddrV4,
) -> Result<()> {
    let is_local = wanted.ip().is_loopback();
    let proxy = loopback.proxy().filter(|proxy| {
        !is_local
            || loopback.is_forwarded(wanted)
            || *wanted.ip() == Ipv4Addr::LOCALHOST && proxy.serves.contains(&to.port())
    });
    match proxy {
        Some(proxy) => loopback.announce(socket, &proxy, wanted),
        None if is_local => loopback.connect(socket, to),
        None => Err(Errno::NETUNREACH),
    }
}

/// What an address means to the socket that it is given for.
enum Address {
    Path(OsString),
    /// On the commands' own loopback, or beyond it.
    Inet(Arc<Loopback>, SocketAddr),
    /// The same for UDP.
    Datagram(Arc<Loopback>, SocketAddr),
    /// To be used as it is.
    Plain(Vec<u8>),
}

impl Basic {
    /// Lets go of those that the command has closed, and tells whether any is left.
    pub(super) fn prune_sockets(&self) -> bool {
        let Some(mut held) = self.level.held.as_ref().map(lock) else { return false };
        held.retain(Held::is_open);
        !held.is_empty()
    }

    fn let_go(&self, socket: &OwnedFd) -> Result<()> {
        if let Some(mut held) = self.level.held.as_ref().map(lock) {
            let inode = fs::fstat(socket)?.st_ino;
            held.retain(|held| held.inode != inode);
        }
        Ok(())
    }

    /// The socket in the first argument. One that is no longer held is in use, and gives `in_use`.
    pub(super) fn borrow(&self, caller: &Caller, in_use: Errno) -> Result<OwnedFd> {
        let Some(held) = self.level.held.as_ref().map(lock) else { return sockets::borrow(caller) };
        let inode = fs::fstat(caller.descriptor(caller.int(0))?)?.st_ino;
        held.iter()
            .find(|held| held.inode == inode)
            .ok_or(in_use)?
            .socket
            .try_clone()
            .map_err(errno)
    }

    fn socket(&self, caller: &Caller) -> Result<Answer> {
        let (family, kind, protocol) = (caller.int(0), caller.int(1) & 0xf, caller.int(2));
        let is_confined = self.level.shared.loopback.is_some();
        match (family, kind, protocol) {
            (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET, _) => {}
            // Landlock lets `sendto` reach only a socket that was made inside. All that was judged
            // is in registers, so the kernel can make this one.
            (AF_UNIX, ..)
                if self.level.abi >= landlock::SOCKET_ABI && self.level.held.is_none() =>
            {
                return Ok(Answer::GoOn);
            }
            (AF_UNIX, ..) if self.level.abi >= landlock::SOCKET_ABI => {}
            (AF_NETLINK, _, libc::NETLINK_ROUTE)
            | (AF_INET | AF_INET6, SOCK_STREAM, 0 | libc::IPPROTO_TCP)
            | (AF_INET | AF_INET6, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => {}
            (AF_INET | AF_INET6, ..) if !is_confined => {}
            (AF_INET | AF_INET6 | AF_NETLINK, ..) => return Err(Errno::PROTONOSUPPORT),
            (AF_UNIX, ..) => return Err(Errno::ACCESS),
            _ => return Err(Errno::AFNOSUPPORT),
        }
        let flags = SocketFlags::from_bits(caller.int(1) as u32 & !0xf).ok_or(Errno::INVAL)?;
        let socket = net::socket_with(
            AddressFamily::from_raw(family as u16),
            SocketType::from_raw(kind as u32),
            flags | SocketFlags::CLOEXEC,
            NonZero::new(protocol as u32).map(Protocol::from_raw),
        )?;
        if matches!(family, AF_INET | AF_INET6) && is_confined {
            // Undoing it takes a capability. It holds even a socket that listens without binding.
            sys::bind_to_device(socket.as_raw_fd(), c"lo")?;
        }
        let is_udp = matches!(family, AF_INET | AF_INET6) && kind == libc::SOCK_DGRAM;
        if let Some(loopback) = self.level.shared.loopback.as_ref().filter(|_| is_udp) {
            datagrams::confine(loopback, &socket)?;
        }
        let closes_on_exec = flags.contains(SocketFlags::CLOEXEC);
        if is_confined && (is_udp || family == AF_NETLINK) {
            self.give_socket(caller, socket, |it| self.give_watched(caller, it, closes_on_exec))
        } else {
            self.give_socket(caller, socket, |it| caller.give(it, closes_on_exec))
        }
    }

    /// Answers by `give`, which tells the socket's number, and holds the socket if need be.
    pub(super) fn give_socket(
        &self,
        caller: &Caller,
        socket: OwnedFd,
        give: impl FnOnce(&OwnedFd) -> Result<i32>,
    ) -> Result<Answer> {
        let Some(held) = &self.level.held else { return give(&socket).map(|_| Answer::Taken) };
        self.prune_sockets();
        let process = caller.process()?;
        let mut held = Some(lock(held)).filter(|held| held.len() < MAX_HELD).ok_or(Errno::NFILE)?;
        let number = give(&socket)?;
        held.push(Held::new(socket, process, number)?);
        Ok(Answer::Taken)
    }

    /// Nothing is judged here.
    fn listen(&self, caller: &Caller) -> Result<Answer> {
        if let Ok(socket) = self.borrow(caller, Errno::INVAL) {
            self.level.network.iter().for_each(|it| sockets::note_listener(&**it, &socket));
            self.level.noted.iter().for_each(|it| it.note(&socket));
        }
        self.let_go(&caller.descriptor(caller.int(0))?).map(|()| Answer::GoOn)
    }

    fn address(&self, caller: &Caller, socket: &OwnedFd) -> Result<Address> {
        let bytes = sockets::address_bytes(caller)?;
        let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        let family = i32::from(u16::from_ne_bytes(*family));
        let domain = i32::from(sockopt::socket_domain(socket)?.as_raw());
        match UnixName::of(&bytes).filter(|_| domain == AF_UNIX) {
            Some(UnixName::Path(path)) => return Ok(Address::Path(path)),
            Some(UnixName::Abstract(name)) => {
                let mark = self.level.shared.claims.mark();
                return Ok(Address::Plain(sockets::marked_address(&mark, name)));
            }
            None => {}
        }
        Ok(match (domain, &self.level.shared.loopback, rest) {
            (AF_UNIX | AF_NETLINK, ..) | (AF_INET | AF_INET6, None, _) => Address::Plain(bytes),
            (AF_INET | AF_INET6, Some(loopback), [_, _, ..])
                if family == domain && sockopt::socket_type(socket)? == SocketType::STREAM =>
            {
                Address::Inet(loopback.clone(), sockets::inet_address(&bytes).ok_or(Errno::INVAL)?)
            }
            (AF_INET | AF_INET6, Some(loopback), _)
                if sockopt::socket_type(socket)? == SocketType::DGRAM =>
            {
                match sockets::inet_address(&bytes) {
                    Some(address) => Address::Datagram(loopback.clone(), address),
                    // It takes the socket's peer away. Without an address, `bind` refuses it.
                    None if family == libc::AF_UNSPEC => Address::Plain(bytes[..2].into()),
                    None => return Err(Errno::INVAL),
                }
            }
            _ => return Err(Errno::AFNOSUPPORT),
        })
    }

    fn bind(&self, caller: &Caller) -> Result<Answer> {
        self.prune_sockets();
        let socket = self.borrow(caller, Errno::INVAL)?;
        let bound = match self.address(caller, &socket)? {
            Address::Plain(address) => bind_to(&socket, &address),
            Address::Inet(loopback, at) if at.ip().is_loopback() || at.ip().is_unspecified() => {
                loopback.bind(&socket, at).inspect(|()| {
                    if let Some(observer) = self.level.network.as_ref().filter(|_| at.port() != 0) {
                        observer.serves(at.port(), true);
                    }
                })
            }
            Address::Datagram(loopback, at)
                if at.ip().is_loopback() || at.ip().is_unspecified() =>
            {
                // A failure takes its address away.
                loopback.bind(&socket, at).inspect_err(|_| _ = loopback.pin(&socket))
            }
            Address::Inet(..) | Address::Datagram(..) => Err(Errno::ADDRNOTAVAIL),
            Address::Path(path) => {
                let claims = &self.level.shared.claims;
                let claim = |path: &Path, file| claims.claim(Made::Socket, path, file);
                return self.bind_path(
                    caller,
                    &socket,
                    &Named::from(caller, AT_FDCWD, path)?,
                    claim,
                );
            }
        };
        bound.map(|()| Answer::Done)
    }

    fn connect(&self, caller: &Caller) -> Result<Answer> {
        let socket = self.borrow(caller, Errno::ISCONN)?;
        let (own, init) = (caller.clone(), self.init.shared.clone());
        let call = move |socket: OwnedFd, connect: Connect| {
            move || waiting::connect((&own, &init), &socket, || connect(&socket))
        };
        let connect: Connect = match self.address(caller, &socket)? {
            Address::Plain(address) => Box::new(move |socket| connect_to(socket, &address)),
            Address::Path(path) => {
                let object = self.object(caller, &Named::from(caller, AT_FDCWD, path)?, true)?;
                let is_granted = self.files.effect_at(&object.path) == Some(&Effect::Socket);
                if !is_granted && !self.level.shared.claims.has_socket(object.identity()) {
                    return Err(match self.reach(&object.path) {
                        Reach::Absent | Reach::Unclaimed => {
                            self.refuse(&object.path, &Reach::Absent, Purpose::Read)
                        }
                        _ if !object.kind().is_socket() || self.is_stale_socket(&object) => {
                            Errno::CONNREFUSED
                        }
                        _ => self.refuse(&object.path, &Reach::Hidden, Purpose::Read),
                    });
                }
                Box::new(move |socket| {
                    connect_to(socket, &unix_address(object.handle().as_bytes()))
                })
            }
            Address::Datagram(loopback, to) => {
                return datagrams::connect(&loopback, &socket, to).map(|()| Answer::Done);
            }
            Address::Inet(loopback, to) => {
                let wanted = as_ipv4(to)?;
                let observer = self.level.network.clone().filter(|it| !it.lets_pass(wanted.into()));
                let noted = self.level.noted.clone();
                let connect = move |socket: &OwnedFd| {
                    let routed = route(&loopback, socket, to, wanted);
                    noted.iter().for_each(|it| it.note(socket));
                    routed
                };
                if let Some(observer) = observer {
                    self.let_go(&socket)?;
                    let call = call(socket, Box::new(connect));
                    return sockets::await_decision(caller, observer, wanted.into(), call);
                }
                Box::new(connect)
            }
        };
        // A copy would keep the connection open after the command has closed it.
        if sockopt::socket_type(&socket)? != SocketType::DGRAM {
            self.let_go(&socket)?;
        }
        let waits = sockets::waits(&socket)?;
        let call = call(socket, connect);
        if waits { caller.defer(call) } else { call() }
    }
}
