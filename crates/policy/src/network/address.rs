//! Tells public addresses from those that lead to this machine or its networks.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Where an address leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressClass {
    /// The internet.
    Public,
    /// This machine. The unspecified address counts, since connecting to it reaches loopback.
    Loopback,
    /// A private network.
    Private,
    /// The local link, where clouds keep their metadata services.
    LinkLocal,
    /// A carrier's or an overlay's shared space.
    CarrierGradeNat,
    /// A group of hosts.
    Multicast,
    /// Set aside for another use.
    Reserved,
}

use AddressClass::*;

/// The ranges for documentation are left out: they name no local network.
const V4: &[([u8; 4], u32, AddressClass)] = &[
    ([0, 0, 0, 0], 8, Loopback),
    ([10, 0, 0, 0], 8, Private),
    ([100, 64, 0, 0], 10, CarrierGradeNat),
    ([127, 0, 0, 0], 8, Loopback),
    ([168, 63, 129, 16], 32, LinkLocal), // Azure's host agent, on a public-looking address.
    ([169, 254, 0, 0], 16, LinkLocal),
    ([172, 16, 0, 0], 12, Private),
    ([192, 0, 0, 0], 24, Reserved),
    ([192, 88, 99, 0], 24, Reserved),
    ([192, 168, 0, 0], 16, Private),
    ([198, 18, 0, 0], 15, Reserved),
    ([224, 0, 0, 0], 4, Multicast),
    ([240, 0, 0, 0], 4, Reserved),
];

impl AddressClass {
    /// Classifies an address. One that embeds an IPv4 address is no more public than that is.
    pub fn of(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => of_v4(address),
            IpAddr::V6(address) => of_v6(address),
        }
    }
}

fn of_v4(address: Ipv4Addr) -> AddressClass {
    let holds = |start, bits| (u32::from_be_bytes(start) ^ address.to_bits()) >> (32 - bits) == 0;
    V4.iter().find(|&&(start, bits, _)| holds(start, bits)).map_or(Public, |range| range.2)
}

fn of_v6(address: Ipv6Addr) -> AddressClass {
    if let Some(class) = embedded(address).map(of_v4).find(|&class| class != Public) {
        return class;
    }
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => Public,
        [0x2001, ..0x200, ..] => Reserved, // Teredo and other protocol assignments.
        [0x2000..0x4000, ..] => Public,
        [0xfc00..0xfe00 | 0xfec0..0xff00, ..] => Private,
        [0xfe80..0xfec0, ..] => LinkLocal,
        [0xff00..=0xffff, ..] => Multicast,
        _ => Reserved,
    }
}

/// The IPv4 addresses that translators or tunnels would deliver this address's packets to.
pub(super) fn embedded(address: Ipv6Addr) -> impl Iterator<Item = Ipv4Addr> {
    let join = |high, low| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low));
    let by_prefix = match address.segments() {
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low] // Compatible and mapped.
        | [0, 0, 0, 0, 0xffff, 0, high, low] // Translated.
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low] // NAT64.
        | [0x2002, high, low, ..] // 6to4.
        => Some(join(high, low)),
        _ => None,
    };
    // ISATAP goes under any prefix, that of 6to4 included.
    let by_suffix = match address.segments() {
        [.., 0 | 0x200, 0x5efe, high, low] => Some(join(high, low)),
        _ => None,
    };
    by_prefix.into_iter().chain(by_suffix)
}

impl fmt::Display for AddressClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Public => "public",
            Loopback => "loopback",
            Private => "private",
            LinkLocal => "link-local",
            CarrierGradeNat => "carrier-grade NAT",
            Multicast => "multicast",
            Reserved => "reserved",
        })
    }
}
