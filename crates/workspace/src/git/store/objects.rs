//! Reads objects by id.

use std::path::{Path, PathBuf};

use super::pack::Pack;
use super::{Hash, take_until, to_hex};
use crate::confined;

/// Larger objects are not read. Settings, keys, commits and nearly all trees are far smaller.
pub(in crate::git) const LARGEST_OBJECT: usize = 16 << 20;

/// The bytes that one store may read and unpack, however its files were crafted.
const BUDGET: usize = 512 << 20;

const MOST_PACKS: usize = 256;

pub(in crate::git) struct Objects {
    folder: PathBuf,
    hash: Hash,
    packs: Option<Vec<Pack>>,
    budget: usize,
}

impl Objects {
    pub fn new(common: &Path, hash: Hash) -> Self {
        Self { folder: common.join("objects"), hash, packs: None, budget: BUDGET }
    }

    pub fn hash(&self) -> Hash {
        self.hash
    }

    /// An object's type and bytes, if they hash to `oid`.
    pub fn read(&mut self, oid: &[u8]) -> Option<(&'static str, Vec<u8>)> {
        self.budget = self.budget.checked_sub(1024).filter(|_| oid.len() == self.hash.width())?;
        let hash = self.hash;
        let genuine = |(kind, bytes): &(&str, Vec<u8>)| hash.of(kind, bytes) == oid;
        // A command's `git gc` may have repacked since the packs were opened.
        [false, true].into_iter().find_map(|reopen| {
            self.packed(oid, reopen).filter(genuine).or_else(|| self.loose(oid).filter(genuine))
        })
    }

    fn loose(&mut self, oid: &[u8]) -> Option<(&'static str, Vec<u8>)> {
        let name = to_hex(oid);
        let packed =
            confined::read(&self.folder.join(&name[..2]).join(&name[2..]), LARGEST_OBJECT as u64)
                .ok()?;
        let bytes =
            miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(&packed, LARGEST_OBJECT);
        self.budget = self
            .budget
            .saturating_sub(packed.len() + bytes.as_ref().map_or(LARGEST_OBJECT, Vec::len));
        let bytes = bytes.ok()?;
        let mut rest = &bytes[..];
        let header = take_until(&mut rest, 0)?;
        let kind = ["commit", "tree", "blob", "tag"]
            .into_iter()
            .find(|kind| header.starts_with(kind.as_bytes()))?;
        Some((kind, rest.to_vec()))
    }

    fn packed(&mut self, oid: &[u8], reopen: bool) -> Option<(&'static str, Vec<u8>)> {
        if reopen || self.packs.is_none() {
            let folder = self.folder.join("pack");
            let paths = confined::list(&folder)
                .unwrap_or_default()
                .into_iter()
                .map(|(name, _)| folder.join(name));
            let indexes =
                paths.filter(|path| path.extension().is_some_and(|extension| extension == "idx"));
            self.packs =
                Some(indexes.take(MOST_PACKS).filter_map(|index| Pack::open(&index)).collect());
        }
        let packs = self.packs.as_ref()?;
        self.budget = self.budget.saturating_sub(packs.len() * 256);
        packs.iter().find_map(|pack| pack.read(oid, &mut self.budget))
    }
}
