//! A fork's overlay, as a process outside its mount namespace uses it.
//!
//! The overlay's root is a symlink into `/proc`, and has the real tree's absolute paths under it.
//! Ordinary calls follow that link. The functions of this crate, which follow none, start from the
//! descriptor that is kept here.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, Weak};

/// The folder of each layer, and of the mount, that stands for `/`.
pub const ROOT: &str = "files";
/// In the folder that is mounted over.
pub const UPPER: &str = "upper";
/// Marks a folder that shows nothing of the layers below.
pub const OPAQUE: &str = "user.overlay.opaque";

static ATTACHED: RwLock<Vec<Weak<Overlay>>> = RwLock::new(Vec::new());

/// An overlay whose paths this process can use, until it is dropped.
#[derive(Debug)]
pub struct Overlay {
    pub(crate) root: PathBuf,
    folder: File,
    device: u64,
    /// The folders of the real tree that it has.
    trees: Vec<PathBuf>,
}

impl Overlay {
    /// `root` is the symlink.
    pub fn attach(root: &Path, trees: &[PathBuf]) -> io::Result<Arc<Self>> {
        let folder = File::open(root)?;
        let device = folder.metadata()?.dev();
        let overlay = Arc::new(Self { root: root.into(), folder, device, trees: trees.into() });
        let mut attached = ATTACHED.write().unwrap_or_else(PoisonError::into_inner);
        attached.retain(|it| it.strong_count() > 0);
        attached.push(Arc::downgrade(&overlay));
        Ok(overlay)
    }

    fn find(is_wanted: impl Fn(&Self) -> bool) -> Option<Arc<Self>> {
        let attached = ATTACHED.read().unwrap_or_else(PoisonError::into_inner);
        attached.iter().filter_map(Weak::upgrade).find(|it| is_wanted(it))
    }

    /// The one that `path` lies in.
    pub fn of(path: &Path) -> Option<Arc<Self>> {
        Self::find(|it| it.below_root(path).is_some())
    }

    /// Whether this is the symlink, which counts as a folder.
    pub fn is_root(path: &Path) -> bool {
        Self::find(|it| it.root == path).is_some()
    }

    /// A folder is born again when it is copied up, so its birth time says nothing.
    pub(crate) fn has_device(device: u64) -> bool {
        Self::find(|it| it.device == device).is_some()
    }

    fn below_root<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        match crate::as_bytes(path).strip_prefix(crate::as_bytes(&self.root))? {
            [] | [b'/'] => Some(Path::new(".")),
            [b'/', rest @ ..] => Some(crate::as_path(rest)),
            _ => None,
        }
    }

    /// Where to start, and what is left of `path` from there.
    pub(crate) fn start<'a>(&self, path: &'a Path) -> (BorrowedFd<'_>, &'a Path) {
        (self.folder.as_fd(), self.below_root(path).unwrap_or(path))
    }

    /// The path at which commands find this one.
    pub(crate) fn to_origin(&self, path: &Path) -> PathBuf {
        self.below_root(path).map_or(path.into(), |rest| Path::new("/").join(rest))
    }

    /// What commands find at this path.
    pub(crate) fn to_overlay(&self, path: &Path) -> PathBuf {
        match self.trees.iter().any(|tree| path.starts_with(tree)) {
            true => self.root.iter().chain(path.iter().skip(1)).collect(),
            false => path.into(),
        }
    }

    /// Where the upper layer has, or would have, what is at `path`.
    pub(crate) fn in_upper(&self, path: &Path) -> PathBuf {
        self.root.with_file_name(UPPER).join(ROOT).join(self.start(path).1)
    }

    /// A file that is copied up keeps its inode number only until the next mount, and then has this.
    pub(crate) fn lasting_inode(path: &Path) -> Option<u64> {
        Some(Self::of(path)?.in_upper(path).symlink_metadata().ok()?.ino())
    }
}

/// The text with each path of an overlay as commands know it.
pub fn with_origin_paths(mut text: String) -> String {
    let root = |overlay: &Overlay| format!("{}/", overlay.root.display());
    while let Some(overlay) = Overlay::find(|it| text.contains(&root(it))) {
        text = text.replace(&root(&overlay), "/");
    }
    text
}
