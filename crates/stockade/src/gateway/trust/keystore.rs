//! The certificates in Java's key stores, JKS and PKCS #12 (RFC 7292).
//!
//! The libraries for these parse each certificate, which takes milliseconds, and write no store
//! without a password.

use std::borrow::Cow;
use std::sync::Arc;

use pkcs5::EncryptionScheme;
use pkcs5::der::{Decode, Header, Reader, SliceReader};

const JKS_VERSION_2: &[u8] = b"\xfe\xed\xfe\xed\0\0\0\x02";
const JKS_KEY: usize = 1;

const SEQUENCE: u8 = 0x30;
const OCTETS: u8 = 0x04;
const EXPLICIT: u8 = 0xa0;
const PFX_VERSION: &[u8] = b"\x02\x01\x03";
/// Object identifiers, in DER.
const DATA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
const CERTIFICATE_BAG: &[u8] = b"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x03";
const X509: &[u8] = b"\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01";
/// A bag's attributes: Oracle's `trustedKeyUsage`, with any usage. Java ignores a bag without it.
const TRUSTED: &[u8] = b"\x31\x18\x30\x16\x06\x0c\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\x01\x01\
                         \x31\x06\x06\x04\x55\x1d\x25\x00";

#[derive(Default)]
pub struct KeyStore<'a> {
    /// In DER.
    pub certificates: Vec<Cow<'a, [u8]>>,
    pub has_keys: bool,
}

impl<'a> KeyStore<'a> {
    /// Only an encrypted store needs its password. `None` if that is wrong, if the store is damaged,
    /// or if its cipher is older than PBES2.
    pub fn parse(file: &'a [u8], password: &str) -> Option<Self> {
        match file.strip_prefix(JKS_VERSION_2) {
            Some(entries) => Self::of_jks(entries),
            None => Self::of_pkcs12(file, password),
        }
    }

    pub fn owned(&self) -> Vec<Vec<u8>> {
        self.certificates.iter().map(|it| it.to_vec()).collect()
    }

    fn of_jks(mut rest: &'a [u8]) -> Option<Self> {
        fn number(rest: &mut &[u8], width: usize) -> Option<usize> {
            Some(rest.split_off(..width)?.iter().fold(0, |sum, &it| sum << 8 | usize::from(it)))
        }
        fn field<'a>(rest: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
            number(rest, width).and_then(|length| rest.split_off(..length))
        }
        let (mut store, rest) = (Self::default(), &mut rest);
        for _ in 0..number(rest, 4)? {
            let (kind, _alias, _date) = (number(rest, 4)?, field(rest, 2)?, rest.split_off(..8)?);
            store.has_keys |= kind == JKS_KEY;
            let chain = if kind == JKS_KEY { field(rest, 4).and(number(rest, 4))? } else { 1 };
            for position in 0..chain {
                let (_format, certificate) = (field(rest, 2)?, field(rest, 4)?);
                // Of a key's chain, Java trusts the first.
                store.certificates.extend((position == 0).then_some(certificate.into()));
            }
        }
        Some(store)
    }

    fn of_pkcs12(file: &'a [u8], password: &str) -> Option<Self> {
        let mut store = Self::default();
        for part in children(descend(file, &[1, 1, 0, 0])?)? {
            if descend(part, &[0])? == DATA {
                let found = store.in_bags(descend(part, &[1, 0, 0])?)?;
                store.certificates.extend(found.into_iter().map(Cow::from));
            } else {
                let scheme = EncryptionScheme::from_der(descend(part, &[1, 0, 1, 1])?).ok()?;
                let bags =
                    scheme.decrypt(password, content(descend(part, &[1, 0, 1, 2])?)?).ok()?;
                let found = store.in_bags(&bags)?;
                store.certificates.extend(found.into_iter().map(|it| it.to_vec().into()));
            }
        }
        Some(store)
    }

    fn in_bags<'b>(&mut self, bags: &'b [u8]) -> Option<Vec<&'b [u8]>> {
        let mut certificates = Vec::new();
        for bag in children(bags)? {
            match descend(bag, &[0])? == CERTIFICATE_BAG {
                true => certificates.push(descend(bag, &[1, 0, 1, 0, 0])?),
                false => self.has_keys = true,
            }
        }
        Some(certificates)
    }
}

/// Takes the first DER value off `rest`. Gives all of it, and its content.
fn take<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let mut reader = SliceReader::new(rest).ok()?;
    let length = Header::decode(&mut reader).ok()?.length;
    let content = reader.read_slice(length).ok()?;
    Some((rest.split_off(..usize::try_from(reader.position()).ok()?)?, content))
}

fn content(mut value: &[u8]) -> Option<&[u8]> {
    take(&mut value).map(|it| it.1)
}

fn children(value: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut rest, mut all) = (content(value)?, Vec::new());
    while !rest.is_empty() {
        all.push(take(&mut rest)?.0);
    }
    Some(all)
}

/// The value that is reached by taking the child at each of `positions` in turn.
fn descend<'a>(value: &'a [u8], positions: &[usize]) -> Option<&'a [u8]> {
    positions.iter().try_fold(value, |value, &position| {
        let mut rest = content(value)?;
        (0..=position).try_fold(value, |_, _| take(&mut rest).map(|it| it.0))
    })
}

/// A PKCS #12 trust store with no encryption and no MAC, like a JDK's own. Java opens it with any
/// password, and as either type, so that the user's other options still fit.
pub fn write<'a>(certificates: impl IntoIterator<Item = &'a [u8]>) -> Arc<[u8]> {
    let value = [(OCTETS, &[][..]), (EXPLICIT, &[]), (SEQUENCE, X509), (EXPLICIT, &[])];
    let bag = |certificate: &'a [u8]| {
        let inner = opening(&value, certificate.len());
        let length = inner.len() + certificate.len() + TRUSTED.len();
        ([opening(&[(SEQUENCE, CERTIFICATE_BAG)], length), inner].concat(), certificate)
    };
    let bags = Vec::from_iter(certificates.into_iter().map(bag));
    let parts =
        Vec::from_iter(bags.iter().flat_map(|(start, certificate)| [start, *certificate, TRUSTED]));
    let data = [(SEQUENCE, &[][..]), (OCTETS, &[]), (EXPLICIT, &[]), (SEQUENCE, DATA)];
    let layers = [&data[..], &data, &[(SEQUENCE, PFX_VERSION)]].concat();
    let start = opening(&layers, parts.iter().map(|part| part.len()).sum());
    concat(&[&[&start[..]], &parts[..]].concat())
}

/// What precedes `length` bytes inside these DER values, the innermost first. Each is a tag, and
/// the fields that come before the value inside it.
fn opening(layers: &[(u8, &[u8])], length: usize) -> Vec<u8> {
    layers.iter().fold(Vec::new(), |inner, &(tag, fields)| {
        let length = fields.len() + inner.len() + length;
        let digits = &length.to_be_bytes()[length.leading_zeros() as usize / 8..];
        match length {
            ..0x80 => [&[tag, length as u8], fields, &inner].concat(),
            _ => [&[tag, 0x80 | digits.len() as u8], digits, fields, &inner].concat(),
        }
    })
}

/// Joins `parts` with one copy. Another would cost a start some forty page faults.
fn concat(parts: &[&[u8]]) -> Arc<[u8]> {
    let length = parts.iter().map(|part| part.len()).sum();
    let mut all = Arc::from_iter(std::iter::repeat_n(0, length));
    let mut rest = Arc::make_mut(&mut all);
    for part in parts {
        let (own, after) = rest.split_at_mut(part.len());
        own.copy_from_slice(part);
        rest = after;
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn store_reads_back_whole_and_no_part_of_it_does() {
        let value = |length| [opening(&[(SEQUENCE, &[])], length), vec![7; length]].concat();
        let certificates = [0, 127, 128, 255, 256, 70_000].map(value);
        let file = write(certificates.iter().map(Vec::as_slice));
        assert_eq!(KeyStore::parse(&file, "").unwrap().owned(), certificates);
        assert!((0..2000).all(|length| KeyStore::parse(&file[..length], "").is_none()));
    }
}
