//! The survey of one root, and its cache.
//!
//! A folder's ctime moves whenever a name in it does, and no command can set it back.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rustix::fs::{AtFlags, Stat};
use stockade_fs::{self as confined, FileKind, Folder, Listing, as_bytes, as_path};
use stockade_policy::within;

use super::shares::shared_out;
use super::{Deny, Marks};
use crate::state::record::{self, Field, checksum, fields};

const VERSION: u64 = 2;

/// Leaves room for one more name below `PATH_MAX`.
const LONGEST_PATH: usize = if cfg!(target_os = "linux") { 3800 } else { 760 };

/// Listing this many names again costs about as much as writing a small cache.
const WORTH_SAVING: usize = 48;

/// A marked name in a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub name: Vec<u8>,
    pub marks: Marks,
}

#[derive(Debug)]
pub(super) struct Listed {
    stamp: Stamp,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    /// The ctime in nanoseconds, or 0 if the folder must be listed again.
    changed: u64,
}

fields!(Entry: name, marks);
fields!(Listed: stamp, entries);
fields!(Stamp: inode, changed);

#[derive(Debug)]
pub(super) struct Tree {
    pub root: PathBuf,
    /// By absolute path, so a folder sorts before everything in it.
    pub folders: BTreeMap<Vec<u8>, Listed>,
    /// Those that have entries, which few do.
    marked: BTreeSet<Vec<u8>>,
    skip: Vec<PathBuf>,
    cache: PathBuf,
    /// The cache's version, mixed with everything else that its marks depend on.
    format: u64,
    /// The work that a cache written now would spare the next run.
    unsaved: usize,
}

impl Tree {
    pub fn load(root: &Path, skip: &[PathBuf], deny: &Deny, state: &Path) -> Self {
        let skip: Vec<_> =
            skip.iter().filter(|skip| within(skip, root) && *skip != root).cloned().collect();
        let mut inputs = as_bytes(root).to_vec();
        let name = format!(
            "survey/{:016x}{}",
            checksum(&inputs),
            if deny.is_empty() { "" } else { "-deny" }
        );
        skip.put(&mut inputs);
        deny.globs().map(String::from).collect::<Vec<_>>().put(&mut inputs);
        let (cache, format) = (state.join(name), checksum(&inputs) ^ Marks::REVISION ^ VERSION);
        let folders: BTreeMap<Vec<u8>, Listed> = std::fs::read(&cache)
            .ok()
            .and_then(|bytes| record::decode(format, &bytes).ok())
            .unwrap_or_default();
        let marked = folders.iter().filter(|(_, listed)| !listed.entries.is_empty());
        Self {
            root: root.into(),
            marked: marked.map(|(path, _)| path.clone()).collect(),
            folders,
            skip,
            cache,
            format,
            unsaved: 0,
        }
    }

    /// The folders that hold a marked name, parents first.
    pub fn marked(&self) -> impl Iterator<Item = (&Path, &[Entry])> {
        let listed = self.marked.iter().filter_map(|path| self.folders.get_key_value(path));
        listed.map(|(path, listed)| (as_path(path), &listed.entries[..]))
    }

    pub fn save(&mut self) {
        if self.unsaved >= WORTH_SAVING + self.folders.len() / 16 {
            // Without a cache the next run is only slower.
            drop(stockade_fs::state::save(
                &self.cache,
                &record::encode(self.format, &self.folders),
            ));
            self.unsaved = 0;
        }
    }

    pub fn refresh(&mut self, deny: &Deny) {
        let stale = match Folder::open(&self.root) {
            Ok(root) if !self.folders.is_empty() => self.stale(&root),
            _ => return self.scan(&self.root.clone(), deny),
        };
        for path in stale {
            if self.folders.contains_key(as_bytes(&path)) {
                self.scan(&path, deny);
            }
        }
    }

    pub fn stands(&self) -> bool {
        let is_listed = |path: &PathBuf| self.folders[as_bytes(path)].stamp.inode != 0;
        !Folder::open(&self.root).is_ok_and(|root| self.stale(&root).iter().any(is_listed))
    }

    fn stale(&self, root: &Folder) -> Vec<PathBuf> {
        let prefix = as_bytes(&self.root.join("")).len();
        // This `stat` may pass through a symlink. Then the folder that it replaced is stale, and is
        // forgotten with all below it.
        let check = |part: &[(&Vec<u8>, &Listed)]| -> Vec<PathBuf> {
            let changed = part.iter().filter(|(path, listed)| {
                let relative = path.get(prefix..).filter(|rest| !rest.is_empty()).unwrap_or(b".");
                let now = || rustix::fs::statat(root, relative, AtFlags::SYMLINK_NOFOLLOW);
                !listed.stamp.is_current(now)
            });
            changed.map(|(path, _)| as_path(path).into()).collect()
        };
        shared_out(&Vec::from_iter(&self.folders), check)
    }

    /// Lists `start`, and every folder below it that is not known yet.
    fn scan(&mut self, start: &Path, deny: &Deny) {
        let mut pending = vec![start.to_owned()];
        while let Some(path) = pending.pop() {
            let blocked = |marks| Listed {
                stamp: Stamp::default(),
                entries: vec![Entry { name: Vec::new(), marks }],
            };
            let listed = match (as_bytes(&path).len() <= LONGEST_PATH)
                .then(|| self.list(&path, deny, &mut pending))
            {
                Some(Ok(listed)) => listed,
                failed => {
                    self.forget(&path);
                    match failed {
                        Some(Err(error)) if confined::is_absent(&error) => continue,
                        None if Folder::open(&path)
                            .is_err_and(|error| confined::is_absent(&error)) =>
                        {
                            continue;
                        }
                        None => blocked(Marks::TOO_DEEP),
                        _ => blocked(Marks::LOCKED),
                    }
                }
            };
            match listed.entries.is_empty() {
                true => self.marked.remove(as_bytes(&path)),
                false => self.marked.insert(as_bytes(&path).to_vec()),
            };
            self.folders.insert(as_bytes(&path).to_vec(), listed);
        }
    }

    fn list(
        &mut self,
        path: &Path,
        deny: &Deny,
        pending: &mut Vec<PathBuf>,
    ) -> std::io::Result<Listed> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let listing = Listing::open(path)?;
        let stamp = Stamp::of(&listing.stat()?).settled(now);
        let (mut entries, mut work) = (Vec::new(), 8);
        let in_git = crate::git::may_be_written_by_git(path, &self.root);
        listing.each(|name, kind| {
            work += 1;
            let mut marks = Marks::of(name.as_bytes(), kind);
            if in_git && kind == FileKind::Symlink {
                marks |= Marks::GIT_LINK;
            }
            if !deny.is_empty() && deny.matches(&path.join(name)) {
                marks |= Marks::DENIED;
            }
            if marks == Marks::NONE && kind != FileKind::Folder {
                return;
            }
            let child = path.join(name);
            if self.skip.iter().any(|skip| skip.as_os_str() == child.as_os_str()) {
                return;
            }
            if marks != Marks::NONE {
                entries.push(Entry { name: name.as_bytes().to_vec(), marks });
            }
            if kind == FileKind::Folder && !self.folders.contains_key(as_bytes(&child)) {
                pending.push(child);
            }
        })?;
        self.unsaved += if stamp.changed == 0 { 0 } else { work };
        Ok(Listed { stamp, entries })
    }

    /// Drops a folder and all below it. Says whether any held a marked name.
    fn forget(&mut self, path: &Path) {
        // If a folder further up was moved away and back, the parent's ctime would not bring this one back.
        if let Some(parent) =
            path.parent().and_then(|parent| self.folders.get_mut(as_bytes(parent)))
        {
            parent.stamp.changed = 0;
        }
        let prefix = as_bytes(&path.join("")).to_vec();
        let below = self.folders.range(prefix.clone()..).map(|(key, _)| key);
        let mut gone: Vec<_> = below.take_while(|key| key.starts_with(&prefix)).cloned().collect();
        gone.push(as_bytes(path).to_vec());
        self.unsaved += gone.len() - 1;
        gone.iter().for_each(|key| drop(self.folders.remove(key)));
        gone.iter().for_each(|key| _ = self.marked.remove(key));
    }
}

impl Stamp {
    // The widths of `stat`'s fields differ between platforms.
    #[allow(clippy::unnecessary_cast)]
    fn of(stat: &Stat) -> Self {
        let changed = (stat.st_ctime as u64)
            .wrapping_mul(1_000_000_000)
            .wrapping_add(stat.st_ctime_nsec as u64);
        Self { inode: stat.st_ino as u64, changed }
    }

    /// A second change within one tick of the file system's clock would leave the same ctime.
    fn settled(self, now: u64) -> Self {
        let tick =
            if self.changed.is_multiple_of(1_000_000_000) { 2_000_000_000 } else { 20_000_000 };
        if now.saturating_sub(self.changed) > tick { self } else { Self { changed: 0, ..self } }
    }

    fn is_current(self, now: impl FnOnce() -> rustix::io::Result<Stat>) -> bool {
        self.changed != 0 && now().is_ok_and(|now| Self::of(&now) == self)
    }
}
