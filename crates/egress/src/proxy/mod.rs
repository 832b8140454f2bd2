//! Learns where a client wants to go, whichever way it says so, and takes it there.
//!
//! `outbound` checks and makes every connection, `tunnel` relays bytes over one, and `http` and
//! `socks` serve their protocols with those two. `intercept` takes a host with request rules or
//! secrets, whose TLS and HTTP/2 are `terminated`.

pub mod calls;
pub mod dns;
pub mod http;
mod intercept;
mod outbound;
mod relayed;
pub mod socks;
pub mod syn_monitor;
mod terminated;
mod tunnel;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::timeout;

use crate::layout::SocketRole;
use crate::limits;
use crate::state::{ConnectError, Connection};
use crate::stream::{Reader, Stream};
use intercept::intercept;
use tunnel::{Tunnel, relay};

/// How long a refused client has to show that it speaks HTTP, and so can be told why.
const SNIFF_TIME: Duration = Duration::from_millis(50);

pub async fn serve(
    conn: &Arc<Connection>,
    role: SocketRole,
    mut client: Stream,
    destination: SocketAddr,
) -> io::Result<()> {
    let (role, destination) = match role {
        SocketRole::Relayed => relayed::read_header(&conn.shared, &mut client).await?,
        _ => (role, destination),
    };
    let opened = match role {
        SocketRole::Proxy => match timeout(limits::HEAD_TIME, client.reader.need(1)).await??[0] {
            socks::VERSION => socks::open(conn, client).await?,
            _ => http::serve(conn, client, None).await?,
        },
        SocketRole::Direct | SocketRole::Redirected => {
            open_transparent(conn, client, destination).await?
        }
        SocketRole::Published(port) => match outbound::connect_inside(&conn.shared, port).await {
            Ok(server) => return relay(client, server, None).await,
            Err(error) => {
                client.abort();
                return Err(error);
            }
        },
        SocketRole::NameServer => return dns::serve_tcp(&conn.shared, client).await,
        SocketRole::Relayed | SocketRole::SynMonitor | SocketRole::Netfilter => None,
    };
    match opened {
        Some((Tunnel { target, server: Some(server) }, client)) => {
            relay(client, server, Some((&conn.shared, &target))).await
        }
        // Boxed, since TLS's state would otherwise be part of every connection's.
        Some((Tunnel { target, server: None }, client)) => {
            Box::pin(intercept(conn, client, target)).await
        }
        None => Ok(()),
    }
}

/// Runs `step`. If that comes to wait for a person, it notes when the client gives up.
async fn watching<T>(conn: &Connection, client: &mut Reader, step: impl Future<Output = T>) -> T {
    let watch = async {
        conn.asking.notified().await;
        while client.ahead().len() < limits::HEAD_BYTES && !conn.is_gone.load(Relaxed) {
            conn.is_gone.store(!matches!(client.fill().await, Ok(true)), Relaxed);
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        done = step => done,
        never = watch => never,
    }
}

/// A client that believes it is talking to the server already.
async fn open_transparent(
    conn: &Connection,
    mut client: Stream,
    destination: SocketAddr,
) -> io::Result<Option<(Tunnel, Stream)>> {
    let target = conn.shared.fake_ips.to_name(destination.into());
    // Checked first: a refused `localhost` would otherwise be sought inside, at this very listener.
    let opened = async {
        conn.shared.arrived(conn, &target);
        conn.ask_about(&target).await;
        conn.shared.check(&target)?;
        Tunnel::open(conn, target).await
    };
    let failure = match watching(conn, &mut client.reader, opened).await {
        Ok(tunnel) => return Ok(Some((tunnel, client))),
        Err(failure) => failure,
    };
    if let ConnectError::Refused(_) = failure
        && let Ok(Ok(true)) = timeout(SNIFF_TIME, http::begins_request(&mut client.reader)).await
    {
        http::HttpError::from(failure).send(client).await?;
    } else {
        client.abort();
    }
    Ok(None)
}
