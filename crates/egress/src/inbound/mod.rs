//! The ways in which a client says where it wants to go.

mod doors;
mod name_server;
mod observer;
mod relayed;
pub mod socks;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::gate::{Failure, Visit};
use crate::service::Door;
use crate::tunnel::{self, Tunnel};
use crate::wire::Wire;
use crate::{bounds, http, outbound};

pub use doors::Doors;
pub use name_server::answer_look_ups;
pub use observer::{Observer, observe};

/// How long a refused client has to show that it speaks HTTP, and so can be told why.
const TIME_TO_SPEAK: Duration = Duration::from_millis(50);

/// The address that the client connected to.
pub fn destination(door: Door, stream: &TcpStream) -> Option<SocketAddr> {
    match door {
        #[cfg(target_os = "linux")]
        Door::Redirected => socket2::SockRef::from(stream).original_dst_v4().ok()?.as_socket(),
        _ => stream.local_addr().ok(),
    }
}

pub async fn serve(
    visit: &Visit,
    door: Door,
    mut client: Wire,
    destination: SocketAddr,
) -> io::Result<()> {
    let (door, destination) = match door {
        Door::Relayed => relayed::introduction(&visit.gate, &mut client).await?,
        _ => (door, destination),
    };
    let opened = match door {
        Door::Proxy => match timeout(bounds::HEAD_TIME, client.source.need(1)).await??[0] {
            socks::VERSION => socks::open(visit, client).await?,
            _ => http::serve(visit, client, None).await?,
        },
        Door::Direct | Door::Redirected => unannounced(visit, client, destination).await?,
        Door::Published => match outbound::connect_inside(&visit.gate, destination.port()).await {
            Ok(server) => return tunnel::relay(client, server, None).await,
            Err(error) => {
                client.abort();
                return Err(error);
            }
        },
        Door::NameServer => return name_server::answer_stream(&visit.gate, client).await,
        Door::Relayed => None,
    };
    match opened {
        Some((tunnel, client)) => tunnel.carry(visit, client).await,
        None => Ok(()),
    }
}

/// A client that believes it is talking to the server already.
async fn unannounced(
    visit: &Visit,
    mut client: Wire,
    destination: SocketAddr,
) -> io::Result<Option<(Tunnel, Wire)>> {
    let target = visit.gate.doors.by_name(destination.into());
    // Checked first: a refused `localhost` would otherwise be sought inside, at this very listener.
    let opened = async {
        visit.gate.check(&target)?;
        Tunnel::open(visit, target).await
    };
    let failure = match opened.await {
        Ok(tunnel) => return Ok(Some((tunnel, client))),
        Err(failure) => failure,
    };
    if let Failure::Refused(_) = failure
        && let Ok(Ok(true)) = timeout(TIME_TO_SPEAK, http::begins_request(&mut client.source)).await
    {
        http::Refusal::from(failure).send(client).await?;
    } else {
        client.abort();
    }
    Ok(None)
}
