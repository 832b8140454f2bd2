//! The store's binary encoding. Reading checks every length, and gives `None` for damage.

use crate::tree::{Content, Edit, Hash, Name, Node, Reason, Stamp};

/// The reasons that a snapshot can hold, in the order of their codes.
const REASONS: [Reason; 7] = [
    Reason::Secret,
    Reason::Hidden,
    Reason::Rebuildable,
    Reason::TooLarge,
    Reason::NoRoom,
    Reason::Unreadable,
    Reason::Special,
];

pub(super) trait Coded: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

/// Codes a struct as its fields in turn.
macro_rules! coded {
    ($type:ty: $($field:ident),+) => {
        impl Coded for $type {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)+
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Coded::take(input)?),+ })
            }
        }
    };
}
pub(super) use coded;

macro_rules! numbers {
    ($($type:ty),+) => {$(
        impl Coded for $type {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self::from_le_bytes(input.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )+};
}

numbers!(u8, u32, u64);
coded!(Stamp: inode, size, modified, changed);
coded!(Node: content, mode, owner, stamp, linked, racy);
coded!(Edit: path, before, after, overlapped);

pub(super) fn encode(value: &impl Coded) -> Vec<u8> {
    let mut out = Vec::new();
    value.put(&mut out);
    out
}

/// Appends `bytes` after their length, so that a reader can skip them or see that they are cut short.
pub(super) fn put_frame(bytes: &[u8], out: &mut Vec<u8>) {
    (bytes.len() as u64).put(out);
    out.extend_from_slice(bytes);
}

pub(super) fn take_frame<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u64::take(input)?.try_into().ok()?;
    input.split_off(..length)
}

impl Coded for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(u8::take(input)? != 0)
    }
}

impl Coded for Hash {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        input.split_off(..size_of::<Self>())?.try_into().ok()
    }
}

impl Coded for Name {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u32).put(out);
        out.extend_from_slice(self);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let length = u32::take(input)? as usize;
        input.split_off(..length).map(Self::from)
    }
}

impl Coded for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_frame(self.as_bytes(), out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(take_frame(input)?.into()).ok()
    }
}

impl<T: Coded> Coded for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl<A: Coded, B: Coded> Coded for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

impl<T: Coded> Coded for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u32).put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let count = u32::take(input)? as usize;
        let mut items = Self::with_capacity(count.min(1024));
        for _ in 0..count {
            items.push(T::take(input)?);
        }
        Some(items)
    }
}

impl Coded for Content {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Folder => out.push(0),
            Self::Symlink(target) => (1u8, target.clone()).put(out),
            Self::Fifo => out.push(2),
            Self::File(hash) => (3u8, *hash).put(out),
            Self::Unkept(reason) => {
                out.push(4 + REASONS.iter().take_while(|known| *known != reason).count() as u8)
            }
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(match u8::take(input)? {
            0 => Self::Folder,
            1 => Self::Symlink(Name::take(input)?),
            2 => Self::Fifo,
            3 => Self::File(Hash::take(input)?),
            code => Self::Unkept(*REASONS.get(usize::from(code) - 4)?),
        })
    }
}
