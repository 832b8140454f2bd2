//! A host that is itself behind a proxy.

use std::io::{Read, Write};

use crate::fixture::{read_head, sandbox};
use crate::servers::{Server, answer};

/// `user:p@ss`.
const TOKEN: &str = "dXNlcjpwQHNz";

/// Answers every request itself, in a tunnel or not.
pub fn proxy() -> Server {
    Server::start(|mut stream, log| {
        let mut first = [0];
        stream.peek(&mut first)?;
        if first == *b"C" {
            let head = read_head(&mut stream);
            log.lock().unwrap().push_str(&head);
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        } else if first == [5] {
            for reply in [&[5, 2][..], &[1, 0], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
                let mut said = [0; 300];
                let length = stream.read(&mut said)?;
                log.lock().unwrap().push_str(&String::from_utf8_lossy(&said[..length]));
                stream.write_all(reply)?;
            }
        }
        answer(stream, log)
    })
}

#[test]
fn the_hosts_proxy_is_used_with_credentials_that_never_show_inside() {
    let (proxy, near) = (proxy(), Server::http());
    let inside = sandbox(&format!("--allow-host far.test --allow-host api.test:{}", near.port))
        .variable("HTTP_PROXY", format!("http://user:p%40ss@127.0.0.1:{}", proxy.port))
        .variable("NO_PROXY", "x.test, api.test")
        .start();
    for way in ["", "-p", "--noproxy '*'"] {
        let shown = inside.run(&format!("env; curl -sSi {way} http://far.test/echo"));
        assert!(shown.contains("Host: far.test"), "{shown}");
        assert!(!shown.contains(TOKEN) && !shown.contains(&format!(":{}", proxy.port)), "{shown}");
    }
    inside.run(&format!("curl http://refused.test/ http://api.test:{}/", near.port));
    let log = proxy.log();
    assert!(log.contains("GET http://far.test/echo") && log.contains("CONNECT far.test:80"));
    assert_eq!(log.matches(TOKEN).count(), 3);
    assert!(!log.contains("refused") && !log.contains("api.test") && near.log().contains("GET /"));
}

#[test]
fn a_socks_proxy_is_used_too() {
    let proxy = proxy();
    let inside = sandbox("--allow-host far.test")
        .variable("ALL_PROXY", format!("socks5h://user:pass@127.0.0.1:{}", proxy.port))
        .start();
    assert_eq!(inside.run("curl -sS http://far.test/"), "hello\n");
    assert!(proxy.log().contains("\x04user\x04pass\x05\x01\0\x03\x08far.test\0PGET / "));
}

#[test]
fn a_name_known_to_be_on_loopback_is_not_handed_to_the_proxy() {
    let proxy = proxy();
    let inside = sandbox("--allow-host loop.test");
    let inside = inside.variable("http_proxy", format!("127.0.0.1:{}", proxy.port)).start();
    assert!(inside.run("curl -sS http://loop.test/").contains("a loopback address"));
    assert_eq!(proxy.log(), "");
}

#[test]
fn credentials_that_the_proxy_quotes_in_a_link_are_blanked() {
    let proxy = Server::start(|mut stream, _| {
        let head = read_head(&mut stream).replace('+', "%2B").replace('=', "%3D");
        write!(stream, "HTTP/1.1 503 Unavailable\r\n\r\n{head}")
    });
    // In Base64, `bWU6fn5+YQ==`.
    let url = format!("http://me:~~~a@127.0.0.1:{}", proxy.port);
    let inside = sandbox("--allow-host far.test").variable("http_proxy", url).start();
    let shown = inside.run("curl -sS http://far.test/");
    assert!(shown.contains("Basic ************%3D%3D"), "{shown}");
}

#[test]
fn a_request_for_the_whole_server_names_only_that_server_to_the_proxy() {
    let proxy = proxy();
    let inside = sandbox("--secret TOKEN=far.test").variable("TOKEN", "real");
    let inside = inside.variable("http_proxy", format!("127.0.0.1:{}", proxy.port)).start();
    inside.run("curl -p -X OPTIONS --request-target '*' http://far.test");
    assert!(proxy.log().starts_with("OPTIONS http://far.test HTTP/1.1"), "{}", proxy.log());
}
