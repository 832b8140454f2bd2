//! The guard against real git. The command is played by direct writes, and by edits of the private copy.

mod checkouts;
mod config;
mod fixture;
mod obeyed;
mod recovery;
mod repositories;
mod secrets;
#[cfg(target_os = "linux")]
mod watch;
