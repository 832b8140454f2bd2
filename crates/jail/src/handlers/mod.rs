//! The traits through which the crates above hear of a command's system calls, and decide them.

pub mod judge;
pub mod network;
pub mod observer;
pub mod recorder;
pub mod requester;
pub mod secret_tracker;
