//! What the broker asks about files that may have become secrets since the run began.

use std::path::Path;
use std::sync::Arc;

use crate::Write;

/// What a command finds in place of a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mask {
    /// A file that it can't open.
    Closed,
    /// A read-only file with this content.
    Copy(Arc<[u8]>),
}

/// The host has just taken away a file that may have been a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gone;

/// What a file may be to an editor on the host that saves a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SavePart {
    /// The secret itself, which is there and has no writer.
    Secret,
    /// The secret, while it is absent or being written.
    Unfinished,
    /// A file that is written first, and then renamed onto it.
    Temporary,
}

/// Tells the command's own files from the secrets that the host puts beside them. It is called on
/// the broker's threads.
pub trait SecretTracker: Send + Sync {
    /// The mask for the file that is at `path` now. For nearly every path it is quick.
    fn mask(&self, path: &Path) -> Result<Option<Mask>, Gone>;
    /// Whether a write may go ahead.
    fn admits(&self, write: &Write<'_>) -> bool;
    /// Is told that the thread's call has been answered, and whether it was made.
    fn answered(&self, thread: u32, is_made: bool);
    /// Gives `None` if the command has made or removed it, or no secret would be hidden there.
    fn part_in_save(&self, path: &Path) -> Option<SavePart>;
    /// Whether a new file is likely to be renamed onto a secret beside it: it is named after one, or
    /// is still being written.
    fn may_replace_secret(&self, path: &Path) -> bool;
    /// Returns once the file at `path` has its mask, if it needs one.
    fn await_mask(&self, path: &Path);
}
