//! Serves plain HTTP/1: a proxy client's, or that for a host with request rules or secrets. Each
//! request is checked. Heads are parsed here, and not by hyper, so that bodies can be spliced.

mod body;
mod destination;
mod error;
mod exchange;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod screen;
pub mod upgrade;

use std::io;

use stockade_policy::network::Endpoint;
use tokio::time::timeout;

use super::outbound::{self, Destination};
use super::tunnel::Tunnel;
use super::watching;
use crate::codec::http::Request;
use crate::limits;
use crate::state::Connection;
use crate::stream::{Reader, Stream};
use body::Framing;
use destination::{find_destination, normalize};
use exchange::{Exchange, Outcome};
use screen::screen;

pub use error::HttpError;
pub use screen::Screened;

/// Looks ahead, and says whether an HTTP/1 request begins here.
pub async fn begins_request(client: &mut Reader) -> io::Result<bool> {
    loop {
        match Request::parse(client.ahead()) {
            Ok(None) if client.ahead().len() >= limits::HEAD_BYTES => return Ok(true),
            Ok(None) if timeout(limits::HEAD_TIME, client.fill()).await?? => {}
            parsed => return Ok(matches!(parsed, Ok(Some(_)))),
        }
    }
}

/// Serves requests until the client leaves or is granted a tunnel. With `fixed`, the client thinks
/// it is talking to that server; without, to a proxy.
pub async fn serve(
    conn: &Connection,
    mut client: Stream,
    fixed: Option<Destination>,
) -> io::Result<Option<(Tunnel, Stream)>> {
    let mut kept = None;
    let error = loop {
        let request = match timeout(limits::HEAD_TIME, read_request(&mut client, &mut kept)).await?
        {
            Ok(request) => request,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            Err(error) => break HttpError::bad_request(error),
        };
        if request.method == "CONNECT" {
            let opening = open_tunnel(conn, &request, fixed.is_none());
            match watching(conn, &mut client.reader, opening).await {
                Ok(tunnel) => {
                    client.writer.send(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
                    return Ok(Some((tunnel, client)));
                }
                Err(error) => break error,
            }
        }
        let preparing = Box::pin(prepare(conn, request, fixed.as_ref(), kept.take()));
        let prepared = watching(conn, &mut client.reader, preparing).await;
        let (mut exchange, to, mut server, reused) = match prepared {
            Ok(prepared) => prepared,
            Err(error) => break error,
        };
        match Box::pin(exchange.run(&mut client, &mut server)).await {
            Ok(Outcome::KeptAlive) => kept = Some((to, server)),
            Ok(Outcome::Refused(error)) => break error,
            // On a reused connection, a client that sees the same silence tries again.
            Ok(Outcome::Unanswered) if !reused => {
                break HttpError::new(502, format!("{} closed without answering", to.endpoint));
            }
            Ok(Outcome::Closed | Outcome::Unanswered) => {
                client.writer.end().await;
                return Ok(None);
            }
            Ok(Outcome::Upgraded) => {
                let relay = upgrade::relay(conn, client, server, exchange.screened);
                return Box::pin(relay).await.map(|()| None);
            }
            Err(error) => {
                client.abort();
                return Err(error);
            }
        }
    };
    error.send(client).await.map(|()| None)
}

/// Reads the next request, and meanwhile lets go of a kept server that closes.
async fn read_request(
    client: &mut Stream,
    kept: &mut Option<(Destination, Stream)>,
) -> io::Result<Request> {
    if let Some((_, server)) = kept {
        tokio::select! {
            biased;
            _ = server.reader.need(1) => *kept = None,
            request = Request::read(&mut client.reader) => return request,
        }
    }
    Request::read(&mut client.reader).await
}

async fn open_tunnel(
    conn: &Connection,
    request: &Request,
    proxy: bool,
) -> Result<Tunnel, HttpError> {
    if !proxy {
        return Err(HttpError::new(405, "this is not a proxy"));
    }
    let target = Endpoint::parse(&request.target, 0).map_err(|error| HttpError::new(400, error))?;
    if target.port == 0 {
        return Err(HttpError::new(400, "CONNECT needs a port"));
    }
    Ok(Tunnel::open(conn, conn.shared.fake_ips.to_name(target)).await?)
}

/// Checks a request, gets it a connection, and makes it fit to send. The last value says whether
/// the connection was used before.
async fn prepare(
    conn: &Connection,
    mut request: Request,
    fixed: Option<&Destination>,
    kept: Option<(Destination, Stream)>,
) -> Result<(Exchange, Destination, Stream, bool), HttpError> {
    let shared = &conn.shared;
    let (to, framing) = address(conn, &mut request, fixed)?;
    let has_body = framing != Framing::Length(0);
    let is_open = shared.rules().connect(&to.endpoint).allowed;
    let screened =
        if is_open { Some(screen(conn, &mut request, &to, has_body).await?) } else { None };
    let kept = kept.filter(|kept| kept.0 == to && is_open);
    let reused = kept.is_some();
    let (stream, proxy) = match kept {
        Some((_, stream)) => (stream, None),
        None => outbound::connect_http(conn, &to, request.upgrades()).await?,
    };
    // A host that was refused at first may since have been granted for some requests only.
    let mut screened = match screened {
        Some(screened) => screened,
        None => screen(conn, &mut request, &to, has_body).await?,
    };
    screened.record(shared);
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
                screened.redactor.add(token.replace('+', plus).replace('/', slash).into_bytes());
            }
        }
    }
    let through_proxy = proxy.is_some();
    Ok((Exchange { request, framing, screened, through_proxy }, to, stream, reused))
}

/// The same checks, for a request to `to` whose body is framed by another.
pub async fn screen_fixed(
    conn: &Connection,
    request: &mut Request,
    to: &Destination,
    has_body: bool,
) -> Result<Screened, HttpError> {
    address(conn, request, Some(to))?;
    screen(conn, request, to, has_body).await
}

/// Finds where a request goes and where its body ends, and makes it say nothing else of either.
fn address(
    conn: &Connection,
    request: &mut Request,
    fixed: Option<&Destination>,
) -> Result<(Destination, Framing), HttpError> {
    let framing = Framing::of_request(&request.fields, request.version);
    let framing = framing.map_err(HttpError::bad_request)?;
    let to = find_destination(&conn.shared, request, fixed)?;
    normalize(request, &to, framing);
    Ok((to, framing))
}
