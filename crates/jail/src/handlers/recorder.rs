//! What the broker tells about each change of the host's files, so that it can be undone.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

/// An agent's hook writes a tool call's description to this path before the call.
pub const CALL_BEGINS: &str = "/dev/.stockade/call-begins";

/// And opens this one for writing after it.
pub const CALL_ENDS: &str = "/dev/.stockade/call-ends";

/// What is about to happen at a path of the host, which has no symlink above its last name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation<'a> {
    /// Something whole is made there, if the name is free.
    Create,
    /// A file is made there and opened for writing, if the name is free.
    OpenNew,
    /// The file is opened for writing.
    Open {
        /// Whether that empties it.
        truncates: bool,
    },
    /// Its mode, owner or extended attributes change.
    Attributes,
    /// Its times are set to the present, which afterwards looks like a write.
    Touch,
    /// The name is removed, or given to a new file that is whole.
    Replace,
    /// It becomes another name of this file.
    Link(&'a Path),
    /// This file or folder is moved there.
    Rename(&'a Path),
    /// It changes places with this one.
    Exchange(&'a Path),
    /// What is there moves to a place that is not recorded, or something arrives from one.
    Transfer,
}

/// Saves what a command is about to destroy. It is called on the broker's threads.
pub trait Recorder: Send + Sync {
    /// The folder that it writes to.
    fn store(&self) -> &Path;

    /// Whether changes at this path are recorded.
    fn covers(&self, path: &Path) -> bool;

    /// Has `make` carry the operation out, unless it could not be recorded at all.
    fn record(
        &self,
        path: &Path,
        operation: Operation<'_>,
        make: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()>;

    /// The size of what it has saved of this run.
    fn saved_bytes(&self) -> u64;

    /// Ends a step, because one of an agent's tool calls `begins` or has ended. Gives the file that
    /// the hook writes to.
    fn mark_call(&self, begins: bool) -> io::Result<OwnedFd>;
}
