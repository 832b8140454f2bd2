//! The sandbox's address and routes.

use std::net::IpAddr;

use stockade_policy::network::Network;

use super::netlink::{ACK, CREATE, REQUEST, attribute, message};
use super::{NetlinkRequest, SANDBOX_IP};

const NEW_ADDRESS: u16 = 20;
const NEW_ROUTE: u16 = 24;
const IPV4: u8 = 2;
const IPV6: u8 = 10;
const LOOPBACK_INDEX: [u8; 4] = 1u32.to_ne_bytes();
const ADDRESS_LOCAL: u16 = 2;
const ROUTE_DESTINATION: u16 = 1;
const ROUTE_DEVICE: u16 = 4;
const ROUTE_SOURCE: u16 = 7;

pub(super) fn requests(rules: &Network) -> Vec<NetlinkRequest> {
    // Without an address outside 127/8, `AI_ADDRCONFIG` look-ups find nothing.
    let fixed = [[IPV4, 32, 0, 0], LOOPBACK_INDEX].concat();
    let local = [attribute(ADDRESS_LOCAL, &SANDBOX_IP.octets())];
    let address = message(NEW_ADDRESS, REQUEST | ACK | CREATE, &fixed, &local);
    let route = local_route(IPV4, 0, attribute(ROUTE_SOURCE, &SANDBOX_IP.octets()));
    let mut requests = vec![
        NetlinkRequest { step: "give the sandbox an address", bytes: address, optional: false },
        NetlinkRequest { step: "route the sandbox's traffic", bytes: route, optional: false },
    ];
    for (address, _) in rules.open_addresses() {
        if let Some(IpAddr::V6(address)) = address {
            let bytes = local_route(IPV6, 128, attribute(ROUTE_DESTINATION, &address.octets()));
            requests.push(NetlinkRequest { step: "route an IPv6 address", bytes, optional: true });
        }
    }
    requests
}

fn local_route(family: u8, prefix: u8, detail: Vec<u8>) -> Vec<u8> {
    let (local_table, by_boot, host_scope, local_type) = (255, 3, 254, 2);
    let fixed = [family, prefix, 0, 0, local_table, by_boot, host_scope, local_type, 0, 0, 0, 0];
    let attributes = [attribute(ROUTE_DEVICE, &LOOPBACK_INDEX), detail];
    message(NEW_ROUTE, REQUEST | ACK | CREATE, &fixed, &attributes)
}
