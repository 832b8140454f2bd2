//! Black-box tests of the binary, against the real kernel and real programs.

mod agreement;
mod bad_input;
mod caches;
mod denials;
mod environment;
mod events;
mod files;
mod fixture;
mod git;
mod home;
mod limits;
mod long_runs;
mod mcp;
mod network;
mod ordinary;
mod policy_files;
mod processes;
mod projects;
mod report;
mod secrets;
mod sessions;
mod sockets;
mod system_calls;
mod terminal;
mod undo;
