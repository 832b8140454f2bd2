//! Whether git tracks a file, and whether it already holds the file's bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use stockade_fs::as_bytes;

use super::store::{HashKind, Index, MAX_OBJECT, Objects};
use super::{Repository, is_in_dot_git};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tracked {
    No,
    /// The file's bytes are in git's store.
    Unchanged,
    Edited,
}

/// The indexes of some work trees, each read when it is first needed.
pub(crate) struct Tracking {
    work_trees: BTreeSet<PathBuf>,
    opened: BTreeMap<PathBuf, Option<(Index, Objects)>>,
}

/// Tells whether git's index lists a path or anything below it. Each index is read once.
pub fn tracked_files() -> impl FnMut(&Path) -> bool {
    let mut tracking = Tracking::new(BTreeSet::new());
    move |path| {
        tracking.work_trees.extend(path.parent().and_then(super::work_tree_of));
        tracking.lists(path)
    }
}

impl Tracking {
    pub fn new(work_trees: BTreeSet<PathBuf>) -> Self {
        Self { work_trees, opened: BTreeMap::new() }
    }

    /// Of the work tree that `path` is in.
    pub fn around(path: &Path) -> Self {
        Self::new(path.parent().and_then(super::work_tree_of).into_iter().collect())
    }

    /// The innermost work tree above `path`, and the path from there.
    pub fn locate<'a>(&self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        let tree = path.ancestors().skip(1).find(|above| self.work_trees.contains(*above))?;
        Some((tree, path.strip_prefix(tree).ok()?))
    }

    /// Whether the index lists `path`, or anything below it.
    pub fn lists(&mut self, path: &Path) -> bool {
        self.open(path)
            .is_some_and(|(index, _, name)| index.get(name).is_some() || index.has_below(name))
    }

    /// A command can write the index, so its entry is checked against the file and the store.
    pub fn state(&mut self, path: &Path) -> Tracked {
        let Some((index, objects, name)) = self.open(path) else { return Tracked::No };
        let Some(listed) = index.get(name) else { return Tracked::No };
        let held = stockade_fs::read(path, MAX_OBJECT as u64).is_ok_and(|bytes| {
            objects.hash.of("blob", &bytes) == listed && objects.read(listed).is_some()
        });
        if held { Tracked::Unchanged } else { Tracked::Edited }
    }

    /// Whether the store has the file's bytes, whatever the index says.
    pub fn holds(&mut self, path: &Path) -> bool {
        let Some((_, objects, _)) = self.open(path) else { return false };
        let bytes = stockade_fs::read(path, MAX_OBJECT as u64);
        bytes.is_ok_and(|bytes| objects.read(&objects.hash.of("blob", &bytes)).is_some())
    }

    /// The content that the index lists for it.
    pub fn listed(&mut self, path: &Path) -> Option<Vec<u8>> {
        let (index, objects, name) = self.open(path)?;
        Some(objects.read(index.get(name)?)?.1)
    }

    /// Whether git would take the file for unchanged without reading it.
    pub fn has_cached(&mut self, path: &Path, found: &rustix::fs::Stat) -> bool {
        let fields = [found.st_ctime as u32, found.st_ctime_nsec as u32, found.st_size as u32];
        self.open(path).is_some_and(|(index, _, name)| index.ctime_and_size(name) == Some(fields))
    }

    fn open<'a>(&mut self, path: &'a Path) -> Option<(&Index, &mut Objects, &'a [u8])> {
        let (tree, name) = self.locate(path)?;
        // No checkout writes in a `.git`, whatever a repository planted there lists.
        if is_in_dot_git(path) {
            return None;
        }
        let opened = self.opened.entry(tree.into()).or_insert_with(|| load(tree, false));
        if opened.as_ref().is_some_and(|(index, _)| !index.covers(as_bytes(name))) {
            *opened = load(tree, true);
        }
        let (index, objects) = opened.as_mut()?;
        Some((index, objects, as_bytes(name)))
    }
}

fn load(work_tree: &Path, whole: bool) -> Option<(Index, Objects)> {
    let repository = Repository::of(work_tree)?;
    let hash = HashKind::used_in(&repository.common);
    Some((
        Index::read(&repository.git_folder, hash, whole)?,
        Objects::new(&repository.common, hash),
    ))
}
