//! Finds where a request goes, and makes it say so and nothing else.

use std::io;

use stockade_policy::network::{Endpoint, Host, SyntaxError};
use stockade_policy::{Denial, Operation};

use super::HttpError;
use super::body::Framing;
use crate::codec::http::Request;
use crate::error::malformed;
use crate::proxy::outbound::Destination;
use crate::state::SharedState;

/// The options of `Connection` that are passed on. Any other could have a later hop drop a field.
const CONNECTION_OPTIONS: [&str; 5] = ["close", "keep-alive", "upgrade", "http2-settings", "te"];

/// Finds where a request goes, and leaves only the path in its target.
pub(super) fn find_destination(
    shared: &SharedState,
    request: &mut Request,
    fixed: Option<&Destination>,
) -> Result<Destination, HttpError> {
    let in_url = split_url(&request.target);
    let Some(fixed) = fixed else {
        let (to, path) = in_url.map_err(HttpError::bad_request)?;
        // With no path at all, it asks about the server itself (RFC 9112, 3.2.4).
        let is_for_server =
            request.method == "OPTIONS" && path == "/" && !request.target.ends_with('/');
        request.target = if is_for_server { "*".into() } else { path };
        return Ok(Destination { endpoint: shared.fake_ips.to_name(to.endpoint), tls: to.tls });
    };
    // A server that hosts many names would hand the request to whichever it names.
    let own = &fixed.endpoint;
    let hosts = request.fields.values("host").map(String::from_utf8_lossy);
    let named =
        hosts.map(|host| Ok(shared.fake_ips.to_name(Endpoint::parse(&host, own.port)?).host));
    let is_own = |host: &Host| *host == own.host || host.is_localhost() && own.host.is_localhost();
    if let Ok::<Vec<_>, SyntaxError>(mut named) = named.collect()
        && named.iter().all(is_own)
        && (request.target.starts_with('/') || request.target == "*")
    {
        // A client of the host's loopback comes by address, and its server may want the name.
        let host = named.pop().unwrap_or_else(|| own.host.clone());
        return Ok(Destination { endpoint: Endpoint { host, port: own.port }, tls: fixed.tls });
    }
    let rule = "a request that names another host than its connection";
    let denial = Denial::observed(Operation::Connect, fixed.endpoint.to_string(), rule, None);
    Err(shared.refuse(denial).into())
}

/// Some clients send `https` URLs to a proxy too, and leave TLS to it.
pub(super) fn split_url(url: &str) -> io::Result<(Destination, String)> {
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
pub(super) fn normalize(request: &mut Request, to: &Destination, framing: Framing) {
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

pub(super) fn is_for_proxy(field: &str) -> bool {
    field.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("proxy-"))
}
