//! The little of DNS's wire format (RFC 1035) that a stub needs, as a server and as a client.

use std::net::{IpAddr, Ipv4Addr};

pub const A: u16 = 1;
pub const AAAA: u16 = 28;
const HEADER: usize = 12;
const INTERNET: [u8; 2] = [0, 1];
const ANY_CLASS: [u8; 2] = [0, 255];
const IS_RESPONSE: u8 = 0x80;
const TRUNCATED: u8 = 0x02;
const RECURSE: u8 = 0x01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Found = 0,
    TryAgain = 2,
    NoSuchName = 3,
}

/// A query with one question.
pub struct Query {
    pub name: String,
    /// Zero in any class but the Internet's, where the same number means something else.
    pub kind: u16,
    /// The header and the question.
    bytes: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    /// Empty if the name has no address of the kind, or doesn't exist.
    Addresses(Vec<IpAddr>),
    Truncated,
    Failed,
}

impl Query {
    pub fn new(id: [u8; 2], name: &str, kind: u16) -> Self {
        let mut bytes = vec![id[0], id[1], RECURSE, 0, 0, 1, 0, 0, 0, 0, 0, 0];
        for label in name.split('.').chain([""]) {
            bytes.push(label.len() as u8);
            bytes.extend(label.as_bytes());
        }
        bytes.extend([kind.to_be_bytes(), INTERNET].concat());
        Self { name: name.to_owned(), kind, bytes }
    }

    pub fn parse(packet: &[u8]) -> Option<Self> {
        let (header, mut rest) = packet.split_at_checked(HEADER)?;
        if header[2] & 0xf8 != 0 || header[4..6] != [0, 1] {
            return None;
        }
        let mut labels = Vec::new();
        while let length @ 1.. = take(&mut rest, 1)?[0] {
            let label = take(&mut rest, length.into()).filter(|_| length < 64)?;
            // A dot inside a label must not pass for a separator.
            labels.push(String::from_utf8_lossy(label).replace('.', "?"));
        }
        let kind = number(&mut rest)?;
        let kind =
            if [&INTERNET[..], &ANY_CLASS].contains(&take(&mut rest, 2)?) { kind } else { 0 };
        let bytes = packet[..packet.len() - rest.len()].to_vec();
        Some(Self { name: labels.join("."), kind, bytes })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn answer(&self, code: Code, address: Option<Ipv4Addr>) -> Vec<u8> {
        let address = address.filter(|_| self.kind == A);
        let mut bytes = self.bytes.clone();
        let (flags, recursion_available) = (IS_RESPONSE | bytes[2] & RECURSE, 0x80);
        bytes[2..4].copy_from_slice(&[flags, recursion_available | code as u8]);
        bytes[6..HEADER].copy_from_slice(&[0, address.is_some().into(), 0, 0, 0, 0]);
        if let Some(address) = address {
            let (same_name, seconds) = ([0xc0, HEADER as u8], 60u32.to_be_bytes());
            bytes.extend([&same_name[..], &A.to_be_bytes(), &INTERNET, &seconds, &[0, 4]].concat());
            bytes.extend(address.octets());
        }
        bytes
    }

    /// None if `packet` isn't a well-formed reply to this query.
    pub fn reply(&self, packet: &[u8]) -> Option<Reply> {
        let (echo, mut rest) = packet.split_at_checked(self.bytes.len())?;
        let same = echo[..2] == self.bytes[..2]
            && echo[4..6] == self.bytes[4..6]
            && echo[HEADER..].eq_ignore_ascii_case(&self.bytes[HEADER..]);
        if !same || echo[2] & IS_RESPONSE == 0 {
            return None;
        } else if echo[2] & TRUNCATED != 0 {
            return Some(Reply::Truncated);
        } else if ![Code::Found as u8, Code::NoSuchName as u8].contains(&(echo[3] & 0x0f)) {
            return Some(Reply::Failed);
        }
        let mut addresses = Vec::new();
        for _ in 0..u16::from_be_bytes([echo[6], echo[7]]) {
            skip_name(&mut rest)?;
            let kind = number(&mut rest)?;
            take(&mut rest, 6)?;
            let length = number(&mut rest)?;
            let data = take(&mut rest, length.into())?;
            match kind {
                A => addresses.push(<[u8; 4]>::try_from(data).ok()?.into()),
                AAAA => addresses.push(<[u8; 16]>::try_from(data).ok()?.into()),
                _ => {}
            }
        }
        Some(Reply::Addresses(addresses))
    }
}

fn skip_name(rest: &mut &[u8]) -> Option<()> {
    loop {
        match take(rest, 1)?[0] {
            0 => return Some(()),
            0xc0.. => return take(rest, 1).map(drop),
            length => take(rest, length.into())?,
        };
    }
}

/// Takes `count` bytes from the front of `rest`.
pub fn take<'a>(rest: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    rest.split_off(..count)
}

/// Takes a big-endian number from the front of `rest`.
pub fn number(rest: &mut &[u8]) -> Option<u16> {
    Some(u16::from_be_bytes(take(rest, 2)?.try_into().ok()?))
}
