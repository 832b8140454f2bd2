//! Sessions, through `stockade serve`.

mod approvals;
mod carrier;
mod files;
mod git;
mod jobs;
mod outside;
pub mod peer;
mod protocol;
mod rules;
mod sharing;
mod undo;
