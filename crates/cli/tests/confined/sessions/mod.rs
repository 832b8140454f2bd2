//! Sessions, through `stockade serve`.

mod agreement;
pub mod api_server;
mod approvals;
mod backpressure;
mod cross_process;
mod files;
mod forks;
mod git;
mod home;
mod jobs;
mod listing;
mod protocol;
pub mod questions;
pub mod rpc_client;
mod rules;
mod sharing;
mod shell;
mod transport;
mod undo;
