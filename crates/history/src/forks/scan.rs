//! Finds how a tree differs from a manifest, at the cost of one `stat` a file.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{self, AtFlags, FileType, Stat};
use stockade_fs::{Context, Folder, Result, TEMPORARY, Unlocked, as_path, is_absent};

use super::manifest::{Fingerprint, Listing, Manifest};
use super::stack::{is_opaque, under};
use super::withheld::Withheld;
use crate::paths::{self, Name};
use crate::tool_folders::git_folder_of;

/// A tree whose files are named by the real tree's absolute paths.
pub(super) struct Source<'a> {
    /// The folder that has those paths under it.
    pub root: PathBuf,
    pub trees: &'a [Name],
    pub kind: SourceKind<'a>,
    /// A fork's folders that its commands have locked, which stay open while this lives.
    unlocked: Mutex<Vec<Unlocked>>,
}

#[derive(Clone, Copy)]
pub(super) enum SourceKind<'a> {
    RealTree(&'a Withheld),
    /// An overlay's upper layer.
    Upper,
    Copy,
}

/// A folder, and how its entries differ.
pub(super) struct ScannedFolder {
    pub name: Name,
    pub status: Stat,
    pub listing: Listing,
    pub is_changed: bool,
    /// Whether it now hides all that the manifest had in it.
    pub has_become_opaque: bool,
    /// Its new and changed entries, but for folders.
    pub written: Vec<(Name, Stat)>,
    pub removed: Vec<Name>,
}

struct Pending {
    name: Name,
    /// The manifest has no folder there, whatever listing an earlier one has left.
    is_new: bool,
}

pub(super) fn is_whiteout(found: &Stat) -> bool {
    FileType::from_raw_mode(found.st_mode).is_char_device() && found.st_rdev == 0
}

impl<'a> Source<'a> {
    pub fn new(root: PathBuf, trees: &'a [Name], kind: SourceKind<'a>) -> Self {
        Self { root, trees, kind, unlocked: Mutex::default() }
    }

    pub fn path(&self, name: &[u8]) -> PathBuf {
        under(&self.root, name)
    }

    /// Every folder, sorted.
    pub fn scan(&self, earlier: &Manifest) -> Result<Vec<ScannedFolder>> {
        let since = stockade_fs::earliest_ctime();
        let tops = self.trees.iter().map(|tree| Pending { name: tree.clone(), is_new: false });
        // Git writes an object before the ref that names it, so objects are listed after refs.
        let stores = Mutex::new(Vec::new());
        let visit = |defers: bool| {
            let stores = &stores;
            move |folder: Pending, more: &mut Vec<Pending>| {
                if defers && paths::last(&folder.name) == b"objects" {
                    stockade_fs::lock(stores).push(folder);
                    return Ok(None);
                }
                let path = self.path(&folder.name);
                match self.folder(folder, &path, (earlier, since), more) {
                    Err(error) if is_absent(&error) => Ok(None),
                    scanned => scanned.map(Some).doing("read", &path),
                }
            }
        };
        let mut all = stockade_fs::work_off(tops.collect(), visit(true))?;
        let stores = std::mem::take(&mut *stockade_fs::lock(&stores));
        all.extend(stockade_fs::work_off(stores, visit(false))?);
        let mut all = Vec::from_iter(all.into_iter().flatten());
        all.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        Ok(all)
    }

    fn folder(
        &self,
        Pending { name, is_new }: Pending,
        path: &Path,
        (manifest, since): (&Manifest, u64),
        more: &mut Vec<Pending>,
    ) -> io::Result<ScannedFolder> {
        let folder = Folder::open(path)?;
        let status = fs::fstat(&folder)?;
        if status.st_mode & 0o500 != 0o500 && !matches!(self.kind, SourceKind::RealTree(_)) {
            stockade_fs::lock(&self.unlocked).extend(Unlocked::new(path));
        }
        let earlier = manifest.0.get(&name).filter(|_| !is_new);
        let is_opaque = matches!(self.kind, SourceKind::Upper) && is_opaque(path);
        let has_become_opaque = is_opaque && !earlier.is_some_and(|it| it.is_opaque);
        let earlier = earlier.filter(|_| !has_become_opaque);
        let mut listing =
            Listing { own: Fingerprint::of(&status, since), is_opaque, entries: Vec::new() };
        let mut written = Vec::new();
        for leaf in self.names(&name, path, &status)? {
            let found = match fs::statat(&folder, &leaf[..], AtFlags::SYMLINK_NOFOLLOW) {
                Err(rustix::io::Errno::NOENT) => continue,
                found => found?,
            };
            let Some(now) = self.fingerprint(&found, since) else { continue };
            let known = earlier.and_then(|it| it.get(&leaf));
            if now == Fingerprint::FOLDER {
                more.push(Pending { name: paths::join(&name, &leaf), is_new: known != Some(now) });
            } else if !known.is_some_and(|known| known.matches(now)) {
                written.push((leaf.clone(), found));
            }
            listing.entries.push((leaf, now));
        }
        let known = earlier.iter().flat_map(|it| &it.entries).map(|it| &it.0);
        let removed = Vec::from_iter(known.filter(|it| listing.get(it).is_none()).cloned());
        let is_same = |it: &Listing| it.own.matches(listing.own) && it.entries == listing.entries;
        let is_changed = !(earlier.is_some_and(is_same) && written.is_empty());
        Ok(ScannedFolder { name, status, listing, is_changed, has_become_opaque, written, removed })
    }

    /// Sorted.
    fn names(&self, name: &[u8], path: &Path, status: &Stat) -> io::Result<Vec<Name>> {
        let mut names = Vec::new();
        let mut list = || {
            stockade_fs::Listing::open(path)?
                .each(|leaf, _| names.push(leaf.as_encoded_bytes().to_vec()))
        };
        match self.kind {
            SourceKind::RealTree(withheld) if withheld.has_folder(status.st_ino) => {}
            SourceKind::RealTree(_) => match list() {
                // No command can read it either.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                listed => listed?,
            },
            _ => list()?,
        }
        // The lock of a git command that is running would stop all of the new fork's.
        let is_gits = git_folder_of(&paths::join(name, b"-")).is_some()
            || self.trees[1..].iter().any(|tree| paths::is_within(name, tree));
        names.retain(|leaf| {
            !(leaf.starts_with(TEMPORARY.as_bytes())
                || is_gits && as_path(leaf).extension().is_some_and(|it| it == "lock"))
        });
        names.sort_unstable();
        Ok(names)
    }

    /// `None` for what is never copied.
    fn fingerprint(&self, found: &Stat, since: u64) -> Option<Fingerprint> {
        match (FileType::from_raw_mode(found.st_mode), self.kind) {
            (FileType::Directory, _) => Some(Fingerprint::FOLDER),
            (FileType::RegularFile, SourceKind::RealTree(withheld))
                if withheld.replacement(found.st_ino).is_some() =>
            {
                let content = withheld.replacement(found.st_ino)?;
                Some(Fingerprint::of_bytes(&[&found.st_mode.to_le_bytes()[..], content].concat()))
            }
            (FileType::RegularFile | FileType::Symlink | FileType::Fifo, _) => {
                Some(Fingerprint::of(found, since))
            }
            // A socket covers what is below it, as a whiteout does.
            (_, SourceKind::Upper) => Some(Fingerprint::of_bytes(b"whiteout")),
            _ => None,
        }
    }
}
