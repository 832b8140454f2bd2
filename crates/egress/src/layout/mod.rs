//! The command's private network, as plain data.
//!
//! Every IPv4 address is routed to loopback, so a connection that nothing admits is reset by the
//! kernel at once. An admitted one is redirected to reach one listener (see [`redirect`]), which
//! leaves the port it asked for free for the command's own servers.

pub(crate) mod apply;
pub(crate) mod netlink;
pub(crate) mod redirect;
pub(crate) mod routes;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// Both ports are privileged, so that no ordinary server wants them.
pub(crate) const PROXY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 1002);
pub(crate) const REDIRECTED_PORT: u16 = 1001;
/// Where resolvers look even if there is no `resolv.conf`.
pub(crate) const NAME_SERVER: Ipv4Addr = Ipv4Addr::LOCALHOST;
pub(crate) const NAME_PORT: u16 = 53;
/// Names get fake IPs in 198.18/16. That and the next /16 are set aside for benchmarks.
pub(crate) const FAKE_IP_RANGE: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);
/// The sandbox's own address.
pub(crate) const SANDBOX_IP: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 1);

/// What to do in a new network whose loopback is up, in this order.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Requests to write to a `NETLINK_ROUTE` socket.
    requests: Vec<NetlinkRequest>,
    /// Sockets to make and hand back.
    sockets: Vec<SocketSpec>,
}

/// One netlink message. The kernel answers it with one `nlmsgerr`, whose errno is 0 on success.
#[derive(Clone, Debug)]
struct NetlinkRequest {
    /// What it does, to follow "cannot" in an error.
    step: &'static str,
    bytes: Vec<u8>,
    /// Whether to go on if it fails.
    optional: bool,
}

#[derive(Clone, Copy, Debug)]
struct SocketSpec {
    role: SocketRole,
    kind: SocketKind,
    /// Whether to go on without it if it can't be made.
    optional: bool,
}

/// How to make a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SocketKind {
    /// TCP, bound and listening with the longest backlog.
    Listener(SocketAddr),
    /// UDP, bound.
    Datagram(SocketAddr),
    /// `socket(AF_INET, SOCK_RAW, IPPROTO_TCP)`.
    RawTcp,
    /// `socket(AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER)`.
    Netfilter,
    /// `socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE)`.
    Routes,
    /// `socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG)`.
    Diagnostics,
}

/// What a socket is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SocketRole {
    /// HTTP and SOCKS5 proxying.
    Proxy,
    /// Connections that were redirected on their way to another address.
    Redirected,
    /// Connections to the very address that the socket is bound to.
    Direct,
    /// Every connection of a command that has no network of its own; see [`Relay`](crate::Relay).
    Relayed,
    /// Connections from the host, which are for this port inside.
    Published(u16),
    /// Name look-ups.
    NameServer,
    /// Seeing connections that the kernel resets.
    SynMonitor,
    /// Installing the redirecting rules.
    Netfilter,
}

impl Layout {
    /// With `is_offline`, datagrams have no route but to the sandbox itself.
    pub(crate) fn new(is_offline: bool) -> Self {
        let redirected = (Ipv4Addr::LOCALHOST, REDIRECTED_PORT).into();
        let sockets = [
            (SocketRole::Proxy, SocketKind::Listener(PROXY), false),
            (SocketRole::Redirected, SocketKind::Listener(redirected), false),
            (SocketRole::NameServer, SocketKind::Datagram((NAME_SERVER, NAME_PORT).into()), false),
            (SocketRole::SynMonitor, SocketKind::RawTcp, true),
            (SocketRole::Netfilter, SocketKind::Netfilter, true),
        ];
        let sockets = sockets.map(|(role, kind, optional)| SocketSpec { role, kind, optional });
        Self { requests: routes::requests(is_offline), sockets: sockets.into() }
    }
}

/// Clients and servers that say `localhost` may mean either loopback address.
pub(crate) fn ipv6_loopback(address: SocketAddr) -> Option<SocketAddr> {
    (address.ip() == Ipv4Addr::LOCALHOST).then(|| (Ipv6Addr::LOCALHOST, address.port()).into())
}
