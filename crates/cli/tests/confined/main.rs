//! Black-box tests of the binary, against the real kernel and real programs.

mod bad_input;
mod environment;
mod files;
mod fixture;
mod limits;
mod ordinary;
mod processes;
mod projects;
mod report;
mod sockets;
mod system_calls;
mod terminal;
