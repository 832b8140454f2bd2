//! Makes every connection that leaves. A name is resolved once, each address is checked, and only
//! an address that passed is connected to.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use stockade_policy::network::{Endpoint, Host};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

use crate::dial::{LOOPBACK, UpstreamProxy, happy_eyeballs, is_local_address};
use crate::limits;
use crate::state::{ConnectError, Connection, SharedState};
use crate::stream::Stream;
use crate::tls::HTTP_1;

/// Behind a proxy, local DNS may not answer for outside names at all.
const PROXIED_LOOK_UP: Duration = Duration::from_secs(1);

/// Where requests go.
#[derive(Clone, PartialEq, Eq)]
pub struct Destination {
    pub endpoint: Endpoint,
    pub tls: bool,
}

impl Destination {
    /// In the clear, a secret goes only to an address that the user gave its host.
    pub fn may_carry_secrets(&self, shared: &SharedState) -> bool {
        self.tls || !shared.rules().added_addresses(&self.endpoint.host).is_empty()
    }

    /// The value of `Host`.
    pub fn authority(&self) -> String {
        match (self.endpoint.port, self.tls) {
            (80, false) | (443, true) => self.endpoint.host.to_string(),
            _ => self.endpoint.to_string(),
        }
    }
}

/// A connection to `target`, if it is allowed.
pub async fn connect(conn: &Connection, target: &Endpoint) -> Result<Stream, ConnectError> {
    // A client that ignores NO_PROXY still means its own localhost. But a request for a secret's
    // host may hold the real value, which must never be led back inside.
    if target.host.is_localhost()
        && !conn.shared.secrets.has_any_for(target)
        && !conn.shared.rules().connect(target).allowed
    {
        match connect_inside(&conn.shared, target.port).await {
            Ok(stream) => return Ok(stream),
            // No grant would help.
            Err(error) if !conn.shared.is_for_the_host(target) => {
                return Err(cannot_reach(target, &error));
            }
            Err(_) => {}
        }
    }
    open(conn, target, conn.shared.dialer.upstream.for_tunnel(target), true).await
}

/// A connection for HTTP requests to `to`, and the proxy that it ends at, if any: that wants whole
/// URLs. `upgrades` says that it may become a tunnel.
pub async fn connect_http<'a>(
    conn: &'a Connection,
    to: &Destination,
    upgrades: bool,
) -> Result<(Stream, Option<&'a UpstreamProxy>), ConnectError> {
    match to.tls {
        true => Ok((connect_tls(conn, &to.endpoint, vec![HTTP_1.into()]).await?.0, None)),
        false => connect_plain(conn, to, upgrades).await,
    }
}

/// A connection in TLS, and which of `protocols` the server picked.
pub async fn connect_tls(
    conn: &Connection,
    target: &Endpoint,
    protocols: Vec<Vec<u8>>,
) -> Result<(Stream, Option<Vec<u8>>), ConnectError> {
    let stream = connect(conn, target).await?;
    let secured = Box::pin(conn.shared.dialer.trust.connect(stream, &target.host, protocols));
    with_timeout(secured).await.map_err(|error| cannot_reach(target, &error))
}

async fn connect_plain<'a>(
    conn: &'a Connection,
    to: &Destination,
    upgrades: bool,
) -> Result<(Stream, Option<&'a UpstreamProxy>), ConnectError> {
    let (shared, target) = (&conn.shared, &to.endpoint);
    if target.host.is_localhost() {
        return Ok((connect(conn, target).await?, None));
    }
    // A secret in the clear goes to the address that the user gave, and to no proxy.
    let private = shared.secrets.has_any_for(target) && to.may_carry_secrets(shared);
    let proxy = shared.dialer.upstream.for_plain_http(target).filter(|_| !private);
    let stream = open(conn, target, proxy, upgrades).await?;
    Ok((stream, proxy.filter(|proxy| !upgrades && proxy.takes_requests())))
}

/// A connection to the sandbox's own `localhost`.
pub async fn connect_inside(shared: &SharedState, port: u16) -> io::Result<Stream> {
    if let Some(relay) = &shared.callbacks.relay {
        let stream = TcpStream::from_std((relay.connect_inside)(port)?.into())?;
        return Ok(Stream::tcp(stream, Arc::default()));
    }
    let attempt = |ip: IpAddr| async move {
        let address = (ip, port).into();
        let socket = shared.tcp_socket_inside(address)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        with_timeout(TcpSocket::from_std_stream(socket.into()).connect(address)).await
    };
    let stream = match attempt(LOOPBACK[0]).await {
        Ok(stream) => stream,
        Err(_) => attempt(LOOPBACK[1]).await?,
    };
    Ok(Stream::tcp(stream, Arc::default()))
}

/// Whether an allowed name has an address, as far as can be told from here.
pub async fn exists(shared: &SharedState, host: &Host) -> io::Result<bool> {
    let rules = shared.rules();
    let proxied = |port| shared.dialer.upstream.for_tunnel(&Endpoint { host: host.clone(), port });
    if !rules.added_addresses(host).is_empty()
        || rules.open_ports(host).into_iter().any(|port| proxied(port).is_some())
    {
        return Ok(true);
    }
    Ok(!shared.dialer.resolver.resolve(host, None).await?.is_empty())
}

/// Checks `target` and its addresses, and gives those that passed.
async fn allowed_addresses(
    conn: &Connection,
    target: &Endpoint,
    proxy: Option<&UpstreamProxy>,
) -> Result<Vec<IpAddr>, ConnectError> {
    let shared = &conn.shared;
    conn.ask_about(target).await;
    shared.check(target)?;
    conn.set_target(target, None);
    let mut addresses = shared.rules().added_addresses(&target.host);
    if addresses.is_empty() {
        let time_limit = proxy.map(|_| PROXIED_LOOK_UP);
        addresses = match shared.dialer.resolver.resolve(&target.host, time_limit).await {
            Ok(addresses) => addresses,
            Err(_) if proxy.is_some() => Vec::new(),
            Err(error) => return Err(cannot_reach(target, &error)),
        };
    }
    let rules = shared.rules();
    let mut refusal = None;
    addresses.retain(|&address| {
        let decision = rules.connect_at(target, address, is_local_address(address));
        let allowed = decision.allowed;
        refusal = refusal.take().or((!allowed).then_some(decision));
        allowed
    });
    // A proxy resolves the name again, so there one refused address refuses them all.
    if let Some(decision) = refusal.filter(|_| addresses.is_empty() || proxy.is_some()) {
        shared.enforce(decision, target)?;
    }
    Ok(addresses)
}

/// With `tunnel`, a proxy is asked for a tunnel; without, the stream ends at the proxy.
async fn open(
    conn: &Connection,
    target: &Endpoint,
    proxy: Option<&UpstreamProxy>,
    tunnel: bool,
) -> Result<Stream, ConnectError> {
    let shared = &conn.shared;
    let addresses = allowed_addresses(conn, target, proxy).await?;
    if let Some(cause) = shared.dialer.unusable.as_ref().filter(|_| !target.host.is_localhost()) {
        (shared.callbacks.warn)(cause.clone());
        return Err(cannot_reach(target, cause));
    }
    let connected = async {
        if let Some(proxy) = proxy {
            return Box::pin(proxy.open(&shared.dialer, target, tunnel)).await;
        }
        let stream = happy_eyeballs(&addresses, target.port).await?;
        conn.set_target(target, Some(stream.peer_addr()?.ip()));
        Ok(Stream::tcp(stream, shared.dialer.traffic.open(target)))
    };
    let stream = with_timeout(connected).await.map_err(|error| cannot_reach(target, &error))?;
    // The rules may have changed in the meantime.
    check_not_revoked(conn, target).map(|()| stream)
}

pub fn check_not_revoked(conn: &Connection, target: &Endpoint) -> Result<(), ConnectError> {
    if conn.is_allowed() { Ok(()) } else { Err(cannot_reach(target, &"its grant was revoked")) }
}

async fn with_timeout<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limits::CONNECT_TIME, step).await?
}

pub fn cannot_reach(target: &Endpoint, cause: &dyn std::fmt::Display) -> ConnectError {
    ConnectError::Unreachable(format!("cannot reach {target}: {cause}"))
}
