//! Forks of a workspace.

mod running;
mod secrets;
