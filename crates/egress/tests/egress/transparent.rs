//! Clients that know of no proxy, and loopback ports.

use std::net::{SocketAddr, TcpListener, TcpStream};

use crate::fixture::{Sandbox, read_all, reran_offline, rules, sandbox};
use crate::servers::Server;

fn curl(inside: &Sandbox, host: &str, port: u16) -> String {
    inside.run(&format!("curl -sS --noproxy '*' http://{host}:{port}/"))
}

#[test]
fn an_allowed_name_is_reached_and_any_other_name_or_port_fails_at_once() {
    let (server, other) = (Server::http(), Server::http());
    let allowed = || sandbox(&format!("--allow-host api.test:{}", server.port));
    for inside in [allowed().start(), allowed().without_nftables().start()] {
        assert_eq!(curl(&inside, "api.test", server.port), "hello\n");
        assert!(curl(&inside, "other.test", server.port).starts_with("curl: (7)"));
        assert!(curl(&inside, "api.test", other.port).starts_with("curl: (7)"));
        let denial = |host, port| format!("{host}:{port} --allow-host {host}:{port}");
        let expected = [denial("other.test", server.port), denial("api.test", other.port)];
        assert_eq!(inside.denials(), expected);
    }
    assert_eq!(other.log(), "");
}

#[test]
fn no_query_leaves_for_a_name_that_is_not_allowed() {
    let inside = sandbox("--allow-host loop.test --allow-host missing.test").start();
    assert!(inside.run("getent ahostsv4 loop.test").starts_with("198.18."));
    assert_eq!(inside.run("getent hosts missing.test"), "");
    assert!(inside.run("getent ahostsv4 smuggled.test").starts_with("198.18."));
    assert_eq!(inside.denials(), ["smuggled.test --allow-host smuggled.test"]);
    inside.run("curl http://smuggled.test; curl -x $socks_proxy http://smuggled.test");
    assert!(inside.names.was_asked("missing") && !inside.names.was_asked("smuggled"));
}

#[test]
fn the_command_can_serve_on_a_port_that_is_granted_for_a_host() {
    let server = Server::http();
    let inside = sandbox(&format!("--allow-host api.test:{}", server.port)).start();
    assert_eq!(curl(&inside, "api.test", server.port), "hello\n");
    let own = inside.socket();
    own.bind(&SocketAddr::from(([0, 0, 0, 0], server.port)).into()).unwrap();
    own.listen(8).unwrap();
    std::thread::spawn(move || {
        for stream in TcpListener::from(own).incoming() {
            crate::servers::answer(stream.unwrap(), &Default::default()).unwrap();
        }
    });
    assert_eq!(curl(&inside, "api.test", server.port), "hello\n");
    assert_eq!(curl(&inside, "localhost", server.port), "hello\n");
    assert_eq!(inside.run(&format!("curl -sS --noproxy '' localhost:{}", server.port)), "hello\n");
    assert_eq!(server.log().matches("GET").count(), 2);
    assert!(inside.denials().is_empty());
}

/// The addresses are for documentation, and the upstream proxy answers in their place.
#[test]
fn a_granted_address_is_reached_with_no_look_up() {
    if reran_offline() {
        return;
    }
    let proxy = crate::upstream::proxy();
    let granted = || {
        sandbox("--allow-host 198.51.100.71:81 --allow-host [2001:db8::1]:81 --allow-host *:82")
            .variable("all_proxy", format!("127.0.0.1:{}", proxy.port))
    };
    for (inside, redirects) in
        [(granted().start(), true), (granted().without_nftables().start(), false)]
    {
        assert_eq!(curl(&inside, "198.51.100.71", 81), "hello\n");
        assert_eq!(curl(&inside, "[2001:db8::1]", 81), "hello\n");
        assert_eq!(curl(&inside, "198.51.100.72", 82) == "hello\n", redirects);
        assert!(curl(&inside, "198.51.100.72", 81).starts_with("curl: (7)"));
        assert_eq!(inside.denials(), ["198.51.100.72:81 --allow-host 198.51.100.72:81"]);
    }
    assert!(proxy.log().contains("CONNECT 198.51.100.71:81") && !proxy.log().contains(".72:81"));
}

#[test]
fn grants_come_and_go_while_the_sandbox_lives() {
    let server = Server::http();
    let port = server.port;
    let inside = sandbox("").start();
    assert!(curl(&inside, "api.test", port).starts_with("curl: (7)"));
    assert!(curl(&inside, "localhost", port).starts_with("curl: (7)"));
    inside
        .egress
        .set_rules(rules(&format!("--allow-host api.test:{port} --allow-port {port}")))
        .unwrap();
    assert_eq!(curl(&inside, "api.test", port), "hello\n");
    assert_eq!(curl(&inside, "localhost", port), "hello\n");
    inside.egress.set_rules(rules("--allow-host api.test")).unwrap();
    assert_ne!(curl(&inside, "api.test", port), "hello\n");
    assert!(curl(&inside, "localhost", port).starts_with("curl: (7)"));
    assert_eq!(server.log().matches("GET").count(), 2);
}

#[test]
fn an_allowed_port_appears_inside_and_a_published_one_outside() {
    let (server, other) = (Server::http(), Server::http());
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let inside =
        sandbox(&format!("--allow-port {} --publish {}", server.port, free.port())).start();
    for host in ["127.0.0.1", "[::1]"] {
        assert_eq!(curl(&inside, host, server.port), "hello\n");
    }
    let refusal = inside.run(&format!("curl -sS --noproxy '' localhost:{}", other.port));
    assert!(refusal.contains(&format!("--allow-port {}", other.port)) && other.log().is_empty());
    let own = inside.socket();
    own.bind(&free.into()).unwrap();
    own.listen(1).unwrap();
    let visitor = TcpStream::connect(free).unwrap();
    own.accept().unwrap().0.send(b"from inside").unwrap();
    assert_eq!(read_all(visitor), "from inside");
}
