//! The sandbox's address and routes.

use std::net::Ipv6Addr;

use super::netlink::{ACK, CREATE, REQUEST, attribute, message};
use super::{NetlinkRequest, SANDBOX_IP};

const NEW_ADDRESS: u16 = 20;
const NEW_ROUTE: u16 = 24;
const NEW_RULE: u16 = 32;
const DELETE_RULE: u16 = 33;
const IPV4: u8 = 2;
const IPV6: u8 = 10;
const LOOPBACK_INDEX: [u8; 4] = 1u32.to_ne_bytes();
const ADDRESS_LOCAL: u16 = 2;
const ROUTE_DESTINATION: u16 = 1;
const ROUTE_DEVICE: u16 = 4;
const ROUTE_SOURCE: u16 = 7;
const LOCAL_TABLE: u8 = 255;

pub(super) fn requests(is_offline: bool) -> Vec<NetlinkRequest> {
    // Without an address outside 127/8, `AI_ADDRCONFIG` look-ups find nothing.
    let fixed = [[IPV4, 32, 0, 0], LOOPBACK_INDEX].concat();
    let local = [attribute(ADDRESS_LOCAL, &SANDBOX_IP.octets())];
    let address = message(NEW_ADDRESS, REQUEST | ACK | CREATE, &fixed, &local);
    let route = local_route(IPV4, 0, attribute(ROUTE_SOURCE, &SANDBOX_IP.octets()));
    let mut requests = vec![
        NetlinkRequest { step: "give the sandbox an address", bytes: address, optional: false },
        NetlinkRequest { step: "route the sandbox's traffic", bytes: route, optional: false },
    ];
    let step = "keep the sandbox's datagrams on its own addresses";
    let rules = datagram_rules().into_iter().filter(|_| is_offline);
    requests.extend(rules.map(|bytes| NetlinkRequest { step, bytes, optional: true }));
    requests
}

/// Brings one IPv6 address to loopback.
pub fn ipv6_route(address: Ipv6Addr) -> Vec<u8> {
    local_route(IPV6, 128, attribute(ROUTE_DESTINATION, &address.octets()))
}

/// Keeps UDP off the default route, so that a sender is told at once that there is no network, and
/// doesn't wait for an answer. The kernel's own rule for the local table comes before any other, so
/// it is replaced by a later one.
fn datagram_rules() -> [Vec<u8>; 4] {
    let (look_up, unreachable) = (1, 7);
    let rule = |kind, (table, action), priority: u32, details: &[Vec<u8>]| {
        let fixed = [IPV4, 0, 0, 0, table, 0, 0, action, 0, 0, 0, 0];
        let attributes = [attribute(6, &priority.to_ne_bytes()), details.concat()];
        message(kind, REQUEST | ACK, &fixed, &attributes)
    };
    let (udp, no_default_route) = (attribute(22, &[17]), attribute(14, &0u32.to_ne_bytes()));
    [
        rule(NEW_RULE, (LOCAL_TABLE, look_up), 3, &[]),
        rule(NEW_RULE, (LOCAL_TABLE, look_up), 1, &[udp.clone(), no_default_route]),
        rule(NEW_RULE, (0, unreachable), 2, &[udp]),
        rule(DELETE_RULE, (LOCAL_TABLE, look_up), 0, &[]),
    ]
}

fn local_route(family: u8, prefix: u8, detail: Vec<u8>) -> Vec<u8> {
    let (by_boot, host_scope, local_type) = (3, 254, 2);
    let fixed = [family, prefix, 0, 0, LOCAL_TABLE, by_boot, host_scope, local_type, 0, 0, 0, 0];
    let attributes = [attribute(ROUTE_DEVICE, &LOOPBACK_INDEX), detail];
    message(NEW_ROUTE, REQUEST | ACK | CREATE, &fixed, &attributes)
}
