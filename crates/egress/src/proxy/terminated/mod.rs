//! Serves a connection whose TLS or HTTP/2 ends here, with hyper.
//!
//! The client gets the version of HTTP that the real server picks, so nothing is translated.

mod body;
mod forward;
mod tasks;
mod upstream;

use std::io;
use std::sync::Arc;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use stockade_fs::lock;
use stockade_policy::network::Endpoint;
use tokio::time::timeout;

use super::http::upgrade;
use super::outbound::Destination;
use crate::limits;
use crate::state::Connection;
use crate::stream::Stream;
use crate::tls::{HTTP_1, HTTP_2, Handshake};
use forward::Forwarder;
use tasks::Tasks;
use upstream::{Dialed, Upstream};

pub const NOT_HTTP: &str = "request rules let only HTTP reach this host";
const DISTRUST: &str = "the client doesn't trust the sandbox's CA, which is in $SSL_CERT_FILE; one \
                        with compiled-in or pinned roots can't, and its requests can't be read";

/// Ends the client's TLS as `target`.
pub async fn serve_tls(conn: &Arc<Connection>, client: Stream, target: Endpoint) -> io::Result<()> {
    let handshake = timeout(limits::HEAD_TIME, Handshake::begin(client)).await??;
    // A client of the host's loopback comes by address, and checks the name.
    let name =
        handshake.server_name().filter(|name| name.is_localhost() && target.host.is_localhost());
    let target = Endpoint { host: name.unwrap_or(target.host), ..target };
    conn.set_target(&target, None);
    let (shared, to) = (&conn.shared, Destination { endpoint: target.clone(), tls: true });
    let offered = handshake.offered(&[HTTP_2, HTTP_1]);
    let needs_http2 = offered == [HTTP_2];
    // If this fails, it is tried again for the first request, whose response then says why.
    let dialed = Dialed::new(conn, &to, offered).await.ok();
    let is_http2 = needs_http2 || dialed.as_ref().is_some_and(|dialed| dialed.picked_http2);
    let authority = shared.dialer.trust.authority()?;
    let secured = async {
        let mut client = handshake.finish(authority, &target.host, is_http2).await?;
        client.reader.need(1).await?;
        io::Result::Ok(client)
    };
    match timeout(limits::HEAD_TIME, secured).await? {
        Ok(client) => serve(conn, client, Upstream::new(to, is_http2, dialed)).await,
        Err(error) => {
            let why = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::NoApplicationProtocol) => NOT_HTTP,
                Some(rustls::Error::PeerIncompatible(_)) => {
                    "the client's TLS is too old or unusual"
                }
                // Some clients refuse a certificate by leaving, and others open spare connections.
                None if shared.dialer.traffic.has_requests(&target) => return Err(error),
                _ => DISTRUST,
            };
            shared.refuse_passage(&target, why);
            Err(error)
        }
    }
}

/// For a client that knows the server to speak HTTP/2 with no TLS, as with gRPC.
pub async fn serve_plain_http2(
    conn: &Arc<Connection>,
    client: Stream,
    to: Destination,
) -> io::Result<()> {
    serve(conn, client, Upstream::new(to, true, None)).await
}

async fn serve(conn: &Arc<Connection>, client: Stream, upstream: Upstream) -> io::Result<()> {
    let (tasks, is_http2) = (Tasks::default(), upstream.is_http2);
    let forwarder = Arc::new(Forwarder::new(Arc::clone(conn), upstream, tasks.spawner()));
    let service = service_fn(|request| Arc::clone(&forwarder).respond(request));
    let client = TokioIo::new(client.joined());
    let served = if is_http2 {
        http2::Builder::new(tasks.spawner())
            .auto_date_header(false)
            .max_concurrent_streams(limits::STREAMS)
            .max_header_list_size(limits::HEAD_BYTES as u32)
            .serve_connection(client, service)
            .await
    } else {
        http1::Builder::new()
            .auto_date_header(false)
            .preserve_header_case(true)
            .max_headers(limits::HEADERS)
            .max_header_size(limits::HEAD_BYTES)
            .timer(TokioTimer::new())
            .header_read_timeout(limits::HEAD_TIME)
            .serve_connection(client, service)
            .with_upgrades()
            .await
    };
    if served.is_err_and(|error| error.is_parse() && !error.is_parse_too_large()) {
        conn.shared.refuse_passage(&forwarder.upstream.to.endpoint, "what it sent is not HTTP");
    }
    let Some((sides, screened)) = lock(&forwarder.upgrade).take() else { return Ok(()) };
    let (client, server) = tokio::try_join!(sides.0, sides.1).map_err(io::Error::other)?;
    let [client, server] = [client, server].map(|side| Stream::tls(TokioIo::new(side)));
    upgrade::relay(conn, client, server, screened).await
}
