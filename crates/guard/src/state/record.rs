//! The format of every state file: a mark, a version, the body's length and checksum, then the body.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use stockade_fs::{Content, Identity, as_bytes, as_path};

const MARK: &[u8; 8] = b"stockade";

/// Why a file could not be read back.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    /// It was cut short or overwritten.
    Damaged,
    /// It is in another version of the format.
    Version,
}

/// A value that can be stored.
pub(crate) trait Field: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

/// Stores a struct as its fields in order.
macro_rules! fields {
    ($name:ty: $($field:ident),+) => {
        impl $crate::state::record::Field for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $($crate::state::record::Field::put(&self.$field, out);)+
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::state::record::Field::take(input)?),+ })
            }
        }
    };
}
pub(crate) use fields;

fields!(Identity: inode, born);
fields!(Content: bytes, mode);
fields!(crate::scope::Area: roots, skip);

pub(crate) fn encode(version: u64, value: &impl Field) -> Vec<u8> {
    let mut body = Vec::new();
    value.put(&mut body);
    let mut out = MARK.to_vec();
    for number in [version, body.len() as u64, checksum(&body)] {
        number.put(&mut out);
    }
    out.extend(body);
    out
}

/// Bytes after the body are ignored, so a file can be overwritten without being truncated.
pub(crate) fn decode<T: Field>(version: u64, bytes: &[u8]) -> Result<T, Unreadable> {
    let input = &mut bytes.strip_prefix(MARK).ok_or(Unreadable::Damaged)?;
    if u64::take(input).ok_or(Unreadable::Damaged)? != version {
        return Err(Unreadable::Version);
    }
    let mut body = || {
        let (length, sum) = <(u64, u64)>::take(input)?;
        T::take(&mut input.get(..length as usize).filter(|body| checksum(body) == sum)?)
    };
    body().ok_or(Unreadable::Damaged)
}

/// Notices accidents, not attacks.
pub(crate) const fn checksum(mut bytes: &[u8]) -> u64 {
    const fn mix(sum: u64, word: u64) -> u64 {
        (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    }
    let mut sum = bytes.len() as u64;
    while let Some((word, rest)) = bytes.split_first_chunk() {
        (sum, bytes) = (mix(sum, u64::from_le_bytes(*word)), rest);
    }
    while let Some((byte, rest)) = bytes.split_first() {
        (sum, bytes) = (mix(sum, *byte as u64), rest);
    }
    sum
}

impl Field for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *input.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

impl Field for u32 {
    fn put(&self, out: &mut Vec<u8>) {
        u64::from(*self).put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        u64::take(input)?.try_into().ok()
    }
}

pub(crate) fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    (bytes.len() as u64).put(out);
    out.extend_from_slice(bytes);
}

pub(crate) fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u64::take(input)? as usize;
    input.split_off(..length)
}

impl Field for Vec<u8> {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self, out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        take_bytes(input).map(Vec::from)
    }
}

impl Field for PathBuf {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(as_bytes(self), out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        take_bytes(input).map(|bytes| as_path(bytes).into())
    }
}

impl Field for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Field::take(input)?).ok()
    }
}

impl<A: Field, B: Field> Field for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

fn put_all<'a, T: Field + 'a>(items: impl ExactSizeIterator<Item = &'a T>, out: &mut Vec<u8>) {
    (items.len() as u64).put(out);
    items.for_each(|item| item.put(out));
}

fn take_all<T: Field, C: FromIterator<T>>(input: &mut &[u8]) -> Option<C> {
    (0..u64::take(input)?).map(|_| T::take(input)).collect()
}

impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        put_all(self.iter(), out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        take_all::<T, Vec<T>>(input).map(|mut items| items.pop())
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        put_all(self.iter(), out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        take_all::<T, _>(input)
    }
}

impl<T: Field + Ord> Field for BTreeSet<T> {
    fn put(&self, out: &mut Vec<u8>) {
        put_all(self.iter(), out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        take_all::<T, _>(input)
    }
}

impl<K: Field + Ord, V: Field> Field for BTreeMap<K, V> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        for (key, value) in self {
            key.put(out);
            value.put(out);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        take_all::<(K, V), _>(input)
    }
}
