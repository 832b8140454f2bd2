//! The nftables rules that bring admitted connections to one listener.
//!
//! They use NAT, as container engines do: tproxy would take the port from the command while a
//! connection lasts, and recent kernels don't let a user namespace edit packets directly.
//!
//! They confine nothing: each connection is checked when it is accepted.

use std::net::{Ipv4Addr, SocketAddrV4};

use super::netlink::{APPEND, CREATE, REQUEST, attribute, message, nested};
use super::{REDIRECTED_PORT, SANDBOX_IP};

const SUBSYSTEM: u16 = 10;
const NEW_TABLE: u16 = 0;
const NEW_CHAIN: u16 = 3;
const NEW_RULE: u16 = 6;
const NEW_SET: u16 = 9;
const NEW_ELEMENTS: u16 = 12;
/// The table, its chain and its set all have this name.
const NAME: &[u8] = b"stockade\0";

/// Two adjacent 32-bit registers, which together form a key of the set.
const FIRST: u32 = 8;
const SECOND: u32 = 9;

/// Bytes of the IP or TCP header.
#[derive(Clone, Copy)]
struct Field {
    in_tcp: bool,
    offset: u32,
    length: u32,
}

const PROTOCOL: Field = Field { in_tcp: false, offset: 9, length: 1 };
const SOURCE: Field = Field { in_tcp: false, offset: 12, length: 4 };
const DESTINATION: Field = Field { in_tcp: false, offset: 16, length: 4 };
const DESTINATION_PORT: Field = Field { in_tcp: true, offset: 2, length: 2 };

/// The batch that installs the rules, with nothing admitted.
pub fn install() -> Vec<u8> {
    let (output_hook, key_bytes) = (3, 8);
    let hook = nested(4, &[number(1, output_hook), number(2, 0)]);
    let rule = |expressions: Vec<Vec<u8>>| {
        request(NEW_RULE, &[attribute(2, NAME), nested(4, &expressions)])
    };
    batch(&[
        request(NEW_TABLE, &[]),
        request(NEW_CHAIN, &[attribute(3, NAME), hook, attribute(7, b"nat\0")]),
        request(NEW_SET, &[attribute(2, NAME), number(5, key_bytes), number(10, 1)]),
        rule(redirect(load(DESTINATION, FIRST))),
        rule(redirect(constant(&Ipv4Addr::UNSPECIFIED.octets(), FIRST))),
    ])
}

/// The batch that admits connections to `address`, where 0.0.0.0 stands for any.
pub fn admit(address: SocketAddrV4) -> Vec<u8> {
    let key = [&address.ip().octets()[..], &address.port().to_be_bytes(), &[0; 2]].concat();
    let elements = nested(3, &[nested(1, &[data(1, &key)])]);
    batch(&[request(NEW_ELEMENTS, &[attribute(2, NAME), elements])])
}

fn redirect(load_address: Vec<u8>) -> Vec<Vec<u8>> {
    vec![
        test(PROTOCOL, true, &[6]),
        test(SOURCE, true, &SANDBOX_IP.octets()),
        test(DESTINATION, false, &SANDBOX_IP.octets()),
        load_address,
        load(DESTINATION_PORT, SECOND),
        expression(b"lookup\0", &[attribute(1, NAME), number(2, FIRST)]),
        constant(&REDIRECTED_PORT.to_be_bytes(), FIRST),
        expression(b"redir\0", &[number(1, FIRST)]),
    ]
}

// Attribute numbers below are those of `linux/netfilter/nf_tables.h`.

fn test(field: Field, equal: bool, value: &[u8]) -> Vec<u8> {
    let compare = [number(1, FIRST), number(2, u32::from(!equal)), data(3, value)];
    [load(field, FIRST), expression(b"cmp\0", &compare)].concat()
}

fn load(Field { in_tcp, offset, length }: Field, register: u32) -> Vec<u8> {
    let place = [number(2, 1 + u32::from(in_tcp)), number(3, offset), number(4, length)];
    expression(b"payload\0", &[place.concat(), number(1, register)])
}

fn constant(value: &[u8], register: u32) -> Vec<u8> {
    expression(b"immediate\0", &[number(1, register), data(2, value)])
}

fn expression(name: &[u8], attributes: &[Vec<u8>]) -> Vec<u8> {
    nested(1, &[attribute(1, name), nested(2, attributes)])
}

fn data(kind: u16, value: &[u8]) -> Vec<u8> {
    nested(kind, &[attribute(1, value)])
}

fn number(kind: u16, value: u32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}

/// A request about the table, in the IPv4 family.
fn request(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    let attributes = [attribute(1, NAME), attributes.concat()];
    message(SUBSYSTEM << 8 | kind, REQUEST | CREATE | APPEND, &[2, 0, 0, 0], &attributes)
}

/// The kernel applies all of a batch or none, and answers only with errors.
fn batch(requests: &[Vec<u8>]) -> Vec<u8> {
    let edge = |kind| message(kind, REQUEST, &[[0, 0], SUBSYSTEM.to_be_bytes()].concat(), &[]);
    [edge(16), requests.concat(), edge(17)].concat()
}
