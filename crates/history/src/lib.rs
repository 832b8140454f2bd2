//! What each command changed, undo, and forks.
//!
//! A [`Recording`] is given each change by the broker, and keeps it in the workspace's [`History`].
//! A [`Span`] is the net change of some runs, to be shown, or reverted by an [`UndoPlan`].

#![cfg(unix)]
#![forbid(unsafe_code)]

mod config;
mod contents;
mod error;
mod file_range;
mod forks;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod left_out;
mod limits;
mod location;
mod node;
mod paths;
mod record;
mod report;
mod runs;
mod scan;
mod secrets;
mod span;
mod store;
mod tool_folders;
mod undo;
mod version1;

pub use error::{Error, Result};
pub use forks::{
    Applying, Fork, ForkChanges, Forks, Merge, MergeRules, NewFork, RefUpdate, Storage, Withheld,
};
pub use left_out::{LeftOut, Reason};
pub use limits::Limits;
pub use record::{Account, Ended, Originals, Recording, Start, Watching};
pub use report::{Change, ChangeKind, Diff, DiffFormat, ListedChange, Summary};
pub use runs::{History, Run, RunEntry};
pub use scan::Progress;
pub use secrets::Secrets;
pub use span::{ChangedFile, Span};
pub use store::Checkpoint;
pub use undo::{Target, UndoPlan, UndoRequest};
