//! Sessions, through `stockade serve`.

mod approvals;
mod cross_process;
mod files;
mod git;
mod jobs;
pub mod peer;
mod protocol;
mod rules;
mod sharing;
mod transport;
mod undo;
