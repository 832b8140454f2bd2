//! Gives each name a fake IP address, and routes connections to its allowed ports to the proxy.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use stockade_fs::lock;
use stockade_policy::network::{Endpoint, Host};

use super::SharedState;
use super::control::Command;
use crate::layout::apply::send_request;
use crate::layout::{FAKE_IP_RANGE, SocketKind, SocketRole, redirect, routes};
use crate::{limits, sys};

/// Listeners of their own that addresses may get, where they can't be redirected.
const LISTENERS: usize = 512;

pub struct FakeIps {
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    names: HashMap<Ipv4Addr, Host>,
    addresses: HashMap<Host, Ipv4Addr>,
    last: u32,
    open: BTreeSet<SocketAddr>,
    listeners: usize,
    /// None on a kernel that won't redirect.
    netfilter: Option<OwnedFd>,
    installed: bool,
}

impl FakeIps {
    pub fn new(netfilter: Option<OwnedFd>) -> Self {
        Self { table: Mutex::new(Table { netfilter, ..Table::default() }) }
    }

    /// The fake IP of `host`, with its allowed ports open.
    pub fn address_for(&self, shared: &SharedState, host: &Host) -> Option<Ipv4Addr> {
        let mut table = lock(&self.table);
        let rules = shared.rules();
        let ports = rules.open_ports(host);
        // Refused names must leave room for those that are allowed.
        let room = if ports.is_empty() { limits::NAMES / 2 } else { limits::NAMES };
        let address = match table.addresses.get(host) {
            Some(&address) => address,
            None if table.names.len() >= room => return None,
            None => {
                // An address that is granted as itself can't be a fake IP.
                let is_free = |a: &Ipv4Addr| rules.open_ports(&IpAddr::V4(*a).into()).is_empty();
                let mut all =
                    (table.last + 1..1 << 16).map(|n| (FAKE_IP_RANGE.to_bits() + n).into());
                let address = all.find(is_free)?;
                table.last = address.to_bits() - FAKE_IP_RANGE.to_bits();
                table.names.insert(address, host.clone());
                table.addresses.insert(host.clone(), address);
                address
            }
        };
        for port in ports {
            self.open(&mut table, shared, (address, port).into());
        }
        Some(address)
    }

    /// Opens what the current rules allow, of the addresses that a client may know already. None is
    /// ever closed, since each connection is checked anyway.
    pub fn open_allowed(&self, shared: &SharedState) {
        let mut table = lock(&self.table);
        let rules = shared.rules();
        let mut wanted = Vec::new();
        for (address, port) in rules.open_addresses() {
            wanted.push((address.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), port).into());
        }
        for (&address, host) in &table.names {
            wanted.extend(rules.open_ports(host).iter().map(|&p| SocketAddr::from((address, p))));
        }
        wanted.into_iter().for_each(|address| self.open(&mut table, shared, address));
    }

    /// `endpoint`, with its name in place of a fake IP.
    pub fn to_name(&self, endpoint: Endpoint) -> Endpoint {
        let Some(IpAddr::V4(address)) = endpoint.host.address() else { return endpoint };
        let name = lock(&self.table).names.get(&address).cloned();
        Endpoint { host: name.unwrap_or(endpoint.host), port: endpoint.port }
    }

    /// If neither way works, the kernel refuses the client, and the proxy still serves it.
    fn open(&self, table: &mut Table, shared: &SharedState, address: SocketAddr) {
        if table.open.contains(&address) {
            return;
        }
        if table.redirect(address) {
            table.open.insert(address);
        } else if table.listeners < LISTENERS
            && !address.ip().is_unspecified()
            && let Ok(listener) = listen(shared, address)
        {
            shared.control.send(Command::Serve(SocketRole::Direct, listener));
            table.listeners += 1;
            table.open.insert(address);
        }
    }
}

pub fn is_fake(address: IpAddr) -> bool {
    matches!(address, IpAddr::V4(it) if it.to_bits() >> 16 == FAKE_IP_RANGE.to_bits() >> 16)
}

impl Table {
    /// The rules go in on first use: most clients use the proxy and never need them.
    fn redirect(&mut self, address: SocketAddr) -> bool {
        let (SocketAddr::V4(address), Some(socket)) = (address, &self.netfilter) else {
            return false;
        };
        if address.ip().is_loopback() {
            return false;
        }
        if !self.installed && !sys::send_netlink_batch(socket, &redirect::install()) {
            self.netfilter = None;
            return false;
        }
        self.installed = true;
        sys::send_netlink_batch(socket, &redirect::admit(address))
    }
}

/// A listener on the address itself. While it lasts, the command can't bind that port on every
/// address at once.
fn listen(shared: &SharedState, address: SocketAddr) -> io::Result<OwnedFd> {
    if let IpAddr::V6(address) = address.ip() {
        let routes = (shared.callbacks.socket_inside)(SocketKind::Routes.socket_args())?;
        // It fails if the route is there already, for another port.
        let _ = send_request(&routes.into(), &routes::ipv6_route(address));
    }
    let socket = socket2::Socket::from(shared.tcp_socket_inside(address)?);
    // IPv6 binds only to an interface's address, not to one that is merely routed here.
    sys::set_freebind(&socket)?;
    SocketKind::Listener(address).prepare(socket)
}
