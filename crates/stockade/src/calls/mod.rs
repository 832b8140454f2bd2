//! What calls take and give, in a local session or a remote one. It builds on every platform.

mod approval;
mod audit;
mod forks;
mod git;
mod grants;
mod history;
mod jobs;
mod model_tools;
mod prompt;
mod reading;
mod search;
mod transfer;
mod writing;

pub use approval::{Answer, ApprovalDecision, ApprovalRequest, ReviewedCall};
pub use audit::{AuditChange, AuditDecision, AuditEntry, AuditEvent, Decider};
pub use forks::{AppliedFork, AppliedRef, ApplyFork, Fork};
pub use git::Git;
#[cfg(unix)]
pub use grants::unknown_kind;
pub use grants::{Allow, Grant, GrantChange, GrantScope, RememberedGrant};
pub(crate) use history::Runs;
pub use history::{Checkpoint, Compare, Diff, KeptRun, LeftOut, Step, Undo, Undone};
pub use jobs::{Background, Polled};
pub use model_tools::{Image, ToolDefinition, ToolResult, Toolset};
pub use prompt::{ApprovalStatus, Tone};
pub use reading::{Chunk, CutLine, Entry, EntryKind, Lines, Metadata, ReadLines};
pub use search::{Glob, Match, Matches, Paths, Search};
pub use transfer::{Download, Downloaded, Upload, Uploaded};
pub use writing::{
    EditFile, MakeFolder, MovePath, Patch, PatchKind, Patched, PatchedFile, RemovePath, WriteFile,
};

/// The most that one call reads as bytes, writes or edits.
pub const MAX_BYTES: u64 = 50 << 20;
