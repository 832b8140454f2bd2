//! Shows the commands' own rows of the socket tables in `/proc`, which `lsof` and `ss` read, and
//! of those that `ipcs` reads.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr, SocketAddrV4};
use std::path::Path;

use stockade_fs::children;

use super::Basic;
use crate::linux::basic::system_v::Kind;
use crate::linux::broker::process_of;

/// Each table, and the column that has a socket's inode.
const TABLES: &[(&str, usize)] =
    &[("net/tcp", 9), ("net/tcp6", 9), ("net/udp", 9), ("net/udp6", 9), ("net/unix", 6)];

fn sockets_of(process: &Path) -> impl Iterator<Item = String> + use<> {
    children(&process.join("fd")).into_iter().filter_map(|link| {
        let target = link.read_link().ok()?;
        Some(target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.into())
    })
}

/// The tables write an address as 32-bit words in the machine's order, and then the port.
fn parse(text: &str) -> Option<SocketAddr> {
    let (ip, port) = text.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(ip.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..ip.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(four) => IpAddr::from(four),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((ip, u16::from_str_radix(port, 16).ok()?).into())
}

fn print(address: SocketAddr) -> String {
    let bytes = match address.ip() {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let words = bytes.as_chunks().0.iter().map(|&it| format!("{:08X}", u32::from_ne_bytes(it)));
    format!("{}:{:04X}", String::from_iter(words), address.port())
}

/// The address of the UDP socket with this inode, and its peer's.
pub fn udp_ends(inode: u64) -> Option<(SocketAddrV4, Option<SocketAddrV4>)> {
    let address = |text: &str| parse(text).map(super::datagrams::as_ipv4);
    ["/proc/net/udp", "/proc/net/udp6"].into_iter().find_map(|path| {
        let table = std::fs::read_to_string(path).ok()?;
        let mut rows = table.lines().map(|row| Vec::from_iter(row.split_whitespace()));
        let row = rows.find(|row| row.get(9).is_some_and(|it| it.parse() == Ok(inode)))?;
        Some((address(row[1])?, address(row[2]).filter(|peer| peer.port() != 0)))
    })
}

impl Basic {
    /// `None` unless `path` is such a table of one of the command's processes.
    pub(super) fn own_rows(&self, path: &Path) -> Option<Vec<u8>> {
        if let Some(kind) = Kind::of_table(path).filter(|_| self.level.has_proc) {
            return Some(self.level.shared.claims.own_table(kind).unwrap_or_default().into());
        }
        let process = process_of(path)?;
        let (name, column) = TABLES.iter().find(|(name, _)| path.ends_with(name))?;
        (self.level.has_proc && self.descends_from_init(process)).then_some(())?;
        let is_own = |pid| self.descends_from_init(pid) || self.is_peer(pid);
        let all = children(Path::new("/proc")).into_iter();
        let own = all.filter(|it| process_of(it).is_some_and(is_own));
        let inodes = HashSet::<_>::from_iter(own.flat_map(|it| sockets_of(&it)));
        let is_shown = |(index, row): &(usize, &[u8])| {
            let row = String::from_utf8_lossy(row);
            *index == 0 || row.split_whitespace().nth(*column).is_some_and(|it| inodes.contains(it))
        };
        let table = std::fs::read(path).ok()?;
        let rows = table.split_inclusive(|byte| *byte == b'\n').enumerate().filter(is_shown);
        let own = Vec::from_iter(rows.flat_map(|(_, row)| row).copied());
        let loopback = self.level.shared.loopback.as_ref().filter(|_| !name.ends_with("unix"));
        let Some(loopback) = loopback else { return Some(own) };
        let shown = |word: &str| {
            let shown = parse(word).and_then(|it| loopback.shown(it, || name.contains("udp")));
            shown.map_or(word.into(), print)
        };
        Some(Vec::from_iter(String::from_utf8_lossy(&own).split(' ').map(shown)).join(" ").into())
    }
}
