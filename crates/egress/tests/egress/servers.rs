//! Servers on loopback that record what reaches them.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tempfile::NamedTempFile;

use crate::fixture::read_head;

type Log = Arc<Mutex<String>>;

pub struct Server {
    pub port: u16,
    log: Log,
}

impl Server {
    pub fn start(
        serve: impl Fn(TcpStream, &Log) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), log: Log::default() };
        let (serve, log) = (Arc::new(serve), server.log.clone());
        spawn(move || {
            for stream in listener.incoming().flatten() {
                let (serve, log) = (serve.clone(), log.clone());
                spawn(move || serve(stream, &log));
            }
        });
        server
    }

    pub fn http() -> Self {
        Self::start(answer)
    }

    /// With a self-signed certificate for both test names, which is in the file.
    pub fn https() -> (Self, NamedTempFile) {
        let key = rcgen::KeyPair::generate().unwrap();
        let mut params =
            rcgen::CertificateParams::new(["api.test".into(), "other.test".into()]).unwrap();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let certificate = params.self_signed(&key).unwrap();
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, certificate.pem()).unwrap();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        #[allow(deprecated)] // The builder that picks the one provider compiled in.
        let config = ServerConfig::builder().with_no_client_auth();
        let config = Arc::new(config.with_single_cert(vec![certificate.into()], key).unwrap());
        let secure = move || ServerConnection::new(config.clone()).unwrap();
        (Self::start(move |stream, log| answer(StreamOwned::new(secure(), stream), log)), file)
    }

    /// Speaks first, echoes, and has a last word after the client's end.
    pub fn echo() -> Self {
        Self::start(|stream, _| {
            (&stream).write_all(b"hi ")?;
            io::copy(&mut &stream, &mut &stream)?;
            (&stream).write_all(b" bye")
        })
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }
}

/// `/echo` returns the request, `/drip` does so a byte a chunk, `/gzip` claims to be compressed,
/// `/upgrade` switches protocols, and anything else is "hello".
pub fn answer(mut stream: impl Read + Write, log: &Log) -> io::Result<()> {
    loop {
        let head = read_head(&mut stream);
        log.lock().unwrap().push_str(&head);
        let Some(path) = head.split(' ').nth(1) else { return Ok(()) };
        if head.contains("Expect: 100") {
            stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body)?;
        if head.contains("chunked") {
            body = read_head(&mut stream).into_bytes();
        }
        let sized = |extra: &str, body: &[u8]| {
            let head = format!("HTTP/1.1 200 OK\r\n{extra}Content-Length: {}\r\n\r\n", body.len());
            [head.as_bytes(), body].concat()
        };
        let response = match path.rsplit('/').next().unwrap() {
            "echo" => sized(
                &head
                    .split_once("\r\n")
                    .unwrap()
                    .1
                    .replace("Content-Length", "Was")
                    .replace("\r\n\r\n", "\r\n"),
                &[head.as_bytes(), &body].concat(),
            ),
            "body" => sized("", &body),
            "gzip" => sized("Content-Encoding: gzip\r\n", head.as_bytes()),
            "drip" => {
                let chunks: String = head.chars().map(|c| format!("1\r\n{c}\r\n")).collect();
                format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}0\r\n\r\n")
                    .into()
            }
            "upgrade" => {
                stream.write_all(b"HTTP/1.1 101 Switching Protocols\r\n\r\n")?;
                let said = read_head(&mut stream);
                return stream.write_all((head + &said).as_bytes());
            }
            _ => sized("", b"hello\n"),
        };
        stream.write_all(&response)?;
    }
}

/// Knows one name, `loop.test`, which is at 127.0.0.1.
pub struct NameServer {
    pub address: SocketAddr,
    log: Log,
}

impl NameServer {
    pub fn start() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let server = Self { address: socket.local_addr().unwrap(), log: Log::default() };
        let log = server.log.clone();
        spawn(move || {
            let mut packet = [0; 512];
            while let Ok((length, client)) = socket.recv_from(&mut packet) {
                let mut reply = packet[..length].to_vec();
                log.lock().unwrap().push_str(&String::from_utf8_lossy(&reply[12..]));
                reply[2] |= 0x80;
                if reply[12..] == *b"\x04loop\x04test\0\0\x01\0\x01" {
                    reply[7] = 1;
                    reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 9, 0, 4, 127, 0, 0, 1]);
                }
                socket.send_to(&reply, client).unwrap();
            }
        });
        server
    }

    pub fn was_asked(&self, label: &str) -> bool {
        self.log.lock().unwrap().contains(label)
    }
}
