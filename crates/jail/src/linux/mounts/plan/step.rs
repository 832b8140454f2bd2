//! The operations that a policy compiles to.

use std::ffi::{CStr, CString};
use std::fmt;
use std::sync::Arc;

/// Options for a new file system: a key, and a value unless it is a flag.
pub type Options = &'static [(&'static CStr, Option<&'static CStr>)];

/// One operation. An absolute path is the host's; a relative one lies in the scratch file system.
#[derive(Debug)]
pub enum Step {
    Folder {
        path: CString,
        mode: u32,
    },
    File {
        path: CString,
        mode: u32,
        content: Option<Arc<[u8]>>,
    },
    Link {
        path: CString,
        target: CString,
    },
    /// Shows `from`, and the mounts under it, at `to`.
    Bind {
        from: CString,
        to: CString,
        attributes: u64,
    },
    /// A read-only file whose atime is 0.
    Unread {
        path: CString,
        content: Arc<[u8]>,
    },
    /// Hides a file behind `from`, unless it is no longer this inode.
    Mask {
        from: CString,
        to: CString,
        inode: Option<u64>,
        attributes: u64,
    },
    /// Takes `from` off a name, if it is on top there.
    Unmask {
        from: CString,
        folder: CString,
        name: CString,
    },
    Mount {
        kind: &'static CStr,
        options: Options,
        to: CString,
        attributes: u64,
    },
    Overlay {
        lower: CString,
        upper: CString,
        work: CString,
        options: Options,
        to: CString,
    },
    /// Makes a folder impossible to rename or remove.
    Pin {
        path: CString,
    },
    /// Bounds a tmpfs, unless it holds more already.
    Resize {
        path: CString,
        bytes: CString,
    },
    /// Makes one mount read-only.
    Seal {
        path: CString,
    },
    /// Moves the top mount at `from`, with the mounts under it.
    Move {
        from: CString,
        to: CString,
    },
    /// The same, but a folder that the host has deleted is unmounted. The kernel won't move it, and
    /// it has nothing to uncover.
    MoveAway {
        from: CString,
        to: CString,
    },
    /// Takes the top mount off a name.
    Detach {
        path: CString,
    },
    Remove {
        path: CString,
        is_folder: bool,
    },
    /// A step whose path starts at this folder, which is reached with no symlink.
    Inside {
        folder: CString,
        step: Box<Step>,
    },
    /// A step for each mount at its path.
    Repeat(Box<Step>),
    /// A step that is needless if its path isn't there.
    IfPresent(Box<Step>),
    /// A step that is needless if what it creates is there.
    IfAbsent(Box<Step>),
    /// The first of these lists that succeeds as a whole.
    FirstOf(Vec<Vec<Step>>),
}

impl Step {
    /// The same mount, from and to other places.
    pub fn with_paths(self, adapt: &impl Fn(&CStr) -> CString) -> Self {
        match self {
            Self::Bind { from, to, attributes } => {
                Self::Bind { from: adapt(&from), to: adapt(&to), attributes }
            }
            Self::Mask { from, to, inode, attributes } => {
                Self::Mask { from, to: adapt(&to), inode, attributes }
            }
            Self::IfPresent(step) => Self::IfPresent(Box::new(step.with_paths(adapt))),
            other => other,
        }
    }

    /// Whether it shows a cache.
    pub fn needs_layers(&self) -> bool {
        match self {
            Self::Bind { from, .. } => from.to_bytes().starts_with(super::LAYERS.to_bytes()),
            Self::IfPresent(step) | Self::IfAbsent(step) => step.needs_layers(),
            _ => false,
        }
    }
}

/// Completes "cannot …".
impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |path: &CStr| {
            let path = path.to_string_lossy();
            let inside = [super::ROOT, super::FILES]
                .into_iter()
                .find_map(|top| path.strip_prefix(top.to_str().ok()?));
            format!("{:?}", inside.map_or(&*path, |rest| if rest.is_empty() { "/" } else { rest }))
        };
        match self {
            Self::Folder { path, .. } => write!(out, "create the folder {}", name(path)),
            Self::File { path, .. } | Self::Unread { path, .. } => {
                write!(out, "create the file {}", name(path))
            }
            Self::Link { path, target } => write!(out, "link {} to {target:?}", name(path)),
            Self::Bind { from, to, .. } if from.to_bytes().starts_with(b"mask") => {
                write!(out, "hide {}", name(to))
            }
            Self::Mask { to, .. } => write!(out, "hide {}", name(to)),
            Self::Unmask { folder, name: file, .. } => {
                write!(out, "show {file:?} in {}", name(folder))
            }
            Self::Bind { to, attributes, .. } => {
                let how = if attributes & libc::MOUNT_ATTR_RDONLY == 0 {
                    "writable"
                } else {
                    "read-only"
                };
                write!(out, "mount {} {how}", name(to))
            }
            Self::Mount { kind, to, .. } => write!(out, "mount a new {kind:?} at {}", name(to)),
            Self::Overlay { lower, upper, .. } => write!(out, "lay {upper:?} over {lower:?}"),
            Self::Pin { path } => write!(out, "pin {}", name(path)),
            Self::Resize { path, .. } => write!(out, "bound the size of {}", name(path)),
            Self::Seal { path } => write!(out, "make {} read-only", name(path)),
            Self::Move { from, to } | Self::MoveAway { from, to } => {
                write!(out, "move {} to {}", name(from), name(to))
            }
            Self::Detach { path } => write!(out, "unmount {}", name(path)),
            Self::Remove { path, .. } => write!(out, "remove {}", name(path)),
            Self::Inside { folder, step } => write!(out, "{step} in {}", name(folder)),
            Self::IfPresent(step) | Self::IfAbsent(step) | Self::Repeat(step) => step.fmt(out),
            Self::FirstOf(choices) => {
                let last = choices.iter().flatten().last();
                last.map_or(Ok(()), |step| step.fmt(out))
            }
        }
    }
}
