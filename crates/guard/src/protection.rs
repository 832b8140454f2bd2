//! What the jail must do to one path.

use std::path::PathBuf;

/// One existing path, and how to keep the command from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Protection {
    /// Absolute, with no symlink above the last component.
    pub path: PathBuf,
    /// What to do.
    pub kind: Kind,
    /// Why, in a few words.
    pub rule: String,
    /// A secret's inode. If another is at the path by then, its folder has been swapped.
    pub inode: Option<u64>,
    /// What a secret reads as, where the back end can show that.
    pub copy: Option<std::sync::Arc<[u8]>>,
}

/// How a path is protected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Any access to this file or folder fails.
    Hidden(Hidden),
    /// A Unix socket of the host.
    Socket,
    /// This file or folder can be read and not changed.
    ReadOnly,
    /// This folder, file or symlink can't be renamed or removed. A folder stays writable inside.
    Pinned,
    /// The command gets a writable copy, whose final bytes go to [`Guard::finish`](crate::Guard::finish).
    PrivateCopy {
        /// What the copy starts as.
        content: Vec<u8>,
    },
    /// The command sees a read-only file with this content. The path may be outside every grant.
    Redacted {
        /// The file without its credentials.
        content: Vec<u8>,
    },
}

/// Why a path is hidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hidden {
    /// The user denied it. No grant reveals it.
    Denied,
    /// A built-in secret. A grant of its own path reveals it.
    Secret,
    /// A built-in secret that git tracks with other content, which stops commands such as `git stash`.
    TrackedEdit,
    /// A folder that could not be searched for secrets.
    Unsurveyed,
}

impl Protection {
    pub(crate) fn new(path: impl Into<PathBuf>, kind: Kind, rule: impl Into<String>) -> Self {
        Self { path: path.into(), kind, rule: rule.into(), inode: None, copy: None }
    }

    pub(crate) fn is_hidden(&self) -> bool {
        matches!(self.kind, Kind::Hidden(_))
    }

    /// Whether it hides a built-in secret.
    pub(crate) fn is_secret(&self) -> bool {
        matches!(self.kind, Kind::Hidden(Hidden::Secret | Hidden::TrackedEdit))
    }
}
