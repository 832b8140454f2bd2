//! The limits on time, on a clock that jumps ahead whenever every task waits.

use std::io::{Read, Write};
use std::net;

use stockade_policy::Source;
use stockade_policy::network::Network;

use super::*;
use crate::state::control;
use crate::{Callbacks, EgressSettings, NetworkPlan};

/// A client of a proxy that allows `port` on loopback, and which has sent `bytes`.
fn client(port: u16, bytes: &[u8]) -> net::TcpStream {
    let mut rules = Network::default();
    rules.allow(&format!("127.0.0.1:{port}").parse().unwrap(), &[], &Source::Flag);
    let NetworkPlan { rules, dialer, secrets, placement, .. } =
        NetworkPlan::on_host(rules, &EgressSettings::default()).unwrap();
    let (callbacks, control) = (Callbacks::default(), control::channel().unwrap().0);
    let shared = Arc::new(SharedState::new((dialer, secrets), placement, None, callbacks, control));
    shared.set_rules(rules).unwrap();
    let slots = Arc::new(Semaphore::new(limits::CONNECTIONS));
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    // Otherwise a small write waits for an ACK in real time, while the clock here races ahead.
    client.set_nodelay(true).unwrap();
    client.write_all(bytes).unwrap();
    client.set_nonblocking(true).unwrap();
    let acceptor = Acceptor { shared, slots, sending: watch::Sender::new(()) };
    tokio::spawn(acceptor.listen(SocketRole::Proxy, listener.into()));
    client
}

/// Whether the proxy closes the connection within `time`.
async fn closes_within(client: &mut net::TcpStream, time: Duration) -> bool {
    for _ in 0..time.as_secs() {
        sleep(Duration::from_secs(1)).await;
        match client.read_to_end(&mut Vec::new()) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => return true,
        }
    }
    false
}

#[tokio::test(start_paused = true)]
async fn a_client_that_never_finishes_its_head_is_closed() {
    for start in [&b""[..], b"GET http", &[5, 1]] {
        let mut client = client(1, start);
        assert!(!closes_within(&mut client, limits::HEAD_TIME * 3 / 4).await);
        assert!(closes_within(&mut client, limits::HEAD_TIME).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tunnel_is_closed_only_once_it_carries_nothing() {
    let server = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let request = format!("CONNECT {address} HTTP/1.1\r\n\r\n");
    let mut client = client(address.port(), request.as_bytes());
    for _ in 0..4 {
        client.write_all(b"ping").unwrap();
        assert!(!closes_within(&mut client, limits::IDLE_TIME * 3 / 4).await);
    }
    assert!(closes_within(&mut client, limits::IDLE_TIME * 3 / 2).await);
}
