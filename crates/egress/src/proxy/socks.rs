//! SOCKS5 (RFC 1928): CONNECT, with no authentication.

use std::io;
use std::net::IpAddr;

use stockade_policy::network::Endpoint;
use tokio::time::timeout;

use super::tunnel::Tunnel;
use super::watching;
use crate::limits;
use crate::state::{ConnectError, Connection};
use crate::stream::Stream;

pub const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const CONNECT: u8 = 1;

#[derive(Clone, Copy)]
pub enum ReplyCode {
    Connected = 0,
    NotAllowed = 2,
    Unreachable = 4,
    UnknownCommand = 7,
    BadAddress = 8,
}

pub async fn open(conn: &Connection, mut client: Stream) -> io::Result<Option<(Tunnel, Stream)>> {
    let asked = timeout(limits::HEAD_TIME, request(&mut client)).await??;
    // A client that looked the name up itself has a fake IP for it.
    let opened = match asked.map(|target| conn.shared.fake_ips.to_name(target)) {
        Ok(target) => {
            let opened = watching(conn, &mut client.reader, Tunnel::open(conn, target)).await;
            opened.map_err(|failure| match failure {
                ConnectError::Refused(_) => ReplyCode::NotAllowed,
                ConnectError::Unreachable(_) => ReplyCode::Unreachable,
            })
        }
        Err(reply) => Err(reply),
    };
    let reply = opened.as_ref().err().copied().unwrap_or(ReplyCode::Connected);
    client.writer.send(&[VERSION, reply as u8, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(opened.ok().map(|tunnel| (tunnel, client)))
}

pub async fn request(client: &mut Stream) -> io::Result<Result<Endpoint, ReplyCode>> {
    let Stream { reader, writer } = client;
    let count = reader.exactly(2).await?[1];
    if !reader.exactly(count.into()).await?.contains(&NO_AUTHENTICATION) {
        writer.send(&[VERSION, 0xff]).await?;
        return Err(io::ErrorKind::Unsupported.into());
    }
    writer.send(&[VERSION, NO_AUTHENTICATION]).await?;
    let head = reader.exactly(4).await?;
    let host = match head[3] {
        1 => Some(IpAddr::from(reader.array::<4>().await?).into()),
        4 => Some(IpAddr::from(reader.array::<16>().await?).into()),
        3 => {
            let length = reader.exactly(1).await?[0];
            let name = String::from_utf8(reader.exactly(length.into()).await?);
            name.ok().and_then(|name| name.parse().ok())
        }
        _ => return Ok(Err(ReplyCode::BadAddress)),
    };
    let port = u16::from_be_bytes(reader.array().await?);
    Ok(match host {
        _ if head[..2] != [VERSION, CONNECT] => Err(ReplyCode::UnknownCommand),
        Some(host) if port != 0 => Ok(Endpoint { host, port }),
        _ => Err(ReplyCode::BadAddress),
    })
}
