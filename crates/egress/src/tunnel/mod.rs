//! Carries a client's bytes to the host it named, whichever way it came in.

pub mod hello;

use std::io;
use std::time::Duration;

use stockade_policy::network::Endpoint;
use stockade_policy::{Denial, Operation};
use tokio::time::timeout;

use crate::gate::{Failure, Gate, Visit};
use crate::http::{self, Destination};
use crate::wire::{Sink, Source, Wire};
use crate::{bounds, outbound};
use hello::Opening;

/// A fatal `access_denied` alert.
const TLS_REFUSAL: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 49];

/// A way to a host that has been allowed, for which the client has yet to speak.
pub struct Tunnel {
    target: Endpoint,
    /// None for a secret's host, where the connection depends on what the client says.
    server: Option<Wire>,
}

impl Tunnel {
    pub async fn open(visit: &Visit, target: Endpoint) -> Result<Self, Failure> {
        let server = if visit.gate.secrets.go_to(&target) {
            visit.gate.check(&target)?;
            None
        } else {
            Some(outbound::connect(visit, &target).await?)
        };
        Ok(Self { target, server })
    }

    pub async fn carry(self, visit: &Visit, client: Wire) -> io::Result<()> {
        match self.server {
            Some(server) => relay(client, server, Some((&visit.gate, &self.target))).await,
            // Boxed, since TLS's state would otherwise be part of every connection's.
            None => Box::pin(intercept(visit, client, self.target)).await,
        }
    }
}

/// Takes up HTTP, in or out of TLS, to put a secret into it. Anything else passes.
async fn intercept(visit: &Visit, mut client: Wire, target: Endpoint) -> io::Result<()> {
    let gate = &visit.gate;
    let screened = timeout(bounds::HEAD_TIME, screen(gate, &target, &mut client.source)).await?;
    let tls = match (screened?, gate.secrets.authority()) {
        (Err(_), _) => return client.sink.send(&TLS_REFUSAL).await,
        (Ok(true), Some(authority)) => {
            client = timeout(bounds::HEAD_TIME, authority.accept(client, &target.host)).await??;
            true
        }
        _ if http::begins_request(&mut client.source).await? => false,
        _ => {
            let Ok(server) = outbound::connect(visit, &target).await else { return Ok(()) };
            return relay(client, server, None).await;
        }
    };
    http::serve(visit, client, Some(Destination { endpoint: target, tls })).await.map(drop)
}

/// Copies both ways until both have ended. With `screened`, a TLS server name must be allowed.
pub async fn relay(
    mut client: Wire,
    mut server: Wire,
    screened: Option<(&Gate, &Endpoint)>,
) -> io::Result<()> {
    let up = async {
        if let Some((gate, target)) = screened {
            let verdict = screen(gate, target, &mut client.source).await?;
            verdict.map_err(|_| io::ErrorKind::PermissionDenied)?;
        }
        // A server that stops reading may have a last word on its way, so that side runs on.
        let sent = pour(&mut client.source, &mut server.sink).await;
        if sent.is_err() {
            server.sink.end().await;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        sent
    };
    // The server may speak first, so it doesn't wait for the screening.
    match tokio::try_join!(up, pour(&mut server.source, &mut client.sink)) {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            client.sink.send(&TLS_REFUSAL).await
        }
        Err(error) => {
            client.abort();
            server.abort();
            Err(error)
        }
    }
}

async fn pour(source: &mut Source, sink: &mut Sink) -> io::Result<()> {
    source.copy(sink, u64::MAX).await?;
    sink.end().await;
    Ok(())
}

/// Looks ahead, and says whether the client opens with TLS, unless it names a refused server.
async fn screen(
    gate: &Gate,
    target: &Endpoint,
    client: &mut Source,
) -> io::Result<Result<bool, Failure>> {
    let unreadable = || {
        let rule = "a TLS handshake whose server name can't be read";
        gate.refuse(Denial::observed(Operation::Connect, target.to_string(), rule, None))
    };
    loop {
        match hello::read(client.ahead()) {
            Opening::Incomplete if client.fill().await? => {}
            Opening::Incomplete | Opening::NotTls => return Ok(Ok(false)),
            Opening::Malformed => return Ok(Err(unreadable())),
            // The host's loopback serves names of its own, and nobody else's.
            Opening::Hello(_) if target.host.is_localhost() && is_port_grant(gate, target) => {
                return Ok(Ok(true));
            }
            Opening::Hello(names) => {
                let check = |name: &String| match name.parse() {
                    Ok(host) if host == target.host => Ok(()),
                    Ok(host) => gate.check(&Endpoint { host, port: target.port }),
                    Err(_) => Err(unreadable()),
                };
                return Ok(names.iter().try_for_each(check).map(|()| true));
            }
        }
    }
}

fn is_port_grant(gate: &Gate, target: &Endpoint) -> bool {
    gate.rules().ports().contains(&target.port)
}
