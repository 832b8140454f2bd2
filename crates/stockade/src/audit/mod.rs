//! The audit trail: every call, decision and grant of a workspace, as JSON lines in its state folder.
//!
//! Everything is written through [`Trail::append`], which takes the secrets out first.

mod call;
mod entry;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod known_secrets;
mod options;
mod reader;
mod redact;
mod segments;
mod trail;

pub use call::{AuditedCall, note_changes};
pub use reader::AuditEntries;
pub use trail::Trail;
