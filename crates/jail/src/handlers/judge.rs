//! What the broker asks about each write, before it makes it.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;

/// What `isolation.missing` lists where no write can be judged.
pub const NO_BROKER: &str = "new protected files";

/// What a call would do. Each path is the host's, with no symlink above its last name.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    /// Opens a file for writing, or creates it.
    Open(Opening),
    /// Makes a folder.
    Folder,
    /// Makes a FIFO, a socket or an empty file.
    Node,
    /// Makes a symlink with this text.
    Symlink(&'a Path),
    /// Gives a file another name.
    Link(Source<'a>),
    /// Moves a file or a folder to the path.
    Rename(Source<'a>),
    /// Swaps a file or a folder with what is at the path.
    Exchange(Source<'a>),
    /// Removes a name.
    Remove {
        /// Whether it must be an empty folder.
        is_folder: bool,
    },
    /// Sets the permission bits, or with `None` an extended attribute, which can imply any.
    Mode(Option<u32>),
}

/// How a file is being opened.
#[derive(Clone, Copy, Debug)]
pub struct Opening {
    /// The mode of a file that is new, less the umask. `None` if it exists.
    pub new_mode: Option<u32>,
    /// Whether the call must fail if the file exists.
    pub is_exclusive: bool,
    /// Whether it starts empty.
    pub truncates: bool,
    /// Whether each write goes to its end.
    pub appends: bool,
    /// Whether the file has a name other than the path.
    pub is_linked: bool,
    /// Its inode, or 0.
    pub inode: u64,
}

/// The file that is being linked or moved.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// Where it is.
    pub path: &'a Path,
    /// The file as the command sees it. The descriptor can neither read nor write.
    pub file: BorrowedFd<'a>,
    /// Whether it is a folder.
    pub is_folder: bool,
}

/// One write that waits for its verdict.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    /// The name that would be made, changed, replaced or removed.
    pub path: &'a Path,
    /// What would happen to it.
    pub change: Change<'a>,
    /// The calling thread, as the host numbers it.
    pub thread: u32,
    /// Whether every other write of every run is being held back.
    pub is_alone: bool,
}

/// What the broker is to do.
#[derive(Debug)]
pub enum Verdict {
    /// Make the call.
    Allow,
    /// Fail it.
    Fail(io::Error),
    /// Let it succeed, since the judge has dealt with the path. A moved file's old name is removed.
    Done,
    /// Give the command this file in place of the one that it is opening.
    Stage(OwnedFd),
    /// Ask again, with [`Write::is_alone`].
    Alone,
}

/// Decides about a command's writes. It is called on the broker's threads, which have no more
/// rights than the command.
pub trait Judge: Send + Sync {
    /// A folder that the brokers of all runs lock, so that one write can be made alone.
    fn lock_folder(&self) -> &Path;
    /// Whether [`Self::judge`] could say anything but [`Verdict::Allow`]. It is quick.
    fn concerns(&self, write: &Write<'_>) -> bool;
    /// It may take its time, while other threads serve the other calls.
    fn judge(&self, write: &Write<'_>) -> Verdict;
    /// Deals with the staged files that the command has closed, and tells whether any is open.
    fn settle(&self) -> bool;
    /// Is told that the command has replaced its copy of the file at this path.
    fn publish_copy(&self, _: &Path, _: &dyn PrivateCopy) {}
    /// May bring that copy up to date, before the command opens it.
    fn refresh_copy(&self, _: &Path, _: &dyn PrivateCopy) {}
}

/// A running command's own copy of a git config.
pub trait PrivateCopy {
    /// Its content, unless it is no longer a small regular file.
    fn read(&self) -> Option<Vec<u8>>;
    /// Gives it the `new` content, unless the command has changed it from `old` or is about to.
    fn replace(&self, old: &[u8], new: &[u8]) -> bool;
}
