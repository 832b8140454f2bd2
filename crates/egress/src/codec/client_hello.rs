//! Finds the server name in the first bytes that a client sends.

use crate::limits;

const ALERT: u8 = 0x15;
const HANDSHAKE: u8 = 0x16;
const CLIENT_HELLO: u8 = 1;

#[derive(Debug, PartialEq, Eq)]
pub enum Sniff {
    Incomplete,
    NotTls,
    /// A ClientHello, with every server name that it holds.
    Hello(Vec<String>),
    /// TLS, in a form that could hide a name from us and show it to the server.
    Malformed,
}

pub fn sniff(bytes: &[u8]) -> Sniff {
    match bytes {
        [] | [0x14..=0x17] | [0x14..=0x17, 3] => Sniff::Incomplete,
        [HANDSHAKE, 3, ..] => reassemble(bytes),
        // Some servers skip alerts and empty records before the hello, or ignore the version.
        [0x14..=0x17, 3, 1..=255, ..] | [ALERT, _, _, 0, 2, 1, ..] => Sniff::Malformed,
        [HANDSHAKE, _, _, high, low, CLIENT_HELLO, ..] if high | low != 0 => reassemble(bytes),
        [ALERT | HANDSHAKE, ..] if bytes.len() < 6 => Sniff::Incomplete,
        _ => Sniff::NotTls,
    }
}

/// A hello may be cut into records anywhere.
fn reassemble(bytes: &[u8]) -> Sniff {
    let mut message = Vec::new();
    let mut rest = bytes;
    while let Some(header) = rest.split_off(..3) {
        if header[0] != HANDSHAKE {
            return Sniff::Malformed;
        }
        let Some(record) = take_vec16(&mut rest) else { break };
        message.extend_from_slice(record);
        match message[..] {
            [CLIENT_HELLO, 0, ref rest @ ..] => {
                if let Some(hello) = take_vec16(&mut &*rest) {
                    return names(hello).map_or(Sniff::Malformed, Sniff::Hello);
                }
            }
            [] | [CLIENT_HELLO] => {}
            _ => return Sniff::Malformed,
        }
    }
    if bytes.len() < limits::HEAD_BYTES { Sniff::Incomplete } else { Sniff::Malformed }
}

fn names(mut hello: &[u8]) -> Option<Vec<String>> {
    let rest = &mut hello;
    let _version_and_random = rest.split_off(..34)?;
    let _session = take_vec8(rest)?;
    let _ciphers = take_vec16(rest)?;
    let _compression = take_vec8(rest)?;
    let mut extensions = if rest.is_empty() { &[] } else { take_vec16(rest)? };
    let mut names = Vec::new();
    while !extensions.is_empty() {
        let (kind, mut data) = (take_u16(&mut extensions)?, take_vec16(&mut extensions)?);
        let mut list = if kind == 0 { take_vec16(&mut data)? } else { &[] };
        while list.split_off(..1).is_some() {
            names.push(String::from_utf8(take_vec16(&mut list)?.to_vec()).ok()?);
        }
    }
    rest.is_empty().then_some(names)
}

fn take_vec16<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_u16(rest)?;
    rest.split_off(..length.into())
}

fn take_vec8<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.split_off(..1)?[0];
    rest.split_off(..length.into())
}

/// Takes a big-endian number from the front of `rest`.
fn take_u16(rest: &mut &[u8]) -> Option<u16> {
    Some(u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?))
}
