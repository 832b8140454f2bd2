//! What each command changed, and undo.
//!
//! A recorded run is [`Recorder::begin`], the command, the guard's `finish`, and
//! [`Recording::finish`]. [`History`] reads the kept runs, and [`Recorder::plan_undo`] reverts one.

#![cfg(unix)]
#![forbid(unsafe_code)]

mod error;
mod meanwhile;
mod recorder;
mod report;
mod scan;
mod state;
mod store;
mod tree;
mod undo;

pub use error::{Error, Result};
pub use recorder::{Recorded, Recorder, Recording, Start};
pub use report::{Change, ChangeKind, LeftOut, Summary};
pub use scan::{Progress, Secrets};
pub use store::{History, Run};
pub use tree::Reason;
pub use undo::{Revert, UndoPlan};

/// Bounds on what is kept for one workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How many runs are kept. The latest always is.
    pub runs: usize,
    /// The content kept of the workspace and of earlier runs, in all.
    pub bytes: u64,
    /// A larger file's changes are reported, but its content is not kept.
    pub file_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { runs: 20, bytes: 4 << 30, file_bytes: 100 << 20 }
    }
}
