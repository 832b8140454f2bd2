//! What the commits that predate a run hold.

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;

use super::{Entry, Hash, Objects, Oid, from_hex, refs, take_until};
use crate::confined::{Content, as_bytes};
use crate::git::Repository;

/// The search goes outward from the tips, and stops this many commits beyond them.
pub(super) const MOST_COMMITS: usize = 10_000;

/// The commits reachable from some tips, read as far as the questions need.
pub(crate) struct History {
    pub(super) objects: Objects,
    /// The ids and trees of the commits read so far.
    commits: Vec<(Oid, Oid)>,
    pending: VecDeque<Oid>,
    seen: BTreeSet<Oid>,
    most: usize,
}

impl History {
    pub fn new(common: &Path, tips: &[Oid]) -> Self {
        let hash = match tips.first().map(Vec::len) {
            Some(32) => Hash::Sha256,
            Some(_) => Hash::Sha1,
            None => Hash::used_in(common),
        };
        let (pending, seen) = (tips.iter().cloned().collect(), tips.iter().cloned().collect());
        let most = MOST_COMMITS + tips.len();
        Self { objects: Objects::new(common, hash), commits: Vec::new(), pending, seen, most }
    }

    /// Whether one of the commits has `content` at `path`, allowing for a checkout's CRLF.
    pub fn holds(&mut self, path: &Path, content: &Content) -> bool {
        let bytes = &content.bytes;
        let unix: Vec<_> = (0..bytes.len())
            .filter(|&at| !bytes[at..].starts_with(b"\r\n"))
            .map(|at| bytes[at])
            .collect();
        let mut ids =
            vec![self.objects.hash().of("blob", bytes), self.objects.hash().of("blob", &unix)];
        ids.dedup();
        // Most planted content was never stored, which spares the search.
        ids.retain(|id| self.objects.read(id).is_some());
        let is_same =
            |mode, id: &Oid| (mode == 0o120000) == content.is_symlink() && ids.contains(id);
        !ids.is_empty() && self.has(path, is_same)
    }

    /// Whether one of the commits has a mode and an id at `path` that are `wanted`.
    pub(super) fn has(&mut self, path: &Path, wanted: impl Fn(u32, &Oid) -> bool) -> bool {
        let (mut searched, mut next) = (BTreeSet::new(), 0);
        while let Some((_, tree)) = self.commit(next) {
            if self.entry(tree, path, &mut searched).is_some_and(|(mode, id)| wanted(mode, &id)) {
                return true;
            }
            next += 1;
        }
        false
    }

    /// Whether `id` is among the commits, as far as the search has got after this many steps.
    pub(super) fn is_known_after(&mut self, id: &Oid, steps: usize) -> bool {
        self.seen.contains(id) || self.commit(steps * 4).is_some() && self.seen.contains(id)
    }

    /// Whether `path` is absent because of what is checked out: the latest of these commits that
    /// `HEAD` descends from lacks it.
    pub fn explains_absence(&mut self, repository: &Repository, path: &Path) -> bool {
        let mut current = refs::head(repository);
        for _ in 0..100 {
            let Some(id) = current else { break };
            let Some((Some(tree), parents)) = self.read_commit(&id) else { break };
            if self.includes(&id) {
                return self.lacks(tree, path);
            }
            current = parents.into_iter().next();
        }
        false
    }

    fn includes(&mut self, id: &Oid) -> bool {
        let mut next = self.commits.len();
        while !self.seen.contains(id) && self.commit(next).is_some() {
            next += 1;
        }
        self.seen.contains(id)
    }

    /// A tree that a command removed from the store proves nothing.
    fn lacks(&mut self, mut tree: Oid, path: &Path) -> bool {
        for name in path {
            match self.child(&tree, name.as_ref()) {
                Some(Some((_, id))) => tree = id,
                Some(None) => return true,
                None => break,
            }
        }
        false
    }

    fn commit(&mut self, number: usize) -> Option<(Oid, Oid)> {
        while self.commits.len() <= number && number < self.most {
            let id = self.pending.pop_front()?;
            let Some((tree, parents)) = self.read_commit(&id) else { continue };
            self.pending
                .extend(parents.into_iter().filter(|parent| self.seen.insert(parent.clone())));
            self.commits.extend(tree.map(|tree| (id, tree)));
        }
        self.commits.get(number).cloned()
    }

    /// A commit's tree and parents. A tag has no tree, and its target as a parent.
    pub(super) fn read_commit(&mut self, id: &[u8]) -> Option<(Option<Oid>, Vec<Oid>)> {
        let (_, bytes) =
            self.objects.read(id).filter(|(kind, _)| matches!(*kind, "commit" | "tag"))?;
        let headers = || bytes.split(|&byte| byte == b'\n').take_while(|line| !line.is_empty());
        let ids = |name: &'static [u8]| {
            headers().filter_map(move |line| from_hex(line.strip_prefix(name)?))
        };
        Some((ids(b"tree ").next(), ids(b"parent ").chain(ids(b"object ")).collect()))
    }

    /// The mode and id at `path`. Trees already `searched` give nothing.
    pub(super) fn entry(
        &mut self,
        tree: Oid,
        path: &Path,
        searched: &mut BTreeSet<(usize, Oid)>,
    ) -> Option<(u32, Oid)> {
        path.iter().enumerate().try_fold((0, tree), |(_, tree), (depth, name)| {
            searched.insert((depth, tree.clone())).then(|| self.child(&tree, name.as_ref()))??
        })
    }

    /// Gives `None` if the tree can't be read, and `Some(None)` if it lacks `name`.
    fn child(&mut self, tree: &[u8], name: &Path) -> Option<Option<(u32, Oid)>> {
        let found = self.children(tree)?.into_iter().find(|child| child.path == as_bytes(name));
        Some(found.map(|child| (child.mode, child.id)))
    }

    pub(super) fn children(&mut self, tree: &[u8]) -> Option<Vec<Entry>> {
        let (kind, bytes) = self.objects.read(tree)?;
        let (input, mut children) = (&mut &bytes[..], Vec::new());
        while kind == "tree" && !input.is_empty() {
            let mode =
                u32::from_str_radix(str::from_utf8(take_until(input, b' ')?).ok()?, 8).ok()?;
            let (path, id) = (take_until(input, 0)?.into(), input.split_off(..tree.len())?.into());
            children.push(Entry { path, mode, id });
        }
        Some(children)
    }
}
