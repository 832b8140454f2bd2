//! Gives names addresses inside, and lets connections to those addresses through to us.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use stockade_policy::network::{Endpoint, Host};

use crate::bounds;
use crate::gate::{Gate, lock};
use crate::layout::{Kind, NAMES, ipv6_twin, redirect};
use crate::service::{Door, Remote};

/// Listeners of their own that addresses may get, where they can't be redirected.
const LISTENERS: usize = 512;

pub struct Doors {
    state: Mutex<State>,
    service: Remote,
}

#[derive(Default)]
struct State {
    names: HashMap<Ipv4Addr, Host>,
    addresses: HashMap<Host, Ipv4Addr>,
    last: u32,
    open: BTreeSet<SocketAddr>,
    listeners: usize,
    /// None on a kernel that won't redirect.
    netfilter: Option<OwnedFd>,
    installed: bool,
}

impl Doors {
    /// `open` has listeners already.
    pub fn new(netfilter: Option<OwnedFd>, open: BTreeSet<SocketAddr>, service: Remote) -> Self {
        Self { state: Mutex::new(State { netfilter, open, ..State::default() }), service }
    }

    /// The address that stands for `host`, with its allowed ports open.
    pub fn address_for(&self, gate: &Gate, host: &Host) -> Option<Ipv4Addr> {
        let mut state = lock(&self.state);
        let rules = gate.rules();
        let address = match state.addresses.get(host) {
            Some(&address) => address,
            None if state.names.len() >= bounds::NAMES => return None,
            None => {
                // An address that is granted as itself can't stand for a name.
                let is_free = |a: &Ipv4Addr| rules.open_ports(&IpAddr::V4(*a).into()).is_empty();
                let mut all = (state.last + 1..1 << 16).map(|n| (NAMES.to_bits() + n).into());
                let address = all.find(is_free)?;
                state.last = address.to_bits() - NAMES.to_bits();
                state.names.insert(address, host.clone());
                state.addresses.insert(host.clone(), address);
                address
            }
        };
        for port in rules.open_ports(host) {
            self.open(&mut state, gate, (address, port).into());
        }
        Some(address)
    }

    /// Opens what the current rules allow, of the addresses that a client may know already. None is
    /// ever shut, since each connection is judged anyway.
    pub fn follow(&self, gate: &Gate) {
        let mut state = lock(&self.state);
        let rules = gate.rules();
        let mut wanted = Vec::new();
        for address in rules.forwarded().difference(&state.open) {
            wanted.extend([*address].into_iter().chain(ipv6_twin(*address)));
        }
        for (address, port) in rules.open_addresses() {
            wanted.push((address.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), port).into());
        }
        for (&address, host) in &state.names {
            wanted.extend(rules.open_ports(host).iter().map(|&p| SocketAddr::from((address, p))));
        }
        wanted.into_iter().for_each(|address| self.open(&mut state, gate, address));
    }

    /// `endpoint`, with the name in place of an address that stands for one.
    pub fn by_name(&self, endpoint: Endpoint) -> Endpoint {
        let Some(IpAddr::V4(address)) = endpoint.host.address() else { return endpoint };
        let name = lock(&self.state).names.get(&address).cloned();
        Endpoint { host: name.unwrap_or(endpoint.host), port: endpoint.port }
    }

    /// If neither way works, the kernel refuses the client, and the proxy still serves it.
    fn open(&self, state: &mut State, gate: &Gate, address: SocketAddr) {
        if state.open.contains(&address) {
            return;
        }
        if state.redirect(address) {
            state.open.insert(address);
        } else if state.listeners < LISTENERS
            && !address.ip().is_unspecified()
            && let Ok(listener) = listen(gate, address)
        {
            self.service.serve(Door::Direct, listener);
            state.listeners += 1;
            state.open.insert(address);
        }
    }
}

impl State {
    /// The rules go in on first use: most clients use the proxy and never need them.
    fn redirect(&mut self, address: SocketAddr) -> bool {
        let (SocketAddr::V4(address), Some(socket)) = (address, &self.netfilter) else {
            return false;
        };
        if address.ip().is_loopback() {
            return false;
        }
        if !self.installed && !submit(socket, &redirect::install()) {
            self.netfilter = None;
            return false;
        }
        self.installed = true;
        submit(socket, &redirect::admit(address))
    }
}

/// The kernel carries a batch out during the call, so any error is waiting when it returns.
#[cfg(target_os = "linux")]
fn submit(socket: &OwnedFd, batch: &[u8]) -> bool {
    use rustix::net::{RecvFlags, SendFlags, netlink::SocketAddrNetlink, recv, sendto};
    let mut done = sendto(socket, batch, SendFlags::empty(), &SocketAddrNetlink::new(0, 0)).is_ok();
    while recv(socket, &mut [0; 64], RecvFlags::DONTWAIT).is_ok() {
        done = false;
    }
    done
}

#[cfg(not(target_os = "linux"))]
fn submit(_: &OwnedFd, _: &[u8]) -> bool {
    false
}

/// A listener on the address itself. While it lasts, the command can't bind that port on every
/// address at once.
fn listen(gate: &Gate, address: SocketAddr) -> io::Result<OwnedFd> {
    let socket =
        socket2::Socket::from((gate.hooks.socket_inside)(Kind::Listener(address).shape())?);
    // IPv6 binds only to an interface's address, not to one that is merely routed here.
    #[cfg(target_os = "linux")]
    socket.set_freebind_v4(true)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    Ok(socket.into())
}
