//! Sessions, through `stockade serve`.

mod approvals;
mod files;
mod git;
mod jobs;
mod outside;
pub mod peer;
mod protocol;
mod rules;
mod sharing;
mod transport;
mod undo;
