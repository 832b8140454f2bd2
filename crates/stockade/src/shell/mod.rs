//! A shell that lasts from call to call.
//!
//! Each call has its own sandbox and its own bash, so it is confined, limited and recorded like any
//! command, and nothing that it does can block the next. That bash takes over the [`ShellState`]
//! that earlier calls left, and prints its own when it exits.

mod call;
mod context;
mod dump;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod state;
pub mod syntax;

pub use self::call::{NewBash, ShellCall, StartedShell};
pub use self::context::Context;
pub use self::state::{ShellChange, ShellState};
