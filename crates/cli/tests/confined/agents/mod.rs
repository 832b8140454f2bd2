//! Coding agents. `.ci/agents` runs the real ones.

mod hook;
mod import;
mod named;
mod presets;
