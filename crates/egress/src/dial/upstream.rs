//! The host's own proxy. Neither its address nor its credentials appear in what a client is told.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use stockade_policy::network::{Endpoint, Host};

use super::{Dialer, happy_eyeballs};
use crate::Error;
use crate::codec::http::Response;
use crate::stream::Stream;
use crate::tls::HTTP_1;

#[derive(Default)]
pub struct UpstreamConfig {
    http: Option<UpstreamProxy>,
    https: Option<UpstreamProxy>,
    all: Option<UpstreamProxy>,
    exceptions: Vec<String>,
}

pub struct UpstreamProxy {
    protocol: Protocol,
    endpoint: Endpoint,
    login: Option<(Vec<u8>, Vec<u8>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Protocol {
    Http,
    Https,
    Socks,
}

impl UpstreamConfig {
    pub fn new(variables: &BTreeMap<String, String>) -> Result<Self, Error> {
        let find = |name: &str| {
            let spellings = [name.to_owned(), name.to_ascii_uppercase()];
            spellings
                .iter()
                .find_map(|name| variables.get_key_value(name).filter(|v| !v.1.is_empty()))
        };
        let proxy = |name| {
            let Some((name, url)) = find(name) else { return Ok(None) };
            UpstreamProxy::parse(url).map(Some).ok_or(Error::Invalid(format!(
                "cannot use ${name}: write http://[USER:PASSWORD@]HOST[:PORT] (or https, or \
                 socks5), or unset it"
            )))
        };
        let exceptions = find("no_proxy").map_or("", |found| found.1).split([',', ' ']);
        Ok(Self {
            http: proxy("http_proxy")?,
            https: proxy("https_proxy")?,
            all: proxy("all_proxy")?,
            exceptions: exceptions.filter(|entry| !entry.is_empty()).map(String::from).collect(),
        })
    }

    pub fn for_plain_http(&self, target: &Endpoint) -> Option<&UpstreamProxy> {
        self.http.as_ref().or(self.all.as_ref()).filter(|_| !self.excepts(target))
    }

    /// A tunnel's protocol is unknown, so any proxy that the host has is better than none.
    pub fn for_tunnel(&self, target: &Endpoint) -> Option<&UpstreamProxy> {
        let in_order = match target.port {
            80 => [&self.http, &self.all, &None],
            443 => [&self.https, &self.all, &None],
            _ => [&self.all, &self.https, &self.http],
        };
        in_order.into_iter().flatten().next().filter(|_| !self.excepts(target))
    }

    fn excepts(&self, target: &Endpoint) -> bool {
        target.host.is_localhost() || self.exceptions.iter().any(|entry| matches(entry, target))
    }
}

/// An entry of NO_PROXY is `*`, a range, or a host with its subdomains and perhaps a port.
fn matches(entry: &str, target: &Endpoint) -> bool {
    if let Some((start, bits)) = entry.split_once('/') {
        return match (start.parse(), target.host.address(), bits.parse::<u32>()) {
            (Ok(IpAddr::V4(start)), Some(IpAddr::V4(address)), Ok(bits)) => {
                (start.to_bits() ^ address.to_bits()).leading_zeros() >= bits
            }
            (Ok(IpAddr::V6(start)), Some(IpAddr::V6(address)), Ok(bits)) => {
                (start.to_bits() ^ address.to_bits()).leading_zeros() >= bits
            }
            _ => false,
        };
    }
    let covers = |host: &Host| {
        *host == target.host || host.name().is_some_and(|name| target.host.is_under(name))
    };
    let listed = Endpoint::parse(entry.trim_start_matches(['*', '.']), target.port);
    entry == "*" || listed.is_ok_and(|listed| listed.port == target.port && covers(&listed.host))
}

impl UpstreamProxy {
    fn parse(text: &str) -> Option<Self> {
        let text = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        let url = url::Url::parse(&text).ok()?;
        let protocol = match url.scheme() {
            "http" => Protocol::Http,
            "https" => Protocol::Https,
            "socks" | "socks5" | "socks5h" => Protocol::Socks,
            _ => return None,
        };
        let port = url.port_or_known_default().unwrap_or(1080);
        let endpoint = Endpoint { host: url.host_str()?.parse().ok()?, port };
        let decode = |text| percent_decode_str(text).collect();
        let login = (url.username(), url.password().unwrap_or_default());
        let login = (login != ("", "")).then(|| (decode(login.0), decode(login.1)));
        Some(Self { protocol, endpoint, login })
    }

    /// Whether requests for plain HTTP go to it as they are, with no tunnel.
    pub fn takes_requests(&self) -> bool {
        self.protocol != Protocol::Socks
    }

    /// What follows `Basic` in `Proxy-Authorization`.
    pub fn token(&self) -> Option<String> {
        let (user, password) = self.login.as_ref()?;
        Some(BASE64_STANDARD.encode([user, &b":"[..], password].concat()))
    }

    /// Connects to the proxy, and with `tunnel`, on to `target`.
    pub async fn open(
        &self,
        dialer: &Dialer,
        target: &Endpoint,
        tunnel: bool,
    ) -> io::Result<Stream> {
        let reached = async {
            let addresses = dialer.resolver.resolve(&self.endpoint.host, None).await?;
            let stream = happy_eyeballs(&addresses, self.endpoint.port).await?;
            let stream = Stream::tcp(stream, dialer.traffic.open(target));
            let Protocol::Https = self.protocol else { return Ok(stream) };
            let secured = dialer.trust.connect(stream, &self.endpoint.host, vec![HTTP_1.into()]);
            secured.await.map(|(stream, _)| stream)
        };
        let mut stream = reached.await.map_err(|error| {
            io::Error::other(format!("the host's proxy can't be reached: {}", error.kind()))
        })?;
        match self.protocol {
            Protocol::Socks => self.socks_handshake(&mut stream, target).await?,
            _ if tunnel => self.http_handshake(&mut stream, target).await?,
            _ => {}
        }
        Ok(stream)
    }

    async fn http_handshake(&self, stream: &mut Stream, target: &Endpoint) -> io::Result<()> {
        let login = self.token().map(|token| format!("Proxy-Authorization: Basic {token}\r\n"));
        let login = login.unwrap_or_default();
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n");
        stream.writer.send(request.as_bytes()).await?;
        loop {
            match Response::read(&mut stream.reader).await?.status {
                100..200 => {}
                200..300 => return Ok(()),
                status => {
                    return Err(io::Error::other(format!("the host's proxy answered {status}")));
                }
            }
        }
    }

    /// RFC 1928, with RFC 1929 for the login.
    async fn socks_handshake(&self, stream: &mut Stream, target: &Endpoint) -> io::Result<()> {
        let Stream { reader, writer } = stream;
        let refused = || io::Error::other("the host's proxy refused");
        let counted = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
        writer.send(if self.login.is_some() { &[5, 2, 0, 2] } else { &[5, 1, 0] }).await?;
        match (reader.exactly(2).await?[1], &self.login) {
            (0, _) => {}
            (2, Some((user, password))) => {
                writer.send(&[vec![1], counted(user), counted(password)].concat()).await?;
                (reader.exactly(2).await?[1] == 0).then_some(()).ok_or_else(refused)?;
            }
            _ => return Err(refused()),
        }
        let host = match target.host.address() {
            Some(IpAddr::V4(address)) => [&[1], &address.octets()[..]].concat(),
            Some(IpAddr::V6(address)) => [&[4], &address.octets()[..]].concat(),
            None => [vec![3], counted(target.host.to_string().as_bytes())].concat(),
        };
        writer.send(&[&[5, 1, 0], &host[..], &target.port.to_be_bytes()].concat()).await?;
        let rest = match reader.exactly(5).await?[..] {
            [5, 0, _, 1, _] => 3,
            [5, 0, _, 4, _] => 15,
            [5, 0, _, 3, length] => length.into(),
            _ => return Err(refused()),
        };
        reader.exactly(rest + 2).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_curl_reads_it() {
        for (entry, covered, other) in [
            (".a.test", "x.a.test", "xa.test"),
            ("A.test", "a.test", "a.test.b"),
            ("*.a.test:81", "x.a.test:81", "x.a.test:82"),
            ("10.0.0.0/8", "10.9.9.9", "11.0.0.0"),
            ("fd00::/8", "[fd12::1]", "[fe00::1]"),
        ] {
            assert!(matches(entry, &covered.parse().unwrap()), "{entry}");
            assert!(!matches(entry, &other.parse().unwrap()), "{entry}");
        }
    }
}
