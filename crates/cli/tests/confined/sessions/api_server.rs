//! A web server on the host's loopback, which `api.test` names.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct ApiServer {
    /// `api.test:PORT`.
    pub host: String,
    /// A script that prints `hello` if it gets through.
    pub fetch: String,
    connections: Arc<AtomicUsize>,
}

impl ApiServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = format!("api.test:{}", listener.local_addr().unwrap().port());
        let connections = Arc::new(AtomicUsize::new(0));
        let counted = connections.clone();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                counted.fetch_add(1, Ordering::SeqCst);
                let _ = client.read(&mut [0; 4096]);
                let _ = client.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello");
            }
        });
        Self { fetch: format!("curl -fsS http://{host}/"), host, connections }
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

/// These flags, and the one that gives `api.test` its address.
pub fn with_api<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["--add-host", "api.test=127.0.0.1"], flags].concat()
}
