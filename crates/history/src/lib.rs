//! What each command changed, and undo.
//!
//! A [`Recording`] is given each change by the broker, and keeps it in the workspace's [`History`].
//! A [`Span`] is the net change of some runs, to be shown, or reverted by an [`UndoPlan`].

#![cfg(unix)]
#![forbid(unsafe_code)]

mod contents;
mod error;
mod folders;
mod node;
mod paths;
mod reader;
mod record;
mod report;
mod runs;
mod secrets;
mod span;
mod store;
mod undo;

pub use error::{Error, Result};
pub use node::Reason;
pub use record::{Ended, Progress, Recording, Start, Watching};
pub use report::{Change, ChangeKind, Diff, DiffFormat, LeftOut, Summary};
pub use runs::{History, Run};
pub use secrets::Secrets;
pub use span::{ChangedFile, Span};
pub use store::Checkpoint;
pub use undo::{Target, UndoPlan, UndoRequest};

/// Bounds on what is kept for one workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How many runs are kept. With `None`, their size and their age decide.
    pub runs: Option<usize>,
    /// The size of the kept runs, in all.
    pub bytes: u64,
    /// A larger file is not copied merely because it is opened for writing.
    pub file_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { runs: None, bytes: 4 << 30, file_bytes: 100 << 20 }
    }
}
