//! Resolves a name as the host's `files dns` would.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use resolv_conf::{Config, ScopedIp};
use ring::rand::{SystemRandom, generate};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::unspecified_for;
use crate::codec::dns::{Query, Reply, Rtype};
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
    let text = if servers.is_some() { String::new() } else { read("/etc/resolv.conf") };
    // Like the C library, it skips the lines that it can't use.
    let (mut config, _) = Config::parse_with_errors(text.as_bytes());
    config.nameservers.retain(|ip| !matches!(ip, ScopedIp::V6(_, Some(_scope))));
    let listed = config.get_nameservers_or_local();
    let address = |ip: &ScopedIp| SocketAddr::new(ip.into(), 53);
    let servers = servers.map_or_else(|| listed.iter().map(address).collect(), Vec::from);
    for name in candidates(&config, name) {
        let ask = |kind| ask_each(&servers, &name, kind);
        let addresses = match tokio::join!(ask(Rtype::A), ask(Rtype::AAAA)) {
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

/// Only a short name is searched for, so that a full one is never sent under another domain.
fn candidates(config: &Config, name: &str) -> Vec<String> {
    let dots = name.matches('.').count();
    let domains = config.get_last_search_or_domain().map(|domain| domain.trim_matches('.'));
    let domains = domains.filter(|domain| !domain.is_empty() && dots < config.ndots as usize);
    let mut names: Vec<_> = domains.map(|domain| format!("{name}.{domain}")).collect();
    names.retain(|name| name.len() <= 253);
    names.insert(if dots == 0 { names.len() } else { 0 }, name.to_owned());
    names
}

async fn ask_each(servers: &[SocketAddr], name: &str, kind: Rtype) -> io::Result<Vec<IpAddr>> {
    let id = generate(&SystemRandom::new()).map_err(|_| io::Error::other("no randomness"))?;
    let query = Query::new(u16::from_ne_bytes(id.expose()), name, kind);
    let query = query.ok_or_else(|| io::Error::other("a search domain is malformed"))?;
    for limit in ROUNDS {
        for &server in servers {
            if let Ok(Ok(Reply::Addresses(found))) = timeout(limit, ask(server, &query)).await {
                return Ok(found);
            }
        }
    }
    Err(io::Error::other("no name server answered"))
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
        let config = Config::parse("search corp.test .\noptions rotate ndots:2").unwrap();
        assert_eq!(candidates(&config, "db"), ["db.corp.test", "db"]);
        assert_eq!(candidates(&config, "db.eu"), ["db.eu", "db.eu.corp.test"]);
        assert_eq!(candidates(&config, "a.b.test"), ["a.b.test"]);
    }
}
