//! Which commits and index entries would, once checked out, change a file that git itself obeys.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::history::MOST_COMMITS;
use super::{Entry, Hash, History, Index, Oid, TREE, from_hex, to_hex};
use crate::confined::{self, Content, as_bytes, as_path};

/// No hooks folder is deeper, and it bounds the recursion.
const MOST_DEPTH: usize = 32;

/// What git has recorded for a path: its mode and id.
pub(crate) type Version = (u32, Oid);

/// Says whether a work tree may have this version at this path. The last argument compares it with
/// a file's content.
type Accepted<'a> = &'a dyn Fn(&Path, &Version, &dyn Fn(&Content) -> bool) -> bool;

pub(crate) struct Review<'a> {
    history: &'a mut History,
    /// From the root of a work tree.
    obeyed: &'a BTreeSet<PathBuf>,
    accepted: Accepted<'a>,
    verdicts: BTreeMap<Entry, bool>,
    /// Each new commit's parents, and the path that it or an ancestor plants.
    commits: BTreeMap<Oid, (Vec<Oid>, Option<PathBuf>)>,
}

impl<'a> Review<'a> {
    pub fn new(
        history: &'a mut History,
        obeyed: &'a BTreeSet<PathBuf>,
        accepted: Accepted<'a>,
    ) -> Self {
        Self { history, obeyed, accepted, verdicts: BTreeMap::new(), commits: BTreeMap::new() }
    }

    /// If `text` is the id of a commit that plants something: the path, and the id of its latest
    /// ancestor that doesn't.
    pub fn commit(&mut self, text: &[u8]) -> Option<(PathBuf, Option<String>)> {
        let tip = from_hex(text)?;
        self.read_from(&tip);
        let plant = self.commits.get(&tip)?.1.clone()?;
        let mut line = std::iter::successors(Some(&tip), |id| self.commits.get(*id)?.0.first());
        let sound = line.find(|id| self.commits.get(*id).is_none_or(|(_, plant)| plant.is_none()));
        Some((plant, sound.map(|id| to_hex(id))))
    }

    /// The same for the start of an id, as a list of commits to apply has it.
    pub fn abbreviated(&mut self, text: &[u8]) -> Option<(PathBuf, Option<String>)> {
        let ids = self.history.objects.starting_with(text);
        ids.iter().find_map(|id| self.commit(to_hex(id).as_bytes()))
    }

    /// Whether `id` is a commit of this repository that plants nothing.
    pub fn is_sound(&mut self, id: &Oid) -> bool {
        self.history.read_commit(id).is_some() && self.commit(to_hex(id).as_bytes()).is_none()
    }

    /// A path to name where it can't be told which would change.
    pub fn any_obeyed(&self) -> Option<PathBuf> {
        self.obeyed.first().cloned()
    }

    /// Like [`Self::commit`] for a new replace ref, which can give any object any content.
    pub fn replacement(&mut self, text: &[u8]) -> Option<(PathBuf, Option<String>)> {
        let is_new = !self.history.is_known_after(&from_hex(text)?, 0);
        Some((self.any_obeyed().filter(|_| is_new)?, None))
    }

    /// If the index of `git_folder` plants something: the path, and an index that has what `head`
    /// has there instead. A split one can't be rewritten. One that can't be read counts too, since
    /// git is more lenient.
    pub fn index(
        &mut self,
        git_folder: &Path,
        head: Option<Oid>,
    ) -> Option<(PathBuf, Option<Vec<u8>>)> {
        let hash = self.history.objects.hash();
        let Some(listed) = obeyed_entries(git_folder, hash, self.obeyed) else {
            confined::status(&git_folder.join("index")).ok()?;
            return Some((self.any_obeyed()?, None));
        };
        let planted: Vec<_> = listed.into_iter().filter(|it| self.plant(it, 0).is_some()).collect();
        let plant = self.plant(planted.first()?, 0)?;
        let tree = head.and_then(|id| self.history.read_commit(&id)?.0);
        let mut earlier = |Entry { path, .. }: &Entry| {
            self.history.entry(tree.clone()?, as_path(path), &mut BTreeSet::new())
        };
        let changes = planted.iter().map(|entry| (&entry.path[..], earlier(entry))).collect();
        Some((
            plant,
            Index::read(git_folder, hash, true).and_then(|index| index.with(&changes, hash)),
        ))
    }

    /// Judges the new commits under `tip`, parents first. Past the bound, it still judges the one
    /// that a checkout of `tip` would give.
    fn read_from(&mut self, tip: &Oid) {
        let (mut pending, mut is_tip) = (vec![(tip.clone(), false)], true);
        while let Some((id, has_parents)) = pending.pop() {
            if has_parents {
                let inherited =
                    self.commits[&id].0.iter().find_map(|it| self.commits.get(it)?.1.clone());
                self.commits.entry(id).and_modify(|(_, plant)| *plant = plant.take().or(inherited));
            } else if !self.commits.contains_key(&id)
                && (is_tip || self.commits.len() < MOST_COMMITS)
                && !self.history.is_known_after(&id, self.commits.len())
                && let Some((tree, parents)) = self.history.read_commit(&id)
            {
                // A tag has no tree, and stands for its target.
                is_tip &= tree.is_none();
                let root = tree.map(|id| Entry { path: Vec::new(), mode: TREE, id });
                let plant = root.and_then(|root| self.plant(&root, 0));
                pending.push((id.clone(), true));
                pending.extend(parents.iter().map(|parent| (parent.clone(), false)));
                self.commits.insert(id, (parents, plant));
            }
        }
    }

    /// The first path at or under `entry` whose content is new.
    fn plant(&mut self, entry: &Entry, depth: usize) -> Option<PathBuf> {
        if entry.mode != TREE || depth > MOST_DEPTH {
            return (!self.predates(entry)).then(|| as_path(&entry.path).into());
        }
        let children = self.history.children(&entry.id)?;
        let folder = entry.path.strip_suffix(b"/").unwrap_or(&entry.path);
        children.into_iter().find_map(|mut child| {
            if !folder.is_empty() {
                child.path = [folder, b"/", &child.path].concat();
            }
            matters(self.obeyed, &child.path).then(|| self.plant(&child, depth + 1))?
        })
    }

    fn predates(&mut self, entry: &Entry) -> bool {
        if let Some(&verdict) = self.verdicts.get(entry) {
            return verdict;
        }
        let (hash, path) = (self.history.objects.hash(), as_path(&entry.path));
        let is_same = |content: &Content| {
            let mode = content.mode.map_or(0o120000, |mode| match mode & 0o100 {
                0 => 0o100644,
                _ => 0o100755,
            });
            mode == entry.mode && hash.of("blob", &content.bytes) == entry.id
        };
        let verdict = (self.accepted)(path, &(entry.mode, entry.id.clone()), &is_same)
            || self.history.has(path, |mode, id| mode == entry.mode && *id == entry.id);
        *self.verdicts.entry(entry.clone()).or_insert(verdict)
    }
}

/// What the index of `git_folder` has for the `obeyed` paths, each side of a conflict included.
pub(crate) fn staged(
    git_folder: &Path,
    common: &Path,
    obeyed: &BTreeSet<PathBuf>,
) -> Vec<(PathBuf, Version)> {
    let entries = obeyed_entries(git_folder, Hash::used_in(common), obeyed).unwrap_or_default();
    entries.into_iter().map(|entry| (as_path(&entry.path).into(), (entry.mode, entry.id))).collect()
}

fn obeyed_entries(git_folder: &Path, hash: Hash, obeyed: &BTreeSet<PathBuf>) -> Option<Vec<Entry>> {
    let covers = |index: &Index| obeyed.iter().all(|path| index.reaches_past(as_bytes(path)));
    let start = Index::read(git_folder, hash, false).filter(covers);
    let index = start.or_else(|| Index::read(git_folder, hash, true))?;
    Some(index.entries(&|name| matters(obeyed, name)))
}

/// Whether `name` is an obeyed path, lies under one or leads to one, on any file system.
fn matters(obeyed: &BTreeSet<PathBuf>, name: &[u8]) -> bool {
    obeyed.iter().any(|path| {
        let names = as_bytes(path).split(|&byte| byte == b'/');
        let given = name.split(|&byte| byte == b'/').filter(|part| !part.is_empty());
        names.zip(given).all(|(one, other)| one.eq_ignore_ascii_case(other))
    })
}
