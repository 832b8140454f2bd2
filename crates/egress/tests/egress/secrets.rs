//! Secrets that reach their host and never the command.

use std::io::{Read, Write};
use std::net::SocketAddr;

use crate::fixture::{Sandbox, read_all, read_head, sandbox};
use crate::servers::Server;

const REAL: &str = "the-real-value";
/// `me:the-real-value`.
const BASIC: &str = "bWU6dGhlLXJlYWwtdmFsdWU=";
const BEARER: &str = "curl -sSi -H \"Authorization: Bearer $TOKEN\"";

fn holding_secret(port: u16, trusted: &std::path::Path) -> Sandbox {
    sandbox(&format!("--secret TOKEN=api.test:{port} --allow-host other.test:{port}"))
        .variable("TOKEN", REAL)
        .variable("SSL_CERT_FILE", trusted.display())
        .start()
}

#[test]
fn a_secret_reaches_its_host_alone_and_its_echoes_are_blanked() {
    let (secure, certificate) = Server::https();
    for (scheme, server) in [("https", secure), ("http", Server::http())] {
        let inside = holding_secret(server.port, certificate.path());
        let url = |host, path| format!("{scheme}://{host}.test:{}/{path}", server.port);
        let shown = inside.run(&format!("env; cat bundle.pem; {BEARER} {}", url("other", "echo")));
        assert!(shown.contains("Bearer stockade_") && !shown.contains("PRIVATE KEY"), "{shown}");
        assert!(!shown.contains(REAL) && !server.log().contains(REAL));
        for way in ["", "-x $socks_proxy", "--noproxy '*'"] {
            let urls = format!("{way} {} {}", url("api", "echo"), url("api", "drip"));
            let shown = inside.run(&format!("{BEARER} {urls}; curl -sSi -u me:$TOKEN {urls}"));
            assert_eq!(shown.matches("Bearer **************\r\n").count(), 3, "{shown}");
            assert_eq!(shown.matches("Basic ************************\r\n").count(), 3, "{shown}");
        }
        assert_eq!([REAL, BASIC].map(|sent| server.log().matches(sent).count()), [6, 6]);
    }
}

#[test]
fn a_secret_is_not_sent_to_a_server_that_fails_verification() {
    let ((server, _), (_, unrelated)) = (Server::https(), Server::https());
    let inside = holding_secret(server.port, unrelated.path());
    let shown = inside.run(&format!("{BEARER} https://api.test:{}/", server.port));
    assert!(shown.contains("502") && shown.contains("certificate"), "{shown}");
    assert_eq!(server.log(), "");
}

#[test]
fn a_secret_is_not_sent_under_another_hosts_name() {
    let (server, certificate) = Server::https();
    let inside = holding_secret(server.port, certificate.path());
    let script = format!("{BEARER} -H 'Host: other.test' https://api.test:{}/", server.port);
    assert!(inside.run(&script).contains("HTTP/1.1 403"));
    assert_eq!(server.log(), "");
}

#[test]
fn a_response_that_cannot_be_searched_is_withheld() {
    let (server, certificate) = Server::https();
    let inside = holding_secret(server.port, certificate.path());
    let shown = inside.run(&format!("{BEARER} --compressed https://api.test:{}/gzip", server.port));
    assert!(shown.contains("502") && !shown.contains(REAL), "{shown}");
    assert!(server.log().contains("Accept-Encoding: identity"));
}

#[test]
fn an_echo_over_a_websocket_is_blanked() {
    let server = Server::http();
    let inside = holding_secret(server.port, "".as_ref());
    let (port, token) = (server.port, inside.run("echo -n $TOKEN"));
    let fields = format!("Connection: upgrade\r\nUpgrade: websocket\r\nKey: {token}");
    let request =
        format!("GET http://api.test:{port}/upgrade HTTP/1.1\r\n{fields}\r\n\r\nhi\r\n\r\n");
    assert!(read_all(inside.say(request)).contains("Key: **************\r\n"));
    assert!(server.log().contains(REAL));
}

#[test]
fn a_secret_is_not_sent_in_the_clear_to_an_address_that_the_user_did_not_name() {
    let server = Server::http();
    let port = server.port;
    let inside = sandbox(&format!("--secret TOKEN=loop.test:{port} --allow-host 127.0.0.1:{port}"));
    inside.variable("TOKEN", REAL).start().run(&format!("{BEARER} http://loop.test:{port}/"));
    assert!(server.log().contains("Bearer stockade_"));
}

#[test]
fn a_websocket_message_arrives_whole_while_the_server_waits_for_an_answer() {
    let server = Server::start(|mut stream, _| {
        read_head(&mut stream);
        stream.write_all(b"HTTP/1.1 101 Switching Protocols\r\n\r\n\x81\x0f the-re")?;
        stream.read_exact(&mut [0])?;
        stream.write_all(b"al-value\x81\x05hello")?;
        stream.read_exact(&mut [0])
    });
    let inside = holding_secret(server.port, "".as_ref());
    let url = format!("http://api.test:{}/", server.port);
    let mut stream = inside.say(format!("GET {url} HTTP/1.1\r\nUpgrade: websocket\r\n\r\n"));
    read_head(&mut stream);
    let mut frames = [0; 24];
    stream.read_exact(&mut frames[..3]).unwrap();
    stream.write_all(b".").unwrap();
    stream.read_exact(&mut frames[3..]).unwrap();
    assert_eq!(&frames, b"\x81\x0f **************\x81\x05hello");
}

#[test]
fn a_secret_for_a_denied_localhost_name_is_not_led_back_inside() {
    let port = Server::http().port;
    let host = format!("a.localhost:{port}");
    let flags =
        format!("--add-host a.localhost=127.0.0.1 --secret TOKEN={host} --deny-host {host}");
    let inside = sandbox(&flags).variable("TOKEN", REAL).start();
    let own = inside.socket();
    own.bind(&SocketAddr::from(([127, 0, 0, 1], port)).into()).unwrap();
    own.listen(1).unwrap();
    let shown = inside.run(&format!("{BEARER} -m 20 --noproxy '' http://{host}/"));
    assert!(shown.starts_with("HTTP/1.1 403"), "{shown}");
    own.set_nonblocking(true).unwrap();
    assert!(own.accept().is_err());
}
