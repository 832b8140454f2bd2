//! Makes every connection that leaves. A name is resolved once, each address is checked, and only
//! an address that passed is connected to.

mod resolver;
mod system;
mod upstream;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use stockade_policy::network::{Endpoint, Host};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::bounds;
use crate::gate::{Failure, Gate, Visit};
use crate::http::Destination;
use crate::layout::Kind;
use crate::secret::Trust;
use crate::wire::Wire;

pub use resolver::Resolver;
pub use upstream::{Proxy, Upstream};

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
/// How long one address has before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);
/// Behind a proxy, local DNS may not answer for outside names at all.
const PROXIED_LOOK_UP: Duration = Duration::from_secs(1);

/// The host's ways to the outside.
pub struct Outside {
    pub upstream: Upstream,
    pub resolver: Resolver,
    pub trust: Trust,
}

enum Route<'a> {
    Direct(Vec<IpAddr>),
    Proxied(&'a Proxy),
}

/// A connection for HTTP requests.
pub struct Link<'a> {
    pub wire: Wire,
    /// Set if the wire ends at this proxy, which wants whole URLs.
    pub proxy: Option<&'a Proxy>,
}

/// A connection to `target`, if it is allowed.
pub async fn connect(visit: &Visit, target: &Endpoint) -> Result<Wire, Failure> {
    // A client that ignores NO_PROXY still means its own localhost. But a request for a secret's
    // host may hold the real value, which must never be led back inside.
    if target.host.is_localhost()
        && !visit.gate.secrets.go_to(target)
        && !visit.gate.rules().connect(target).allowed
        && let Ok(wire) = connect_inside(&visit.gate, target.port).await
    {
        return Ok(wire);
    }
    let route = route(visit, target, visit.gate.outside.upstream.for_tunnel(target)).await?;
    follow(visit, target, route, true).await
}

/// A connection on which to send HTTP requests for `to`. `upgrades` says that it may become a tunnel.
pub async fn link<'a>(
    visit: &'a Visit,
    to: &Destination,
    upgrades: bool,
) -> Result<Link<'a>, Failure> {
    let (gate, target) = (&visit.gate, &to.endpoint);
    if to.tls {
        let wire = connect(visit, target).await?;
        let secured = Box::pin(gate.outside.trust.connect(wire, &target.host));
        let wire = in_time(secured).await.map_err(|error| unreachable(target, &error))?;
        return Ok(Link { wire, proxy: None });
    }
    if target.host.is_localhost() {
        return Ok(Link { wire: connect(visit, target).await?, proxy: None });
    }
    // A secret in the clear goes to the address that was vouched for, and to no proxy.
    let private = gate.secrets.go_to(target) && to.may_carry_secrets(gate);
    let proxy = gate.outside.upstream.for_plain_http(target).filter(|_| !private);
    let wire = follow(visit, target, route(visit, target, proxy).await?, upgrades).await?;
    Ok(Link { wire, proxy: proxy.filter(|proxy| !upgrades && proxy.takes_requests()) })
}

/// A connection to the sandbox's own `localhost`.
pub async fn connect_inside(gate: &Gate, port: u16) -> io::Result<Wire> {
    if let Some(relay) = &gate.hooks.relay {
        let stream = tokio::net::TcpStream::from_std((relay.connect_inside)(port)?.into())?;
        return Ok(Wire::tcp(stream, Arc::default()));
    }
    let attempt = |address: IpAddr| async move {
        let socket = (gate.hooks.socket_inside)(Kind::Listener((address, port).into()).shape())?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        in_time(TcpSocket::from_std_stream(socket.into()).connect((address, port).into())).await
    };
    let stream = match attempt(LOOPBACK[0]).await {
        Ok(stream) => stream,
        Err(_) => attempt(LOOPBACK[1]).await?,
    };
    Ok(Wire::tcp(stream, Arc::default()))
}

/// Whether an allowed name has an address, as far as can be told from here.
pub async fn exists(gate: &Gate, host: &Host) -> io::Result<bool> {
    let rules = gate.rules();
    let proxied = |port| gate.outside.upstream.for_tunnel(&Endpoint { host: host.clone(), port });
    if !rules.vouched_for(host).is_empty()
        || rules.open_ports(host).into_iter().any(|port| proxied(port).is_some())
    {
        return Ok(true);
    }
    Ok(!gate.outside.resolver.resolve(host, None).await?.is_empty())
}

async fn route<'a>(
    visit: &Visit,
    target: &Endpoint,
    proxy: Option<&'a Proxy>,
) -> Result<Route<'a>, Failure> {
    let gate = &visit.gate;
    gate.check(target)?;
    visit.leads_to(target, None);
    let mut addresses = gate.rules().vouched_for(&target.host);
    if addresses.is_empty() {
        let patience = proxy.map(|_| PROXIED_LOOK_UP);
        addresses = match gate.outside.resolver.resolve(&target.host, patience).await {
            Ok(addresses) => addresses,
            Err(_) if proxy.is_some() => Vec::new(),
            Err(error) => return Err(unreachable(target, &error)),
        };
    }
    let rules = gate.rules();
    let mut refusal = None;
    addresses.retain(|&address| {
        let verdict = rules.connect_at(target, address, is_own(address));
        let allowed = verdict.allowed;
        refusal = refusal.take().or((!allowed).then_some(verdict));
        allowed
    });
    // A proxy resolves the name again, so there one refused address refuses them all.
    if let Some(verdict) = refusal.filter(|_| addresses.is_empty() || proxy.is_some()) {
        gate.obey(verdict, target)?;
    }
    Ok(proxy.map_or(Route::Direct(addresses), Route::Proxied))
}

/// With `through`, a proxy is asked for a tunnel; without, the wire ends at the proxy.
async fn follow(
    visit: &Visit,
    target: &Endpoint,
    route: Route<'_>,
    through: bool,
) -> Result<Wire, Failure> {
    let gate = &visit.gate;
    let connected = async {
        match route {
            Route::Direct(addresses) => {
                let stream = first_to_answer(&addresses, target.port).await?;
                visit.leads_to(target, Some(stream.peer_addr()?.ip()));
                Ok(Wire::tcp(stream, gate.ledger.open(target)))
            }
            Route::Proxied(proxy) => Box::pin(proxy.open(gate, target, through)).await,
        }
    };
    let wire = in_time(connected).await.map_err(|error| unreachable(target, &error))?;
    // The rules may have changed in the meantime.
    if visit.is_allowed() { Ok(wire) } else { Err(unreachable(target, &"its grant was revoked")) }
}

async fn first_to_answer(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    if let [only] = addresses {
        return TcpStream::connect((*only, port)).await;
    }
    let mut waiting = addresses.iter();
    let mut attempts = JoinSet::new();
    let mut failure = None;
    loop {
        if let Some(&address) = waiting.next() {
            attempts.spawn(TcpStream::connect(SocketAddr::new(address, port)));
        }
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(Some(Ok(Ok(stream)))) => return Ok(stream),
            Ok(Some(Ok(Err(error)))) => failure = failure.or(Some(error)),
            Ok(None) => return Err(failure.unwrap_or(io::Error::other("the name has no address"))),
            Ok(Some(Err(_))) | Err(_) => {}
        }
    }
}

/// Only this machine's addresses route to themselves. Connecting a UDP socket sends nothing.
fn is_own(address: IpAddr) -> bool {
    let source = || {
        let socket = UdpSocket::bind(unspecified_for(address))?;
        socket.connect((address, 9))?;
        socket.local_addr()
    };
    address.is_loopback() || source().is_ok_and(|source| source.ip() == address)
}

fn unspecified_for(peer: IpAddr) -> SocketAddr {
    match peer {
        IpAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        IpAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    }
}

async fn in_time<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(bounds::CONNECT_TIME, step).await?
}

fn unreachable(target: &Endpoint, cause: &dyn std::fmt::Display) -> Failure {
    Failure::Unreachable(format!("cannot reach {target}: {cause}"))
}
