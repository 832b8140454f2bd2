//! Reads objects by id.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::pack::Pack;
use super::{HashKind, Oid, from_hex, take_until, to_hex};

/// Larger objects are not read. Settings, keys, commits and nearly all trees are far smaller.
pub(crate) const MAX_OBJECT: usize = 16 << 20;

/// The bytes that one store may read and unpack, however its files were crafted.
const BUDGET: usize = 512 << 20;

const MAX_PACKS: usize = 256;
const MAX_ALTERNATES: usize = 6;

/// Git lengthens an abbreviation until it fits one object, and refuses one that fits many.
const MAX_ALIKE: usize = 64;

pub(crate) struct Objects {
    /// Its own folder, and those that it borrows from.
    folders: Vec<PathBuf>,
    pub hash: HashKind,
    packs: Option<Vec<Pack>>,
    budget: usize,
}

impl Objects {
    pub fn new(common: &Path, hash: HashKind) -> Self {
        Self { folders: vec![common.join("objects")], hash, packs: None, budget: BUDGET }
    }

    /// Also reads the stores that `objects/info/alternates` names.
    pub fn with_alternates(mut self) -> Self {
        for index in 0..MAX_ALTERNATES {
            let Some(folder) = self.folders.get(index).cloned() else { break };
            let list = stockade_fs::read(&folder.join("info/alternates"), 4096).unwrap_or_default();
            let lines = list.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
            let named = lines
                .map(|line| stockade_fs::resolve_from(&folder, stockade_fs::as_path(line)).end);
            self.folders.extend(named.take(MAX_ALTERNATES));
        }
        self
    }

    /// Allows as much to be read as at first.
    pub fn renew_budget(&mut self) {
        self.budget = BUDGET;
    }

    /// An object's type and bytes, if they hash to `oid`.
    pub fn read(&mut self, oid: &[u8]) -> Option<(&'static str, Vec<u8>)> {
        self.budget = self.budget.checked_sub(1024).filter(|_| oid.len() == self.hash.width())?;
        let hash = self.hash;
        let genuine = |(kind, bytes): &(&str, Vec<u8>)| hash.of(kind, bytes) == oid;
        // A command's `git gc` may have repacked since the packs were opened.
        // Most commands' new objects are loose, and are found without opening a pack.
        let is_opened = self.packs.is_some();
        (is_opened.then(|| self.packed(oid, false)).flatten().filter(genuine))
            .or_else(|| self.loose(oid).filter(genuine))
            .or_else(|| self.packed(oid, true).filter(genuine))
    }

    /// The ids that start with these hexadecimal digits. Git takes no fewer than four.
    pub fn starting_with(&mut self, digits: &[u8]) -> Vec<Oid> {
        let padded = |digit| {
            let mut text = digits.to_vec();
            text.resize(2 * self.hash.width(), digit);
            from_hex(&text).filter(|_| (4..=text.len()).contains(&digits.len()))
        };
        let Some((first, last)) = padded(b'0').zip(padded(b'f')) else { return Vec::new() };
        let folder = to_hex(&first[..1]);
        let loose =
            stockade_fs::list(&self.folders[0].join(&folder)).unwrap_or_default().into_iter();
        let loose =
            loose.filter_map(|(name, _)| from_hex(&[folder.as_bytes(), name.as_bytes()].concat()));
        let packed = self
            .packs(false)
            .iter()
            .flat_map(|pack| pack.ids_from(&first).take(MAX_ALIKE).take_while(|id| *id <= last));
        loose.filter(|id| (&first..=&last).contains(&id)).chain(packed).collect()
    }

    fn loose(&mut self, oid: &[u8]) -> Option<(&'static str, Vec<u8>)> {
        let name = to_hex(oid);
        let packed = self.folders.iter().find_map(|folder| {
            stockade_fs::read(&folder.join(&name[..2]).join(&name[2..]), MAX_OBJECT as u64).ok()
        })?;
        let bytes = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(&packed, MAX_OBJECT);
        self.budget =
            self.budget.saturating_sub(packed.len() + bytes.as_ref().map_or(MAX_OBJECT, Vec::len));
        let bytes = bytes.ok()?;
        let mut rest = &bytes[..];
        let header = take_until(&mut rest, 0)?;
        let kind = ["commit", "tree", "blob", "tag"]
            .into_iter()
            .find(|kind| header.starts_with(kind.as_bytes()))?;
        Some((kind, rest.to_vec()))
    }

    fn packed(&mut self, oid: &[u8], reopen: bool) -> Option<(&'static str, Vec<u8>)> {
        self.budget = self.budget.saturating_sub(self.packs(reopen).len() * 256);
        self.packs.iter().flatten().find_map(|pack| pack.read(oid, &mut self.budget))
    }

    fn packs(&mut self, reopen: bool) -> &[Pack] {
        self.packs.take_if(|_| reopen);
        self.packs.get_or_insert_with(|| {
            let files = self.folders.iter().flat_map(|it| stockade_fs::children(&it.join("pack")));
            let indexes = files.filter(|path| path.extension().is_some_and(|it| it == "idx"));
            indexes.take(MAX_PACKS).filter_map(|index| Pack::open(&index)).collect()
        })
    }
}
