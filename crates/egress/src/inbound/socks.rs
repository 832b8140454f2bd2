//! SOCKS5 (RFC 1928): CONNECT, with no authentication.

use std::io;
use std::net::IpAddr;

use stockade_policy::network::{Endpoint, Host};
use tokio::time::timeout;

use crate::bounds;
use crate::gate::{Failure, Visit};
use crate::tunnel::Tunnel;
use crate::wire::Wire;

pub const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const CONNECT: u8 = 1;

#[derive(Clone, Copy)]
pub enum Reply {
    Connected = 0,
    NotAllowed = 2,
    Unreachable = 4,
    UnknownCommand = 7,
    BadAddress = 8,
}

pub async fn open(visit: &Visit, mut client: Wire) -> io::Result<Option<(Tunnel, Wire)>> {
    let asked = timeout(bounds::HEAD_TIME, request(&mut client)).await??;
    // A client that looked the name up itself has one of our addresses for it.
    let opened = match asked.map(|target| visit.gate.doors.by_name(target)) {
        Ok(target) => Tunnel::open(visit, target).await.map_err(|failure| match failure {
            Failure::Refused(_) => Reply::NotAllowed,
            Failure::Unreachable(_) => Reply::Unreachable,
        }),
        Err(reply) => Err(reply),
    };
    let reply = opened.as_ref().err().copied().unwrap_or(Reply::Connected);
    client.sink.send(&[VERSION, reply as u8, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(opened.ok().map(|tunnel| (tunnel, client)))
}

pub async fn request(client: &mut Wire) -> io::Result<Result<Endpoint, Reply>> {
    let Wire { source, sink } = client;
    let count = source.exactly(2).await?[1];
    if !source.exactly(count.into()).await?.contains(&NO_AUTHENTICATION) {
        sink.send(&[VERSION, 0xff]).await?;
        return Err(io::ErrorKind::Unsupported.into());
    }
    sink.send(&[VERSION, NO_AUTHENTICATION]).await?;
    let head = source.exactly(4).await?;
    let host = match head[3] {
        1 => address::<4>(source.exactly(4).await?),
        4 => address::<16>(source.exactly(16).await?),
        3 => {
            let length = source.exactly(1).await?[0];
            let name = String::from_utf8(source.exactly(length.into()).await?);
            name.ok().and_then(|name| name.parse().ok())
        }
        _ => return Ok(Err(Reply::BadAddress)),
    };
    let port = source.exactly(2).await?;
    let port = u16::from_be_bytes([port[0], port[1]]);
    Ok(match host {
        _ if head[..2] != [VERSION, CONNECT] => Err(Reply::UnknownCommand),
        Some(host) if port != 0 => Ok(Endpoint { host, port }),
        _ => Err(Reply::BadAddress),
    })
}

fn address<const N: usize>(bytes: Vec<u8>) -> Option<Host>
where
    IpAddr: From<[u8; N]>,
{
    Some(<IpAddr as From<[u8; N]>>::from(bytes.try_into().ok()?).into())
}
