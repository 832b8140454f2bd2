//! Learns which protocol a client speaks to a host that has request rules or secrets.

use std::io;
use std::sync::Arc;

use stockade_policy::network::Endpoint;
use tokio::time::timeout;

use super::outbound::{self, Destination};
use super::tunnel::{TLS_REFUSAL, check_server_name, relay};
use super::{http, terminated};
use crate::limits;
use crate::state::{Connection, Passage};
use crate::stream::{Reader, Stream};

const HTTP_2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n";

enum Opening {
    Tls,
    RefusedTls,
    Http1,
    Http2,
    Other,
}

/// Serves HTTP, in or out of TLS. Anything else passes only to a host with no request rules.
pub async fn intercept(
    conn: &Arc<Connection>,
    mut client: Stream,
    target: Endpoint,
) -> io::Result<()> {
    conn.set_target(&target, None);
    let opening = timeout(limits::HEAD_TIME, sniff(conn, &target, &mut client.reader)).await;
    let is_probe = opening.is_ok() && client.reader.ahead().is_empty();
    let plain = Destination { endpoint: target.clone(), tls: false };
    match opening.unwrap_or(Ok(Opening::Other))? {
        Opening::Tls => terminated::serve_tls(conn, client, target).await,
        Opening::RefusedTls => client.writer.send(&TLS_REFUSAL).await,
        Opening::Http1 => http::serve(conn, client, Some(plain)).await.map(drop),
        Opening::Http2 => terminated::serve_plain_http2(conn, client, plain).await,
        Opening::Other if is_probe => Ok(()),
        Opening::Other if conn.shared.rules().judges(&target) => {
            conn.shared.refuse_passage(&target, terminated::NOT_HTTP);
            client.abort();
            Ok(())
        }
        Opening::Other => {
            let Ok(server) = outbound::connect(conn, &target).await else { return Ok(()) };
            conn.open_passage(Passage::Bytes)?;
            relay(client, server, None).await
        }
    }
}

async fn sniff(conn: &Connection, target: &Endpoint, client: &mut Reader) -> io::Result<Opening> {
    Ok(match check_server_name(&conn.shared, target, client).await? {
        Ok(true) => Opening::Tls,
        Err(_) => Opening::RefusedTls,
        Ok(false) if http::begins_request(client).await? => Opening::Http1,
        Ok(false) => {
            // The parser of HTTP/1 gives up within the preface's first line.
            let is_cut =
                |it: &[u8]| it.len() < HTTP_2_PREFACE.len() && HTTP_2_PREFACE.starts_with(it);
            while is_cut(client.ahead()) && client.fill().await? {}
            if client.ahead().starts_with(HTTP_2_PREFACE) { Opening::Http2 } else { Opening::Other }
        }
    })
}
