//! Brings a snapshot up to date: all of it, or only the names that the kernel reported.

mod capture;
pub(super) mod folders;
mod secrets;
mod walk;
#[cfg_attr(not(target_os = "linux"), path = "unwatched.rs")]
mod watch;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

pub(super) use capture::stamp_of;
pub use secrets::Secrets;
use stockade_fs::{self as confined, Folder, Result, as_path};
pub(super) use watch::Watch;

use super::Limits;
use super::store::Store;
use super::tree::{self, Name, Node, Stamp, Tree};

/// How much a snapshot has stored so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Files read.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

/// Some names, by their folders.
pub(super) type Names = BTreeMap<Name, BTreeSet<Name>>;

pub(super) fn add_path(names: &mut Names, path: &[u8]) {
    let (folder, name) = tree::split(path);
    names.entry(folder.into()).or_default().insert(name.into());
}

/// What to look at, and what to keep of it.
pub(super) struct Rules<'a> {
    pub workspace: &'a Path,
    pub store: &'a Store,
    pub limits: Limits,
    pub secrets: &'a [Secrets],
    /// The hidden paths, from the workspace.
    pub hidden: &'a BTreeSet<Name>,
    /// Whether a file that can't be stored is an error. After a command it is only left out.
    pub strict: bool,
    pub watched: bool,
    pub progress: Option<&'a (dyn Fn(Progress) + Sync)>,
}

/// One pass over the workspace.
pub(super) struct Scan<'a> {
    rules: Rules<'a>,
    old: &'a Tree,
    /// Names that are read again whatever their stamps say.
    suspects: &'a Names,
    hidden_names: Names,
    /// The size of what the new snapshot keeps, as far as it is known.
    kept_bytes: OnceLock<AtomicU64>,
    old_secrets: OnceLock<HashSet<(u64, u64, u64)>>,
    /// The device and inode of each hidden file that has a second name.
    linked_secrets: OnceLock<HashSet<(u64, u64)>>,
    read_files: AtomicU64,
    read_bytes: AtomicU64,
}

/// A folder, and what it passes on to its entries.
#[derive(Clone)]
struct Place {
    path: Name,
    hidden: bool,
    rebuildable: bool,
}

impl<'a> Scan<'a> {
    pub fn new(rules: Rules<'a>, old: &'a Tree, suspects: &'a Names) -> Self {
        let (kept_bytes, old_secrets, linked_secrets, read_files, read_bytes) = Default::default();
        let mut hidden_names = Names::new();
        rules.hidden.iter().for_each(|path| add_path(&mut hidden_names, path));
        Self {
            rules,
            old,
            suspects,
            hidden_names,
            kept_bytes,
            old_secrets,
            linked_secrets,
            read_files,
            read_bytes,
        }
    }

    /// Looks at the suspects and at `also`, and gives the listings that changed. Gives `None` if that
    /// is not enough, because one of them is a folder, or has another name somewhere.
    pub fn named(&self, also: &Names) -> Result<Option<Tree>> {
        let mut listings = Tree::new();
        let folders: BTreeSet<_> = self.suspects.keys().chain(also.keys()).collect();
        for path in folders {
            let (Some(old), Ok(folder)) = (self.old.get(path), Folder::open(&self.absolute(path)))
            else {
                return Ok(None);
            };
            let place = Place {
                path: path.clone(),
                hidden: tree::above(path).chain([&**path]).any(|it| self.rules.hidden.contains(it)),
                rebuildable: folders::is_in_rebuildable(self.old, path),
            };
            let names = [self.suspects, also].into_iter().filter_map(|names| names.get(path));
            let mut edits = Vec::new();
            for name in names.flatten().collect::<BTreeSet<_>>() {
                let before = old.get(name);
                let after = match rustix::fs::statat(&folder, &**name, capture::NO_FOLLOW) {
                    Ok(stat) => self.node(&place, name, &stat, before)?,
                    Err(errno) if confined::is_absent(&errno.into()) => None,
                    Err(_) => return Ok(None),
                };
                if before != after.as_ref() {
                    let reaches_further = |node: &Node| node.is_folder() || node.linked;
                    if before.into_iter().chain(&after).any(reaches_further) {
                        return Ok(None);
                    }
                    edits.push((name.clone(), after));
                }
            }
            if !edits.is_empty() {
                listings.insert(path.clone(), Arc::new(old.edited(Stamp::default(), &edits)));
            }
        }
        Ok(Some(listings))
    }

    fn absolute(&self, path: &[u8]) -> PathBuf {
        self.rules.workspace.join(as_path(path))
    }
}
