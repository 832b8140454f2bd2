//! Sessions, through `stockade serve`.

mod approvals;
mod cross_process;
mod files;
mod git;
mod jobs;
mod protocol;
pub mod rpc_client;
mod rules;
mod sharing;
mod transport;
mod undo;
