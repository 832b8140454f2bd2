//! Serves HTTP/1 requests: a proxy client's, or those for a secret's host. Each is checked.

mod body;
mod exchange;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod head;
mod refusal;
mod websocket;

use std::io;

use stockade_policy::network::Endpoint;
use stockade_policy::{Denial, Operation};
use tokio::time::timeout;

use crate::gate::{Gate, Visit};
use crate::outbound::{self, Link};
use crate::secret::Redactor;
use crate::tunnel::{self, Tunnel};
use crate::wire::{Source, Wire};
use crate::{bounds, error::malformed};
use body::Framing;
use exchange::{Exchange, Outcome};

pub use head::{Request, Response};
pub use refusal::Refusal;

/// The options of `Connection` that are passed on. Any other could have a later hop drop a field.
const CONNECTION_OPTIONS: [&str; 5] = ["close", "keep-alive", "upgrade", "http2-settings", "te"];

/// Where requests go.
#[derive(Clone, PartialEq, Eq)]
pub struct Destination {
    pub endpoint: Endpoint,
    pub tls: bool,
}

impl Destination {
    /// In the clear, a secret goes only to an address that the user vouched for.
    pub fn may_carry_secrets(&self, gate: &Gate) -> bool {
        self.tls || !gate.rules().vouched_for(&self.endpoint.host).is_empty()
    }

    /// The value of `Host`.
    fn authority(&self) -> String {
        match (self.endpoint.port, self.tls) {
            (80, false) | (443, true) => self.endpoint.host.to_string(),
            _ => self.endpoint.to_string(),
        }
    }
}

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

/// Finds where a request goes, and leaves only the path in its target.
fn address(
    gate: &Gate,
    request: &mut Request,
    fixed: Option<&Destination>,
) -> Result<Destination, Refusal> {
    let in_url = split_url(&request.target);
    let Some(fixed) = fixed else {
        let (to, path) = in_url.map_err(Refusal::bad_request)?;
        // With no path at all, it asks about the server itself (RFC 9112, 3.2.4).
        let is_for_server =
            request.method == "OPTIONS" && path == "/" && !request.target.ends_with('/');
        request.target = if is_for_server { "*".into() } else { path };
        return Ok(Destination { endpoint: gate.doors.by_name(to.endpoint), tls: to.tls });
    };
    // A server that hosts many names would hand the secret to whichever the request names.
    let port = fixed.endpoint.port;
    let hosts = request.fields.values("host").map(String::from_utf8_lossy);
    let mut named = hosts.map(|host| Endpoint::parse(&host, port).map(|e| gate.doors.by_name(e)));
    let is_path = request.target.starts_with('/') || request.target == "*";
    if is_path && named.all(|named| named.is_ok_and(|named| named.host == fixed.endpoint.host)) {
        return Ok(fixed.clone());
    }
    let rule = "a request to a secret's host that names another host";
    let denial = Denial::observed(Operation::Connect, fixed.endpoint.to_string(), rule, None);
    Err(gate.refuse(denial).into())
}

/// Some clients send `https` URLs to a proxy too, and leave TLS to it.
fn split_url(url: &str) -> io::Result<(Destination, String)> {
    let not_url = || malformed("a proxy needs a whole http or https URL");
    let (scheme, rest) = url.split_once("://").ok_or_else(not_url)?;
    let (tls, port) = match scheme.to_ascii_lowercase().as_str() {
        "http" => (false, 80),
        "https" => (true, 443),
        _ => return Err(not_url()),
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let endpoint = Endpoint::parse(authority, port).map_err(io::Error::other)?;
    let path = if path.starts_with('/') { path.to_owned() } else { format!("/{path}") };
    Ok((Destination { endpoint, tls }, path))
}

/// Makes the request name the host that was checked, and say one thing about its framing.
fn tidy(request: &mut Request, to: &Destination, framing: Framing) {
    let fields = &mut request.fields;
    fields.0.retain(|field| !is_for_proxy(&field.0));
    // The fields that the others name were meant for this hop alone (RFC 9110, 7.6.1).
    let (passed, own): (Vec<_>, Vec<_>) = (fields.list("connection").into_iter())
        .partition(|option| CONNECTION_OPTIONS.contains(&option.as_str()));
    if !own.is_empty() {
        own.iter().map(String::as_str).chain(["connection"]).for_each(|name| fields.remove(name));
        fields.0.extend(passed.into_iter().map(|option| ("Connection".into(), option.into())));
    }
    let has_length = fields.values("content-length").next().is_some();
    fields.set("Host", to.authority());
    match framing {
        Framing::Chunked => fields.set("Transfer-Encoding", "chunked"),
        Framing::Length(length) if has_length || length > 0 => {
            fields.set("Content-Length", length.to_string())
        }
        _ => {}
    }
}

fn is_for_proxy(field: &str) -> bool {
    field.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("proxy-"))
}

fn upgrades(request: &Request) -> bool {
    request.fields.values("upgrade").next().is_some()
}
