//! Connections that a relay brings, from a command with no network of its own.

use std::io;
use std::net::SocketAddr;

use tokio::time::timeout;

use crate::layout::{NAME_PORT, NAME_SERVER, PROXY, SocketRole};
use crate::limits;
use crate::state::SharedState;
use crate::stream::Stream;

/// Checks the password, and gives the address that the command asked for, and what listens there.
pub async fn read_header(
    shared: &SharedState,
    client: &mut Stream,
) -> io::Result<(SocketRole, SocketAddr)> {
    let header = timeout(limits::HEAD_TIME, client.reader.exactly(22)).await??;
    let (given, wanted) = header.split_at(16);
    // Every byte is compared, so that the time taken tells nothing.
    let differences =
        |password: [u8; 16]| password.iter().zip(given).fold(0, |all, (a, b)| all | a ^ b);
    let (Some(0), &[a, b, c, d, high, low]) =
        (shared.callbacks.relay.as_ref().map(|relay| differences(relay.password)), wanted)
    else {
        return Err(io::ErrorKind::PermissionDenied.into());
    };
    let destination = SocketAddr::from(([a, b, c, d], u16::from_be_bytes([high, low])));
    let role = match destination {
        PROXY => SocketRole::Proxy,
        _ if destination == (NAME_SERVER, NAME_PORT).into() => SocketRole::NameServer,
        _ => SocketRole::Direct,
    };
    Ok((role, destination))
}
