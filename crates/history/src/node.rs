//! What is at a path at one moment, and how that differs after a run. These types are stored.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use stockade_fs::copy::{MAX_ATTRIBUTE_BYTES, is_systems_attribute};
use stockade_fs::{Folder, Stamp, as_bytes};

use crate::Reason;
use crate::location::{Location, Place};
use crate::paths::Name;

pub(crate) type Digest = [u8; 32];

/// Extended attributes, sorted by name.
pub(crate) type Attributes = Vec<(Name, Vec<u8>)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Node {
    pub kind: NodeKind,
    pub mode: u32,
    pub owner: (u32, u32),
    /// How many names it has.
    pub links: u32,
    pub stamp: Stamp,
    pub attributes: Attributes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum NodeKind {
    Folder,
    Symlink(Name),
    Fifo,
    /// A socket or a device, which is never put back.
    Special,
    File(FileContent),
}

/// What is known of a file's bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileContent {
    pub digest: Option<Digest>,
    pub saved: Result<Place, Reason>,
    /// The record that has the copy.
    #[serde(skip)]
    pub record: Option<Arc<Location>>,
}

/// One path's state before and after a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub path: Name,
    pub before: Option<Node>,
    pub after: Option<Node>,
    /// When the run first changed it.
    pub time: u64,
    /// Somebody else wrote to it between the two.
    pub is_mixed: bool,
    /// The file that was there has been changed in place, and has other names.
    pub has_aliases: bool,
    /// It is as it was, though perhaps a new file. That is kept only beside a real change.
    pub is_rewrite: bool,
}

impl Edit {
    pub fn new(path: Name, before: Option<Node>, after: Option<Node>, time: u64) -> Self {
        Self { path, before, after, time, is_mixed: false, has_aliases: false, is_rewrite: false }
    }

    pub fn nodes(&mut self) -> impl Iterator<Item = &mut Node> {
        self.before.iter_mut().chain(&mut self.after)
    }

    /// Whether it is a folder, or was one until it was deleted.
    pub fn is_folder(&self) -> bool {
        self.after.as_ref().or(self.before.as_ref()).is_some_and(Node::is_folder)
    }
}

impl FileContent {
    pub fn unsaved(reason: Reason) -> Self {
        Self { digest: None, saved: Err(reason), record: None }
    }
}

impl Node {
    /// What is at `path` now. No content is read.
    pub fn look(path: &Path) -> io::Result<Option<Self>> {
        let mut found = Self::look_without_attributes(path)?;
        if let Some(node) = found.as_mut().filter(|node| node.is_file() || node.is_folder()) {
            node.attributes = attributes_of(path);
        }
        Ok(found)
    }

    /// The same without its extended attributes.
    pub fn look_without_attributes(path: &Path) -> io::Result<Option<Self>> {
        match Self::read(path) {
            Err(error) if stockade_fs::is_absent(&error) => Ok(None),
            read => read.map(Some),
        }
    }

    /// The same, unless a symlink or another spelling leads there.
    pub fn look_confined(path: &Path) -> io::Result<Option<Self>> {
        match Folder::parent_of(path) {
            Err(error) if stockade_fs::is_absent(&error) => Ok(None),
            Ok(_) if stockade_fs::aliases::stored(path).is_ok_and(|it| it != path) => Ok(None),
            opened => opened.and_then(|_| Self::look(path)),
        }
    }

    fn read(path: &Path) -> io::Result<Self> {
        stockade_fs::aliases::refresh(path)?;
        let found = stockade_fs::metadata(path)?;
        let kind = match found.file_type() {
            kind if kind.is_file() => NodeKind::File(FileContent::unsaved(Reason::Uncopied)),
            kind if kind.is_dir() => NodeKind::Folder,
            kind if kind.is_fifo() => NodeKind::Fifo,
            kind if kind.is_symlink() => {
                let (folder, name) = Folder::parent_of(path)?;
                NodeKind::Symlink(as_bytes(&folder.read_link(name)?).into())
            }
            _ => NodeKind::Special,
        };
        Ok(Self {
            attributes: Vec::new(),
            links: if kind == NodeKind::Folder { 1 } else { found.nlink() as u32 },
            mode: found.mode() & 0o7777,
            owner: (found.uid(), found.gid()),
            stamp: Stamp::of_path(path, &found),
            kind,
        })
    }

    /// Opens the file at `path`, if that is still this one.
    pub fn open(&self, path: &Path) -> io::Result<(File, Stamp)> {
        let (file, _) = stockade_fs::open(path, OFlags::RDONLY)?;
        let found = Stamp::of_opened(path, &file)?;
        let is_it = found.is_same_file(&self.stamp);
        if is_it { Ok((file, found)) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    pub fn is_folder(&self) -> bool {
        self.kind == NodeKind::Folder
    }

    pub fn content(&self) -> Option<&FileContent> {
        if let NodeKind::File(content) = &self.kind { Some(content) } else { None }
    }

    pub fn content_mut(&mut self) -> Option<&mut FileContent> {
        if let NodeKind::File(content) = &mut self.kind { Some(content) } else { None }
    }

    pub fn is_file(&self) -> bool {
        self.content().is_some()
    }

    pub fn digest(&self) -> Option<Digest> {
        self.content()?.digest
    }

    /// Why a file has no copy.
    pub fn unsaved(&self) -> Option<Reason> {
        self.content()?.saved.err()
    }

    pub fn is_secret(&self) -> bool {
        matches!(self.unsaved(), Some(Reason::Secret | Reason::Hidden))
    }

    /// Whether the two are the same but for a file's bytes.
    pub fn looks_like(&self, other: &Self) -> bool {
        (self.kind == other.kind || self.is_file() && other.is_file())
            && (self.mode, &self.attributes) == (other.mode, &other.attributes)
    }

    /// Whether the two are different files, of which one has other names.
    pub fn is_relinked(&self, other: &Self) -> bool {
        !self.stamp.is_same_file(&other.stamp) && self.links.max(other.links) > 1
    }
}

/// The system's labels, such as SELinux's, are left to the system.
pub(crate) fn attributes_of(path: &Path) -> Attributes {
    if !rustix::fs::llistxattr_query(path).is_ok_and(|length| length > 0) {
        return Vec::new();
    }
    let read = |call: &dyn Fn(&mut [u8]) -> rustix::io::Result<usize>| {
        let mut bytes = vec![0; MAX_ATTRIBUTE_BYTES];
        call(&mut bytes).ok().map(|length| bytes[..length].to_vec())
    };
    let names = read(&|into| rustix::fs::llistxattr(path, into)).unwrap_or_default();
    let names = names.split(|&byte| byte == 0);
    let is_systems = |name: &[u8]| is_systems_attribute(name) || name == b"com.apple.provenance";
    let names = names.filter(|name| !name.is_empty() && !is_systems(name));
    let value =
        |name: &[u8]| Some((name.into(), read(&|into| rustix::fs::lgetxattr(path, name, into))?));
    let mut attributes = Attributes::from_iter(names.filter_map(value));
    attributes.sort_unstable();
    attributes
}
