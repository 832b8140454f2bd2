//! The heads of HTTP/1 messages. Each is parsed and written afresh, so that what is passed on can't
//! be read in a second way.

use std::io;

use httparse::{EMPTY_HEADER, Header, Status};

use crate::error::malformed;
use crate::limits;
use crate::stream::Reader;

#[derive(Default)]
pub struct Fields(pub Vec<(String, Vec<u8>)>);

pub struct Request {
    pub method: String,
    pub target: String,
    /// The digit after `HTTP/1.`.
    pub version: u8,
    pub fields: Fields,
}

pub struct Response {
    pub version: u8,
    pub status: u16,
    reason: String,
    pub fields: Fields,
}

type Parsed<T> = Result<Option<(usize, T)>, httparse::Error>;

impl Request {
    pub async fn read(reader: &mut Reader) -> io::Result<Self> {
        read(reader, Self::parse).await
    }

    pub fn parse(bytes: &[u8]) -> Parsed<Self> {
        let mut headers = [EMPTY_HEADER; limits::HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        let Status::Complete(length) = head.parse(bytes)? else { return Ok(None) };
        let request = Self {
            method: head.method.unwrap_or_default().to_owned(),
            target: head.path.unwrap_or_default().to_owned(),
            version: head.version.unwrap_or_default(),
            fields: Fields::of(head.headers),
        };
        Ok(Some((length, request)))
    }

    pub fn upgrades(&self) -> bool {
        self.fields.values("upgrade").next().is_some()
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.fields.after(format!("{} {} HTTP/1.{}\r\n", self.method, self.target, self.version))
    }
}

impl Response {
    pub async fn read(reader: &mut Reader) -> io::Result<Self> {
        read(reader, |bytes| {
            let mut headers = [EMPTY_HEADER; limits::HEADERS];
            let mut head = httparse::Response::new(&mut headers);
            let Status::Complete(length) = head.parse(bytes)? else { return Ok(None) };
            let response = Self {
                version: head.version.unwrap_or_default(),
                status: head.code.filter(|&code| code >= 100).ok_or(httparse::Error::Status)?,
                reason: head.reason.unwrap_or_default().to_owned(),
                fields: Fields::of(head.headers),
            };
            Ok(Some((length, response)))
        })
        .await
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.fields.after(format!("HTTP/1.{} {} {}\r\n", self.version, self.status, self.reason))
    }
}

impl Fields {
    pub async fn read_trailers(reader: &mut Reader) -> io::Result<Self> {
        read(reader, |bytes| {
            let mut headers = [EMPTY_HEADER; limits::HEADERS];
            Ok(match httparse::parse_headers(bytes, &mut headers)? {
                Status::Complete((length, headers)) => Some((length, Self::of(headers))),
                Status::Partial => None,
            })
        })
        .await
    }

    fn of(headers: &[Header]) -> Self {
        Self(headers.iter().map(|h| (h.name.to_owned(), h.value.to_owned())).collect())
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter(move |field| field.0.eq_ignore_ascii_case(name)).map(|f| &f.1[..])
    }

    /// The members of a list, in lower case.
    pub fn list(&self, name: &str) -> Vec<String> {
        let members = self.values(name).flat_map(|value| value.split(|&byte| byte == b','));
        members.map(|m| String::from_utf8_lossy(m.trim_ascii()).to_ascii_lowercase()).collect()
    }

    pub fn lists(&self, name: &str, member: &str) -> bool {
        self.list(name).iter().any(|listed| listed == member)
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|field| !field.0.eq_ignore_ascii_case(name));
    }

    /// Leaves one field of this name, where the first was.
    pub fn set(&mut self, name: &str, value: impl Into<Vec<u8>>) {
        let at = self.0.iter().position(|field| field.0.eq_ignore_ascii_case(name));
        self.remove(name);
        self.0.insert(at.unwrap_or(self.0.len()), (name.to_owned(), value.into()));
    }

    /// Whether the sender, which speaks `version`, keeps the connection open after this message.
    pub fn keep_alive(&self, version: u8) -> bool {
        !self.lists("connection", "close")
            && (version > 0 || self.lists("connection", "keep-alive"))
    }

    pub fn after(&self, first_line: String) -> Vec<u8> {
        let mut bytes = first_line.into_bytes();
        for (name, value) in &self.0 {
            bytes.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
        bytes.extend(b"\r\n");
        bytes
    }
}

/// Reads until `parse` has enough. Cancelling it loses nothing.
pub async fn read<T>(reader: &mut Reader, parse: impl Fn(&[u8]) -> Parsed<T>) -> io::Result<T> {
    let too_large = || io::Error::new(io::ErrorKind::FileTooLarge, "the head is too large");
    loop {
        let ahead = reader.ahead();
        match parse(&ahead[..ahead.len().min(limits::HEAD_BYTES)]) {
            Ok(Some((length, parsed))) => {
                reader.take(length);
                return Ok(parsed);
            }
            Ok(None) if ahead.len() >= limits::HEAD_BYTES => return Err(too_large()),
            Ok(None) if reader.fill().await? => {}
            Ok(None) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err(httparse::Error::TooManyHeaders) => return Err(too_large()),
            Err(_) => return Err(malformed("it is not HTTP/1")),
        }
    }
}
