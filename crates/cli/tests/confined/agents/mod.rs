//! Coding agents. `.ci/checks/agents` runs the real ones.

mod hook;
mod import;
mod named;
mod presets;
mod setup;
mod telling;
