//! Clients that use the proxy.

use std::io::{Read, Write};
use std::net::Shutdown;

use crate::fixture::{read_all, read_head, rules, sandbox};
use crate::servers::Server;

const WAYS: [&str; 4] = ["", "-p", "-x $socks_proxy", "--socks5 ${socks_proxy#*//}"];

#[test]
fn each_protocol_reaches_the_allowed_host_and_no_other() {
    let server = Server::http();
    let port = server.port;
    let inside = sandbox(&format!("--allow-host api.test:{port}")).start();
    for way in WAYS {
        assert_eq!(inside.run(&format!("curl -sS {way} http://API.test:{port}/yes")), "hello\n");
        inside.run(&format!("curl -sS {way} http://other.test:{port}/no"));
    }
    assert!(!server.log().contains("/no") && !server.log().contains("Proxy-"));
    assert_eq!(inside.denials()[0], format!("other.test:{port} --allow-host other.test:{port}"));
    let traffic = inside.egress.take_traffic();
    assert_eq!((traffic.len(), traffic[0].connections), (1, 4));
    assert_eq!((traffic[0].sent, traffic[0].received), (server.log().len() as u64, 4 * 44));
}

#[test]
fn each_request_on_a_kept_connection_is_checked_and_names_the_checked_host() {
    let server = Server::http();
    let port = server.port;
    let inside = sandbox(&format!("--allow-host api.test:{port}")).start();
    let get = |host| format!("GET http://{host}:{port}/ HTTP/1.1\r\nHost: fronted\r\n\r\n");
    let replies =
        read_all(inside.say([get("api.test"), get("api.test"), get("other.test")].concat()));
    assert_eq!(replies.matches("hello").count(), 2, "{replies}");
    assert!(replies.contains("HTTP/1.1 403") && replies.contains("--allow-host other.test:"));
    assert_eq!(server.log(), format!("GET / HTTP/1.1\r\nHost: api.test:{port}\r\n\r\n").repeat(2));
    assert_eq!(inside.egress.take_traffic()[0].connections, 1);
}

#[test]
fn what_is_meant_for_the_proxy_goes_no_further() {
    let server = Server::http();
    let host = format!("api.test:{}", server.port);
    let inside = sandbox(&format!("--allow-host {host}")).start();
    let fields = "Connection: Own, Host, close\r\nOwn: 1\r\nContent-Length: 0, 0";
    read_all(inside.say(format!("OPTIONS http://{host} HTTP/1.1\r\n{fields}\r\n\r\n")));
    let fields = format!("Content-Length: 0\r\nConnection: close\r\nHost: {host}");
    assert_eq!(server.log(), format!("OPTIONS * HTTP/1.1\r\n{fields}\r\n\r\n"));
}

#[test]
fn a_malformed_response_is_never_passed_on_as_a_whole_one() {
    let chunked = "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (response, wanted) in [
        ("HTTP/1.1 004 OK\r\n\r\n".to_owned(), "HTTP/1.1 502"),
        (format!("HTTP/1.0 {chunked}0\r\n\r\n"), "HTTP/1.1 502"),
        (format!("HTTP/1.1 {chunked}\r\n\r\n"), ""),
    ] {
        let server = Server::start(move |mut stream, _| {
            read_head(&mut stream);
            stream.write_all(response.as_bytes())
        });
        let host = format!("api.test:{}", server.port);
        let inside = sandbox(&format!("--allow-host {host}")).start();
        let mut client = inside.say(format!("GET http://{host}/ HTTP/1.0\r\n\r\n"));
        let mut reply = String::new();
        let ending = client.read_to_string(&mut reply);
        assert!(reply.starts_with(wanted) && ending.is_err() == wanted.is_empty(), "{reply}");
    }
}

#[test]
fn a_name_that_resolves_to_loopback_needs_its_address_named() {
    let server = Server::http();
    let port = server.port;
    let inside = sandbox(&format!("--allow-host loop.test:{port}")).start();
    let curl = format!("curl -sS http://loop.test:{port}/");
    assert!(inside.run(&curl).contains("--add-host loop.test=127.0.0.1"));
    assert_eq!(server.log(), "");
    let literal = format!("--allow-host loop.test:{port} --allow-host 127.0.0.1:{port}");
    inside.egress.set_rules(rules(&literal)).unwrap();
    assert_eq!(inside.run(&curl), "hello\n");
}

#[test]
fn bodies_pass_whole_in_every_framing() {
    let server = Server::http();
    let url = format!("http://api.test:{}", server.port);
    let inside = sandbox(&format!("--allow-host api.test:{}", server.port)).start();
    inside.run("head -c 9000000 /dev/urandom > big");
    for way in WAYS {
        let script =
            format!("curl -sS {way} --data-binary @big {url}/body | cmp - big && echo same");
        assert_eq!(inside.run(&script), "same\n", "{way}");
    }
    assert!(
        inside.run(&format!("echo -n abc | curl -sS -T - {url}/body")).starts_with("3\r\nabc\r\n0")
    );
    assert!(inside.run(&format!("curl -sS {url}/drip")).starts_with("GET /drip HTTP/1.1"));
}

#[test]
fn a_tunnel_lets_the_server_speak_first_and_half_closes() {
    let server = Server::echo();
    let inside = sandbox(&format!("--allow-host api.test:{}", server.port)).start();
    let mut tunnel = inside.tunnel(&format!("api.test:{}", server.port));
    tunnel.read_exact(&mut [0; 3]).unwrap();
    tunnel.write_all(b"ping").unwrap();
    tunnel.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_all(tunnel), "ping bye");
}

#[test]
fn an_upgraded_request_becomes_a_tunnel() {
    let server = Server::http();
    let target = format!("api.test:{}", server.port);
    let inside = sandbox(&format!("--allow-host {target}")).start();
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket";
    let mut stream =
        inside.say(format!("GET http://{target}/upgrade HTTP/1.1\r\n{upgrade}\r\n\r\n"));
    assert!(read_head(&mut stream).starts_with("HTTP/1.1 101"));
    stream.write_all(b"frames\r\n\r\n").unwrap();
    assert!(read_all(stream).ends_with("frames\r\n\r\n"));
}

#[test]
fn a_refused_server_name_is_refused_inside_an_allowed_tunnel() {
    let (server, certificate) = Server::https();
    let (port, trusted) = (server.port, certificate.path().display());
    let inside = sandbox(&format!("--allow-host api.test:{port}")).start();
    let curl = |name| {
        let route = format!("--connect-to ::api.test:{port}");
        inside.run(&format!("curl -sS --cacert {trusted} {route} https://{name}:{port}/{name}"))
    };
    assert_eq!(curl("api.test"), "hello\n");
    assert!(curl("other.test").contains("access denied"));
    assert!(!server.log().contains("other"));
    assert_eq!(inside.denials(), [format!("other.test:{port} --allow-host other.test:{port}")]);
}

#[test]
fn broken_and_slow_clients_affect_only_themselves() {
    let server = Server::http();
    let url = format!("http://api.test:{}/", server.port);
    let inside = sandbox(&format!("--allow-host api.test:{}", server.port)).start();
    let _slow = [inside.say("GET http"), inside.say([5]), inside.say("")];
    let post = |fields: &str| format!("POST {url} HTTP/1.1\r\n{fields}\r\n\r\n");
    for (request, status) in [
        ("\x01\x02\r\n\r\n".to_owned(), 400),
        ("GET / HTTP/1.1\r\n\r\n".to_owned(), 400),
        ("CONNECT a@api.test:1 HTTP/1.1\r\n\r\n".to_owned(), 400),
        ("CONNECT api.test HTTP/1.1\r\n\r\n".to_owned(), 400),
        (post("Content-Length: 1\r\nTransfer-Encoding: chunked"), 400),
        (post("Content-Length: 1\r\nContent-Length: 2"), 400),
        (post(&format!("Long: {}", "a".repeat(70_000))), 431),
    ] {
        assert!(read_all(inside.say(request)).starts_with(&format!("HTTP/1.1 {status}")));
    }
    assert_eq!(server.log(), "");
    assert_eq!(inside.run(&format!("curl -sS {url}")), "hello\n");
}

#[test]
fn revoking_a_grant_ends_its_connections_and_no_others() {
    let server = Server::echo();
    let port = server.port;
    let inside = sandbox(&format!("--allow-host *.test:{port}")).start();
    let [mut kept, mut revoked] =
        ["api", "other"].map(|h| inside.tunnel(&format!("{h}.test:{port}")));
    revoked.read_exact(&mut [0; 3]).unwrap();
    inside.egress.set_rules(rules(&format!("--allow-host api.test:{port}"))).unwrap();
    assert_eq!(read_all(revoked), "");
    kept.write_all(b"on").unwrap();
    kept.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_all(kept), "hi on bye");
}

#[test]
fn what_a_command_sent_last_leaves_before_the_end() {
    let (sender, received) = std::sync::mpsc::channel();
    let server = Server::start(move |stream, _| {
        sender.send(read_all(stream)).map_err(std::io::Error::other)
    });
    let inside = sandbox(&format!("--allow-host api.test:{}", server.port)).start();
    let last = inside.say(format!("CONNECT api.test:{} HTTP/1.1\r\n\r\nlast words", server.port));
    last.shutdown(Shutdown::Write).unwrap();
    let egress = inside.egress;
    egress.stop();
    assert_eq!(egress.take_traffic()[0].sent, 10);
    assert_eq!(received.recv().unwrap(), "last words");
}

#[test]
fn connections_past_the_bound_are_closed_and_the_rest_still_served() {
    let server = Server::http();
    let inside = sandbox(&format!("--allow-host api.test:{}", server.port)).start();
    let mut held: Vec<_> = (0..2048).map(|_| inside.say("")).collect();
    assert_eq!(read_all(inside.say("")), "");
    let mut last = held.pop().unwrap();
    write!(last, "GET http://api.test:{}/ HTTP/1.0\r\n\r\n", server.port).unwrap();
    assert!(read_all(last).ends_with("hello\n"));
}
