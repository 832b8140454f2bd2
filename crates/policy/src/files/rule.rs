//! One rule for files, and the access that it is asked about.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use crate::decision::Source;
use crate::host::Kind;

/// What a rule does to its path and everything under it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The host's, read-only.
    Read,
    /// The host's, writable.
    Write,
    /// The host's, read-only although the folder around it is writable.
    Protected,
    /// The host's to read, with writes kept in this workspace's layer.
    Layered,
    /// This folder of Stockade's, writable, in place of whatever the host has.
    Kept(PathBuf),
    /// An empty folder that is thrown away, as anyone would expect of it.
    Temporary,
    /// An empty folder that is thrown away, with a list of what was in it.
    Discarded,
    /// A read-only file with this content.
    Generated(Arc<[u8]>),
    /// A writable copy with this content, which is read back after the run.
    PrivateCopy(Arc<[u8]>),
    /// A host socket that can be connected to.
    Socket,
    /// A host device, or a folder of them.
    Device,
    /// Hidden, unless a grant names it or a path under it.
    Secret,
    /// Hidden, whatever is granted.
    Denied,
}

impl Effect {
    /// Whether the host's files under the path are there for the command.
    pub fn shows_host(&self) -> bool {
        matches!(self, Self::Read | Self::Write | Self::Protected | Self::Layered | Self::Device)
    }

    /// One word for it, as `stockade policy` prints.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Protected => "protected",
            Self::Layered => "cache",
            Self::Kept(_) => "kept",
            Self::Temporary | Self::Discarded => "private",
            Self::Generated(_) | Self::PrivateCopy(_) => "copy",
            Self::Socket => "socket",
            Self::Device => "device",
            Self::Secret => "hidden",
            Self::Denied => "denied",
        }
    }
}

/// One rule.
#[derive(Clone, Debug)]
pub struct Rule {
    /// What it does.
    pub effect: Effect,
    /// What the host has at its path.
    pub kind: Option<Kind>,
    /// Why, in a few words.
    pub reason: Cow<'static, str>,
    /// Who asked for it.
    pub source: Source,
}

impl Rule {
    /// A rule of Stockade's own.
    pub fn built_in(
        effect: Effect,
        kind: Option<Kind>,
        reason: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self { effect, kind, reason: reason.into(), source: Source::BuiltIn }
    }
}

/// A path that the user granted.
#[derive(Clone, Debug)]
pub struct Grant {
    /// Its real path.
    pub path: PathBuf,
    /// What it gives.
    pub rule: Rule,
    /// False if the way there leads through a symlink that a command could have planted. Such a
    /// grant reveals no credential store.
    pub trusted: bool,
}

/// What a command wants of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Read it, list it or run it.
    Read,
    /// Change its content, or create it.
    Write,
    /// Remove, rename or replace it, which changes its folder.
    Remove,
}
