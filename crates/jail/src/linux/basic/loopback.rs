//! An address of the host's loopback that stands for the commands' own `localhost`.
//!
//! Their servers are bound to it, and their connections lead to it. The proxy listens there too.
//! IPv6 has only one loopback address, so a second IPv4 address, the alias, stands for `::1`.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{self, AddressFamily, SendFlags, SocketFlags, SocketType, sockopt};
use rustix::rand::{GetRandomFlags, getrandom};
use stockade_fs::lock;

use super::claims::ClaimLog;
use crate::backend::{Network, Relay};
use crate::linux::broker::messages::{self, Control};
use crate::linux::broker::sockets::inet_bytes;
use crate::linux::sys;

/// Where the claim log has the password, and the proxy's port followed by those that it stands for.
const PASSWORD: &[u8] = b"password";
const PROXY: &[u8] = b"proxy";
const ADDRESS: &[u8] = b"address";
/// With an address after it, it says that connections to that address go to the proxy.
const FORWARDED: &str = "forwarded ";

/// The kernel completes a connection to a listener with room at once.
const PATIENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

pub struct Loopback {
    address: Ipv4Addr,
    claims: Arc<ClaimLog>,
    /// What this process has put into the claim log.
    forwarded: Mutex<BTreeSet<SocketAddr>>,
    /// Held while a port is bound, so that no bind of a command's meets a probe.
    binding: Mutex<()>,
}

/// The proxy's listener.
pub struct ProxyListener {
    port: u16,
    /// The ports of `localhost` that are the proxy's.
    pub serves: Vec<u16>,
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty())).map(|_| bytes)
}

fn tcp(flags: SocketFlags) -> Result<OwnedFd> {
    net::socket_with(AddressFamily::INET, SocketType::STREAM, flags | SocketFlags::CLOEXEC, None)
}

fn udp() -> Result<OwnedFd> {
    net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)
}

/// Binds a socket to this port of an address that nothing uses. That fails if a server of the
/// host's has the port on every address, and keeps one from starting.
fn reserve(socket: OwnedFd, port: u16) -> Result<OwnedFd> {
    let [c, d] = random()?;
    net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::new(127, 127, c, d), port)).map(|()| socket)
}

/// An IPv4 address, as this socket must be given it.
fn spelled(socket: &OwnedFd, address: Ipv4Addr, port: u16) -> Result<SocketAddr> {
    if sockopt::socket_domain(socket)? == AddressFamily::INET {
        return Ok((address, port).into());
    }
    // It fails for a socket that is bound, which has been here already.
    let _ = sockopt::set_ipv6_v6only(socket, false);
    Ok((address.to_ipv6_mapped(), port).into())
}

/// Waits for a connection that is under way.
fn complete(socket: &OwnedFd, started: Result<()>) -> Result<()> {
    if started != Err(Errno::INPROGRESS) {
        return started;
    }
    match retry_on_intr(|| poll(&mut [PollFd::new(socket, PollFlags::OUT)], Some(&PATIENCE)))? {
        0 => Err(Errno::TIMEDOUT),
        _ => sockopt::socket_error(socket)?,
    }
}

impl Loopback {
    pub fn of(claims: Arc<ClaimLog>) -> io::Result<Self> {
        let (forwarded, binding) = Default::default();
        if let Some(&[a, b, c, d]) = claims.get(ADDRESS).as_deref() {
            return Ok(Self { address: Ipv4Addr::new(a, b, c, d), claims, forwarded, binding });
        }
        let [b, c, d] = random()?;
        let address = Ipv4Addr::new(127, 128 + b % 127, c, d & !1);
        claims.set(ADDRESS, &address.octets())?;
        Ok(Self { address, claims, forwarded, binding })
    }

    fn ipv6_alias(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.address.to_bits() | 1)
    }

    /// Binds a socket that asked for a loopback address, or for every address.
    pub fn bind(&self, socket: &OwnedFd, wanted: SocketAddr) -> Result<()> {
        let is_ipv6_only = match wanted.ip().to_canonical() {
            IpAddr::V6(address) => address.is_loopback() || sockopt::ipv6_v6only(socket)?,
            IpAddr::V4(_) => false,
        };
        let address = if is_ipv6_only { self.ipv6_alias() } else { self.address };
        let _alone = lock(&self.binding);
        net::bind(socket, &spelled(socket, address, wanted.port())?)
    }

    /// What a command is told in place of one of its own addresses.
    pub fn shown(&self, real: SocketAddr, is_udp: impl Fn() -> bool) -> Option<SocketAddr> {
        let ip = real.ip().to_canonical();
        let shown: IpAddr = match real {
            // Its datagrams come from the alias, where no call can be answered for the kernel.
            _ if ip == self.ipv6_alias() && !is_udp() && real.is_ipv6() => {
                Ipv6Addr::LOCALHOST.into()
            }
            _ if ip != self.address => return None,
            SocketAddr::V4(_) if real.port() == 0 => Ipv4Addr::UNSPECIFIED.into(),
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
        };
        Some((shown, real.port()).into())
    }

    /// Connects to the commands' own server for a loopback address.
    pub fn connect(&self, socket: &OwnedFd, wanted: SocketAddr) -> Result<()> {
        let (address, port) = (wanted.ip().to_canonical(), wanted.port());
        let is_alias =
            address == self.ipv6_alias() || address.is_ipv6() && self.has_ipv6_server(port)?;
        self.reach(socket, if is_alias { self.ipv6_alias() } else { self.address }, port)
    }

    fn has_ipv6_server(&self, port: u16) -> Result<bool> {
        let probe = tcp(SocketFlags::empty())?;
        sockopt::set_socket_reuseaddr(&probe, true)?;
        Ok(net::bind(&probe, &SocketAddrV4::new(self.ipv6_alias(), port)) == Err(Errno::ADDRINUSE))
    }

    /// A host's server that listens on every address would answer here too.
    fn reach(&self, socket: &OwnedFd, address: Ipv4Addr, port: u16) -> Result<()> {
        let _guard = reserve(tcp(SocketFlags::empty())?, port).or(Err(Errno::CONNREFUSED))?;
        net::connect(socket, &spelled(socket, address, port)?)
    }

    /// Gives a UDP socket its address but no port, so that the kernel never binds it to every address.
    pub fn pin(&self, socket: &OwnedFd) -> Result<()> {
        let (fd, name) = (socket.as_raw_fd(), libc::IP_BIND_ADDRESS_NO_PORT);
        sys::set_socket_option(fd, libc::SOL_IP, name, &1)?;
        let bound = net::bind(socket, &spelled(socket, self.address, 0)?);
        sys::set_socket_option(fd, libc::SOL_IP, name, &0).and(bound)
    }

    /// Where a datagram for this address goes.
    pub fn datagram_peer(&self, wanted: SocketAddr) -> Result<SocketAddrV4> {
        let address = wanted.ip().to_canonical();
        if !address.is_loopback() && !address.is_unspecified() {
            return Err(Errno::NETUNREACH);
        }
        let alias = SocketAddrV4::new(self.ipv6_alias(), wanted.port());
        let is_alias = address == *alias.ip() || address.is_ipv6() && self.has_receiver(alias)?;
        Ok(if is_alias { alias } else { SocketAddrV4::new(self.address, wanted.port()) })
    }

    fn has_receiver(&self, address: SocketAddrV4) -> Result<bool> {
        let _alone = lock(&self.binding);
        let bound = net::bind(udp()?, &address);
        Ok(bound == Err(Errno::ADDRINUSE))
    }

    /// Where the datagrams of a socket at this address appear to come from.
    fn apparent(&self, own: SocketAddrV4) -> SocketAddrV4 {
        let is_alias = *own.ip() == self.ipv6_alias();
        if is_alias { own } else { SocketAddrV4::new(Ipv4Addr::LOCALHOST, own.port()) }
    }

    /// It only chooses whom the socket hears, since that can't send.
    pub fn connect_datagrams(&self, socket: &OwnedFd, peer: SocketAddrV4) -> Result<()> {
        net::connect(socket, &spelled(socket, *self.apparent(peer).ip(), peer.port())?)
    }

    /// Sends in the name of the socket at `from`. It is refused where the host would receive it.
    pub fn send_datagram(
        &self,
        (from, to): (SocketAddrV4, SocketAddr),
        mut controls: Vec<Control>,
        data: &[u8],
    ) -> Result<usize> {
        let to = self.datagram_peer(to)?;
        let sender = reserve(udp()?, from.port()).or(Err(Errno::CONNREFUSED))?;
        let guard = (to.port() != from.port()).then(|| reserve(udp()?, to.port()));
        let _guard = guard.transpose().or(Err(Errno::CONNREFUSED))?;
        let mut send = |source: SocketAddrV4, to: SocketAddrV4, data| {
            let route = [[0; 4], source.ip().octets(), [0; 4]].concat();
            controls.push(Control { level: libc::SOL_IP, kind: libc::IP_PKTINFO, data: route });
            messages::send(&sender, (&inet_bytes(to.into()), &controls), data, 0)
        };
        if self.has_receiver(to)? {
            return send(self.apparent(from), to, data);
        }
        // The kernel tells the socket that nobody is there, if an empty datagram of its own goes
        // to a port that is held by a socket which hears only itself.
        let (_alone, holder, closed) = (lock(&self.binding), udp()?, self.apparent(to));
        let held = net::bind(&holder, &closed).and_then(|()| net::connect(&holder, &closed));
        held.or(Err(Errno::CONNREFUSED))?;
        send(from, closed, &[]).map(|_| data.len())
    }

    pub fn proxy(&self) -> Option<ProxyListener> {
        let bytes = self.claims.get(PROXY)?;
        let mut ports = bytes.as_chunks().0.iter().map(|&port| u16::from_be_bytes(port));
        Some(ProxyListener { port: ports.next()?, serves: ports.collect() })
    }

    /// Whether this address stands for the same one of the host's.
    pub fn is_forwarded(&self, address: SocketAddrV4) -> bool {
        self.claims.get(format!("{FORWARDED}{address}").as_bytes()).is_some()
    }

    /// Connects to the proxy, and tells it where the command wanted to go.
    pub fn announce(
        &self,
        socket: &OwnedFd,
        proxy: &ProxyListener,
        wanted: SocketAddrV4,
    ) -> Result<()> {
        complete(socket, self.reach(socket, self.address, proxy.port))?;
        let password = self.claims.get(PASSWORD).ok_or(Errno::CONNREFUSED)?;
        let words = [&password[..], &wanted.ip().octets(), &wanted.port().to_be_bytes()].concat();
        net::send(socket, &words, SendFlags::NOSIGNAL | SendFlags::DONTWAIT).map(drop)
    }
}

impl Network for Loopback {
    fn relay(self: Arc<Self>) -> Option<Arc<dyn Relay>> {
        Some(self)
    }
}

impl Relay for Loopback {
    fn listen(&self, ports: &[u16]) -> io::Result<(OwnedFd, [u8; 16])> {
        let (listener, password) = (tcp(SocketFlags::empty())?, random()?);
        net::bind(&listener, &SocketAddrV4::new(self.address, 0))?;
        net::listen(&listener, i32::MAX)?;
        let own = SocketAddrV4::try_from(net::getsockname(&listener)?)?.port();
        let proxy: Vec<_> = [own].iter().chain(ports).flat_map(|port| port.to_be_bytes()).collect();
        self.claims.set(PASSWORD, &password)?;
        self.claims.set(PROXY, &proxy).map(|()| (listener, password))
    }

    fn addresses(&self) -> [Ipv4Addr; 2] {
        [self.address, self.ipv6_alias()]
    }

    fn forward(&self, addresses: &BTreeSet<SocketAddr>) -> io::Result<()> {
        let mut before = lock(&self.forwarded);
        for address in before.symmetric_difference(addresses) {
            let value: &[u8] = if addresses.contains(address) { &[1] } else { &[] };
            self.claims.set(format!("{FORWARDED}{address}").as_bytes(), value)?;
        }
        before.clone_from(addresses);
        Ok(())
    }

    fn connect_inside(&self, port: u16) -> io::Result<OwnedFd> {
        let socket = tcp(SocketFlags::NONBLOCK)?;
        let address = if self.has_ipv6_server(port)? { self.ipv6_alias() } else { self.address };
        complete(&socket, self.reach(&socket, address, port))?;
        Ok(socket)
    }
}
