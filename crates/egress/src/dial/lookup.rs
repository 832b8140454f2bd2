//! Resolves a name as the host's `files dns` would.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use ring::rand::{SystemRandom, generate};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::unspecified_for;
use crate::codec::dns::{A, AAAA, Query, Reply};
use crate::sys;

/// How long each server has, on each round.
const ROUNDS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(4)];

/// Empty if the name doesn't exist. `servers` replaces the host's.
pub async fn resolve(name: &str, servers: Option<&[SocketAddr]>) -> io::Result<Vec<IpAddr>> {
    if sys::CAN_USE_GETADDRINFO && servers.is_none() {
        return Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect());
    }
    let read =
        |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    let listed = in_hosts_file(&read("/etc/hosts"), name);
    if !listed.is_empty() {
        return Ok(listed);
    }
    let config = match servers {
        Some(servers) => Config { servers: servers.to_vec(), ..Config::parse("") },
        None => Config::parse(&read("/etc/resolv.conf")),
    };
    for name in config.candidates(name) {
        let addresses = match tokio::join!(config.ask(&name, A), config.ask(&name, AAAA)) {
            (Ok(v4), Ok(v6)) => [v4, v6].concat(),
            (Ok(some), Err(_)) | (Err(_), Ok(some)) if !some.is_empty() => some,
            (Err(error), _) | (_, Err(error)) => return Err(error),
        };
        if !addresses.is_empty() {
            return Ok(addresses);
        }
    }
    Ok(Vec::new())
}

fn in_hosts_file(text: &str, name: &str) -> Vec<IpAddr> {
    let entry = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address = words.next()?;
        words.any(|word| word.eq_ignore_ascii_case(name)).then(|| address.parse().ok())?
    };
    text.lines().filter_map(entry).collect()
}

/// What `resolv.conf` says.
struct Config {
    servers: Vec<SocketAddr>,
    search: Vec<String>,
    dots: usize,
}

impl Config {
    fn parse(text: &str) -> Self {
        let mut config = Self { servers: Vec::new(), search: Vec::new(), dots: 1 };
        for line in text.lines() {
            let mut words = line.split_whitespace();
            match words.next() {
                Some("nameserver") => {
                    let address = words.next().and_then(|word| word.parse().ok());
                    config.servers.extend(address.map(|address| SocketAddr::new(address, 53)));
                }
                Some("search" | "domain") => {
                    let domains = words.map(|word| word.trim_matches('.').to_owned());
                    config.search = domains.filter(|domain| !domain.is_empty()).collect();
                }
                Some("options") => {
                    let dots = words.find_map(|word| word.strip_prefix("ndots:")?.parse().ok());
                    config.dots = dots.unwrap_or(config.dots);
                }
                _ => {}
            }
        }
        if config.servers.is_empty() {
            config.servers.push((Ipv4Addr::LOCALHOST, 53).into());
        }
        config
    }

    /// Only a short name is searched for, so that a full one is never sent under another domain.
    fn candidates(&self, name: &str) -> Vec<String> {
        let dots = name.matches('.').count();
        let domains = self.search.iter().filter(|_| dots < self.dots);
        let mut names: Vec<_> = domains.map(|domain| format!("{name}.{domain}")).collect();
        names.retain(|name| name.len() <= 253);
        names.insert(if dots == 0 { names.len() } else { 0 }, name.to_owned());
        names
    }

    async fn ask(&self, name: &str, kind: u16) -> io::Result<Vec<IpAddr>> {
        let id = generate(&SystemRandom::new()).map_err(|_| io::Error::other("no randomness"))?;
        let query = Query::new(id.expose(), name, kind);
        for time_limit in ROUNDS {
            for &server in &self.servers {
                if let Ok(Ok(Reply::Addresses(found))) =
                    timeout(time_limit, ask(server, &query)).await
                {
                    return Ok(found);
                }
            }
        }
        Err(io::Error::other("no name server answered"))
    }
}

async fn ask(server: SocketAddr, query: &Query) -> io::Result<Reply> {
    let socket = UdpSocket::bind(unspecified_for(server.ip())).await?;
    socket.connect(server).await?;
    socket.send(query.bytes()).await?;
    let mut packet = vec![0; 1500];
    loop {
        let length = socket.recv(&mut packet).await?;
        match query.reply(&packet[..length]) {
            Some(Reply::Truncated) => break,
            Some(reply) => return Ok(reply),
            None => {}
        }
    }
    let mut stream = TcpStream::connect(server).await?;
    let length = (query.bytes().len() as u16).to_be_bytes();
    stream.write_all(&[&length, query.bytes()].concat()).await?;
    packet.resize(stream.read_u16().await?.into(), 0);
    stream.read_exact(&mut packet).await?;
    Ok(query.reply(&packet).unwrap_or(Reply::Failed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_file_is_read_without_its_comments() {
        let text = "10.0.0.1 a.test B.test # c.test\n#10.0.0.2 b.test\n::2 b.test\nbad b.test";
        assert_eq!(in_hosts_file(text, "b.test").len(), 2);
        assert!(in_hosts_file(text, "c.test").is_empty());
    }

    #[test]
    fn only_short_names_are_searched_for() {
        let config = Config::parse("nameserver ::1\nsearch corp.test .\noptions rotate ndots:2");
        assert_eq!(config.candidates("db"), ["db.corp.test", "db"]);
        assert_eq!(config.candidates("db.eu"), ["db.eu", "db.eu.corp.test"]);
        assert_eq!(config.candidates("a.b.test"), ["a.b.test"]);
    }
}
