//! A snapshot: every folder's listing, by its path from the workspace.
//!
//! The map is flat, so no depth of folders can exhaust the stack, and snapshots share the listings
//! that are the same in them, so comparing two costs little more than what differs.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

/// A name, or a path from the workspace. The workspace itself is the empty path.
pub(super) type Name = Arc<[u8]>;
pub(super) type Hash = [u8; 32];
/// A stored file's hash and size.
pub(super) type Blob = (Hash, u64);
pub(super) type Tree = BTreeMap<Name, Arc<Listing>>;

/// Changes whenever a file does: a command can set the mtime, but not the ctime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified: u64,
    pub changed: u64,
}

impl Stamp {
    /// What stays the same when a file is moved.
    pub fn identity(&self) -> (u64, u64, u64) {
        (self.inode, self.size, self.modified)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Listing {
    /// The folder's own. All zeros if it can't vouch for the names.
    pub stamp: Stamp,
    /// Sorted by name.
    pub entries: Vec<(Name, Node)>,
    /// The size of the kept files in `entries`.
    pub kept_bytes: u64,
    has_secrets: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Node {
    pub content: Content,
    pub mode: u32,
    pub owner: (u32, u32),
    /// All zeros for a folder.
    pub stamp: Stamp,
    /// It has another name, through which it can change.
    pub linked: bool,
    /// It was read so soon after a write that a further write might leave the stamp as it is.
    pub racy: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Content {
    Folder,
    Symlink(Name),
    Fifo,
    File(Hash),
    Unkept(Reason),
}

/// Why undo leaves a path out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// It holds a secret.
    Secret,
    /// The policy hides it.
    Hidden,
    /// A package manager or a compiler can make it again.
    Rebuildable,
    /// It is over [`Limits::file_bytes`](super::Limits::file_bytes).
    TooLarge,
    /// The store or its disk was full.
    NoRoom,
    /// Its permissions forbid reading it.
    Unreadable,
    /// It is a socket or a device.
    Special,
    /// Another job could have planted it.
    Obeyed,
    /// Later commits may need it.
    InUse,
    /// It may be all that is left of a file that was not kept.
    OnlyCopy,
}

impl Reason {
    /// A few words for a person.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Secret => "a secret is never stored",
            Self::Hidden => "a hidden file is never stored",
            Self::Rebuildable => "it can be installed or built again",
            Self::TooLarge => "it is over the size limit for one file",
            Self::NoRoom => "the store had no room for it",
            Self::Unreadable => "it could not be read",
            Self::Special => "it is a socket or a device",
            Self::Obeyed => "it is a hook or setting that an overlapping job could have planted",
            Self::InUse => "later commits may need these git objects",
            Self::OnlyCopy => "it may hold the only copy of a file that was not stored",
        }
    }
}

impl Node {
    pub fn is_folder(&self) -> bool {
        self.content == Content::Folder
    }

    pub fn unkept(&self) -> Option<Reason> {
        if let Content::Unkept(reason) = self.content { Some(reason) } else { None }
    }

    pub fn is_secret(&self) -> bool {
        matches!(self.unkept(), Some(Reason::Secret | Reason::Hidden))
    }

    pub fn blob(&self) -> Option<Blob> {
        if let Content::File(hash) = self.content { Some((hash, self.stamp.size)) } else { None }
    }

    pub fn is_file(&self) -> bool {
        matches!(self.content, Content::File(_) | Content::Unkept(_))
    }

    /// Whether the content is the same. Where it is unknown, the file must be the very same one.
    pub fn holds_same(&self, other: &Self) -> bool {
        match self.unkept().or(other.unkept()) {
            Some(_) => self.stamp.identity() == other.stamp.identity(),
            None => self.content == other.content,
        }
    }
}

/// Whether two states of a path are the same to a user.
pub(super) fn alike(one: Option<&Node>, other: Option<&Node>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => one.mode == other.mode && one.holds_same(other),
        (one, other) => one.is_none() && other.is_none(),
    }
}

impl Listing {
    pub fn new(stamp: Stamp, entries: Vec<(Name, Node)>) -> Self {
        let kept_bytes = entries.iter().filter_map(|(_, node)| Some(node.blob()?.1)).sum();
        let has_secrets = entries.iter().any(|(_, node)| node.is_secret());
        Self { stamp, entries, kept_bytes, has_secrets }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Node> {
        let entries = if self.has_secrets { &self.entries[..] } else { &[] };
        entries.iter().map(|(_, node)| node).filter(|node| node.is_secret())
    }

    pub fn get(&self, name: &[u8]) -> Option<&Node> {
        let at = self.entries.binary_search_by(|(listed, _)| (**listed).cmp(name)).ok()?;
        Some(&self.entries[at].1)
    }

    /// This listing with some names set or removed. `edits` is sorted.
    pub fn edited(&self, stamp: Stamp, edits: &[(Name, Option<Node>)]) -> Self {
        let merged = paired(pairs(&self.entries), pairs(edits)).filter_map(|(name, old, edit)| {
            Some((name.clone(), edit.map_or(old, Option::as_ref)?.clone()))
        });
        Self::new(stamp, merged.collect())
    }
}

/// One path's state before and after a run.
#[derive(Clone, Debug)]
pub(super) struct Edit {
    pub path: Name,
    pub before: Option<Node>,
    pub after: Option<Node>,
    /// Another job was running when it changed.
    pub overlapped: bool,
}

/// What differs between two snapshots, sorted by path, so a folder comes before what is in it.
pub(super) fn edits(before: &Tree, after: &Tree) -> Vec<Edit> {
    let mut edits = Vec::new();
    for (folder, old, new) in differing_listings(before, after) {
        for (name, before, after) in differing_entries(old, new) {
            // Only the ctime shows an edit that keeps size and mtime, if the content is unknown.
            let is_touched = before.zip(after).is_some_and(|(before, after)| {
                before.unkept().or(after.unkept()).is_some() && before.stamp != after.stamp
            });
            if is_touched || !alike(before, after) {
                let (before, after) = (before.cloned(), after.cloned());
                edits.push(Edit { path: join(folder, name), before, after, overlapped: false });
            }
        }
    }
    // Making or removing a hard link changes the ctime under the file's other names too.
    let relinked = edits.iter().filter_map(|it| it.before.as_ref().xor(it.after.as_ref()));
    let relinked: HashSet<_> =
        relinked.filter(|it| it.linked).map(|it| it.stamp.identity()).collect();
    edits.retain(|Edit { before, after, .. }| {
        !(before.as_ref().is_some_and(|it| relinked.contains(&it.stamp.identity()))
            && alike(before.as_ref(), after.as_ref()))
    });
    edits.sort_unstable_by(|one, other| one.path.cmp(&other.path));
    edits
}

type Pair<'a, A, B> = (&'a Name, Option<&'a A>, Option<&'a B>);

pub(super) fn differing_listings<'a>(
    before: &'a Tree,
    after: &'a Tree,
) -> impl Iterator<Item = Pair<'a, Listing, Listing>> {
    paired(before.iter(), after.iter())
        .filter(|(_, old, new)| !old.zip(*new).is_some_and(|(old, new)| Arc::ptr_eq(old, new)))
        .map(|(path, old, new)| (path, old.map(Arc::as_ref), new.map(Arc::as_ref)))
}

pub(super) fn differing_entries<'a>(
    old: Option<&'a Listing>,
    new: Option<&'a Listing>,
) -> impl Iterator<Item = Pair<'a, Node, Node>> {
    let entries = |listing: Option<&'a Listing>| pairs(listing.map_or(&[], |it| &it.entries[..]));
    paired(entries(old), entries(new)).filter(|(_, old, new)| old != new)
}

fn pairs<T>(entries: &[(Name, T)]) -> impl Iterator<Item = (&Name, &T)> {
    entries.iter().map(|(name, value)| (name, value))
}

/// Walks two sorted sequences together.
fn paired<'a, A: 'a, B: 'a>(
    left: impl Iterator<Item = (&'a Name, &'a A)>,
    right: impl Iterator<Item = (&'a Name, &'a B)>,
) -> impl Iterator<Item = Pair<'a, A, B>> {
    let (mut left, mut right) = (left.peekable(), right.peekable());
    std::iter::from_fn(move || {
        let order = match (left.peek(), right.peek()) {
            (Some((one, _)), Some((other, _))) if Arc::ptr_eq(one, other) => Ordering::Equal,
            (Some((one, _)), Some((other, _))) => one.cmp(other),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let (one, other) = (left.next_if(|_| order.is_le()), right.next_if(|_| order.is_ge()));
        let name = one.map(|it| it.0).or(other.map(|it| it.0))?;
        Some((name, one.map(|it| it.1), other.map(|it| it.1)))
    })
}

pub(super) fn node_at<'a>(tree: &'a Tree, path: &[u8]) -> Option<&'a Node> {
    let (folder, name) = split(path);
    tree.get(folder)?.get(name)
}

/// Every entry, with its folder and its name.
pub(super) fn nodes(tree: &Tree) -> impl Iterator<Item = (&Name, &Name, &Node)> {
    tree.iter().flat_map(|(folder, listing)| {
        listing.entries.iter().map(move |(name, node)| (folder, name, node))
    })
}

/// Everything below `folder`, at any depth.
pub(super) fn below<'a>(tree: &'a Tree, folder: &[u8]) -> Vec<(Name, &'a Node)> {
    // `0` is the byte after `/`.
    let [first, end] = [b"/", b"0"].map(|byte| Name::from([folder, byte].concat()));
    let listings = tree.get_key_value(folder).into_iter().chain(tree.range(first..end));
    listings
        .flat_map(|(path, it)| it.entries.iter().map(|(name, node)| (join(path, name), node)))
        .collect()
}

pub(super) fn kept_bytes(tree: &Tree) -> u64 {
    tree.values().map(|listing| listing.kept_bytes).sum()
}

pub(super) fn join(folder: &[u8], name: &[u8]) -> Name {
    if folder.is_empty() { name.into() } else { [folder, b"/", name].concat().into() }
}

pub(super) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    let slash = path.iter().rposition(|&byte| byte == b'/');
    slash.map_or((&[], path), |at| (&path[..at], &path[at + 1..]))
}

/// The folders above `path`, outermost first, without the workspace.
pub(super) fn above(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    (0..path.len()).filter(|&at| path[at] == b'/').map(|at| &path[..at])
}
