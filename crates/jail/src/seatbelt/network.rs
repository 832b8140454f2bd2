//! The rules for IP. Seatbelt can name no host but `localhost`, so hosts are the proxy's to judge.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use stockade_policy::Policy;

use super::text::{Profile, filter};

const DIRECT: &str = r#"(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
; Routes, and the state of the interfaces.
(allow system-socket
  (socket-domain AF_ROUTE)
  (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
"#;

/// An outbound rule must name the remote end: every socket's own end is local. A socket may be bound
/// to all addresses, and gets nothing by that alone.
const LOCALHOST: &str = r#"(allow network-bind (local ip "*:*"))
(allow network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

pub fn rules(policy: &Policy, allows: &mut Profile) {
    allows.fixed("(allow system-socket (socket-domain AF_UNIX))\n");
    if policy.direct_network {
        return allows.fixed(DIRECT);
    }
    if policy.localhost {
        return allows.fixed(LOCALHOST);
    }
    let (published, forwarded) = (policy.network.published(), policy.network.forwarded());
    let reached = forwarded.iter().map(SocketAddr::port).chain(policy.proxy_port);
    let reached: BTreeSet<_> = reached.chain(published.iter().copied()).collect();
    let at = |end: &str, port: &u16| filter(end, format!("localhost:{port}"));
    allows.rule("allow network-outbound", reached.iter().map(|port| at("remote tcp", port)));
    allows.rule(
        "allow network-bind network-inbound",
        published.iter().map(|port| at("local tcp", port)),
    );
}
