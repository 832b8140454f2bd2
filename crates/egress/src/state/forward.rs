//! Shows the granted ports of the host's loopback inside.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use stockade_fs::lock;
use stockade_policy::network::Network;

use super::SharedState;
use super::control::Listening;
use crate::layout::{SocketKind, SocketRole, ipv6_loopback};

#[derive(Default)]
pub struct ForwardedPorts(Mutex<BTreeMap<SocketAddr, Vec<Listening>>>);

impl ForwardedPorts {
    pub fn follow(&self, shared: &SharedState, rules: &Network) {
        let (mut open, wanted) = (lock(&self.0), rules.forwarded());
        if shared.placement.is_on_host || open.keys().eq(&wanted) {
            return;
        }
        if let Some(relay) = &shared.callbacks.relay {
            match (relay.forward)(&wanted) {
                Ok(()) => *open = wanted.into_iter().map(|at| (at, Vec::new())).collect(),
                Err(cause) => (shared.callbacks.warn)(format!("cannot allow ports: {cause}")),
            }
            return;
        }
        open.retain(|address, _| wanted.contains(address));
        let serve = |at| shared.control.serve(SocketRole::Direct, listen(shared, at)?);
        for &address in &wanted {
            if open.contains_key(&address) {
                continue;
            }
            match serve(address) {
                Ok(listening) => {
                    let ipv6 = ipv6_loopback(address).filter(|at| !wanted.contains(at));
                    let ipv6 = ipv6.and_then(|at| serve(at).ok());
                    open.insert(address, [listening].into_iter().chain(ipv6).collect());
                }
                Err(cause) => (shared.callbacks.warn)(format!(
                    "the host's {address} can't appear in the sandbox: {cause}"
                )),
            }
        }
    }
}

fn listen(shared: &SharedState, address: SocketAddr) -> io::Result<OwnedFd> {
    SocketKind::Listener(address).prepare(shared.tcp_socket_inside(address)?.into())
}
