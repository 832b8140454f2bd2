//! Connections that a relay brings, from a command with no network of its own.

use std::io;
use std::net::SocketAddr;

use tokio::time::timeout;

use crate::bounds;
use crate::gate::Gate;
use crate::layout::{NAME_PORT, NAME_SERVER, PROXY};
use crate::service::Door;
use crate::wire::Wire;

/// Checks the password, and gives the door and the address that the command was making for.
pub async fn introduction(gate: &Gate, client: &mut Wire) -> io::Result<(Door, SocketAddr)> {
    let words = timeout(bounds::HEAD_TIME, client.source.exactly(22)).await??;
    let (given, wanted) = words.split_at(16);
    // Every byte is compared, so that the time taken tells nothing.
    let differences =
        |password: [u8; 16]| password.iter().zip(given).fold(0, |all, (a, b)| all | a ^ b);
    let (Some(0), &[a, b, c, d, high, low]) =
        (gate.hooks.relay.as_ref().map(|relay| differences(relay.password)), wanted)
    else {
        return Err(io::ErrorKind::PermissionDenied.into());
    };
    let destination = SocketAddr::from(([a, b, c, d], u16::from_be_bytes([high, low])));
    let door = match destination {
        PROXY => Door::Proxy,
        _ if destination == (NAME_SERVER, NAME_PORT).into() => Door::NameServer,
        _ => Door::Direct,
    };
    Ok((door, destination))
}
