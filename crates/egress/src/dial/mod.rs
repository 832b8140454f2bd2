//! Reaches a host: by its addresses, or through the host's own proxy. It checks no rules.

mod lookup;
mod resolver;
mod upstream;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::stream::TrafficStats;
use crate::tls::TrustStore;

pub use resolver::Resolver;
pub use upstream::{UpstreamConfig, UpstreamProxy};

pub const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
/// How long one address has before the next is tried beside it (RFC 8305).
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// What every outgoing connection is made with, and counted in.
pub struct Dialer {
    pub upstream: UpstreamConfig,
    /// Why the host's proxy can't be used. Nothing is dialled around it.
    pub unusable: Option<String>,
    pub resolver: Resolver,
    pub trust: Arc<TrustStore>,
    pub traffic: TrafficStats,
}

pub async fn happy_eyeballs(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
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
        match timeout(ATTEMPT_DELAY, attempts.join_next()).await {
            Ok(Some(Ok(Ok(stream)))) => return Ok(stream),
            Ok(Some(Ok(Err(error)))) => failure = failure.or(Some(error)),
            Ok(None) => {
                return Err(failure.unwrap_or(io::Error::other(
                    "the name has no address; `stockade allow address NAME=ADDRESS` gives it one",
                )));
            }
            Ok(Some(Err(_))) | Err(_) => {}
        }
    }
}

/// Only this machine's addresses route to themselves. Connecting a UDP socket sends nothing.
pub fn is_local_address(address: IpAddr) -> bool {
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
