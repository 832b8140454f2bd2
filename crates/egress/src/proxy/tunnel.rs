//! Carries a client's bytes to the host it named, whichever way it came in.

use std::io;
use std::time::Duration;

use stockade_policy::network::Endpoint;
use stockade_policy::{Denial, Operation};

use super::outbound;
use crate::codec::client_hello::{self, Sniff};
use crate::state::{ConnectError, Connection, Passage, SharedState};
use crate::stream::{Reader, Stream, Writer};

/// A fatal `access_denied` alert.
pub const TLS_REFUSAL: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 49];

/// An allowed connection to a host, on which the client has sent nothing yet.
pub struct Tunnel {
    pub target: Endpoint,
    /// None for a host with request rules or secrets, where the connection depends on what the client says.
    pub server: Option<Stream>,
}

impl Tunnel {
    pub async fn open(conn: &Connection, target: Endpoint) -> Result<Self, ConnectError> {
        if conn.shared.inspects(&target) {
            conn.ask_about(&target).await;
            conn.shared.check(&target)?;
            return Ok(Self { target, server: None });
        }
        let server = outbound::connect(conn, &target).await?;
        // What it waited for may have been granted as a request.
        if conn.shared.inspects(&target) {
            return Ok(Self { target, server: None });
        }
        conn.open_passage(Passage::Bytes)
            .map_err(|error| outbound::cannot_reach(&target, &error))?;
        Ok(Self { target, server: Some(server) })
    }
}

/// Copies both ways until both have ended. With `sni_check`, a TLS server name must be allowed.
pub async fn relay(
    mut client: Stream,
    mut server: Stream,
    sni_check: Option<(&SharedState, &Endpoint)>,
) -> io::Result<()> {
    let up = async {
        if let Some((shared, target)) = sni_check {
            let decision = check_server_name(shared, target, &mut client.reader).await?;
            decision.map_err(|_| io::ErrorKind::PermissionDenied)?;
        }
        // A server that stops reading may still be sending, so that side runs on.
        let sent = copy_and_close(&mut client.reader, &mut server.writer).await;
        if sent.is_err() {
            server.writer.end().await;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        sent
    };
    // The server may speak first, so it doesn't wait for that check.
    match tokio::try_join!(up, copy_and_close(&mut server.reader, &mut client.writer)) {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            client.writer.send(&TLS_REFUSAL).await
        }
        Err(error) => {
            client.abort();
            server.abort();
            Err(error)
        }
    }
}

pub async fn copy_and_close(reader: &mut Reader, writer: &mut Writer) -> io::Result<()> {
    reader.copy(writer, u64::MAX).await?;
    writer.end().await;
    Ok(())
}

/// Looks ahead, and says whether the client opens with TLS, unless it names a refused server.
pub async fn check_server_name(
    shared: &SharedState,
    target: &Endpoint,
    client: &mut Reader,
) -> io::Result<Result<bool, ConnectError>> {
    let unreadable = || {
        let rule = "a TLS handshake whose server name can't be read";
        shared.refuse(Denial::observed(Operation::Connect, target.to_string(), rule, None))
    };
    let is_port_grant = || shared.rules().ports().contains(&target.port);
    loop {
        match client_hello::sniff(client.ahead()) {
            Sniff::Incomplete if client.fill().await? => {}
            Sniff::Incomplete | Sniff::NotTls => return Ok(Ok(false)),
            Sniff::Malformed => return Ok(Err(unreadable())),
            // The host's loopback serves names of its own, and nobody else's.
            Sniff::Hello(_) if target.host.is_localhost() && is_port_grant() => {
                return Ok(Ok(true));
            }
            Sniff::Hello(names) => {
                let check = |name: &String| match name.parse() {
                    Ok(host) if host == target.host => Ok(()),
                    Ok(host) => {
                        check_other_name(shared, target, &Endpoint { host, port: target.port })
                    }
                    Err(_) => Err(unreadable()),
                };
                return Ok(names.iter().try_for_each(check).map(|()| true));
            }
        }
    }
}

/// One server may have both names, so the tunnel would lead past the second one's request rules.
fn check_other_name(
    shared: &SharedState,
    target: &Endpoint,
    named: &Endpoint,
) -> Result<(), ConnectError> {
    if shared.rules().judges(named) && !shared.inspects(target) {
        return Err(shared
            .refuse_passage(named, "its request rules don't hold in a tunnel to another host"));
    }
    shared.check(named)
}
