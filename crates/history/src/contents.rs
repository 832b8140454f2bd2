//! Finds the bytes of a file as a record saw it.
//!
//! A file that nothing was about to destroy has no copy. It is still in the workspace, or a later
//! run has saved it.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;

use stockade_fs::as_bytes;

use crate::Reason;
use crate::file_range::FileRange;
use crate::node::{Edit, Node};
use crate::paths::Name;
use crate::store::{HistoryStore, StepRecord};
use crate::tool_folders::{is_git_index, is_git_object};

type Version = (u64, u64, u64);

pub(crate) struct Contents {
    pub store: HistoryStore,
    /// The records at hand, in their order. The others since the first of them are looked in.
    own: Vec<StepRecord>,
    /// Where the edits at hand left each file.
    destinations: HashMap<Version, Name>,
    later: OnceCell<LaterRecords>,
}

#[derive(Default)]
struct LaterRecords {
    copies: HashMap<Version, Node>,
    destinations: HashMap<Version, Name>,
}

fn destinations(edits: &[Edit]) -> impl Iterator<Item = (Version, Name)> {
    let files =
        edits.iter().filter_map(|it| Some((it.after.as_ref().filter(|it| it.is_file())?, it)));
    files.map(|(node, edit)| (node.stamp.version(), edit.path.clone()))
}

impl Contents {
    pub fn new(store: &HistoryStore, own: &[StepRecord]) -> Self {
        Self {
            store: store.clone(),
            own: own.into(),
            destinations: HashMap::new(),
            later: OnceCell::new(),
        }
    }

    /// Takes note of where files were moved to.
    pub fn follow(&mut self, edits: &[Edit]) {
        if edits
            .iter()
            .any(|it| it.before.as_ref().and_then(Node::unsaved) == Some(Reason::Uncopied))
        {
            self.destinations.extend(destinations(edits));
        }
    }

    /// What is at a path outside the workspace, whose bytes are then found there.
    pub fn add_file(&mut self, path: &Path) -> std::io::Result<Option<Node>> {
        let node = Node::look_confined(path)?;
        let file = node.iter().filter(|node| node.is_file());
        self.destinations.extend(file.map(|node| (node.stamp.version(), as_bytes(path).into())));
        Ok(node)
    }

    fn later(&self) -> &LaterRecords {
        self.later.get_or_init(|| {
            let records =
                self.own.first().and_then(|_| self.store.records().ok()).unwrap_or_default();
            let mut later = LaterRecords::default();
            for record in records
                .iter()
                .filter(|it| Some(*it) > self.own.first() && self.own.binary_search(it).is_err())
            {
                let edits = self.store.edits(record).unwrap_or_default();
                later.destinations.extend(destinations(&edits));
                for node in edits.into_iter().filter_map(|edit| edit.before) {
                    if node.is_file() && node.unsaved().is_none() {
                        later.copies.entry(node.stamp.version()).or_insert(node);
                    }
                }
            }
            later
        })
    }

    fn live(&self, path: &[u8], node: &Node) -> Option<FileRange> {
        let (file, found) = node.open(&self.store.absolute(path)).ok()?;
        (found.version() == node.stamp.version()).then(|| FileRange::whole(file, found.size))
    }

    pub fn open(&self, path: &[u8], node: &Node) -> Result<FileRange, Reason> {
        if let Some(copy) = node.open_copy() {
            return copy.or(Err(Reason::Dropped));
        }
        let (reason, version) = (node.unsaved().unwrap_or(Reason::Dropped), node.stamp.version());
        let found = || {
            let moved =
                |destinations: &HashMap<_, Name>| self.live(destinations.get(&version)?, node);
            let copy = || self.later().copies.get(&version)?.open_copy()?.ok();
            let here = self.live(path, node).or_else(|| moved(&self.destinations));
            here.or_else(copy).or_else(|| moved(&self.later().destinations))
        };
        (reason == Reason::Uncopied).then(found).flatten().ok_or(reason)
    }

    /// Whether two files at `path` are known to hold the same. Git's index may cache other times.
    pub fn holds_same(&self, path: &[u8], one: &Node, other: &Node) -> bool {
        // Git renews an object's mtime in place of writing it again, inside a run or outside.
        let is_same_version = one.stamp.version() == other.stamp.version()
            || one.stamp.is_same_file(&other.stamp) && is_git_object(path);
        let open = |node| self.open(path, node).ok();
        let has_digest =
            |node, digest| open(node).is_some_and(|it| it.digest().ok() == Some(digest));
        let is_same = match (one.digest(), other.digest()) {
            _ if one.stamp.size != other.stamp.size => false,
            (Some(one), Some(other)) => one == other,
            _ if one.stamp == other.stamp => true,
            (Some(digest), None) if !other.is_secret() => has_digest(other, digest),
            (None, Some(digest)) if !one.is_secret() => has_digest(one, digest),
            _ if is_same_version && one.unsaved().and(other.unsaved()).is_some() => true,
            _ => open(one).zip(open(other)).is_some_and(|(a, b)| a.holds_same(&b).unwrap_or(false)),
        };
        let is_same_index = || {
            let bytes = |node| open(node)?.bytes().ok();
            bytes(one).zip(bytes(other)).is_some_and(|(a, b)| stockade_guard::is_same_index(a, b))
        };
        is_same || is_git_index(path) && is_same_index()
    }

    /// Whether two states of a path are the same to a user.
    pub fn is_alike(&self, path: &[u8], one: Option<&Node>, other: Option<&Node>) -> bool {
        match (one, other) {
            (Some(one), Some(other)) => {
                one.looks_like(other) && (!one.is_file() || self.holds_same(path, one, other))
            }
            (one, other) => one.is_none() && other.is_none(),
        }
    }

    /// Whether an undo would have nothing to do at a path that is `now` so.
    pub fn is_as_before(&self, path: &[u8], before: Option<&Node>, now: Option<&Node>) -> bool {
        let differs = before.zip(now).is_some_and(|(before, now)| {
            // With no copy, only the ctime shows a write that kept the size and the mtime.
            let is_lost = before.unsaved().is_some_and(|it| it != Reason::Uncopied);
            before.is_relinked(now) || is_lost && before.stamp.changed != now.stamp.changed
        });
        !differs && self.is_alike(path, before, now)
    }
}
