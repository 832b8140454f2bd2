//! As much HTTP as the page needs: one request a connection, in bounded size and time.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use stockade::{Error, ErrorCode};

/// Other servers on this host may have left many cookies.
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_BODY_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

/// An artifact's frame inherits this policy, which is why it allows inline styles and `data:`.
const GUARDS: &str = "Content-Security-Policy: default-src 'none'; script-src 'self'; \
    connect-src 'self'; style-src 'self' 'unsafe-inline' data:; img-src blob: data:; \
    font-src data:; media-src blob: data:; frame-src blob:; object-src blob:; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'\r\n\
    Cross-Origin-Opener-Policy: same-origin\r\n\
    Cross-Origin-Resource-Policy: same-origin\r\n\
    Referrer-Policy: no-referrer\r\n\
    X-Content-Type-Options: nosniff\r\n\
    X-DNS-Prefetch-Control: off\r\n\
    Cache-Control: no-store\r\n\
    Connection: close\r\n";

pub struct Head {
    pub method: String,
    pub target: String,
    headers: Vec<(String, String)>,
    /// What came after it.
    rest: Vec<u8>,
}

/// Appends what has come, unless the deadline passes or the peer closes.
fn receive(mut stream: &TcpStream, bytes: &mut Vec<u8>, deadline: Instant) -> io::Result<()> {
    let left = deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
    stream.set_read_timeout(Some(left))?;
    let mut chunk = [0; 8192];
    match stream.read(&mut chunk)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        count => bytes.write_all(&chunk[..count]),
    }
}

impl Head {
    pub fn read(stream: &TcpStream) -> io::Result<Self> {
        let (mut bytes, deadline) = (Vec::new(), Instant::now() + TIMEOUT);
        while bytes.len() < MAX_HEAD_BYTES {
            receive(stream, &mut bytes, deadline)?;
            let mut headers = [httparse::EMPTY_HEADER; 100];
            let mut request = httparse::Request::new(&mut headers);
            if let httparse::Status::Complete(length) =
                request.parse(&bytes).map_err(io::Error::other)?
            {
                let own = |it: &httparse::Header<'_>| {
                    (it.name.into(), String::from_utf8_lossy(it.value).into())
                };
                return Ok(Self {
                    method: request.method.unwrap_or_default().into(),
                    target: request.path.unwrap_or_default().into(),
                    headers: request.headers.iter().map(own).collect(),
                    rest: bytes[length..].into(),
                });
            }
        }
        Err(io::Error::other("its head is over 64 KiB"))
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.headers
            .iter()
            .filter(move |it| it.0.eq_ignore_ascii_case(name))
            .map(|it| it.1.as_str())
    }

    pub fn body(&self, stream: &TcpStream) -> io::Result<Vec<u8>> {
        let length = self.values("content-length").next().and_then(|text| text.parse().ok());
        let length = length.filter(|length| *length <= MAX_BODY_BYTES);
        let length = length
            .ok_or_else(|| io::Error::other("a call needs a Content-Length of at most 1 MiB"))?;
        let (mut bytes, deadline) = (self.rest.clone(), Instant::now() + TIMEOUT);
        while bytes.len() < length {
            receive(stream, &mut bytes, deadline)?;
        }
        bytes.truncate(length);
        Ok(bytes)
    }
}

pub struct Response {
    status: u16,
    header: String,
    length: u64,
    body: Box<dyn Read>,
}

impl Response {
    pub fn new(status: u16, mime: &str, body: impl Into<Vec<u8>>) -> Self {
        let (header, body) = (format!("Content-Type: {mime}; charset=utf-8"), body.into());
        Self { status, header, length: body.len() as u64, body: Box::new(io::Cursor::new(body)) }
    }

    pub fn text(status: u16, line: &str) -> Self {
        Self::new(status, "text/plain", format!("{line}\n"))
    }

    pub fn json(value: &Value) -> Self {
        Self::new(200, "application/json", value.to_string())
    }

    pub fn redirect(url: &str) -> Self {
        Self { header: format!("Location: {url}"), ..Self::text(302, "") }
    }

    /// Never with a type that a browser would render or run.
    pub fn file(file: File) -> io::Result<Self> {
        let header = "Content-Type: application/octet-stream".into();
        Ok(Self { status: 200, header, length: file.metadata()?.len(), body: Box::new(file) })
    }

    pub fn send(self, mut stream: &TcpStream) -> io::Result<()> {
        let Self { status, header, length, mut body } = self;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        let phrase = if status < 400 { "OK" } else { "Refused" };
        let head = format!(
            "HTTP/1.1 {status} {phrase}\r\n{header}\r\nContent-Length: {length}\r\n{GUARDS}\r\n"
        );
        stream.write_all(head.as_bytes())?;
        io::copy(&mut body, &mut io::BufWriter::with_capacity(64 << 10, stream))?;
        stream.shutdown(Shutdown::Write)?;
        // Closing with a refused request's body unread would reset the connection, answer and all.
        let (mut unread, deadline) = (Vec::new(), Instant::now() + Duration::from_secs(1));
        while unread.len() < MAX_BODY_BYTES {
            receive(stream, &mut unread, deadline)?;
        }
        Ok(())
    }
}

impl From<Error> for Response {
    fn from(error: Error) -> Self {
        let status = match error.code {
            ErrorCode::InvalidInput => 400,
            ErrorCode::NotFound => 404,
            ErrorCode::Io => 500,
            _ => 409,
        };
        Self { status, ..Self::json(&json!({ "error": error })) }
    }
}
