//! Git's index, refs and objects. Every read is bounded, and every object is checked against its id.

mod commit_graph;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod index;
mod named_refs;
mod objects;
mod pack;
#[cfg(test)]
mod properties;
mod refs;
mod reftable;

use std::path::Path;

pub(crate) use commit_graph::{Commit, CommitGraph};
pub(crate) use index::Index;
pub use index::is_same_index;
pub use named_refs::Refs;
pub(crate) use objects::{MAX_OBJECT, Objects};
pub(crate) use refs::{
    LISTS, POINTERS, STASH_LIST, head, is_ref_name, tips, without_subject, words,
};
pub(crate) use reftable::{RefValue, records as reftable_records};
use sha1::Digest;

use super::config::Config;

/// An object's id, as raw bytes.
pub(crate) type Oid = Vec<u8>;

/// The mode of a folder.
pub(crate) const TREE: u32 = 0o40000;
pub(crate) const SYMLINK: u32 = 0o120000;
/// The mode of a submodule.
pub(crate) const GITLINK: u32 = 0o160000;

/// One name in a tree or the index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GitEntry {
    pub path: Vec<u8>,
    pub mode: u32,
    pub id: Oid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HashKind {
    Sha1,
    Sha256,
}

impl HashKind {
    pub fn used_in(common: &Path) -> Self {
        let config = Config::read(&common.join("config")).unwrap_or_default();
        let format = config.last("extensions", "objectformat").and_then(|it| it.value.as_deref());
        if format == Some(b"sha256") { Self::Sha256 } else { Self::Sha1 }
    }

    pub fn of(self, kind: &str, bytes: &[u8]) -> Oid {
        self.digest(format!("{kind} {}\0", bytes.len()).as_bytes(), bytes)
    }

    pub fn digest(self, header: &[u8], bytes: &[u8]) -> Oid {
        match self {
            Self::Sha1 => {
                sha1::Sha1::new_with_prefix(header).chain_update(bytes).finalize().to_vec()
            }
            Self::Sha256 => {
                sha2::Sha256::new_with_prefix(header).chain_update(bytes).finalize().to_vec()
            }
        }
    }

    pub fn width(self) -> usize {
        if self == Self::Sha1 { 20 } else { 32 }
    }
}

pub(crate) fn from_hex(text: &[u8]) -> Option<Oid> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let pairs = matches!(text.len(), 40 | 64).then(|| text.chunks(2))?;
    pairs.map(|pair| Some(digit(pair[0])? << 4 | digit(pair[1])?)).collect()
}

pub(crate) fn to_hex(oid: &[u8]) -> String {
    oid.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn take_u32(input: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(input.split_off(..4)?.try_into().ok()?))
}

/// The number format of delta offsets in packs, and of shared prefixes in version 4 of the index.
fn take_offset(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0u64;
    loop {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}

/// The bytes up to `end`, which is consumed too.
fn take_until<'a>(input: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let taken = input.split_off(..=input.iter().position(|&byte| byte == end)?)?;
    taken.split_last().map(|(_, before)| before)
}
