//! The commits that some tips lead to, read only as far as the questions need.

use std::collections::{BTreeSet, BinaryHeap, HashSet};
use std::path::Path;

use stockade_fs::as_bytes;

use super::{GitEntry, HashKind, Objects, Oid, from_hex, take_until};

/// A search for a file's versions covers this many commits beyond the tips, the latest first.
const MAX_SEARCHED: usize = 10_000;

/// A commit, or a tag, which has no tree and its target as a parent.
#[derive(Clone, Debug)]
pub(crate) struct Commit {
    pub tree: Option<Oid>,
    pub parents: Vec<Oid>,
    /// As its committer says.
    pub time: i64,
}

pub(crate) struct CommitGraph {
    pub objects: Objects,
    seen: HashSet<Oid>,
    /// Those seen and not yet read.
    unread: Vec<Oid>,
    /// Those read, by time, with their trees and their parents, which are not yet seen.
    frontier: BinaryHeap<(i64, Option<Oid>, Vec<Oid>)>,
    /// The trees of the commits behind the frontier.
    trees: Vec<Oid>,
    tip_count: usize,
}

impl CommitGraph {
    /// One with no tips yet.
    pub fn new(common: &Path) -> Self {
        Self {
            objects: Objects::new(common, HashKind::used_in(common)).with_alternates(),
            seen: HashSet::new(),
            unread: Vec::new(),
            frontier: BinaryHeap::new(),
            trees: Vec::new(),
            tip_count: 0,
        }
    }

    pub fn add(&mut self, tips: impl IntoIterator<Item = Oid>) {
        let before = self.unread.len();
        self.unread.extend(tips.into_iter().filter(|tip| self.seen.insert(tip.clone())));
        self.tip_count += self.unread.len() - before;
    }

    /// Whether `id` is among the commits met so far.
    pub fn has_seen(&self, id: &Oid) -> bool {
        self.seen.contains(id)
    }

    /// Whether `id` is among the commits. A wrong `time` can only make it seem not to be.
    pub fn contains(&mut self, id: &Oid, time: i64) -> bool {
        while !self.seen.contains(id) && self.advance(time) {}
        self.seen.contains(id)
    }

    /// Goes past the latest commit, unless that is older than `time`.
    fn advance(&mut self, time: i64) -> bool {
        for id in std::mem::take(&mut self.unread) {
            let read = self.read_commit(&id);
            self.frontier.extend(read.map(|it| (it.time, it.tree, it.parents)));
        }
        if self.frontier.peek().is_none_or(|(latest, ..)| *latest < time) {
            return false;
        }
        let Some((_, tree, parents)) = self.frontier.pop() else { return false };
        self.trees.extend(tree);
        self.unread.extend(parents.into_iter().filter(|parent| self.seen.insert(parent.clone())));
        true
    }

    /// Whether one of the commits has a mode and an id at `path` that are `wanted`.
    pub fn has(&mut self, path: &Path, mut wanted: impl FnMut(u32, &Oid) -> bool) -> bool {
        let (mut searched, mut next) = (BTreeSet::new(), 0);
        let mut holds = |history: &mut Self, tree| {
            history.entry(tree, path, &mut searched).is_some_and(|(mode, id)| wanted(mode, &id))
        };
        loop {
            while let Some(tree) = self.trees.get(next).cloned() {
                if holds(self, tree) {
                    return true;
                }
                next += 1;
            }
            if next > MAX_SEARCHED + self.tip_count || !self.advance(i64::MIN) {
                break;
            }
        }
        // An old branch lies behind the bound, and so does what is just before it.
        let waiting = Vec::from_iter(self.frontier.iter().filter_map(|(_, tree, _)| tree.clone()));
        waiting.into_iter().any(|tree| holds(self, tree))
    }

    /// Whether `tree` is known to have nothing at `path`. One that can't be read proves nothing.
    pub fn lacks(&mut self, mut tree: Oid, path: &Path) -> bool {
        for name in path {
            match self.child(&tree, name.as_ref()) {
                Some(Some((_, id))) => tree = id,
                Some(None) => return true,
                None => break,
            }
        }
        false
    }

    pub fn read_commit(&mut self, id: &[u8]) -> Option<Commit> {
        let (kind, bytes) = self.objects.read(id)?;
        let headers = || bytes.split(|&byte| byte == b'\n').take_while(|line| !line.is_empty());
        let ids = |name: &'static [u8]| {
            headers().filter_map(move |line| from_hex(line.strip_prefix(name)?))
        };
        let time = || {
            let committer = headers().find(|line| line.starts_with(b"committer "))?;
            str::from_utf8(committer.rsplit(|&byte| byte == b' ').nth(1)?).ok()?.parse().ok()
        };
        match kind {
            "commit" => Some(Commit {
                tree: Some(ids(b"tree ").next()?),
                parents: ids(b"parent ").collect(),
                time: time().unwrap_or(0),
            }),
            "tag" => {
                Some(Commit { tree: None, parents: ids(b"object ").collect(), time: i64::MAX })
            }
            // A ref can name any object.
            _ => {
                let tree = (kind == "tree").then(|| id.into());
                Some(Commit { tree, parents: Vec::new(), time: i64::MAX })
            }
        }
    }

    /// The mode and id at `path`. Trees already `searched` give nothing.
    pub fn entry(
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

    pub fn children(&mut self, tree: &[u8]) -> Option<Vec<GitEntry>> {
        // Git knows the empty tree without storing it.
        if self.objects.hash.of("tree", &[]) == tree {
            return Some(Vec::new());
        }
        let (kind, bytes) = self.objects.read(tree)?;
        let (input, mut children) = (&mut &bytes[..], Vec::new());
        while kind == "tree" && !input.is_empty() {
            let mode =
                u32::from_str_radix(str::from_utf8(take_until(input, b' ')?).ok()?, 8).ok()?;
            let (path, id) = (take_until(input, 0)?.into(), input.split_off(..tree.len())?.into());
            children.push(GitEntry { path, mode, id });
        }
        Some(children)
    }
}
