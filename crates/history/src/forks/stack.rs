//! Reads layers as an overlay shows them, with no mount.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, XattrFlags};
use stockade_fs::overlay::OPAQUE;
use stockade_fs::{Context, Folder, Result, as_bytes, as_path, is_absent};

use super::Storage;
use super::scan::{ScannedFolder, is_whiteout};
use crate::paths::{self, Name};

/// A layer that is never mounted has a symlink to this for a whiteout, which needs no device.
const WHITEOUT: &str = "/\u{1}whiteout";

/// Where the folder `root` has the real tree's absolute path `name`.
pub(super) fn under(root: &Path, name: &[u8]) -> PathBuf {
    root.join(as_path(name.strip_prefix(b"/").unwrap_or(name)))
}

pub(super) fn is_opaque(folder: &Path) -> bool {
    let mut value = [0];
    fs::lgetxattr(folder, OPAQUE, &mut value[..]).is_ok() && value == *b"y"
}

pub(super) fn make_opaque(folder: &Path) -> io::Result<()> {
    Ok(fs::lsetxattr(folder, OPAQUE, b"y", XattrFlags::empty())?)
}

pub(super) fn make_whiteout(folder: &Folder, name: &OsStr, storage: Storage) -> io::Result<()> {
    match storage {
        #[cfg(target_os = "linux")]
        Storage::Overlay => Ok(fs::mknodat(folder, name, FileType::CharacterDevice, 0.into(), 0)?),
        _ => Ok(fs::symlinkat(WHITEOUT, folder, name)?),
    }
}

/// Layers, the topmost first.
pub(super) struct Stack(Vec<Layer>);

pub(super) struct Layer {
    root: PathBuf,
    /// Set for a fork's own files, of which only those that a scan found changed count.
    changes: Option<HashMap<Name, HashMap<Name, Mark>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Whiteout,
    Folder,
    OpaqueFolder,
    Other,
}

/// What a stack shows at a path.
#[derive(Clone, Default)]
pub(super) struct Shown<'a> {
    /// Where that is kept, if there is anything.
    pub path: Option<PathBuf>,
    /// The layers that a folder is merged from.
    merged: Vec<&'a Layer>,
}

impl Stack {
    pub fn of(roots: impl Iterator<Item = PathBuf>) -> Self {
        Self(roots.map(|root| Layer { root, changes: None }).collect())
    }

    /// With the changes that a scan of `root` has found on top.
    pub fn with_changes(mut self, root: PathBuf, folders: &[ScannedFolder]) -> Self {
        let mut changes = HashMap::<Name, HashMap<Name, Mark>>::new();
        for folder in folders.iter().filter(|it| it.is_changed) {
            let own = if folder.has_become_opaque { Mark::OpaqueFolder } else { Mark::Folder };
            let marks = [(&folder.name[..], own)].into_iter();
            for (name, mark) in marks.chain(paths::above(&folder.name).map(|it| (it, Mark::Folder)))
            {
                let (above, leaf) = split(name);
                changes.entry(above.into()).or_default().entry(leaf.into()).or_insert(mark);
            }
            let written = folder.written.iter().map(|(leaf, found)| (leaf.clone(), mark_of(found)));
            let removed = folder.removed.iter().map(|leaf| (leaf.clone(), Mark::Whiteout));
            changes.entry(folder.name.clone()).or_default().extend(written.chain(removed));
        }
        self.0.insert(0, Layer { root, changes: Some(changes) });
        self
    }

    pub fn find(&self, name: &[u8]) -> Result<Shown<'_>> {
        let top = Shown { path: None, merged: self.0.iter().collect() };
        paths::above(name).chain([name]).try_fold(top, |above, name| above.child(name))
    }

    /// The bytes of a file that is no larger than `limit`.
    pub fn read(&self, name: &[u8], limit: u64) -> Option<Vec<u8>> {
        stockade_fs::read(&self.find(name).ok()?.path?, limit).ok()
    }
}

/// The folder of a name, which is empty for `/`, and its last part.
fn split(name: &[u8]) -> (&[u8], &[u8]) {
    (paths::above(name).next_back().unwrap_or_default(), paths::last(name))
}

fn mark_of(found: &fs::Stat) -> Mark {
    match FileType::from_raw_mode(found.st_mode) {
        FileType::Directory => Mark::Folder,
        FileType::Socket => Mark::Whiteout,
        _ if is_whiteout(found) => Mark::Whiteout,
        _ => Mark::Other,
    }
}

impl Layer {
    fn mark(&self, name: &[u8]) -> Result<Option<Mark>> {
        if let Some(changes) = &self.changes {
            let (above, leaf) = split(name);
            return Ok(changes.get(above).and_then(|it| it.get(leaf)).copied());
        }
        let path = under(&self.root, name);
        let found = match fs::lstat(&path).map_err(io::Error::from) {
            Err(error) if is_absent(&error) => return Ok(None),
            found => found.doing("read", &path)?,
        };
        let is_link = FileType::from_raw_mode(found.st_mode).is_symlink();
        Ok(Some(match mark_of(&found) {
            Mark::Folder if is_opaque(&path) => Mark::OpaqueFolder,
            _ if is_link
                && path.read_link().is_ok_and(|it| as_bytes(&it) == WHITEOUT.as_bytes()) =>
            {
                Mark::Whiteout
            }
            mark => mark,
        }))
    }

    fn leaves(&self, folder: &[u8]) -> Result<Vec<Name>> {
        if let Some(changes) = &self.changes {
            return Ok(changes.get(folder).into_iter().flat_map(HashMap::keys).cloned().collect());
        }
        let path = under(&self.root, folder);
        let entries = stockade_fs::list(&path).doing("read", &path)?;
        Ok(entries.into_iter().map(|(leaf, _)| leaf.into_encoded_bytes()).collect())
    }
}

impl<'a> Shown<'a> {
    /// What is at `name`, which lies directly in this folder.
    pub fn child(&self, name: &[u8]) -> Result<Shown<'a>> {
        let mut child = Shown::default();
        for &layer in &self.merged {
            let Some(mark) = layer.mark(name)? else { continue };
            if mark != Mark::Whiteout {
                child.path.get_or_insert_with(|| under(&layer.root, name));
            }
            child.merged.extend(matches!(mark, Mark::Folder | Mark::OpaqueFolder).then_some(layer));
            if mark != Mark::Folder {
                break;
            }
        }
        Ok(child)
    }

    /// The status of what is at `name` in this folder, which may be a whiteout.
    pub fn status_of(&self, name: &[u8]) -> Option<fs::Stat> {
        self.merged.iter().find_map(|layer| fs::lstat(under(&layer.root, name)).ok())
    }

    pub fn is_folder(&self) -> bool {
        !self.merged.is_empty()
    }

    /// The names that may be in this folder, which is at `name`. Some may be whiteouts.
    pub fn names(&self, name: &[u8]) -> Result<BTreeSet<Name>> {
        self.names_unlike(&Shown::default(), name)
    }

    /// Those at which two folders may differ: the names in all but the bottom layers that they share.
    pub fn names_unlike(&self, other: &Shown<'_>, name: &[u8]) -> Result<BTreeSet<Name>> {
        let pairs = self.merged.iter().rev().zip(other.merged.iter().rev());
        let shared = pairs.take_while(|(one, other)| one.root == other.root).count();
        let mut names = BTreeSet::new();
        for merged in [&self.merged, &other.merged] {
            for layer in &merged[..merged.len() - shared] {
                names.extend(layer.leaves(name)?.iter().map(|leaf| paths::join(name, leaf)));
            }
        }
        Ok(names)
    }
}
