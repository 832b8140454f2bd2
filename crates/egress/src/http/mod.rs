//! Serves HTTP/1 requests: a proxy client's, or those for a secret's host. Each is checked.

mod body;
mod destination;
mod exchange;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod head;
mod refusal;
mod websocket;

use std::io;

use stockade_policy::network::Endpoint;
use tokio::time::timeout;

use crate::bounds;
use crate::gate::Visit;
use crate::outbound::{self, Link};
use crate::secret::Redactor;
use crate::tunnel::{self, Tunnel};
use crate::wire::{Source, Wire};
use body::Framing;
use destination::{address, tidy};
use exchange::{Exchange, Outcome};

pub use destination::Destination;
pub use head::{Request, Response};
pub use refusal::Refusal;

/// Looks ahead, and says whether an HTTP/1 request begins here.
pub async fn begins_request(client: &mut Source) -> io::Result<bool> {
    loop {
        match Request::parse(client.ahead()) {
            Ok(None) if client.ahead().len() >= bounds::HEAD_BYTES => return Ok(true),
            Ok(None) if timeout(bounds::HEAD_TIME, client.fill()).await?? => {}
            parsed => return Ok(matches!(parsed, Ok(Some(_)))),
        }
    }
}

/// Serves requests until the client leaves or is granted a tunnel. With `fixed`, the client thinks
/// it is talking to that server; without, to a proxy.
pub async fn serve(
    visit: &Visit,
    mut client: Wire,
    fixed: Option<Destination>,
) -> io::Result<Option<(Tunnel, Wire)>> {
    let mut kept = None;
    let refusal = loop {
        let request = match timeout(bounds::HEAD_TIME, next(&mut client, &mut kept)).await? {
            Ok(request) => request,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            Err(error) => break Refusal::bad_request(error),
        };
        if request.method == "CONNECT" {
            match open_tunnel(visit, &request, fixed.is_none()).await {
                Ok(tunnel) => {
                    client.sink.send(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
                    return Ok(Some((tunnel, client)));
                }
                Err(refusal) => break refusal,
            }
        }
        let prepared = Box::pin(prepare(visit, request, fixed.as_ref(), kept.take())).await;
        let (mut exchange, to, mut server, reused) = match prepared {
            Ok(prepared) => prepared,
            Err(refusal) => break refusal,
        };
        match Box::pin(exchange.run(&mut client, &mut server)).await {
            Ok(Outcome::KeptAlive) => kept = Some((to, server)),
            Ok(Outcome::Refused(refusal)) => break refusal,
            // On a reused connection, a client that sees the same silence tries again.
            Ok(Outcome::Unanswered) if !reused => {
                break Refusal::new(502, format_args!("{} closed without answering", to.endpoint));
            }
            Ok(Outcome::Closed | Outcome::Unanswered) => {
                client.sink.end().await;
                return Ok(None);
            }
            Ok(Outcome::Upgraded) if exchange.redactor.is_idle() => {
                let relay = tunnel::relay(client, server, Some((&visit.gate, &to.endpoint)));
                return Box::pin(relay).await.map(|()| None);
            }
            Ok(Outcome::Upgraded) => {
                let relay = websocket::relay(client, server, exchange.redactor);
                return Box::pin(relay).await.map(|()| None);
            }
            Err(error) => {
                client.abort();
                return Err(error);
            }
        }
    };
    refusal.send(client).await.map(|()| None)
}

/// Reads the next request, and meanwhile lets go of a kept server that closes.
async fn next(client: &mut Wire, kept: &mut Option<(Destination, Wire)>) -> io::Result<Request> {
    if let Some((_, server)) = kept {
        tokio::select! {
            biased;
            _ = server.source.need(1) => *kept = None,
            request = Request::read(&mut client.source) => return request,
        }
    }
    Request::read(&mut client.source).await
}

async fn open_tunnel(visit: &Visit, request: &Request, proxy: bool) -> Result<Tunnel, Refusal> {
    if !proxy {
        return Err(Refusal::new(405, "this is not a proxy"));
    }
    let target = Endpoint::parse(&request.target, 0).map_err(|error| Refusal::new(400, error))?;
    if target.port == 0 {
        return Err(Refusal::new(400, "CONNECT needs a port"));
    }
    Ok(Tunnel::open(visit, visit.gate.doors.by_name(target)).await?)
}

/// Checks a request, gets it a connection, and makes it fit to send. The last value says whether
/// the connection was used before.
async fn prepare(
    visit: &Visit,
    mut request: Request,
    fixed: Option<&Destination>,
    kept: Option<(Destination, Wire)>,
) -> Result<(Exchange, Destination, Wire, bool), Refusal> {
    let gate = &visit.gate;
    let framing = Framing::of_request(&request.fields, request.version);
    let framing = framing.map_err(Refusal::bad_request)?;
    let to = address(gate, &mut request, fixed)?;
    tidy(&mut request, &to, framing);
    let mut redactor = Redactor::default();
    let mut holds_secret = false;
    if gate.secrets.go_to(&to.endpoint) {
        redactor = gate.secrets.expect_echoes(&to.endpoint, &mut request);
        holds_secret = to.may_carry_secrets(gate)
            && gate.secrets.swap(&to.endpoint, &mut request, &mut redactor);
    }
    let kept = kept.filter(|kept| kept.0 == to && gate.rules().connect(&to.endpoint).allowed);
    let reused = kept.is_some();
    let Link { wire, proxy } = match kept {
        Some((_, wire)) => Link { wire, proxy: None },
        None => outbound::link(visit, &to, upgrades(&request)).await?,
    };
    if let Some(proxy) = proxy {
        // `*` would become part of the host's name. It is sent as no path (RFC 9112, 3.2.4).
        let path = if request.target == "*" { "" } else { &request.target };
        request.target = format!("http://{}{path}", to.authority());
        // One request a connection, so that no body can pass there for an unchecked request.
        request.fields.set("Connection", "close");
        if let Some(token) = proxy.token() {
            request.fields.set("Proxy-Authorization", format!("Basic {token}"));
            // A proxy's error page may quote the request, escaped for a link.
            let token = token.trim_end_matches('=');
            for (plus, slash) in [("+", "/"), ("%2B", "/"), ("%2B", "%2F"), ("%2b", "%2f")] {
                redactor.add(token.replace('+', plus).replace('/', slash).into_bytes());
            }
        }
    }
    let through_proxy = proxy.is_some();
    Ok((Exchange { request, framing, redactor, holds_secret, through_proxy }, to, wire, reused))
}

fn upgrades(request: &Request) -> bool {
    request.fields.values("upgrade").next().is_some()
}
