//! Coding agents. `.ci/checks/agents` runs the real ones.

mod hook;
mod import;
mod named;
mod presets;
mod setup;
#[cfg(target_os = "linux")]
pub mod standby;
mod telling;
